// @ts-check
// A gateway with no dependencies. It is sound unless --defect says otherwise.
const { spawn } = require("node:child_process");
const { randomUUID } = require("node:crypto");
const { once } = require("node:events");
const fs = require("node:fs");
const http = require("node:http");
const readline = require("node:readline");
const { json, text } = require("node:stream/consumers");
const { setTimeout: sleep } = require("node:timers/promises");
const { parseArgs } = require("node:util");

/** @typedef {{jsonrpc?: string, id?: string | number, method?: string, params?: any, result?: any, error?: any}} Message */

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    config: { type: "string" },
    defect: { type: "string" },
    discover: { type: "string", default: "error" },
    policy: { type: "string", default: "shared" },
    port: { type: "string" },
    revision: { type: "string", default: "2025-11-25" },
    token: { type: "string" },
  },
});
const { defect, discover, policy, port, revision } = values;
/** @type {{upstream: string, token?: string}} */
const { upstream, token } = values.config
  ? JSON.parse(fs.readFileSync(values.config, "utf8"))
  : { upstream: positionals[0], token: values.token };

const agent = new http.Agent({ keepAlive: defect !== "connection-per-call" });
const identity = { name: "test-gateway", version: "1" };
let lastID = 0;

/** The request never ran, as its session was gone. */
class Stale extends Error {}

class HttpWire {
  dead = false;
  /** @type {Record<string, string>} */
  headers = {
    "content-type": "application/json",
    accept: "application/json, text/event-stream",
    ...(token && { authorization: `Bearer ${token}` }),
  };

  /** @param {string} method @param {string} body @returns {Promise<http.IncomingMessage>} */
  request(method, body) {
    return new Promise((resolve, reject) => {
      http.request(upstream, { method, agent, headers: this.headers }, resolve).on("error", reject).end(body);
    });
  }

  /** @param {Message} message @returns {Promise<Message>} */
  async send(message) {
    const response = await this.request("POST", JSON.stringify({ jsonrpc: "2.0", ...message }));
    const body = await text(response);
    if (response.statusCode === 404) throw new Stale("the session is gone");
    if (Number(response.statusCode) >= 300) throw new Error(`HTTP ${response.statusCode}`);
    if (message.id === undefined) return {};
    const messages = response.headers["content-type"]?.startsWith("text/event-stream")
      ? [...body.matchAll(/^data: ?(\{.*)$/gm)].map((match) => match[1])
      : [body];
    const reply = messages.map((each) => JSON.parse(each)).find((each) => each.id === message.id);
    if (!reply) throw new Error("the stream ended with no reply");
    if (message.method === "initialize") {
      this.headers["mcp-session-id"] = String(response.headers["mcp-session-id"]);
      if (revision >= "2025-06-18") this.headers["mcp-protocol-version"] = reply.result.protocolVersion;
    }
    return reply;
  }

  async close() {
    if (this.headers["mcp-session-id"]) await this.request("DELETE", "").then(text).catch(console.error);
  }
}

class StdioWire {
  dead = false;
  /** @type {Map<Message["id"], {resolve: (reply: Message) => void, reject: (error: Error) => void}>} */
  waiting = new Map();
  child = spawn(upstream, { stdio: ["pipe", "pipe", "inherit"] });
  ended = once(this.child, "close").then(() => {
    this.dead = true;
    for (const call of this.waiting.values()) call.reject(new Error("the server ended"));
  });

  constructor() {
    this.child.stdin.on("error", console.error);
    readline.createInterface(this.child.stdout).on("line", (line) => {
      // A kill may cut the last line short.
      if (!line.endsWith("}")) return;
      const reply = JSON.parse(line);
      this.waiting.get(reply.id)?.resolve(reply);
      this.waiting.delete(reply.id);
    });
  }

  /** @param {Message} message @returns {Promise<Message>} */
  async send(message) {
    if (this.dead) throw new Stale("the server has ended");
    this.child.stdin.write(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n");
    if (message.id === undefined) return {};
    return new Promise((resolve, reject) => this.waiting.set(message.id, { resolve, reject }));
  }

  async close() {
    this.child.stdin.end();
    await this.ended;
  }
}

/** One session with the upstream, and those that replace it. */
class Link {
  /** @type {Promise<HttpWire | StdioWire> | undefined} */
  session;

  open() {
    const wire = upstream.startsWith("http") ? new HttpWire() : new StdioWire();
    const params = { protocolVersion: revision, capabilities: {}, clientInfo: identity };
    const opening = wire
      .send({ id: ++lastID, method: "initialize", params })
      .then(() => wire.send({ method: "notifications/initialized" }))
      .then(() => wire);
    opening.catch(() => {
      if (this.session === opening) this.session = undefined;
    });
    return (this.session = opening);
  }

