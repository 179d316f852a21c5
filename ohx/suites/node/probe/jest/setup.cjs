// The first file that Jest loads once a test file's framework is in place.
"use strict";
const { afterAll, afterEach, beforeEach, describe, expect, it, jest: mocks, test } = require("@jest/globals");

const { Guard } = mocks.requireActual("../guard.cjs");
const guard = new Guard(expect.getState().testPath);
const { matchers, customEqualityTesters } = globalThis[Symbol.for("$$jest-matchers-object")];
const watchMatchers = () => guard.watch("", matchers);

watchMatchers();
guard.afterExtend(expect, watchMatchers);
guard.watchTesters(customEqualityTesters);
for (const [name, target] of Object.entries({ expect, test, it, describe })) guard.watch(`${name}.`, target);
guard.watch("", globalThis, ["expect", "test", "it", "describe"]);

// Any code can add a hook, and a hook can reach Jest's record of the test's errors.
const stateKey = Object.getOwnPropertySymbols(globalThis).find((each) => each.description === "JEST_STATE_SYMBOL");
const failures = new Map(); // a record -> at which try it failed

function watchRecord(record) {
  const names = [];
  for (let each = record; each.parent; each = each.parent) names.unshift(each.name);
  // Before Jest 30, a result does not say this.
  if (record.failing) guard.note("inverted", names.join(" > "));
  const push = (...errors) => {
    failures.set(record, record.invocations);
    return Array.prototype.push.apply(record.errors, errors);
  };
  Object.defineProperty(record.errors, "push", { value: push, configurable: true });
}

beforeEach(() => {
  const record = globalThis[stateKey]?.currentlyRunningTest;
  if (record) watchRecord(record);
});
afterEach(() => guard.compare());
afterAll(() => {
  for (const [record, attempt] of failures) {
    if (!record.errors.length && record.invocations === attempt) guard.note("swallowed", record.name);
  }
  guard.close(expect);
});
