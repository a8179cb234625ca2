// A server as the TypeScript SDK's guide would have it: node ordinary.cjs stdio|stateful|stateless [v2]
// Over HTTP it listens on the loopback port in PORT.
const http = require("node:http");
const { randomUUID } = require("node:crypto");
const { setTimeout: wait } = require("node:timers/promises");
const { z } = require("zod");

const [mode, version] = process.argv.slice(2);
const listen = (handler) => http.createServer(handler).listen(Number(process.env.PORT), "127.0.0.1");

function build(McpServer) {
  const server = new McpServer({ name: "typescript-sdk", version: "1" });
  const schema = z.object({ order: z.string() });
  server.registerTool("find_order", { inputSchema: schema, outputSchema: schema, annotations: { readOnlyHint: true } }, async (found, extra) => {
    await wait(300, null, { signal: extra.signal ?? extra.mcpReq.signal });
    return { content: [{ type: "text", text: found.order }], structuredContent: found };
  });
  return server;
}

if (version === "v2") {
  const { McpServer, createMcpHandler } = require("@modelcontextprotocol/server");
  if (mode === "stdio") require("@modelcontextprotocol/server/stdio").serveStdio(() => build(McpServer));
  else listen(require("@modelcontextprotocol/node").toNodeHandler(createMcpHandler(() => build(McpServer))));
} else {
  const { McpServer } = require("@modelcontextprotocol/sdk/server/mcp.js");
  const { StdioServerTransport } = require("@modelcontextprotocol/sdk/server/stdio.js");
  const { StreamableHTTPServerTransport } = require("@modelcontextprotocol/sdk/server/streamableHttp.js");
  const sessions = new Map();

  async function stateful(req, res) {
    const id = req.headers["mcp-session-id"];
    if (id) return sessions.has(id) ? sessions.get(id).handleRequest(req, res) : res.writeHead(404).end();
    const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID, onsessioninitialized: (id) => sessions.set(id, transport) });
    transport.onclose = () => sessions.delete(transport.sessionId);
    await build(McpServer).connect(transport);
    await transport.handleRequest(req, res);
  }

  async function stateless(req, res) {
    if (req.method !== "POST") return res.writeHead(405).end();
    const server = build(McpServer);
    const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
    res.on("close", () => server.close());
    await server.connect(transport);
    await transport.handleRequest(req, res);
  }

  if (mode === "stdio") build(McpServer).connect(new StdioServerTransport());
  else listen(mode === "stateful" ? stateful : stateless);
}
