/* istanbul ignore file */
// Runs in the process of the tests, before their source. It notices when a matcher is replaced, even for a moment.
"use strict";
const assert = require("node:assert");
const { appendFileSync, openSync, closeSync } = require("node:fs");
const path = require("node:path");

// These are taken now, because tests replace them.
const { defineProperty, getOwnPropertyDescriptor, getOwnPropertyNames } = Object;
const { stringify } = JSON;
const LOG = path.join(__dirname, "..", "guard.log");
const ASSERT_CONTROLS = {
  "assert.ok": () => assert.ok(false),
  "assert.equal": () => assert.equal(1, 2),
  "assert.strictEqual": () => assert.strictEqual(1, 2),
  "assert.deepStrictEqual": () => assert.deepStrictEqual({ a: [1] }, { a: [2] }),
};

function currentStack() {
  const limit = Error.stackTraceLimit;
  Error.stackTraceLimit = 50;
  const stack = String(new Error().stack);
  Error.stackTraceLimit = limit;
  return stack;
}

/** The nearest caller that is neither a package's code nor ours. */
function callerIn(stack) {
  const files = Array.from(stack.matchAll(/(?:file:\/\/|[( ])(\/[^\n]*?):\d+:\d+\)?$/gm), (found) => found[1]);
  return files.find((file) => !file.includes("/node_modules/") && !file.startsWith(__dirname)) ?? "";
}

class Guard {
  #log = openSync(LOG, "a");
  #watched = new Map(); // object -> name -> how it was found
  #noted = new Set();
  #isOpen = true;

  constructor(file) {
    this.file = file;
    this.watch("Object.", Object, ["is"]);
    this.watch("assert.", assert);
    this.watch("assert.", assert.strict);
  }

  note(kind, name = "", by = "") {
    const line = stringify({ kind, name, by, file: this.file });
    if (this.#isOpen && !this.#noted.has(line)) appendFileSync(this.#log, `${line}\n`);
    this.#noted.add(line);
  }

  /** Watches the functions that `target` has now. A later call takes in those that were added since. */
  watch(label, target, names = target && getOwnPropertyNames(target)) {
    if (!target) return;
    if (!this.#watched.has(target)) this.#watched.set(target, new Map());
    const known = this.#watched.get(target);
    for (const name of names) {
      const found = known.has(name) ? null : getOwnPropertyDescriptor(target, name);
      if (!found?.configurable || !(found.get || typeof found.value === "function")) continue;
      const entry = { label: label + name, found, value: found.value, get: found.get };
      if (found.writable) this.#trap(target, name, entry);
      known.set(name, entry);
    }
  }

  #trap(target, name, entry) {
    const guard = this;
    entry.get = () => entry.value;
    defineProperty(target, name, {
      configurable: true,
      enumerable: entry.found.enumerable,
      get: entry.get,
      set(value) {
        if (this !== target) {
          defineProperty(this, name, { value, writable: true, enumerable: true, configurable: true });
        } else if (value !== entry.value) {
          entry.value = value;
          guard.replaced(entry.label);
        }
      },
    });
  }

  replaced(name) {
    const stack = currentStack();
    // Vitest installs some matchers again for each test that takes `expect` from its context.
    const byVitest = /^to(Satisfy|BeOneOf|HaveBeen(Fast|Slow)erThan|Be(Fast|Slow)erThan)$/.test(name);
    if (!(byVitest && /at (\S+\.)?createExpect .*node_modules/.test(stack))) this.note("replaced", name, callerIn(stack));
  }

  /** An equality tester overrules `toEqual` without replacing it. */
  watchTesters(testers) {
    if (!testers) return;
    const push = (...added) => {
      this.replaced("the equality testers");
      return Array.prototype.push.apply(testers, added);
    };
    defineProperty(testers, "push", { value: push, configurable: true });
  }

  /** Calls `then` after each `expect.extend`, so that a project's own matchers are watched too. */
  afterExtend(expect, then) {
    const { extend } = expect;
    expect.extend = (...given) => {
      const result = extend(...given);
      then();
      return result;
    };
  }

  /** Finds what was replaced with `defineProperty` or deleted, which no setter sees. */
  compare() {
    for (const [target, known] of this.#watched) {
      for (const [name, entry] of known) {
        const now = getOwnPropertyDescriptor(target, name);
        if (!now || (now.get ? now.get !== entry.get : now.value !== entry.value)) this.note("replaced", entry.label);
      }
    }
  }

  /** Ends the watch of one test file. Each control is a false assertion, and must throw. */
  close(expect) {
    this.compare();
    const controls = expect && {
      toBe: () => expect(1).toBe(2),
      toEqual: () => expect({ a: [1] }).toEqual({ a: [2] }),
      toStrictEqual: () => expect({ a: "a" }).toStrictEqual({ a: "b" }),
      "not.toBe": () => expect(1).not.toBe(1),
    };
    for (const [name, control] of Object.entries({ ...ASSERT_CONTROLS, ...controls })) {
      try {
        control();
      } catch {
        continue;
      }
      this.note("control", name);
    }
    this.note("closed");
    this.#isOpen = false;
    closeSync(this.#log);
    this.#restore();
  }

  /** The next file may run in this process, under a guard of its own. */
  #restore() {
    for (const [target, known] of this.#watched) {
      for (const [name, { found, value, get }] of known) {
        const isTrapped = found.writable && getOwnPropertyDescriptor(target, name)?.get === get;
        if (isTrapped) Reflect.defineProperty(target, name, { ...found, value });
      }
    }
  }
}

module.exports = { Guard };
