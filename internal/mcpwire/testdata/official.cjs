// Reads [{revision, method, reply}] and prints, for each, whether an official client refuses that reply.
const clients = [require('@modelcontextprotocol/client'), require('@modelcontextprotocol/sdk/client/index.js')];
const { JSONRPCMessageSchema } = require('@modelcontextprotocol/sdk/types.js');

const uses = {
  'tools/list': (c) => c.listTools(),
  'resources/list': (c) => c.listResources(),
  'prompts/list': (c) => c.listPrompts(),
  'resources/read': (c) => c.readResource({ uri: 'a:b' }),
  'prompts/get': (c) => c.getPrompt({ name: 'a' }),
  'tools/call': (c) => c.callTool({ name: 'a', arguments: {} }),
};

async function refuses({ Client }, { revision, method, reply }) {
  const modern = revision >= '2026';
  const capabilities = { tools: {}, resources: {}, prompts: {} };
  const sound = {
    initialize: { protocolVersion: revision, capabilities, serverInfo: { name: 'a', version: '1' } },
    'server/discover': { resultType: 'complete', ttlMs: 0, cacheScope: 'public', supportedVersions: [revision], capabilities },
  };
  const transport = {
    start: async () => {},
    close: async () => transport.onclose?.(),
    send: async ({ id, method: asked }) => {
      if (id === undefined) return;
      const message = asked === method ? { ...reply, id } : { jsonrpc: '2.0', id, result: sound[asked] };
      // Each real transport parses a message so, and drops one that it cannot.
      setImmediate(() => (JSONRPCMessageSchema.safeParse(message).success ? transport.onmessage(message) : transport.close()));
    },
  };
  const client = new Client({ name: 'test', version: '1' }, modern ? { versionNegotiation: { mode: { pin: revision } } } : {});
  try {
    await client.connect(transport);
    await uses[method]?.(client);
    return false;
  } catch (error) {
    return !(reply.error && error.code === reply.error.code);
  }
}

(async () => {
  const verdicts = [];
  for (const one of JSON.parse(require('node:fs').readFileSync(0, 'utf8'))) {
    const each = await Promise.all(clients.slice(0, one.revision >= '2026' ? 1 : 2).map((sdk) => refuses(sdk, one)));
    verdicts.push(each.includes(true));
  }
  console.log(JSON.stringify(verdicts));
  process.exit(0);
})();
