// Five tools on the TypeScript SDK, over stdio, for scripts/calibrate. Each call of c keeps so many bytes.
//
//   node five.cjs BYTES
"use strict";
const { McpServer } = require("@modelcontextprotocol/sdk/server/mcp.js");
const { StdioServerTransport } = require("@modelcontextprotocol/sdk/server/stdio.js");

const bytes = Number(process.argv[2]);
/** @type {Buffer[]} */
const kept = [];

const server = new McpServer({ name: "five", version: "1" });
for (const name of "abcde") {
  server.registerTool(name, { annotations: { readOnlyHint: true } }, () => {
    if (name === "c" && bytes > 0) kept.push(Buffer.alloc(bytes, 1));
    const rows = Array.from({ length: 20 }, (_, row) => ({ row, name }));
    return { content: [{ type: "text", text: JSON.stringify(rows) }] };
  });
}
server.connect(new StdioServerTransport());
