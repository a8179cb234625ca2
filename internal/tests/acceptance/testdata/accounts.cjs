// A stdio server that refuses an address twice, and repeats what it refuses, in the reply and on stderr.
//   node accounts.cjs FILE      FILE keeps the addresses across processes
const fs = require("node:fs");
const file = process.argv[2];
const said = (text, isError) => ({ content: [{ type: "text", text }], isError });
const tools = {
  signup({ email }) {
    if (fs.existsSync(file) && fs.readFileSync(file, "utf8").includes(`<${email}>`)) return said("taken", true);
    fs.appendFileSync(file, `<${email}>`);
    return said(JSON.stringify({ access_token: `hush-issued-${Math.random()}` }));
  },
  refuse(args) {
    const words = `cannot use ${Object.values(args).join(" or ")}`;
    console.error(words);
    return said(words, true);
  },
};
require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) return;
  const result = {
    initialize: () => ({ protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo: { name: "accounts", version: "1" } }),
    ping: () => ({}),
    "tools/list": () => ({ tools: Object.keys(tools).map((name) => ({ name, inputSchema: { type: "object" } })) }),
    "tools/call": () => tools[params.name](params.arguments),
  }[method]?.();
  console.log(JSON.stringify({ jsonrpc: "2.0", id, ...(result ? { result } : { error: { code: -32601, message: "no such method" } }) }));
});
