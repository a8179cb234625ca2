// @ts-check
// Shows the scorecard's failures with none of mcpquake: a toy server, and one experiment at a time.
//
//   node scripts/scorecard-confirm.cjs COMMAND...
//
// COMMAND has a stdio front. URL in it stands for the toy server.
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const http = require("node:http");
const readline = require("node:readline");
const { json } = require("node:stream/consumers");
const { setTimeout: sleep } = require("node:timers/promises");

const revision = "2025-11-25";
const patience = 10_000;
const command = process.argv.slice(2);

/** A server with sessions. The tool's name says how it answers. */
class Toy {
  /** @type {Set<unknown>} */
  sessions = new Set();
  /** @type {{method: string, id?: unknown, params?: any, session?: unknown}[]} */
  seen = [];
  connections = 0;
  server = http.createServer((request, response) => this.serve(request, response).catch(() => response.destroy()));

  /** @param {http.IncomingMessage} request @param {http.ServerResponse} response */
  async serve(request, response) {
    const session = request.headers["mcp-session-id"];
    if (request.url !== "/mcp") return response.writeHead(404).end();
    if (request.method === "GET") return response.writeHead(405).end();
    const message = /** @type {any} */ (request.method === "POST" ? await json(request) : { method: request.method });
    this.seen.push({ ...message, session });
    const reply = (/** @type {object} */ body) =>
      response.setHeader("content-type", "application/json").end(JSON.stringify({ jsonrpc: "2.0", id: message.id, ...body }));
    if (message.method === "initialize") {
      const id = String(this.seen.length);
      await sleep(100);
      this.sessions.add(id);
      response.setHeader("mcp-session-id", id);
      return reply({ result: { protocolVersion: revision, capabilities: { tools: {} }, serverInfo: { name: "toy", version: "1" } } });
    }
    if (!this.sessions.has(session)) return response.writeHead(session ? 404 : 400).end();
    if (message.id === undefined) return response.writeHead(message.method === "DELETE" ? 200 : 202).end();
    if (message.method !== "tools/call") return reply({ error: { code: -32601, message: "Method not found" } });
    if (message.params.name === "cut") {
      response.writeHead(200, { "content-type": "text/event-stream" }).flushHeaders();
      await sleep(500);
      return response.destroy();
    }
    await sleep({ slow: 2000, quick: 20 }[String(message.params.name)]);
    return reply({ result: { content: [] } });
  }

  /** @param {string} method */
  all(method) {
    return this.seen.filter((message) => message.method === method);
  }
}

class Subject {
  lastID = 100;
  /** @type {Map<unknown, (outcome: string) => void>} */
  waiting = new Map();

  /** @param {string} url */
  constructor(url) {
    const [program, ...args] = command.map((word) => (word === "URL" ? url : word));
    this.child = spawn(program, args, { stdio: ["pipe", "pipe", "ignore"] });
    this.ended = once(this.child, "exit");
    readline.createInterface(this.child.stdout).on("line", (line) => {
      const reply = JSON.parse(line);
      this.waiting.get(reply.id)?.(reply.error ? "an error" : "a result");
    });
  }

  /** @param {object} message */
  send(message) {
    this.child.stdin.write(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n");
  }

  /** @param {string} method @param {object} params @returns {Promise<string>} */
  ask(method, params, within = patience) {
    const id = ++this.lastID;
    this.send({ id, method, params });
    return Promise.race([new Promise((resolve) => this.waiting.set(id, resolve)), sleep(within, `nothing in ${within / 1000} s`, { ref: false })]);
  }

  /** @param {string} name */
  call(name) {
    return this.ask("tools/call", { name, arguments: {} });
  }

  async open() {
    await this.ask("initialize", { protocolVersion: revision, capabilities: {}, clientInfo: { name: "confirm", version: "1" } }, 60_000);
    this.send({ method: "notifications/initialized" });
    const outcome = await this.call("quick");
    if (outcome !== "a result") throw new Error(`the first call got ${outcome}`);
  }
}

/** @template T @param {number} length @param {(index: number) => Promise<T>} make */
const together = (length, make) => Promise.all(Array.from({ length }, (_, index) => make(index)));

/** @type {Record<string, (toy: Toy, subject: Subject) => Promise<string>>} */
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
};

async function main() {
  for (const [name, experiment] of Object.entries(experiments)) {
    const toy = new Toy();
    await once(toy.server.listen(0, "127.0.0.1"), "listening");
    const { port } = /** @type {import("node:net").AddressInfo} */ (toy.server.address());
    const subject = new Subject(`http://127.0.0.1:${port}/mcp`);
    console.log(`${name.padEnd(18)} ${await experiment(toy, subject).catch(String)}`);
    subject.child.kill("SIGKILL");
    await subject.ended;
    toy.server.close().closeAllConnections();
  }
}

if (command.includes("URL")) {
  main();
} else {
  console.error("usage: node scripts/scorecard-confirm.cjs COMMAND..., with URL as one of its words");
  process.exitCode = 2;
}
