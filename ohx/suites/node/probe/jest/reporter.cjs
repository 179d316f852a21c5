// Runs in Jest's main process, and reports each test file as it ends.
"use strict";
const run = require("../run.cjs");

const SETUP = require.resolve("./setup.cjs");

function resultOf(test, file) {
  const names = [...test.ancestorTitles, test.title];
  const result = { names, line: test.location?.line, seconds: (test.duration ?? 0) / 1000 };
  if (test.status === "failed") {
    const { text, line } = run.describe(test.failureMessages[0], file);
    return { ...result, outcome: "failed", text, line: line ?? result.line };
  }
  if (test.status !== "passed") return { ...result, outcome: "skipped" };
  return { ...result, outcome: test.failing ? "xfailed" : "passed", retried: test.invocations > 1 };
}

module.exports = class Reporter {
  constructor(settings) {
    const files = [settings.globalSetup, settings.globalTeardown, settings.testSequencer, settings.testResultsProcessor];
    run.send({ event: "settings", files: files.filter(Boolean) });
  }

  onTestFileStart({ path: file, context: { config } }) {
    run.send({ event: "alive", file });
    if (config.setupFilesAfterEnv[0] === SETUP) return;
    const { testEnvironment, testRunner, runner, resolver, snapshotResolver, globalSetup, globalTeardown } = config;
    const lists = [config.setupFiles, config.setupFilesAfterEnv, config.snapshotSerializers];
    const files = [testEnvironment, testRunner, runner, resolver, snapshotResolver, globalSetup, globalTeardown];
    const transforms = config.transform.map(([, transform]) => transform);
    run.send({ event: "settings", files: [...files, ...transforms, ...lists.flat()].filter(Boolean) });
    // The flag of this name would replace the project's own list.
    config.setupFilesAfterEnv.unshift(SETUP);
  }

  onTestCaseResult({ path: file }) {
    run.send({ event: "alive", file });
  }

  onTestFileResult({ path: file, context }, { testResults, testExecError, failureMessage }) {
    const error = testExecError?.message ? testExecError : failureMessage;
    const errors = testExecError ? [{ names: [], ...run.describe(error, file) }] : [];
    const results = testResults.map((test) => resultOf(test, file));
    run.send({ event: "file", file, project: context.config.displayName?.name ?? "", results, errors });
  }

  onRunComplete(contexts, totals) {
    const { snapshot, runExecError } = totals;
    // A test that fails on both sides must not hide another cause of the exit status, such as a coverage floor.
    Object.assign(totals, { numFailedTests: 0, numRuntimeErrorTestSuites: 0 });
    snapshot.failure = false;
    if (runExecError) run.send({ event: "uncaught", ...run.describe(runExecError, "") });
    run.send({ event: "snapshots", written: snapshot.added + snapshot.updated });
    run.finish();
  }
};