  /** @param {Message} request @param {AbortSignal} cancelled @returns {Promise<Message>} */
  async call({ method, params }, cancelled) {
    let session = this.session ?? this.open();
    for (let attempt = 1; ; attempt++) {
      try {
        const wire = await session;
        if (cancelled.aborted) return {};
        const id = ++lastID;
        const notice = new Promise((resolve) => cancelled.addEventListener("abort", resolve))
          .then(() => wire.send({ method: "notifications/cancelled", params: { requestId: id } }))
          .catch(() => ({}));
        return await Promise.race([wire.send({ id, method, params }), notice]);
      } catch (error) {
        if (error instanceof Stale && attempt < 3 && defect !== "dead-session") {
          if (this.session === session || defect === "storm") this.open();
        } else if (defect === "resend" && attempt < 10) {
          await sleep(200);
        } else {
          throw error;
        }
        session = this.session ?? this.open();
      }
    }
  }

  async close() {
    await this.session?.then((wire) => wire.close(), console.error);
  }
}

const shared = new Link();
/** @type {Set<Promise<unknown>>} */
const inFlight = new Set();
/** @type {Message | undefined} */
let previous;

/** One client of the front. */
class Peer {
  link = policy === "per-client" ? new Link() : shared;
  /** @type {Map<Message["id"], AbortController>} */
  calls = new Map();

  /** @param {Message} message @returns {Promise<Message | undefined>} */
  async handle(message) {
    const { id, method, params } = message;
    if (method === "notifications/cancelled" && defect !== "no-cancel") this.calls.get(params.requestId)?.abort();
    if (id === undefined || (method === "server/discover" && discover === "silence")) return;
    if (method === "initialize") {
      return { jsonrpc: "2.0", id, result: { protocolVersion: revision, capabilities: { tools: {} }, serverInfo: identity } };
    }
    if (method === "server/discover" && discover === "error") {
      return { jsonrpc: "2.0", id, error: { code: -32601, message: "Method not found" } };
    }
    const cancel = new AbortController();
    this.calls.set(id, cancel);
    const link = policy === "per-call" ? new Link() : this.link;
    try {
      let reply = await link.call(message, cancel.signal);
      if (defect === "cross-replies" && method === "tools/call") {
        [reply, previous] = [lastID % 7 === 0 && previous ? previous : reply, reply];
      }
      return cancel.signal.aborted ? undefined : { ...reply, id };
    } catch (error) {
      if (defect === "crash") throw new Error("the gateway gave up");
      if (defect === "lose-calls") return;
      return { jsonrpc: "2.0", id, error: { code: -32603, message: String(error) } };
    } finally {
      this.calls.delete(id);
      if (link !== this.link) track(link.close());
    }
  }
}

/** @param {Promise<unknown>} work */
function track(work) {
  inFlight.add(work);
  work.finally(() => inFlight.delete(work));
}

/** @type {Map<unknown, Peer>} */
const peers = new Map();

/** @param {http.IncomingMessage} request @param {http.ServerResponse} response */
async function serveHttp(request, response) {
  if (request.method !== "POST") return response.writeHead(405).end();
  const message = /** @type {Message} */ (await json(request).catch(() => ({})));
  let id = request.headers["mcp-session-id"];
  if (message.method === "initialize") peers.set((id = randomUUID()), new Peer());
  const peer = peers.get(id);
  if (!peer) return response.writeHead(id ? 404 : 400).end();
  const reply = await peer.handle(message);
  if (reply) response.writeHead(200, { "content-type": "application/json", "mcp-session-id": id }).end(JSON.stringify(reply));
  else if (message.id === undefined) response.writeHead(202).end();
}

async function leave() {
  if (defect === "no-drain") process.exit(0);
  while (inFlight.size > 0) await Promise.all(inFlight);
  await Promise.all([...new Set([...peers.values()].map((peer) => peer.link))].map((link) => link.close()));
  process.stdout.write("", () => process.exit(0));
}

if (defect === "orphan") spawn("sleep", ["60"], { stdio: "ignore" });
process.on("SIGTERM", leave);
if (port) {
  http.createServer((request, response) => track(serveHttp(request, response))).listen(Number(port), "127.0.0.1");
} else {
  const peer = new Peer();
  peers.set("stdio", peer);
  readline
    .createInterface(process.stdin)
    .on("line", (line) => track(peer.handle(JSON.parse(line)).then((reply) => reply && console.log(JSON.stringify(reply)))))
    .on("close", leave);
}
