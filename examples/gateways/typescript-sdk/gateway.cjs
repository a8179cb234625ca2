// @ts-check
// A gateway around the official TypeScript SDK's client, with its default options.
// The SDK reports a session that has ended and leaves the next one to its caller.
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { StreamableHTTPClientTransport, StreamableHTTPError } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");
const { Server } = require("@modelcontextprotocol/sdk/server/index.js");
const { StdioServerTransport } = require("@modelcontextprotocol/sdk/server/stdio.js");
const { CallToolRequestSchema, ListToolsRequestSchema } = require("@modelcontextprotocol/sdk/types.js");

const [upstream] = process.argv.slice(2);
if (!upstream) {
  console.error("usage: node gateway.cjs URL|PROGRAM");
  process.exit(2);
}

/** @type {Promise<Client> | undefined} */
let session;

/** Callers that find no session share the next one. */
function current() {
  if (session) return session;
  const client = new Client({ name: "example", version: "1" });
  const transport = /^https?:\/\//.test(upstream)
    ? new StreamableHTTPClientTransport(new URL(upstream))
    : new StdioClientTransport({ command: upstream });
  const opening = client.connect(transport).then(() => client);
  client.onclose = () => forget(opening);
  opening.catch(client.onclose);
  return (session = opening);
}

/** @param {Promise<Client>} ended */
function forget(ended) {
  if (session === ended) session = undefined;
}

/**
 * @template T
 * @param {(client: Client) => Promise<T>} request
 * @returns {Promise<T>}
 */
async function forward(request) {
  const used = current();
  const client = await used;
  try {
    return await request(client);
  } catch (error) {
    if (!(error instanceof StreamableHTTPError && error.code === 404)) throw error;
    // Closing the old client would also fail the calls that are about to get their own 404.
    forget(used);
    return request(await current());
  }
}

async function leave() {
  const client = await session?.catch(() => undefined);
  if (client?.transport instanceof StreamableHTTPClientTransport) {
    await client.transport.terminateSession().catch(console.error);
  }
  await client?.close();
  process.exit(0);
}

const server = new Server({ name: "example-gateway", version: "1" }, { capabilities: { tools: {} } });
server.setRequestHandler(ListToolsRequestSchema, ({ params }, { signal }) =>
  forward((client) => client.listTools(params, { signal })),
);
server.setRequestHandler(CallToolRequestSchema, ({ params }, { signal }) =>
  forward((client) => client.callTool(params, undefined, { signal })),
);
process.stdin.on("end", leave);
server.connect(new StdioServerTransport());
