// @ts-check
// Shows the scorecard's findings with none of mcpquake: a toy server, and one experiment at a time.
//
//   node scripts/scorecard-confirm.cjs [--only PATTERN] [--template FILE] -- COMMAND...
//
// COMMAND and FILE take an audit's placeholders for HTTP servers; one named b is a second toy.
// The front is HTTP if they use {port}, and otherwise stdio.
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const http = require("node:http");
const os = require("node:os");
const path = require("node:path");
const readline = require("node:readline");
const { setTimeout: sleep } = require("node:timers/promises");
const { parseArgs } = require("node:util");
const { Toy, revision } = require("./scorecard-toy.cjs");

const patience = 10_000;
const { values: flags, positionals: command } = parseArgs({ allowPositionals: true, options: { only: { type: "string" }, template: { type: "string" } } });
const template = flags.template ? fs.readFileSync(flags.template, "utf8") : "";

class Subject {
  lastID = 100;
  /** @type {Map<unknown, (outcome: string) => void>} */
  waiting = new Map();
  /** Everything that it has sent, and when. @type {{method?: string, result?: any, at: number}[]} */
  said = [];
  /** @type {Record<string, string | string[]>} */
  session = {};
  /** @type {string[]} */
  tools = [];

  /** @param {(text: string) => string} fill */
  constructor(fill) {
    const [program, ...args] = command.map(fill);
    this.front = [template, ...command].some((text) => text.includes("{port}")) && fill("http://127.0.0.1:{port}/mcp");
    this.child = spawn(program, args, { stdio: ["pipe", "pipe", "ignore"] });
    this.ended = once(this.child, "exit");
    readline.createInterface(this.child.stdout).on("line", (line) => this.hear(line));
  }

  /** @param {string} line */
  hear(line) {
    if (!line.startsWith("{")) return;
    const message = JSON.parse(line);
    this.said.push({ ...message, at: performance.now() });
    if (!message.method) this.waiting.get(message.id)?.(message.error || message.result.isError ? "an error" : "a result");
  }

  /** @param {{id?: unknown, method: string, params?: object}} message */
  send(message) {
    const body = JSON.stringify({ jsonrpc: "2.0", ...message });
    if (!this.front) return void this.child.stdin.write(body + "\n");
    const headers = { "content-type": "application/json", accept: "application/json, text/event-stream", ...this.session };
    const fail = () => this.waiting.get(message.id)?.("an error");
    const request = http.request(this.front, { method: "POST", headers }, (response) => {
      if (response.headers["mcp-session-id"]) this.session = { "mcp-session-id": response.headers["mcp-session-id"] };
      readline.createInterface(response).on("line", (line) => this.hear(line.replace(/^data: /, ""))).on("error", fail).on("close", fail);
    });
    request.on("error", fail).end(body);
  }

  /** @param {string} method @param {object} params @returns {Promise<string>} */
  ask(method, params, within = patience) {
    const id = ++this.lastID;
    this.send({ id, method, params });
    return Promise.race([new Promise((resolve) => this.waiting.set(id, resolve)), sleep(within, `nothing in ${within / 1000} s`, { ref: false })]);
  }

  /** Calls the first server's tool of that name. @param {string} name */
  call(name, _meta = {}) {
    return this.ask("tools/call", { name: this.tools.find((listed) => listed.endsWith(name)) ?? name, arguments: {}, _meta });
  }

  async open() {
    if (this.front) await sleep(2000);
    await this.ask("initialize", { protocolVersion: revision, capabilities: { elicitation: {} }, clientInfo: { name: "confirm", version: "1" } }, 60_000);
    this.send({ method: "notifications/initialized" });
    await this.ask("tools/list", {});
    this.tools = this.said.filter((message) => message.result?.tools).at(-1)?.result.tools.map((/** @type {{name: string}} */ tool) => tool.name) ?? [];
    const outcome = await this.call("quick");
    if (outcome !== "a result") throw new Error(`the first call got ${outcome}`);
  }

  /** @param {string} method */
  all(method) {
    return this.said.filter((message) => message.method === method);
  }
}

/** @template T @param {number} length @param {(index: number) => Promise<T>} make */
const together = (length, make) => Promise.all(Array.from({ length }, (_, index) => make(index)));

