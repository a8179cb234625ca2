// Leads Node's own HTTP clients through mcpquake's proxy. Node 20 ignores HTTPS_PROXY,
// and later versions ignore it for an agent that the program made.
// @ts-check
"use strict";
const http = require("node:http");
const https = require("node:https");
const net = require("node:net");
const tls = require("node:tls");

/** @typedef {(error: Error | null, socket?: import("node:stream").Duplex) => void} Connected */

/** @param {string} host @returns {boolean} */
const isLocal = (host) => /^(localhost|.*\.localhost|127\.[\d.]+|0\.0\.0\.0|\[?::1?\]?)$/i.test(host);

/** @param {URL} proxy @param {string} host @param {number | string} port @param {Connected} done @returns {void} */
function tunnel(proxy, host, port, done) {
  const path = `${net.isIPv6(host) ? `[${host}]` : host}:${port}`;
  const headers = { host: path, connection: "keep-alive", "proxy-authorization": `Basic ${Buffer.from(`${proxy.username}:${proxy.password}`).toString("base64")}` };
  const createConnection = () => net.connect({ host: proxy.hostname, port: Number(proxy.port), noDelay: true });
  http.request({ method: "CONNECT", path, headers, createConnection })
    .once("connect", (_, socket) => done(null, socket))
    .once("error", done)
    .end();
}

/** @param {URL} proxy @param {any} agents the prototype of http's or https's agents @returns {void} */
function leadAgents(proxy, agents) {
  const direct = agents.createConnection;
  /** @param {any} options @param {Connected} done */
  agents.createConnection = function (options, done) {
    if (typeof done !== "function" || !options?.host || options.socketPath || options.socket || isLocal(options.host)) {
      return direct.apply(this, arguments);
    }
    tunnel(proxy, options.host, options.port, (error, socket) => {
      if (error) return done(error);
      done(null, agents === https.Agent.prototype ? tls.connect({ ...options, socket }) : socket);
    });
  };
}

/** @param {URL} proxy @returns {void} */
function leadFetch(proxy) {
  // Node loads fetch, and makes its dispatcher, when one of its classes is first used.
  new Headers();
  const [globals, key] = [/** @type {any} */ (globalThis), Symbol.for("undici.globalDispatcher.1")];
  const Agent = globals[key]?.constructor;
  if (Agent?.name !== "Agent") return;
  /** @param {{hostname: string, protocol: string, port: string}} origin @param {Connected} done */
  const connect = ({ hostname, protocol, port }, done) => {
    const secure = protocol === "https:";
    const to = { host: hostname.replace(/^\[|\]$/g, ""), port: Number(port) || (secure ? 443 : 80) };
    /** @type {Connected} */
    const opened = (error, socket) => {
      if (error || !secure) return done(error, socket);
      const secured = tls.connect({ ...to, socket, servername: net.isIP(to.host) ? undefined : to.host, ALPNProtocols: ["http/1.1"] });
      secured.once("error", done).once("secureConnect", () => done(null, secured.off("error", done)));
    };
    if (!isLocal(to.host)) return tunnel(proxy, to.host, to.port, opened);
    const socket = net.connect({ ...to, noDelay: true });
    socket.once("error", done).once("connect", () => opened(null, socket.off("error", done)));
  };
  globals[key] = new Agent({ connect });
}

/**
 * Some programs answer NODE_EXTRA_CA_CERTS by passing all their authorities with each connection.
 * Parsing those anew takes a tenth of a second, which would be of our making.
 * @returns {void}
 */
function shareAuthorities() {
  const create = tls.createSecureContext;
  /** @type {{settings?: string, context?: import("node:tls").SecureContext}} */
  let last = {};
  /** @param {any} options */
  const shared = (options) => {
    const { ca, host, key, pfx, crl, ciphers, minVersion, maxVersion, secureOptions, secureProtocol, ecdhCurve, sigalgs } = options ?? {};
    if (!ca || !host || key || pfx || crl) return create(options);
    const settings = [ca, ciphers, minVersion, maxVersion, secureOptions, secureProtocol, ecdhCurve, sigalgs].join("|");
    if (last.settings !== settings) last = { settings, context: create(options) };
    return last.context;
  };
  Object.assign(tls, { createSecureContext: shared });
}

if (process.env.HTTPS_PROXY?.startsWith("http://mcpquake:")) {
  const proxy = new URL(process.env.HTTPS_PROXY);
  shareAuthorities();
  leadAgents(proxy, http.Agent.prototype);
  leadAgents(proxy, https.Agent.prototype);
  if (typeof Headers === "function") leadFetch(proxy);
}
