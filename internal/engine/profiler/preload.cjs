// mcpquake has Node load this before a server that it profiles. It opens no port:
// a profile is asked for, and handed back, by files beside this one.
"use strict";
const { existsSync, readFileSync, renameSync, writeFileSync } = require("node:fs");
const { join } = require("node:path");
const { setFlagsFromString } = require("node:v8");
const { isMainThread } = require("node:worker_threads");

const stem = join(__dirname, String(process.pid));

/**
 * @param {number} milliseconds
 * @returns {void}
 */
function record(milliseconds) {
  const session = new (require("node:inspector").Session)();
  session.connect();
  session.post("Profiler.enable");
  session.post("Profiler.start");
  const stop = () =>
    session.post("Profiler.stop", (_error, result) => {
      writeFileSync(`${stem}.part`, JSON.stringify(result?.profile ?? {}));
      renameSync(`${stem}.part`, `${stem}.cpuprofile`);
      session.disconnect();
    });
  setTimeout(stop, milliseconds).unref();
}

if (isMainThread) {
  // V8 charges an inlined function to its caller in one process and not in the next, which looks like a change.
  setFlagsFromString("--no-turbo-inlining");
  if (Number.parseInt(process.versions.v8) >= 12) setFlagsFromString("--no-maglev-inlining");
  const watch = setInterval(() => {
    if (!existsSync(`${stem}.request`)) return;
    clearInterval(watch);
    record(Number(readFileSync(`${stem}.request`, "utf8")));
  }, 50).unref();
}
