// @ts-check
// A gateway of several servers and users, with an HTTP front. It is sound unless it is given a defect.
//
//   node hub.cjs --port P [--defect NAME]... [--client ID:SECRET] URL...
//
// It numbers the tools, so their names say nothing. A POST to /servers adds the server whose URL is its body.
const http = require("node:http");
const { randomUUID } = require("node:crypto");
const { text } = require("node:stream/consumers");
const { setTimeout: sleep } = require("node:timers/promises");
const { parseArgs } = require("node:util");

const { values: flags, positionals: urls } = parseArgs({
  allowPositionals: true,
  options: { port: { type: "string" }, defect: { type: "string", multiple: true, default: [] }, client: { type: "string" }, late: { type: "string", default: "0" } },
});
const has = (/** @type {string} */ defect) => flags.defect.includes(defect);
const agent = new http.Agent({ keepAlive: true, maxFreeSockets: 2048 });
const revision = "2025-11-25";

/** @typedef {{id?: any, method?: string, params?: any, result?: any, error?: any}} Message */
/** @typedef {{id?: string, cookie?: string, over?: boolean}} Session */

let lastID = 0;
/** @type {string | undefined} */ let firstToken;
/** @type {Promise<string> | undefined} */ let ownToken;
/** @type {Set<string>} */ const down = new Set();

/** Gets the hub's own token, from where the server's metadata says. @param {string} url */
async function fetchToken(url) {
  const get = async (/** @type {string | URL} */ at, init = {}) => /** @type {any} */ (await (await fetch(at, init)).json());
  const resource = await get(new URL("/.well-known/oauth-protected-resource/mcp", url));
  if (resource.resource !== url) throw new Error(`the metadata is that of ${resource.resource}`);
  const issuer = await get(`${resource.authorization_servers[0]}/.well-known/oauth-authorization-server`);
  const headers = { authorization: `Basic ${btoa(String(flags.client))}` };
  const grant = await get(issuer.token_endpoint, { method: "POST", headers, body: new URLSearchParams({ grant_type: "client_credentials" }) });
  return `Bearer ${grant.access_token}`;
}

/** One client's way to one server. */
class Link {
  /** @type {Promise<Session> | undefined} */ current;
  renewing = false;
  listing = false;

  /** @param {string} url @param {object} capabilities */
  constructor(url, capabilities) {
    this.url = url;
    this.capabilities = capabilities;
  }

