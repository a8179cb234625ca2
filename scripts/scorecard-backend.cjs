// A stand-in for the APIs of the scorecard's servers, and the experiments that confirm findings about them with no code of mcpquake's.
//
//   node scorecard-backend.cjs serve                            prints a line for each request
//   node scorecard-backend.cjs confirm TOOL ARGS COMMAND...     COMMAND is a stdio server
//
// It listens on 127.0.0.1:443 with key.pem and cert.pem. scripts/scorecard-backends makes the hosts' names lead there.
"use strict";
const { spawn } = require("node:child_process");
const fs = require("node:fs");
const https = require("node:https");
const readline = require("node:readline");
const { setTimeout: sleep } = require("node:timers/promises");

/** The least that each server takes for a reply. @type {[RegExp, unknown][]} */
const replies = [
  [/^context7/, { results: [{ id: "/tide/tables", title: "Tide tables", description: "Tides" }] }],
  [/^antv/, { success: true, resultObj: "https://charts.example/1.png" }],
  [/^api\.firecrawl/, { success: true, id: "job-1", status: "completed", data: { markdown: "Tides", web: [] }, links: [] }],
  [/^api\.github/, { total_count: 0, incomplete_results: false, items: [] }],
  [/^api\.search\.brave/, { type: "search", web: { type: "search", results: [{ url: "https://tides.example", title: "Tides", description: "Tides" }] } }],
  [/^gitlab|^api\.supabase\.com\/v1\/(organizations|projects)$/, []],
  [/^supabase/, { data: { schema: "type Query { tides: String }" } }],
  [/./, { tide: "high" }],
];

/** @type {{status: number, silent: boolean, asked: {at: number, port: number | undefined, open: boolean}[]}} */
const api = { status: 200, silent: false, asked: [] };

/** @param {(line: string) => void} log @returns {Promise<void>} */
function listen(log) {
  const server = https.createServer({ key: fs.readFileSync("key.pem"), cert: fs.readFileSync("cert.pem"), requestTimeout: 0 }, (request, response) => {
    const place = `${request.headers.host?.replace(/:443$/, "")}${request.url?.split("?")[0]}`;
    const seen = { at: performance.now(), port: request.socket.remotePort, open: true };
    api.asked.push(seen);
    log(`${request.method} ${place}`);
    response.on("close", () => (seen.open = false));
    request.resume().on("end", () => {
      if (api.silent) return;
      const body = api.status === 200 ? replies.find(([pattern]) => pattern.test(place))?.[1] : { message: "unavailable" };
      response.writeHead(api.status, { "content-type": "application/json", ...(api.status === 429 && { "retry-after": "2" }) }).end(JSON.stringify(body));
    });
  });
  return new Promise((listening) => server.listen(443, "127.0.0.1", listening));
}

/** @param {string} name @param {unknown} args @param {string[]} command @returns {Promise<void>} */
async function confirm(name, args, [program, ...rest]) {
  const server = spawn(program, rest, { stdio: ["pipe", "pipe", "ignore"] });
  process.on("exit", () => server.kill("SIGKILL"));
  /** @type {Map<number, (reply: any) => void>} */
  const waiting = new Map();
  readline.createInterface({ input: server.stdout }).on("line", (line) => line.startsWith("{") && waiting.get(JSON.parse(line).id)?.(JSON.parse(line)));
  /** @param {object} message */
  const send = (message) => server.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  /** @param {string} method @param {object} params @returns {Promise<any>} */
  const ask = (method, params) => new Promise((answered) => send({ id: waiting.set(waiting.size + 1, answered).size, method, params }));
  /** @param {number} seconds @returns {Promise<string>} */
  const call = async (seconds) => {
    const began = performance.now();
    const reply = await Promise.race([ask("tools/call", { name, arguments: args }), sleep(seconds * 1000)]);
    const what = !reply ? "no answer" : reply.error || reply.result.isError ? "an error" : "a success";
    return `${what} after ${((performance.now() - began) / 1000).toFixed(1)} s`;
  };
  const times = () => `requests at ${api.asked.map(({ at }) => Math.round(at - api.asked[0].at)).slice(0, 12).join(", ")} ms`;

  await ask("initialize", { protocolVersion: "2025-06-18", capabilities: {}, clientInfo: { name: "confirm", version: "1" } });
  send({ method: "notifications/initialized" });
  console.log(`  API up: ${await call(20)}`);
  api.asked = [];
  for (let n = 0; n < 5; n++) await call(20);
  console.log(`  5 calls: ${api.asked.length} requests on ${new Set(api.asked.map(({ port }) => port)).size} connections`);
  for (const status of [500, 429, 200]) {
    Object.assign(api, { status, asked: [] });
    console.log(`  API answers ${status}: ${await call(30)}; ${times()}`);
  }
  Object.assign(api, { silent: true, asked: [] });
  const long = call(60);
  await sleep(1000);
  api.asked = [];
  await call(1);
  send({ method: "notifications/cancelled", params: { requestId: waiting.size } });
  await sleep(2000);
  console.log(`  2 s after a cancellation: ${api.asked.filter(({ open }) => open).length} of ${api.asked.length} requests open`);
  console.log(`  API silent: ${await long}`);
  process.exit(0);
}

const [mode, tool, args, ...command] = process.argv.slice(2);
if (mode === "serve") listen(console.log);
else listen(() => {}).then(() => confirm(tool, JSON.parse(args), command));
