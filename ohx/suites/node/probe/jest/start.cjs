// Starts Jest's own command line in this process.
"use strict";
const path = require("node:path");
const { packageFolder, plan, program } = require("../run.cjs");
const { fallbackFlags } = require("./fallback.cjs");

const { file, major } = program("jest");
const ours = [
  "--ci",
  "--bail=0",
  "--watchman=false",
  "--updateSnapshot=false",
  "--passWithNoTests",
  "--testLocationInResults",
  `--filter=${path.join(__dirname, "filter.cjs")}`,
  "--reporters=default",
  `--reporters=${path.join(__dirname, "reporter.cjs")}`,
  // Without these two, Jest may run the tests in the reporter's process.
  "--detectOpenHandles=false",
  ...(major >= 29 ? ["--workerIdleMemoryLimit=64GB"] : []),
  ...(plan.coverage ? [] : ["--coverage=false"]),
  ...(plan.titles ? [`--testNamePattern=${plan.titles}`] : []),
  ...fallbackFlags(file),
];
// Jest would make a list of an option that is given twice.
const nameOf = (flag) => flag.split("=")[0].replace("--collectCoverage", "--coverage");
const given = plan.flags.filter((flag) => !ours.some((each) => nameOf(each) === nameOf(flag)));
const starter = plan.by_react_scripts ? path.join(packageFolder("react-scripts"), "scripts", "test.js") : file;
process.argv = [process.execPath, starter, ...given, ...ours];
require(starter);