/** @type {Record<string, (toy: Toy, subject: Subject, neighbour: Toy) => Promise<string>>} */
const experiments = {
  async "lost session"(toy, subject) {
    await subject.open();
    toy.sessions.clear();
    toy.seen = [];
    // Half the calls meet the dead session together, and half come while it is renewed.
    const outcomes = await together(16, (index) => sleep(index < 8 ? 0 : 15 * index - 90).then(() => subject.call("quick")));
    const sessionless = toy.all("tools/call").filter((call) => !call.session).length;
    const failed = outcomes.filter((outcome) => outcome !== "a result").length;
    const later = await sleep(1000).then(() => subject.call("quick"));
    return `initializes: ${toy.all("initialize").length}; of 16 calls, ${failed} failed and ${sessionless} had no session; a later one got ${later}`;
  },
  async "cut stream"(_toy, subject) {
    await subject.open();
    return `the call got ${await subject.call("cut")}`;
  },
  async cancel(toy, subject) {
    await subject.open();
    subject.call("slow");
    await sleep(500);
    subject.send({ method: "notifications/cancelled", params: { requestId: subject.lastID } });
    await sleep(1500);
    const named = toy.all("notifications/cancelled").map((notice) => notice.params.requestId);
    return `the server had request ${toy.all("tools/call").at(-1)?.id}, and was told to cancel ${named.join() || "none"}`;
  },
  async reuse(toy, subject) {
    await subject.open();
    toy.server.on("connection", () => toy.connections++);
    for (let round = 0; round < 20; round++) await together(16, () => subject.call("quick"));
    return `${toy.connections} connections for 20 rounds of 16 calls`;
  },
  async "probe first"(toy, subject) {
    await subject.ask("server/discover", {}, 60_000);
    await subject.open();
    return `initializes that carried a session id: ${toy.all("initialize").filter((message) => message.session).length}`;
  },
  async exit(toy, subject) {
    await subject.open();
    subject.child.stdin.end();
    await Promise.race([subject.ended, sleep(patience, undefined, { ref: false })]);
    return `DELETEs after its input ended: ${toy.all("DELETE").length}`;
  },
  async handshakes(toy, subject) {
    await subject.open();
    toy.seen = [];
    await subject.call("quick");
    return `initializes for one call: ${toy.all("initialize").length}`;
  },
  async "exit after a cut"(toy, subject) {
    await subject.open();
    toy.seen = [];
    await subject.call("cut");
    subject.child.stdin.end();
    await Promise.race([subject.ended, sleep(patience, undefined, { ref: false })]);
    return `since the call began, initializes: ${toy.all("initialize").length}; DELETEs: ${toy.all("DELETE").length}`;
  },
  async cookie(toy, subject) {
    await subject.open();
    return `the call came with ${toy.all("tools/call")[0].cookie ?? "no cookie"}`;
  },
  async progress(_toy, subject) {
    await subject.open();
    const began = performance.now();
    await subject.call("progress", { progressToken: 1 });
    return `reports sent at 0, 1 and 2 s came at: ${subject.all("notifications/progress").map(({ at }) => ((at - began) / 1000).toFixed(1)).join(", ") || "never"}`;
  },
  async question(_toy, subject) {
    await subject.open();
    await subject.call("elicit");
    return `elicitations at the front: ${subject.all("elicitation/create").length}`;
  },
  async "tool error"(_toy, subject) {
    await subject.open();
    await subject.call("fail");
    return `the result was ${JSON.stringify(subject.said.at(-1)?.result)}`;
  },
  async notices(toy, subject) {
    await subject.open();
    await sleep(1000);
    toy.seen = [];
    for (let i = 0; i < 30; i++) toy.announceChange();
    await sleep(3000);
    const declared = Boolean(subject.said.find((message) => message.result?.capabilities)?.result.capabilities.tools?.listChanged);
    return `declared: ${declared}; of 30, ${subject.all("notifications/tools/list_changed").length} came; lists: ${toy.all("tools/list").length}`;
  },
  async "ending streams"(toy, subject) {
    toy.endsStreams = true;
    await subject.open();
    await sleep(patience);
    return `GETs in 10 s: ${toy.all("GET").length}`;
  },
  async refusal(toy, subject) {
    await subject.open();
    toy.seen = [];
    toy.refuses = true;
    await Promise.race([subject.call("quick"), sleep(1000)]);
    return `requests in a second of 429s, for one call: ${toy.seen.length}`;
  },
  async depth(toy, subject) {
    await subject.open();
    toy.seen = [];
    for (let sent = 0; sent < 600 && toy.all("tools/call").length === sent; sent += 20) {
      for (let i = 0; i < 20; i++) subject.call("hold");
      await sleep(250);
    }
    return `the server had ${toy.all("tools/call").length} calls at once`;
  },
  async "hung neighbour"(_toy, subject, neighbour) {
    await subject.open();
    neighbour.serve = () => new Promise(() => {});
    return `a call to the other server got ${await subject.call("quick")}`;
  },
};

/** @param {http.Server} server */
async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return /** @type {import("node:net").AddressInfo} */ (server.address()).port;
}

async function main() {
  for (const [name, experiment] of Object.entries(experiments).filter(([name]) => name.match(flags.only ?? ""))) {
    const [toy, neighbour, spare] = [new Toy(), new Toy(), http.createServer()];
    const [first, second, port] = await Promise.all([toy.server, neighbour.server, spare].map(listen));
    spare.close();
    const folder = fs.mkdtempSync(path.join(os.tmpdir(), "confirm-"));
    const fill = (/** @type {string} */ text) =>
      text
        .replace(/\{upstream_url(:\w+)?\}/g, (_, name) => `http://127.0.0.1:${name === ":b" ? second : first}/mcp`)
        .replaceAll("{upstream_host}:{upstream_port}", `127.0.0.1:${first}`)
        .replaceAll("{port}", String(port))
        .replaceAll("{config}", path.join(folder, "config"));
    fs.writeFileSync(fill("{config}"), fill(template));
    const subject = new Subject(fill);
    console.log(`${name.padEnd(18)} ${await experiment(toy, subject, neighbour).catch(String)}`);
    // A proxy that is killed would leave its workers.
    subject.child.kill(subject.front ? "SIGTERM" : "SIGKILL");
    await subject.ended;
    for (const { server } of [toy, neighbour]) server.close().closeAllConnections();
    fs.rmSync(folder, { recursive: true });
  }
}

if (command.length > 0) {
  main();
} else {
  console.error("usage: node scripts/scorecard-confirm.cjs [--only PATTERN] [--template FILE] -- COMMAND...");
  process.exitCode = 2;
}
