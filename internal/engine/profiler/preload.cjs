// mcpquake has Node load this before a server that it profiles. It opens no port:
// the profile is asked for, and handed back, by files beside this one.
"use strict";
const { existsSync, renameSync, writeFileSync } = require("node:fs");
const { Session } = require("node:inspector");
const { join } = require("node:path");
const { isMainThread } = require("node:worker_threads");

const stem = join(__dirname, String(process.pid));

if (isMainThread) {
  // It samples from the start, since V8 would charge a loop that was compiled earlier to its caller.
  const session = new Session();
  session.connect();
  session.post("Profiler.enable");
  session.post("Profiler.start");
  const watch = setInterval(() => {
    if (!existsSync(`${stem}.request`)) return;
    clearInterval(watch);
    session.post("Profiler.stop", (_error, result) => {
      writeFileSync(`${stem}.part`, JSON.stringify(result?.profile ?? {}));
      renameSync(`${stem}.part`, `${stem}.cpuprofile`);
      session.disconnect();
    });
  }, 50).unref();
}
