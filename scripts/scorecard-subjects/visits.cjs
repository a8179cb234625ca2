// A stdio server on Redis, at REDIS_URL: node visits.cjs [never-reconnects]
"use strict";
const { McpServer } = require("@modelcontextprotocol/sdk/server/mcp.js");
const { StdioServerTransport } = require("@modelcontextprotocol/sdk/server/stdio.js");
const { createClient } = require("redis");

/** @returns {Promise<void>} */
async function main() {
  const socket = process.argv[2] === "never-reconnects" ? { reconnectStrategy: false } : {};
  const redis = createClient({ url: process.env.REDIS_URL, socket }).on("error", () => {});
  await redis.connect();
  const server = new McpServer({ name: "visits", version: "1" });
  server.registerTool("visits", { annotations: { readOnlyHint: true } }, async () => {
    const late = new Promise((_, fail) => setTimeout(fail, 3000, new Error("Redis is not answering")).unref());
    return { content: [{ type: "text", text: `${(await Promise.race([redis.get("visits"), late])) ?? 0} visits` }] };
  });
  process.stdin.on("end", () => process.exit(0));
  await server.connect(new StdioServerTransport());
}

main();
