// A shop and its customer, both on the official TypeScript SDK. An order can be seen only by the session that made it.
//   node shop.cjs serve stdio|PORT      node shop.cjs visit URL      node shop.cjs visit COMMAND...
const { randomUUID } = require("node:crypto");
const http = require("node:http");
const { setTimeout: sleep } = require("node:timers/promises");
const sdk = (name) => require(`@modelcontextprotocol/sdk/${name}.js`);
const types = sdk("types");
const [role, where, ...args] = process.argv.slice(2);

function shop() {
  const server = new (sdk("server/index").Server)({ name: "shop", version: "1" }, { capabilities: { tools: {}, resources: {} } });
  const orders = new Set();
  const own = (id) => {
    if (!orders.has(id)) throw new Error(`${id} is not your order`);
  };
  const said = (text) => ({ content: [{ type: "text", text }] });
  server.setRequestHandler(types.ListToolsRequestSchema, () => ({
    tools: ["create_order", "refund"].map((name) => ({ name, inputSchema: { type: "object" } })),
  }));
  server.setRequestHandler(types.ReadResourceRequestSchema, ({ params: { uri } }) => {
    own(uri.replace("orders://", ""));
    return { contents: [{ uri, text: "open" }] };
  });
  server.setRequestHandler(types.CallToolRequestSchema, async ({ params }, extra) => {
    if (params.name === "create_order") {
      const id = randomUUID();
      orders.add(id);
      return said(JSON.stringify({ id, sku: params.arguments.sku }));
    }
    own(params.arguments.order_id);
    const question = { message: "Sure?", requestedSchema: { type: "object", properties: { ok: { type: "boolean" } } } };
    const answer = await extra.sendRequest({ method: "elicitation/create", params: question }, types.ElicitResultSchema);
    if (!answer.content?.ok) throw new Error("not confirmed");
    return said("refunded");
  });
  return server;
}

async function serve() {
  if (where === "stdio") return shop().connect(new (sdk("server/stdio").StdioServerTransport)());
  const sessions = new Map();
  http.createServer(async (request, response) => {
    let transport = sessions.get(request.headers["mcp-session-id"]);
    if (!transport) {
      transport = new (sdk("server/streamableHttp").StreamableHTTPServerTransport)({
        sessionIdGenerator: randomUUID,
        onsessioninitialized: (id) => sessions.set(id, transport),
      });
      await shop().connect(transport);
    }
    await transport.handleRequest(request, response);
  }).listen(Number(where), "127.0.0.1");
}

async function visit() {
  const client = new (sdk("client/index").Client)({ name: "customer", version: "1" }, { capabilities: { elicitation: {} } });
  client.setRequestHandler(types.ElicitRequestSchema, () => ({ action: "accept", content: { ok: true } }));
  const transport = where.startsWith("http://")
    ? new (sdk("client/streamableHttp").StreamableHTTPClientTransport)(new URL(where), { requestInit: { headers: { Authorization: "Bearer the-hosts-own-token" } } })
    : new (sdk("client/stdio").StdioClientTransport)({ command: where, args, env: process.env });
  await client.connect(transport);
  await client.listTools();
  const { id } = JSON.parse((await client.callTool({ name: "create_order", arguments: { sku: "kettle" } })).content[0].text);
  await sleep(100);
  await client.readResource({ uri: `orders://${id}` });
  console.log((await client.callTool({ name: "refund", arguments: { order_id: id } })).content[0].text);
  await transport.terminateSession?.();
  await client.close();
}

({ serve, visit })[role]();
