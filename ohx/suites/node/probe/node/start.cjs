// Does what `node --test` does: one process for each file. Under `--test` a child reports on its standard output,
// where any code can forge a pass, and a child that exits early counts as passed. Here each signs its events.
"use strict";
const { spawn, spawnSync } = require("node:child_process");
const { randomBytes } = require("node:crypto");
const os = require("node:os");
const path = require("node:path");
const { createInterface } = require("node:readline");
const { fileURLToPath, pathToFileURL } = require("node:url");
const { receiver } = require("../channel.cjs");
const run = require("../run.cjs");

const { plan } = run;
const REPORTER = pathToFileURL(path.join(__dirname, "reporter.cjs"));
const OURS = [`--require=${path.join(__dirname, "setup.cjs")}`, `--test-reporter=${REPORTER}`];
const c8 = plan.coverage && plan.c8 && run.packageFolder("c8") && run.program("c8").file;
const coverage = path.join(__dirname, "..", "..", "coverage");

/** Turns the events of one file's process into its results. */
class TestFile {
  results = [];
  errors = [];
  declaring = new Set();
  ended = false;
  #names = [];

  constructor(file) {
    this.file = file;
  }

  take({ type, name, nesting, declaredIn, line, seconds, isSuite, outcome, error, isOwnFailure }) {
    if (type === "end") this.ended = true;
    if (type === "test:start") this.#names.splice(nesting, Infinity, name);
    if (!outcome) return;
    if (declaredIn) this.declaring.add(declaredIn.startsWith("file:") ? fileURLToPath(declaredIn) : declaredIn);
    const names = [...this.#names.slice(0, nesting), name];
    const failure = outcome === "failed" ? run.describe(error, this.file) : {};
    if (!isSuite) this.results.push({ names, outcome, seconds, ...failure, line: failure.line ?? line });
    else if (outcome === "failed" && isOwnFailure) this.errors.push({ names, ...failure });
  }

  close(status, output) {
    const hasFailed = this.errors.length || this.results.some(({ outcome }) => outcome === "failed");
    if (!this.ended || (status !== 0 && !hasFailed)) {
      const early = this.ended ? "" : " before its tests had ended";
      const { line } = run.describe(output, this.file);
      const last = output.split("\n").filter((each) => each.trim() && !/^\s+at |^Node\.js v/.test(each));
      // Node quotes a line of source above the error, and a short report shows only the first lines.
      const caret = last.findLastIndex((each) => /^\s*\^+\s*$/.test(each));
      const said = last.slice(caret + 1, caret < 0 ? undefined : caret + 11).slice(-10);
      const quoted = last.slice(Math.max(caret - 2, 0), caret + 1);
      const text = [`The process exited with ${status}${early}.`, ...said, ...quoted].join("\n");
      this.errors.push({ names: [], text, line });
    } else if (!this.results.length && !hasFailed) {
      // As under `node --test`, a script with no tests is a test itself.
      this.results.push({ names: [path.basename(this.file)], outcome: "passed" });
    }
    const { file, results, errors } = this;
    run.send({ event: "file", file, results, errors, files: [...this.declaring] });
  }
}

function runFile(file) {
  const [key, tests] = [randomBytes(32).toString("hex"), new TestFile(file)];
  const receive = receiver(key);
  const env = { ...process.env, ...(c8 && { NODE_V8_COVERAGE: coverage }) };
  const child = spawn(process.execPath, [...OURS, ...plan.flags, file], { env, stdio: Array(4).fill("pipe") });
  let output = "";
  child.stdin.on("error", () => {}).end(key);
  for (const stream of [child.stdout, child.stderr]) {
    stream.on("data", (chunk) => {
      output = (output + chunk).slice(-4000);
      process.stdout.write(chunk);
    });
  }
  run.send({ event: "alive", file });
  createInterface({ input: child.stdio[3] }).on("line", (line) => {
    const event = receive(line);
    if (event) tests.take(event);
    run.send({ event: event ? "alive" : "forged", file });
  });
  return new Promise((resolve) => {
    child.on("close", (status, signal) => resolve(tests.close(status ?? signal, output)));
  });
}

async function main() {
  const runsTypeScript = process.features.typescript || plan.flags.some((flag) => flag.includes("-types"));
  const queue = run.choose([...plan.files, ...(runsTypeScript ? plan.typescript_files : [])]);
  const workers = plan.concurrency || Math.max(os.availableParallelism() - 1, 1);
  const work = async () => {
    while (queue.length) await runFile(queue.shift());
  };
  await Promise.all(Array.from({ length: workers }, work));
  if (c8) {
    const report = [c8, "report", ...plan.c8, `--temp-directory=${coverage}`];
    process.exitCode = spawnSync(process.execPath, report, { stdio: "inherit" }).status ?? 1;
  }
  run.finish();
}

main();
