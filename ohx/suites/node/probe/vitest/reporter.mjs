// Runs in Vitest's main process. It sets what no configuration may loosen, and reports the final state of each test.
import { createRequire } from "node:module";

const require = createRequire(import.meta.url);
const run = require("../run.cjs");
const { addFallback } = require("./fallback.cjs");
const SETUP = require.resolve("./setup.mjs");

function prepare(project) {
  const { config } = project;
  const vite = (project.vite ?? project.server).config;
  const paths = [vite.configFile, config.config, config.environment, config.runner, config.diff];
  const lists = [config.setupFiles, config.globalSetup, config.snapshotSerializers];
  run.send({ event: "settings", files: [...paths, ...lists.flat()].filter((each) => typeof each === "string") });

  // For a DOM's environment, such as jsdom, Vite reads only the files that it would serve to a browser.
  vite.server.fs.allow.push(SETUP);
  config.setupFiles = [SETUP, ...config.setupFiles];
  config.sequence.setupFiles = "list";
  restrict(config);
  const glob = project.globTestFiles.bind(project);
  project.globTestFiles = async (...given) => {
    const found = await glob(...given);
    if (Array.isArray(found)) return run.choose(found);
    return { testFiles: run.choose(found.testFiles), typecheckTestFiles: run.choose(found.typecheckTestFiles) };
  };
  addFallback(project);
}

function restrict(config) {
  Object.assign(config, { allowOnly: false, bail: 0, includeTaskLocation: true });
  config.snapshotOptions.updateSnapshot = "none";
  if (run.plan.titles) config.testNamePattern = new RegExp(run.plan.titles);
}

function described(errors, file) {
  const [error] = errors;
  const { text, line } = run.describe(error, file);
  return { text, line: error.stacks?.find((frame) => frame.file === file)?.line ?? line };
}

function resultOf(task, names, file) {
  const { state, errors = [], duration = 0, retryCount } = task.result ?? {};
  const result = { names, line: task.location?.line, seconds: duration / 1000 };
  if (state === "fail") return { ...result, outcome: "failed", ...(errors.length && described(errors, file)) };
  if (state === "pass") return { ...result, outcome: task.fails ? "xfailed" : "passed", retried: retryCount > 0 };
  const isSkipped = [state, task.mode].some((each) => each === "skip" || each === "todo");
  return { ...result, outcome: isSkipped ? "skipped" : "unfinished" };
}

/** Says whether anything in the file failed. */
function report(module) {
  const file = module.filepath;
  const results = [];
  const errors = [];
  (function walk(suite, names) {
    if (suite.result?.errors?.length) errors.push({ names, ...described(suite.result.errors, file) });
    for (const task of suite.tasks) {
      if (task.tasks) walk(task, [...names, task.name]);
      else results.push(resultOf(task, [...names, task.name], file));
    }
  })(module, []);
  const project = (module.projectName ?? "") + (module.meta?.typecheck ? " types" : "");
  run.send({ event: "file", file, project: project.trim(), results, errors, guarded: !module.meta?.typecheck });
  return errors.length > 0 || results.some(({ outcome }) => outcome === "failed");
}

export default class Reporter {
  onInit(vitest) {
    this.vitest = vitest;
    restrict(vitest.config);
    vitest.config.coverage.reportOnFailure = true;
    vitest.projects.forEach(prepare);
  }

  onTaskUpdate(packs) {
    const tasks = packs.map(([id]) => this.vitest.state.idMap.get(id));
    const running = tasks.findLast((task) => task?.result?.state === "run");
    run.send({ event: "alive", file: running?.file?.filepath });
  }

  // Vitest 1 and 2 have only this one, and Vitest 4 only the next.
  onFinished() {
    this.onTestRunEnd();
  }

  onTestRunEnd() {
    if (run.isFinished()) return;
    const { state, snapshot } = this.vitest;
    // A test that fails on both sides must not hide another cause of the exit status, such as a coverage floor.
    if (state.getFiles().map(report).includes(true)) process.exitCode = 0;
    for (const error of state.getUnhandledErrors()) run.send({ event: "uncaught", ...run.describe(error, "") });
    run.send({ event: "snapshots", written: snapshot.summary.added + snapshot.summary.updated });
    run.finish();
  }
}
