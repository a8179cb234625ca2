// @ts-check
// The toy server of scorecard-confirm.cjs.
const http = require("node:http");
const { json } = require("node:stream/consumers");
const { setTimeout: sleep } = require("node:timers/promises");

const revision = "2025-11-25";
const tools = ["quick", "slow", "hold", "cut", "progress", "elicit", "fail"];

/** A server with sessions. The tool's name says how it answers. */
class Toy {
  /** @type {Set<unknown>} */
  sessions = new Set();
  /** @type {{method: string, id?: unknown, params?: any, session?: unknown, cookie?: string}[]} */
  seen = [];
  /** @type {Set<http.ServerResponse>} */
  streams = new Set();
  endsStreams = false;
  refuses = false;
  connections = 0;
  server = http.createServer((request, response) => this.serve(request, response).catch(() => response.destroy()));

  /** @param {http.IncomingMessage} request @param {http.ServerResponse} response */
  async serve(request, response) {
    const { "mcp-session-id": session, cookie } = request.headers;
    if (request.url !== "/mcp") return response.writeHead(404).end();
    const message = /** @type {any} */ (request.method === "POST" ? await json(request) : { method: request.method });
    this.seen.push({ ...message, session, cookie });
    const reply = (/** @type {object} */ body) =>
      response.setHeader("content-type", "application/json").end(JSON.stringify({ jsonrpc: "2.0", id: message.id, ...body }));
    const open = () => response.writeHead(200, { "content-type": "text/event-stream" }).flushHeaders();
    if (this.refuses) return response.writeHead(429, { "retry-after": "1" }).end();
    if (message.method === "initialize") {
      const id = String(Math.random());
      await sleep(100);
      this.sessions.add(id);
      response.setHeader("mcp-session-id", id).setHeader("set-cookie", "replica=1; Path=/");
      return reply({ result: { protocolVersion: revision, capabilities: { tools: { listChanged: true } }, serverInfo: { name: "toy", version: "1" } } });
    }
    if (!this.sessions.has(session)) return response.writeHead(session ? 404 : 400).end();
    if (message.method === "GET") {
      open();
      return this.endsStreams ? response.end() : this.streams.add(response);
    }
    if (message.id === undefined || !message.method) return response.writeHead(message.method === "DELETE" ? 200 : 202).end();
    if (message.method === "tools/list") return reply({ result: { tools: tools.map((name) => ({ name, inputSchema: { type: "object" } })) } });
    if (message.method !== "tools/call") return reply({ error: { code: -32601, message: "Method not found" } });

    const content = [{ type: "text", text: "done" }];
    switch (message.params.name) {
      case "cut":
        open();
        await sleep(500);
        return response.destroy();
      case "progress":
        open();
        for (const progress of message.params._meta?.progressToken === undefined ? [] : [1, 2, 3]) {
          write(response, { method: "notifications/progress", params: { progressToken: message.params._meta.progressToken, progress } });
          await sleep(1000);
        }
        return write(response, { id: message.id, result: { content } }).end();
      case "elicit":
        open();
        return write(response, { id: "q", method: "elicitation/create", params: { message: "?", requestedSchema: { type: "object", properties: {} } } });
      case "fail":
        return reply({ result: { content, isError: true, structuredContent: { code: 7 } } });
      case "hold":
        return;
    }
    await sleep(message.params.name === "slow" ? 2000 : 20);
    return reply({ result: { content } });
  }

  /** @param {string} method */
  all(method) {
    return this.seen.filter((message) => message.method === method);
  }

  announceChange() {
    for (const stream of this.streams) write(stream, { method: "notifications/tools/list_changed" });
  }
}

/** @param {http.ServerResponse} stream @param {object} message */
function write(stream, message) {
  stream.write(`data: ${JSON.stringify({ jsonrpc: "2.0", ...message })}\n\n`);
  return stream;
}

module.exports = { Toy, revision };
