// Lets mcpquake audit a TypeScript agent host. Copy this file, fill in connect and call, and run:
//
//   mcpquake audit -- node shim.mts '{upstream_url}'      (before Node 22.18: npx tsx shim.mts)
//
// As it stands, it audits one session of the official SDK.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

/** Connects as your host does. Its close is called at the end. */
async function connect(upstream: string): Promise<Client> {
  const client = new Client({ name: "host", version: "1" });
  await client.connect(new StreamableHTTPClientTransport(new URL(upstream)));
  return client;
}

/** Calls the tool as your host does, and returns the text of its result. Throws if it fails. */
async function call(client: Client, name: string, args: Record<string, unknown>, signal: AbortSignal): Promise<string> {
  const result = await client.callTool({ name, arguments: args }, undefined, { signal });
  const [{ text }] = result.content as [{ text: string }];
  if (result.isError) throw new Error(text);
  return text;
}

// The rest is the front that mcpquake calls. It needs no change.
import { createInterface } from "node:readline";

const results: Record<string, object> = {
  initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo: { name: "shim", version: "1" } },
  "tools/list": { tools: [{ name: "wait", inputSchema: { type: "object" } }] },
  ping: {},
};

if (process.argv.length !== 3) {
  console.error("usage: node shim.mts URL");
  process.exit(2);
}
// Whatever the host logs must not be taken for a reply.
console.log = console.info = console.debug = console.error;
const host = await connect(process.argv[2]);
const running = new Map<unknown, AbortController>();

async function answer(method: string, params: { name: string; arguments?: Record<string, unknown> }, signal: AbortSignal): Promise<object> {
  if (method !== "tools/call") return results[method] ? { result: results[method] } : { error: { code: -32601, message: "Method not found" } };
  try {
    return { result: { content: [{ type: "text", text: await call(host, params.name, params.arguments ?? {}, signal) }] } };
  } catch (error) {
    return { error: { code: -32603, message: String(error) } };
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (method === "notifications/cancelled") running.get(params.requestId)?.abort();
  if (id === undefined) continue;
  const control = new AbortController();
  running.set(id, control);
  void answer(method, params, control.signal).then((body) => {
    running.delete(id);
    if (!control.signal.aborted) process.stdout.write(JSON.stringify({ jsonrpc: "2.0", id, ...body }) + "\n");
  });
}
await host.close();
process.exit(0);
