// Starts Vitest's own command line in this process.
"use strict";
const childProcess = require("node:child_process");
const { syncBuiltinESMExports } = require("node:module");
const os = require("node:os");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const { plan, program } = require("../run.cjs");

// `--typecheck` has tsc write its cache into Vitest's own folder, which is read-only here.
const { spawn } = childProcess;
childProcess.spawn = (command, given, ...rest) => {
  const at = Array.isArray(given) ? given.indexOf("--tsBuildInfoFile") : -1;
  const cache = path.join(os.tmpdir(), "vitest.tsbuildinfo");
  return spawn(command, at < 0 ? given : given.toSpliced(at + 1, 1, cache), ...rest);
};
syncBuiltinESMExports();

const { file } = program("vitest");
// Some releases of Vite refuse a file outside the project, and all leave an address of this kind to Node.
const source = `export { default } from ${JSON.stringify(pathToFileURL(path.join(__dirname, "reporter.mjs")))};`;
const reporter = `data:text/javascript,${encodeURIComponent(source)}`;
const ours = ["--reporter=dot", `--reporter=${reporter}`, "--passWithNoTests"];
const given = plan.coverage ? plan.flags : plan.flags.filter((flag) => !/^--(no-)?coverage(\.enabled)?(=|$)/.test(flag));
if (!plan.coverage) ours.push("--coverage.enabled=false");
process.argv = [process.execPath, file, "run", ...given, ...ours];
import(pathToFileURL(file));
