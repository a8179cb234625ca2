// An MCP server over HTTP whose costs are known, for scripts/calibrate. It needs only Node.
//
//   node server.cjs --port N [--work STEPS] [--rank STEPS] [--sessions MOST] [--session-bytes N]
//                   [--workers N --wait MS] [--log FILE]
"use strict";
const { randomUUID } = require("node:crypto");
const { appendFileSync } = require("node:fs");
const { createServer } = require("node:http");
const { parseArgs } = require("node:util");

const { values } = parseArgs({
  options: {
    port: { type: "string" },
    work: { type: "string", default: "0" },
    rank: { type: "string", default: "0" },
    sessions: { type: "string", default: "Infinity" },
    "session-bytes": { type: "string", default: "0" },
    workers: { type: "string", default: "0" },
    wait: { type: "string", default: "0" },
    log: { type: "string" },
  },
});
const steps = Number(values.work);
const ranking = Number(values.rank);

/** @type {Map<string, Buffer>} */
const sessions = new Map();
// A trial begins when a session opens beside no other.
let trial = 0;

/** @returns {number} */
function compute() {
  let state = 1;
  for (let i = 0; i < steps; i++) state = (Math.imul(state, 1103515245) + 12345) | 0;
  return state;
}

/** @returns {number} */
function rank() {
  let state = 2;
  for (let i = 0; i < ranking; i++) state = (Math.imul(state, 1103515245) + 12345) | 0;
  return state;
}

/** @type {Record<string, (() => object) | undefined>} */
const methods = {
  initialize: () => ({ protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo: { name: "calibrate-server", version: "1" } }),
  ping: () => ({}),
  "tools/list": () => ({ tools: [{ name: "a", inputSchema: { type: "object" }, annotations: { readOnlyHint: true, openWorldHint: false } }] }),
  "tools/call": () => ({ content: [{ type: "text", text: String(compute() ^ rank()) }] }),
};

/**
 * @param {import("node:http").IncomingMessage} request
 * @param {string} body
 * @returns {{status: number, session?: string, reply?: object}}
 */
function answer(request, body) {
  /** @type {{id?: string | number, method?: string}} */
  const { id, method = "" } = JSON.parse(body || "{}");
  let session = String(request.headers["mcp-session-id"] ?? "");
  if (method === "initialize") {
    if (sessions.size >= Number(values.sessions)) return { status: 503 };
    if (sessions.size === 0) trial++;
    sessions.set((session = randomUUID()), Buffer.alloc(Number(values["session-bytes"]), 1));
  }
  if (!sessions.has(session)) return { status: session ? 404 : 400 };
  if (request.method === "DELETE") sessions.delete(session);
  if (request.method === "GET") return { status: 405 };
  if (id === undefined) return { status: 202 };
  const result = methods[method]?.();
  return { status: 200, session, reply: { jsonrpc: "2.0", id, ...(result ? { result } : { error: { code: -32601, message: "no such method" } }) } };
}

/** When each worker is next free. */
const workers = Array.from({ length: Number(values.workers) }, () => 0);

/**
 * Sends a call's reply once a worker has waited for it, and logs that with the sessions that are open.
 * @param {() => void} send
 */
function serveCall(send) {
  const served = () => {
    if (values.log) appendFileSync(values.log, `[${trial},${performance.now()},${sessions.size}]\n`);
    send();
  };
  if (workers.length === 0) return served();
  const now = performance.now();
  const done = Math.max(workers.shift() ?? 0, now) + Number(values.wait);
  workers.push(done);
  setTimeout(served, done - now);
}

createServer((request, response) => {
  let body = "";
  request.setEncoding("utf8");
  request.on("data", (/** @type {string} */ chunk) => (body += chunk));
  request.on("end", () => {
    const { status, session, reply } = answer(request, body);
    response.statusCode = status;
    if (session) response.setHeader("Content-Type", "application/json").setHeader("Mcp-Session-Id", session);
    const send = () => void response.end(reply && JSON.stringify(reply));
    if (body.includes("tools/call")) serveCall(send);
    else send();
  });
}).listen({ port: Number(values.port), host: "127.0.0.1", backlog: 4096 });
