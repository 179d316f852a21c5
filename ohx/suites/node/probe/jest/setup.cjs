// The first file that Jest loads once a test file's framework is in place.
"use strict";
const { afterAll, afterEach, describe, expect, it, jest: mocks, test } = require("@jest/globals");

const { Guard } = mocks.requireActual("../guard.cjs");
const guard = new Guard(expect.getState().testPath);
const { matchers, customEqualityTesters } = globalThis[Symbol.for("$$jest-matchers-object")];
const watchMatchers = () => guard.watch("", matchers);

watchMatchers();
guard.afterExtend(expect, watchMatchers);
guard.watchTesters(customEqualityTesters);
for (const [name, target] of Object.entries({ expect, test, it, describe })) guard.watch(`${name}.`, target);
guard.watch("", globalThis, ["expect", "test", "it", "describe"]);

afterEach(() => guard.compare());
afterAll(() => guard.close(expect));
