// Jest asks this which of its test files to run.
"use strict";
const { choose, program } = require("../run.cjs");

const { major } = program("jest");
module.exports = async (files) => ({ filtered: choose(files).map((test) => (major >= 30 ? test : { test })) });
