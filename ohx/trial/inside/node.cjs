// As python.py, for JavaScript. `vm` gives each check a fresh namespace; the sandbox is what confines it.
"use strict";
const fs = require("fs");
const path = require("path");
const vm = require("vm");
const { createRequire } = require("module");

const { stringify } = JSON;
const { writeSync } = fs;
const leave = process.exit.bind(process);
const order = JSON.parse(fs.readFileSync(process.argv[2], "utf8"));
const file = path.resolve(order.file);
const ours = new Set(vm.runInNewContext("Object.getOwnPropertyNames(globalThis)"));

function namespace() {
  const context = vm.createContext({});
  for (const name of Object.getOwnPropertyNames(globalThis)) {
    if (ours.has(name)) continue;
    const set = (value) => Object.defineProperty(context, name, { value, writable: true, configurable: true });
    Object.defineProperty(context, name, { get: () => globalThis[name], set, configurable: true });
  }
  const own = { module: vm.runInContext("({ exports: {} })", context), console, require: createRequire(file) };
  own.require.main = order.script ? own.module : undefined;
  Object.assign(context, own, { exports: own.module.exports, __filename: file, __dirname: path.dirname(file) });
  context.global = vm.runInContext("globalThis", context);
  return context;
}

// A script has no `import` or `export`, and replies often do.
function withoutModuleSyntax(code) {
  return code
    .replace(/^export\s*\{[^}]*\};?|^export\s+default\s+[\w$]+\s*;?\s*$/gm, "")
    .replace(/^export\s+(default\s+)?/gm, "")
    .replace(/^import\s+([^;'"]+?)\s+from\s+(['"][^'"]+['"]);?/gm, (_, names, from) => {
      const parts = names.replace(/\*\s*as\s+/, "").replace(/\s+as\s+/g, ": ").match(/\{[^}]*\}|[\w$]+/g) ?? [];
      return parts.map((part) => `const ${part} = require(${from});`).join(" ");
    });
}

// Each block has a scope of its own, so that a second `const parse` is a second solution and no syntax error.
function compile(code) {
  const strict = /^\s*(['"])use strict\1/.test(code) ? '"use strict";' : "";
  const wrapped = (body) =>
    new vm.Script(
      `(async function () {${strict} this.peek = function () { return eval(arguments[0]); }; ${body.replace(/^#!/, "//")}\n})`,
      { filename: file },
    );
  try {
    return wrapped(code);
  } catch {
    return wrapped(withoutModuleSyntax(code));
  }
}

// What the block declared becomes visible to later blocks, even if it then raised.
function share(code, peek, context) {
  for (const name of new Set(code.match(/[\p{ID_Start}$_][\p{ID_Continue}$]*/gu))) {
    if (/^(arguments|this|eval|undefined|null|true|false|debugger)$/.test(name)) continue;
    try {
      const value = peek(name);
      if (name in context.global && Object.is(context.global[name], value)) continue;
      const set = (given) => void peek(`${name} = arguments[1]`, given);
      Object.defineProperty(context, name, { get: () => peek(name), set, configurable: true });
    } catch {} // a keyword, or not declared
  }
  const exported = context.module?.exports;
  for (const name of order.defines) {
    if (exported?.[name] !== undefined && context[name] === undefined) context[name] = exported[name];
  }
}

async function runBlock(code, context) {
  const scope = {};
  try {
    const running = compile(code).runInContext(context).call(scope);
    await running;
  } finally {
    if (scope.peek) share(code, scope.peek, context);
  }
}

function said(error) {
  try {
    return String(error?.message ?? error).slice(0, 300);
  } catch {
    return "";
  }
}

function kinds(error) {
  const names = [];
  for (let kind = Object(error); (kind = Object.getPrototypeOf(kind)); ) names.push(String(kind.constructor?.name));
  return names.length ? names : ["Object"];
}

function plain(_, value) {
  const kind = Object.prototype.toString.call(value).slice(8, -1);
  if (/Map|Set|Function|Symbol|Promise/.test(kind)) throw new TypeError(`it holds a ${kind}`);
  if (kind === "Number" && !Number.isFinite(value)) throw new TypeError(`it holds ${value}`);
  return value;
}

async function answer(check) {
  const context = namespace();
  for (const block of order.blocks) await runBlock(block, context).catch(() => {});
  let owner, callee = context, result;
  for (const name of check.function.split(".")) [owner, callee] = [callee, callee?.[name]];
  if (callee === undefined) return { trouble: `the answer does not define ${check.function}` };
  try {
    if (check.code !== null) {
      await vm.runInContext(`(async function (assert) {${check.code}\n})`, context)(require("assert"));
      return { text: check.token };
    }
    result = await callee.apply(owner, vm.runInContext(`JSON.parse(${stringify(stringify(check.args))})`, context));
  } catch (error) {
    return { raised: kinds(error), said: said(error) };
  }
  try {
    const text = stringify(result ?? null, plain);
    return text.length <= order.most_bytes ? { text } : { trouble: "the result is too large" };
  } catch (error) {
    return { trouble: `the result is not plain data: ${said(error)}` };
  }
}

function refuseToExit(status) {
  throw new (class ProcessExit {
    message = `process.exit(${status ?? ""})`;
  })();
}

async function answerChecks() {
  fs.unlinkSync(process.argv[2]);
  const events = Number(process.env.OHX_EVENTS_FD);
  delete process.env.OHX_EVENTS_FD;
  const send = (event) => {
    for (let line = Buffer.from(stringify(event) + "\n"); line.length; ) line = line.subarray(writeSync(events, line));
  };
  process.argv = [process.argv[0], file];
  process.exit = refuseToExit;
  process.stdout.write = process.stderr.write = () => true;
  process.on("uncaughtException", () => {}); // an example's timer or promise
  send({ ready: true });
  const context = namespace();
  for (const block of order.blocks) {
    const before = order.defines.map((name) => context[name]);
    const error = await runBlock(block, context).then(() => "", (thrown) => `${kinds(thrown)[0]}: ${said(thrown)}`);
    send({ error, bound: order.defines.filter((name, index) => context[name] !== before[index]) });
  }
  for (const check of order.checks) send({ given: await answer(check) });
  leave(0);
}

async function beTheScript() {
  const context = namespace();
  process.argv = [process.argv[0], file, ...process.argv.slice(4)];
  process.exit = refuseToExit;
  process.stdout.write = () => true;
  for (const block of order.blocks.slice(0, -1)) await runBlock(block, context).catch(() => {});
  delete process.stdout.write;
  process.exit = leave;
  await runBlock(order.blocks.at(-1), context).catch((error) => {
    console.error(`${kinds(error)[0]}: ${said(error)}`);
    leave(1);
  });
}

order.script ? beTheScript() : answerChecks();
