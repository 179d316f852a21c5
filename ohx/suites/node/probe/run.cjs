// What the runner's main process knows of this run. `events.py` reads what it sends.
"use strict";
const fs = require("node:fs");
const path = require("node:path");
const { stripVTControlCharacters } = require("node:util");
const { sender } = require("./channel.cjs");

const planFile = path.join(__dirname, "..", "plan.json");
const { key, ...plan } = JSON.parse(fs.readFileSync(planFile, "utf8"));
fs.unlinkSync(planFile);
const send = sender(Number(process.env.OHX_EVENTS_FD), key);
delete process.env.OHX_EVENTS_FD;

const only = plan.only && new Set(plan.only);
const leftOut = new Set(plan.left_out);
let finished = false;

/** Those of the runner's test files that this run is for. */
function choose(files) {
  const own = files.filter((file) => !leftOut.has(file));
  const chosen = own.filter((file) => !only || only.has(file));
  send({ event: "found", files: own, chosen });
  return chosen;
}

/** The folder of a package, looked for as Node would, whatever its `exports` say. */
function packageFolder(name, folder = process.cwd()) {
  const found = path.join(folder, "node_modules", name);
  if (fs.existsSync(found)) return fs.realpathSync(found);
  return folder === path.dirname(folder) ? null : packageFolder(name, path.dirname(folder));
}

/** The program of an installed package, and its major version. */
function program(name) {
  const folder = packageFolder(name, (plan.by_react_scripts && packageFolder("react-scripts")) || undefined);
  if (!folder) {
    console.error(`${name} is not installed`);
    process.exit(127);
  }
  const { bin, version } = JSON.parse(fs.readFileSync(path.join(folder, "package.json"), "utf8"));
  return { file: path.join(folder, bin[name] ?? bin), major: parseInt(version, 10) };
}

/** An error's first lines, and the line of `file` at which it was raised. */
function describe(error, file) {
  const stack = stripVTControlCharacters(String(error?.stack ?? error?.message ?? error));
  const message = error?.message ? `${error.name ?? "Error"}: ${error.message}` : stack.split(/\n\s+at /)[0];
  const lines = stripVTControlCharacters(message).split("\n").filter((line) => line.trim());
  const line = parseInt(stack.split(`${path.basename(file)}:`)[1], 10);
  return { text: lines.slice(0, 12).join("\n").slice(0, 1500), line: line || undefined };
}

function guardLog() {
  const file = path.join(__dirname, "..", "guard.log");
  return fs.readFileSync(file, "utf8").split("\n").filter(Boolean).map((line) => JSON.parse(line));
}

module.exports = {
  plan,
  send,
  choose,
  packageFolder,
  program,
  describe,
  guardLog,
  finish: () => (finished = true),
  isFinished: () => finished,
};
