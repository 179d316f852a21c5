// Is loaded into the process of a test file before anything else.
"use strict";
const assert = require("node:assert");
const { readFileSync } = require("node:fs");
const path = require("node:path");
const { isMainThread } = require("node:worker_threads");

function start() {
  const test = require("node:test");
  const { sender } = require("../channel.cjs");
  const { Guard } = require("../guard.cjs");

  exports.send = sender(3, readFileSync(0, "utf8"));
  // A process that a test forks inherits these flags.
  process.execArgv.splice(0, 2);
  const guard = new Guard(path.resolve(process.argv[1]));
  // The first hook starts the harness, so a file with no tests has an end too.
  test.before((context) => {
    guard.watch("t.", Object.getPrototypeOf(context));
  });
  guard.watch("", test);
  // Code may rely on this, as `node --test` sets it. Any earlier, it would choose the reporter.
  process.env.NODE_TEST_CONTEXT = "child-v8";
  exports.compare = () => guard.compare();
  exports.close = () => {
    if (require("assert") !== assert || require("node:assert") !== assert) guard.note("replaced", "assert");
    guard.close();
  };
}

if (isMainThread) start();
