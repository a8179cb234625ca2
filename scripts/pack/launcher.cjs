#!/usr/bin/env node
// Runs the program that npm installed for this platform, and ends as it does.
"use strict";
const { spawn } = require("node:child_process");
const { readFileSync } = require("node:fs");
const { constants } = require("node:os");

const windows = process.platform === "win32";

/** @param {string} why @returns {never} */
function giveUp(why) {
  console.error(`mcpquake: ${why}`);
  process.exit(3);
}

/** @returns {string} */
function program() {
  const name = `@mcpquake/${process.platform}-${process.arch}`;
  try {
    return require.resolve(`${name}/mcpquake${windows ? ".exe" : ""}`);
  } catch {
    return giveUp(`the package ${name}, which holds the program, is not installed. Install again without --omit=optional, ` +
      "or add that package's file. There is one for Linux, macOS and Windows, on x64 and arm64.");
  }
}

// On Windows, Node ends its child as it goes. Elsewhere the program watches for that itself.
const env = windows ? process.env : { ...process.env, MCPQUAKE_LAUNCHER: String(process.pid) };
// Node undoes nohup as it starts, so the program is given to nohup again. Shells leave the path of what they ran in $_.
const nohup = !windows && process.env._?.endsWith("/nohup") ? [process.env._] : [];
const [first, ...rest] = [...nohup, program(), ...process.argv.slice(2)];
const child = spawn(first, rest, { stdio: "inherit", env });
child.on("error", (error) => giveUp(`cannot start the program: ${error.message}`));
child.on("exit", (code, signal) => process.exit(signal ? 128 + constants.signals[signal] : (code ?? 3)));

let signalled = false;
/** @param {NodeJS.Signals} signal */
function forward(signal) {
  signalled = true;
  // A Windows console has told the program already, and there kill would not let it save its results.
  if (!windows) child.kill(signal);
}
/** @type {NodeJS.Signals[]} */
const signals = ["SIGINT", "SIGTERM", "SIGHUP", windows ? "SIGBREAK" : "SIGQUIT"];
for (const signal of signals) process.on(signal, forward);

/** The pids between us and npm, with npm's. Only Linux's sh stays to wait for its command. @returns {string} */
function ancestors() {
  try {
    const isShell = readFileSync(`/proc/${process.ppid}/cmdline`, "utf8").split("\0")[1] === "-c";
    const above = /^PPid:\s*(\d+)/m.exec(readFileSync(`/proc/${process.ppid}/status`, "utf8"));
    if (isShell && above) return `${process.ppid} ${above[1]}`;
  } catch {
    // There is no /proc, or the shell has just ended.
  }
  return String(process.ppid);
}

// npm passes a signal to the shell between it and us, which ends and tells nobody. SIGKILL it cannot pass on at all.
// A script that puts something in the background means to outlive its shell.
const script = process.env.npm_lifecycle_script ?? "";
if (script.includes("mcpquake") && !/(?<![&>])&(?![&>])/.test(script.replace(/'[^']*'|"[^"]*"/g, ""))) {
  const atFirst = ancestors();
  setInterval(() => {
    // Signals are heard before an immediate, so a hang-up that has ended npm and that nohup is to ignore comes first.
    if (ancestors() !== atFirst) setImmediate(() => signalled || forward("SIGTERM"));
  }, 100);
}
