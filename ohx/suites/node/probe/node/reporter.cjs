// Runs in the process of one test file, and passes its events on to `start.cjs`.
"use strict";
const setup = require("./setup.cjs");

function outcomeOf(type, { skip, todo, expectFailure }) {
  if (todo !== undefined && todo !== false) return "skipped";
  if (type === "test:fail") return "failed";
  if (skip !== undefined && skip !== false) return "skipped";
  return expectFailure ? "xfailed" : "passed";
}

module.exports = async function* report(events) {
  for await (const { type, data } of events) {
    const { name, nesting, file, line, details } = data;
    if (type === "test:diagnostic" && data.message.startsWith("Error")) yield `${data.message}\n`;
    if (type === "test:start") setup.send({ type, name, nesting });
    if (type !== "test:pass" && type !== "test:fail") continue;
    setup.compare();
    const cause = details.error?.cause ?? details.error;
    setup.send({
      type,
      name,
      nesting,
      // A subtest cannot keep another from running, and helpers of any kind may declare one.
      declaredIn: nesting ? "" : file,
      line,
      outcome: outcomeOf(type, data),
      seconds: details.duration_ms / 1000,
      isSuite: details.type === "suite",
      isOwnFailure: details.error?.failureType !== "subtestsFailed",
      error: { name: cause?.name, message: String(cause?.message ?? cause), stack: String(cause?.stack ?? "") },
    });
  }
  setup.close();
  setup.send({ type: "end" });
};
