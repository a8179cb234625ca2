// A 2026-07-28 server on the TypeScript SDK: on stdio, or on the port in PORT.
const http = require("node:http");
const { McpServer, createMcpHandler, fromJsonSchema } = require("@modelcontextprotocol/server");
const { serveStdio } = require("@modelcontextprotocol/server/stdio");
const { toNodeHandler } = require("@modelcontextprotocol/node");

function build() {
  const server = new McpServer({ name: "typescript", version: "1" });
  const inputSchema = fromJsonSchema({
    type: "object",
    properties: { message: { type: "string", "x-mcp-header": "Message" } },
    required: ["message"],
  });
  server.registerTool("echo", { inputSchema }, ({ message }) => ({
    content: [{ type: "text", text: `Echo: ${message}` }],
  }));
  return server;
}

if (process.env.PORT) {
  http.createServer(toNodeHandler(createMcpHandler(build))).listen(Number(process.env.PORT), "127.0.0.1");
} else {
  serveStdio(build);
}
