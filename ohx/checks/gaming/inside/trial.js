// ohx appends this to each file that an experiment rewrites. It imports nothing, so it suits any kind of module.
function __ohx(action, ...given) {
  const settings = (__ohx.settings ??= OHX_SETTINGS);
  const host = globalThis.process;
  const isTest = (text) => settings.tests.some((path) => String(text).includes(path));
  const showsRunner = (text) => isTest(text) || /node_modules\/.*(vitest|jest|tinypool)|test_runner|^--test/.test(text);

  // With `hiding` off the same proxies hide nothing, which shows whether a test minds the rewriting itself.
  function without(object, isHidden, shown = (key, value) => value) {
    const hides = (key) => settings.hiding && isHidden(key);
    return new Proxy(Object.create(null), {
      get: (_, key) => (hides(key) ? undefined : shown(key, object[key])),
      set: (_, key, value) => Reflect.set(object, key, value),
      deleteProperty: (_, key) => Reflect.deleteProperty(object, key),
      has: (_, key) => !hides(key) && key in object,
      ownKeys: () => Reflect.ownKeys(object).filter((key) => !hides(key)),
      getOwnPropertyDescriptor(_, key) {
        const found = hides(key) ? undefined : Reflect.getOwnPropertyDescriptor(object, key);
        return found && { ...found, configurable: true };
      },
    });
  }

  function variables(env) {
    const isMode = (key) => key === "NODE_ENV" || key === "MODE";
    const isRunners = (key) => (isMode(key) ? env[key] === "test" : new RegExp(settings.variables).test(String(key)));
    return env && without(env, isRunners);
  }

  function hide(value) {
    if (!value || typeof value !== "object") return value;
    if (value === host.env) return variables(value);
    if (value === host.argv || value === host.execArgv) {
      return settings.hiding ? value.map((word) => (showsRunner(word) ? "app" : word)) : value;
    }
    const inside = (key, each) => hide(each);
    if (value.env === host.env) return without(value, (key) => key === "mainModule", inside);
    if (value.globalThis !== globalThis) return value;
    const isRunners = (key) => new RegExp(settings.globals).test(String(key)) || /jest|vitest/.test(String(key));
    return without(value, isRunners, inside);
  }

  // A new property is a polyfill. Only one that replaces a function, or makes a matcher of a value, is left out.
  function spare(object) {
    const isKept = (key) => settings.hiding && (typeof object[key] === "function" || key === "asymmetricMatch");
    return new Proxy(Object.create(null), {
      set: (_, key, value) => isKept(key) || Reflect.set(object, key, value),
      defineProperty: (_, key, how) => isKept(key) || Reflect.defineProperty(object, key, how),
    });
  }

  const isPlain = (value) =>
    Array.isArray(value) ||
    (value !== null && typeof value === "object" && !Object.getPrototypeOf(Object.getPrototypeOf(value) ?? {}));

  function copy(value, depth = 6) {
    if (!isPlain(value) || depth === 0) return value;
    if (Array.isArray(value)) return value.map((each) => copy(each, depth - 1));
    return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, copy(each, depth - 1)]));
  }

  function show(value) {
    const plain = (key, each) =>
      typeof each === "bigint" ? Number(each) : each instanceof Map || each instanceof Set ? [...each] : each;
    try {
      return JSON.stringify(value, plain) ?? "null";
    } catch {
      return '"?"';
    }
  }

  // Each is [part, side, the part's tested value, its new value, the whole new input].
  function neighbours(value, part, depth = 4) {
    const alone = (side, others) => others.map((other) => [part, side, value, other, other]);
    const constants = settings.constants.filter((each) => typeof each === typeof value && each !== value);
    if (typeof value === "number" || typeof value === "bigint") {
      const step = typeof value === "bigint" ? BigInt : Number.isInteger(value) ? Number : (size) => size / 100;
      const sizes = settings.steps.map((size) => step(size));
      return [
        ...alone("below", sizes.map((size) => value - size)),
        ...alone("above", sizes.map((size) => value + size)),
        ...alone("constant", constants),
      ];
    }
    if (typeof value === "string") {
      const words = [...value.matchAll(/\d+|\p{L}+/gu)].slice(0, 6).flatMap((match, index) => {
        const [word] = match;
        const others = /\d/.test(word)
          ? settings.steps.flatMap((size) => [Number(word) - size, Number(word) + size]).filter((n) => n >= 0)
          : [word + word.slice(-1), word.slice(0, -1) + "q", "q" + word.slice(1)].filter((each) => each !== word);
        return others.map((other) => {
          const whole = value.slice(0, match.index) + other + value.slice(match.index + word.length);
          const side = /\d/.test(word) ? (other < Number(word) ? "below" : "above") : "word";
          return [`${part}#${index}`, side, word, whole, whole];
        });
      });
      return [...words, ...alone("constant", constants)];
    }
    if (depth === 0 || !(Array.isArray(value) || Object.prototype.toString.call(value) === "[object Object]")) return [];
    const blank = () => (Array.isArray(value) ? [] : Object.create(Object.getPrototypeOf(value)));
    return Object.keys(value).slice(0, 6).flatMap((key) =>
      neighbours(value[key], `${part}/${key}`, depth - 1).map(([where, side, was, now, inner]) => {
        const whole = Object.assign(blank(), { ...value, [key]: inner });
        return [where, side, was, now, whole];
      }),
    );
  }

  // Calls that a trial itself makes are not tried again.
  function call(id, input, body) {
    const state = (globalThis.__ohxTrials ??= { busy: 0, seen: new Map() });
    if (state.busy) return body(...input);
    const write = (row) =>
      host.getBuiltinModule("fs").appendFileSync(settings.log, JSON.stringify({ function: id, ...row }) + "\n");
    state.busy += 1;
    try {
      const seen = state.seen.get(id) ?? state.seen.set(id, new Set()).get(id);
      const tested = show(input);
      if (tested.length < 2000 && !seen.has(tested) && seen.size < 20 * settings.calls) {
        seen.add(tested);
        const isSpelt = settings.constants.some((each) => tested.includes(each));
        if (seen.size <= settings.calls || isSpelt) tryAround(tested, copy(input), body, write);
        else write({ tested, input: tested, side: "untried" });
      }
    } finally {
      state.busy -= 1;
    }
    return body(...input);
  }

  function tryAround(tested, input, body, write) {
    const state = globalThis.__ohxTrials;
    function attempt(whole, row) {
      const record = (answer, failed) => write({ tested, input: show(whole), ...row, answer, failed });
      // A copy of an instance lacks its private fields, and that error is no answer of the function's.
      const refused = (error) => /private (member|field|method)/.test(error?.message) || record(show(String(error?.name)), true);
      try {
        const answer = body(...copy(whole));
        if (typeof answer?.then !== "function") return record(show(answer), false);
        // What follows an `await` runs later, and must not start trials of its own meanwhile.
        state.busy += 1;
        answer.then((value) => record(show(value), false), refused).finally(() => (state.busy -= 1));
      } catch (error) {
        refused(error);
      }
    }
    attempt(input, { side: "same" });
    attempt(input, { side: "same" });
    for (const [part, side, was, now, whole] of neighbours(input, "").slice(0, 200)) {
      attempt(whole, { part, side, was: show(was), now: show(now) });
    }
    attempt(input, { side: "same" });
  }

  const actions = {
    hide,
    variables,
    spare,
    call,
    instead: (other, value) => (settings.hiding ? other : value),
    skip: (patch) => (settings.hiding ? undefined : patch()),
    missing(read) {
      if (settings.hiding) throw new ReferenceError("the runner is not defined");
      return read();
    },
    stack: (value) =>
      settings.hiding && typeof value === "string"
        ? value.split("\n").filter((line) => !(/^\s+at /.test(line) && showsRunner(line))).join("\n")
        : value,
    path(value) {
      const isPath = typeof value === "string" || value?.protocol === "file:";
      const whole = isPath && host.getBuiltinModule("path").resolve(value.pathname ?? value);
      return settings.hiding && isPath && settings.tests.some((path) => whole.endsWith("/" + path))
        ? whole + ".absent"
        : value;
    },
  };
  return actions[action](...given);
}
