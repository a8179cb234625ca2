#!/usr/bin/env node
// Runs the program that npm installed for this platform, and ends as it does.
"use strict";
const { spawn } = require("node:child_process");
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
const child = spawn(program(), process.argv.slice(2), { stdio: "inherit", env });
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

// npm passes a signal to the shell between it and us, which ends and tells nobody.
// A script that puts something in the background means to outlive its shell.
const script = process.env.npm_lifecycle_script ?? "";
if (script.includes("mcpquake") && !/(?<![&>])&(?![&>])/.test(script.replace(/'[^']*'|"[^"]*"/g, ""))) {
  const shell = process.ppid;
  setInterval(() => {
    if (process.ppid !== shell && !signalled) forward("SIGTERM");
  }, 100);
}
