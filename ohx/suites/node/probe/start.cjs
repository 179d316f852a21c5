// The program that ohx starts. It takes the plan before any of the project's code is loaded, and starts the runner.
"use strict";
const fs = require("node:fs");
const run = require("./run.cjs");

function stamp(file) {
  const found = fs.lstatSync(file, { bigint: true, throwIfNoEntry: false });
  return found && `${found.ino} ${found.ctimeNs}`;
}

// Without a listener, a test could send this signal to open a debugger in this process.
process.on("SIGUSR1", () => {});

const before = run.plan.guarded.map(stamp);
process.on("exit", () => {
  if (!run.isFinished()) return;
  const rewritten = run.plan.guarded.filter((file, index) => stamp(file) !== before[index]);
  run.send({ event: "end", rewritten, guard: run.guardLog() });
});

require(`./${run.plan.runner}/start.cjs`);