  /**
   * @param {string} method @param {Session} session @param {string | undefined} token @param {Message} [message] @param {(m: Message) => void} [hear]
   * @returns {Promise<{status?: number, reply?: Message}>}
   */
  async send(method, session, token, message, hear = () => {}) {
    const used = flags.client ? (ownToken ??= fetchToken(this.url)) : undefined;
    const authorization = (await used) ?? (has("first-token") ? (firstToken ??= token) : token);
    const named = { authorization, cookie: has("no-cookies") ? undefined : session.cookie, "mcp-session-id": session.id, "mcp-protocol-version": session.id && revision };
    const headers = { "content-type": "application/json", accept: "application/json, text/event-stream", ...JSON.parse(JSON.stringify(named)) };
    /** @type {http.IncomingMessage} */
    const response = await new Promise((resolve, reject) =>
      http.request(this.url, { method, agent, headers }, resolve).on("error", reject).end(message && JSON.stringify({ jsonrpc: "2.0", ...message })),
    );
    session.id ??= /** @type {string} */ (response.headers["mcp-session-id"]);
    session.cookie ??= response.headers["set-cookie"]?.[0].split(";")[0];
    if (!has("split-characters")) response.setEncoding("utf8");
    /** @type {Message | undefined} */ let reply;
    const take = (/** @type {string} */ line) => {
      const m = /^(data: )?\{/.test(line) && JSON.parse(line.replace("data: ", (found, at) => (at ? found : "")));
      if (m) m.method ? hear(m) : (reply = m);
    };
    let rest = "";
    for await (const chunk of response) {
      const lines = (rest + chunk).split("\n");
      rest = lines.pop() ?? "";
      lines.forEach(take);
    }
    take(rest);
    if (response.statusCode !== 401 || !used) return { status: response.statusCode, reply };
    if (ownToken === used || has("token-storm")) ownToken = undefined;
    return this.send(method, session, token, message, hear);
  }

  /** @param {string | undefined} token */
  connect(token) {
    const attempt = (this.current = (async () => {
      /** @type {Session} */ const session = {};
      const params = { protocolVersion: revision, capabilities: this.capabilities, clientInfo: { name: "hub", version: "1" } };
      if (!(await this.send("POST", session, token, { id: ++lastID, method: "initialize", params })).reply?.result) throw new Error("no handshake");
      await this.send("POST", session, token, { method: "notifications/initialized" });
      this.listen(session, token);
      return session;
    })());
    attempt.catch(() => this.current === attempt && (this.current = undefined));
    return attempt;
  }

  /** @param {Session} session @param {string | undefined} token */
  async listen(session, token) {
    const relist = async () => {
      if (this.listing && !has("list-storm")) return;
      this.listing = true;
      await this.send("POST", session, token, { id: ++lastID, method: "tools/list" }).catch(() => {});
      this.listing = false;
    };
    for (let pause = 400; !session.over; pause *= 3) {
      const { status = 200 } = await this.send("GET", session, token, undefined, relist).catch(() => ({ status: undefined }));
      if (status !== 200) return;
      await sleep(has("stream-loop") ? 5 : pause);
    }
  }

  /** @param {Message} message @param {string | undefined} token @param {(m: Message) => void} [hear] @returns {Promise<Message>} */
  async ask(message, token, hear) {
    const used = this.current ?? this.connect(token);
    const session = await used;
    const { status, reply } = await this.send("POST", session, token, message, hear);
    if (status === 429 && has("hammer")) return this.ask(message, token, hear);
    if (status !== 404) return reply ?? { error: { code: -32603, message: `the server answered ${status}` } };
    session.over = true;
    if (this.current === used) this.connect(token);
    else if (has("lossy-renewal")) throw new Error("the session is gone");
    return this.ask(message, token, hear);
  }

  /** @param {string} method @param {string | undefined} token @param {Message} [message] */
  async tell(method, token, message) {
    await this.current?.then((session) => this.send(method, session, token, message)).catch(() => {});
  }
}

/** @typedef {{capabilities: object, links: Map<string, Link>, calls: Map<unknown, {link: Link, id: number}>}} Client */
/** @type {Map<unknown, Client>} */ const clients = new Map();
/** @type {Map<string, Link>} */ const sharedLinks = new Map();
/** @type {{url: string, name: string}[]} */ const routes = [];
/** @type {Map<unknown, {link: Link, id: unknown}>} */ const questions = new Map();
/** @type {(m: Message) => void} */ let latest;
let turn = Promise.resolve();
let inFlight = 0;

/** @param {Client} client @param {string} url */
function linkOf(client, url) {
  const link = client.links.get(url) ?? new Link(url, client.capabilities);
  client.links.set(url, link);
  return link;
}

/** @param {Client} client @param {string | undefined} token */
async function list(client, token) {
  const tools = [];
  for (const url of performance.now() > Number(flags.late) ? urls : []) {
    const listing = linkOf(client, url).ask({ id: ++lastID, method: "tools/list" }, token);
    const reply = await (has("whole-list") ? listing : Promise.race([listing.catch(() => undefined), sleep(3000, undefined, { ref: false })]));
    for (const tool of reply?.result?.tools ?? []) {
      tools.push({ ...tool, name: `t${routes.push({ url, name: tool.name })}` });
    }
  }
  return { result: { tools } };
}

/** @param {Client} client @param {string | undefined} token @param {Message} request @param {(m: Message) => void} tell */
async function call(client, token, request, tell) {
  const { url, name } = routes[Number(request.params.name.slice(1)) - 1];
  if (has("shared-health") && [...down].some((other) => other !== url)) throw new Error("a server is down");
  if (has("limit") && inFlight > 40) throw new Error("too many calls");
  const link = linkOf(client, url);
  const id = ++lastID;
  client.calls.set(request.id, { link, id });
  latest = tell;
  /** @type {Message[]} */ const held = [];
  const hear = (/** @type {Message} */ m) => {
    if (m.id === undefined) return has("hold-progress") ? held.push(m) : has("no-progress") || (has("cross-progress") ? latest : tell)(m);
    questions.set(++lastID, { link, id: m.id });
    return has("no-questions") || (has("cross-questions") ? latest : tell)({ ...m, id: lastID });
  };
  const ask = () => link.ask({ id, method: request.method, params: { ...request.params, name } }, token, hear);
  const asked = has("one-at-a-time") ? turn.then(ask) : ask();
  turn = asked.then(() => void down.delete(url), () => void down.add(url));
  const reply = await asked.finally(() => client.calls.delete(request.id));
  held.forEach(tell);
  return reply;
}

/** @param {http.IncomingMessage} request @param {http.ServerResponse} response */
async function serve(request, response) {
  const body = await text(request);
  const token = request.headers.authorization;
  const client = clients.get(request.headers["mcp-session-id"]);
  if (request.url === "/servers") return response.end(String(urls.push(body)));
  if (request.method === "GET") return response.writeHead(405).end();
  if (request.method === "DELETE") {
    await Promise.all([...(client?.links.values() ?? [])].map((link) => link.tell("DELETE", token)));
    return response.end();
  }
  /** @type {Message} */ const m = JSON.parse(body);
  const tell = (/** @type {Message} */ said) => void (response.writableEnded || response.write(`data: ${JSON.stringify({ jsonrpc: "2.0", ...said })}\n\n`));
  response.setHeader("content-type", "text/event-stream");
  if (m.method === "initialize") {
    const id = randomUUID();
    clients.set(id, { capabilities: m.params.capabilities, links: has("one-session") ? sharedLinks : new Map(), calls: new Map() });
    response.setHeader("mcp-session-id", id);
    tell({ id: m.id, result: { protocolVersion: revision, capabilities: { tools: {} }, serverInfo: { name: "hub", version: "1" } } });
  } else if (!client) {
    response.writeHead(400);
  } else if (!m.method || m.id === undefined) {
    const question = questions.get(m.id);
    const cancelled = client.calls.get(m.params?.requestId);
    question?.link.tell("POST", token, { ...m, id: question.id });
    cancelled?.link.tell("POST", token, { ...m, params: { requestId: cancelled.id } });
    response.writeHead(202);
  } else {
    inFlight++;
    const work = m.method === "tools/call" ? call(client, token, m, tell) : list(client, token);
    tell({ ...(await work.catch((error) => ({ error: { code: -32603, message: error.message } }))), id: m.id });
    inFlight--;
  }
  return response.end();
}

http.createServer(serve).listen(Number(flags.port), "127.0.0.1");
