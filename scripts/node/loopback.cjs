// Preload (NODE_OPTIONS=--require) that holds a Node server to 127.0.0.1.
// Several third-party servers name no host, and so listen on every interface.
const dns = require("node:dns");
const net = require("node:net");

const loopback = "127.0.0.1";
const listen = net.Server.prototype.listen;

net.Server.prototype.listen = function (/** @type {any[]} */ ...args) {
  const [first] = args;
  if (typeof first === "object" && first !== null && "port" in first) {
    args[0] = { ...first, host: loopback };
  } else if (/^\d+$/.test(String(first))) {
    args = [first, loopback, ...args.slice(1).filter((arg) => typeof arg === "function")];
  }
  // Naming a host makes listen look it up, and some callers read the port straight away.
  const lookup = dns.lookup;
  dns.lookup = (_host, options, done = options) =>
    options.all ? done(null, [{ address: loopback, family: 4 }]) : done(null, loopback, 4);
  try {
    return listen.apply(this, args);
  } finally {
    dns.lookup = lookup;
  }
};
