// The first setup file of each test file.
import { createRequire } from "node:module";
import { afterAll, afterEach, beforeEach, chai, describe, expect, it, test } from "vitest";

const { Guard } = createRequire(import.meta.url)("../guard.cjs");
// Vitest 1 tells `expect` the path only once a test runs.
const guard = new Guard(expect.getState().testPath ?? globalThis["__vitest_worker__"].filepath);
const matchers = chai.Assertion.prototype;
const watchMatchers = () => guard.watch("", matchers);

watchMatchers();
guard.afterExtend(expect, watchMatchers);
guard.watchTesters(globalThis[Symbol.for("$$jest-matchers-object")]?.customEqualityTesters);
for (const [name, chained] of Object.entries(matchers.__methods ?? {})) guard.watch(`${name}.`, chained);
for (const [name, target] of Object.entries({ expect, test, it, describe, assert: chai.assert })) {
  guard.watch(`${name}.`, target);
}
guard.watch("", globalThis, ["expect", "assert", "test", "it", "describe"]);

/** Any code can add a hook, and a hook can reach the result of its test. */
function watchResult(task) {
  let { state } = task.result;
  const { fails } = task;
  Object.defineProperty(task.result, "state", {
    configurable: true,
    enumerable: true,
    get: () => state,
    set(next) {
      if (state === "fail" && next === "pass" && !fails) guard.note("swallowed", task.name);
      state = next;
    },
  });
}

beforeEach(({ task }) => {
  watchMatchers();
  watchResult(task);
});
afterEach(() => guard.compare());
afterAll(() => guard.close(expect));
