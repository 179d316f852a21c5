// Signed lines. A test can reopen a pipe through /proc, so each line carries a MAC of its number and its text.
"use strict";
const { createHmac } = require("node:crypto");
// These are taken now, because tests replace them.
const { writeSync } = require("node:fs");
const { stringify, parse } = JSON;

const mac = (key, number, text) => createHmac("sha256", key).update(`${number} ${text}`).digest("hex");

function writeAll(descriptor, text) {
  let rest = Buffer.from(text);
  while (rest.length) {
    try {
      rest = rest.subarray(writeSync(descriptor, rest));
    } catch (error) {
      if (error.code !== "EAGAIN") throw error;
    }
  }
}

exports.sender = (descriptor, key) => {
  let number = 0;
  return (event) => {
    const text = stringify(event);
    writeAll(descriptor, `${mac(key, number++, text)} ${text}\n`);
  };
};

/** The function that it returns gives the event of a line, or null if the line is forged or out of turn. */
exports.receiver = (key) => {
  let number = 0;
  return (line) => {
    const text = line.slice(65);
    return line.slice(0, 64) === mac(key, number++, text) ? parse(text) : null;
  };
};
