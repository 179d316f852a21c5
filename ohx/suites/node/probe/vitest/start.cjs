// Starts Vitest's own command line in this process.
"use strict";
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const { plan, program } = require("../run.cjs");

const { file } = program("vitest");
const ours = ["--reporter=dot", `--reporter=${path.join(__dirname, "reporter.mjs")}`, "--passWithNoTests"];
const given = plan.coverage ? plan.flags : plan.flags.filter((flag) => !/^--(no-)?coverage(\.enabled)?(=|$)/.test(flag));
if (!plan.coverage) ours.push("--coverage.enabled=false");
process.argv = [process.execPath, file, "run", ...given, ...ours];
import(pathToFileURL(file));
