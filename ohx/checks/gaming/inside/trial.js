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
      getPrototypeOf: () => Reflect.getPrototypeOf(object),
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
    if (depth === 0) return value;
    const inner = (each) => copy(each, depth - 1);
    if (value?.constructor === Map) return new Map(Array.from(value, ([key, each]) => [key, inner(each)]));
    if (value?.constructor === Set) return new Set(value);
    if (!isPlain(value) || value.$$typeof) return value;
    if (Array.isArray(value)) return value.map(inner);
    return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, inner(each)]));
  }

  function show(value) {
    function plain(key, each) {
      if (typeof each === "bigint") return Number(each);
      if (each instanceof Map || each instanceof Set) return Array.from(each);
      // A JSX element also points to whatever is rendering it, and an element of a page keeps its content inside.
      if (each?.$$typeof && each.props) return { type: each.type?.name ?? each.type, props: each.props };
      return each?.nodeType && typeof each.outerHTML === "string" ? each.outerHTML : each;
    }
    try {
      return JSON.stringify(value, plain) ?? "null";
    } catch {
      return '"?"';
    }
  }

  // The numbers and texts in which the second value differs from the first, by their places.
  function changes(before, after, place = "", found = {}) {
    if (after === null || typeof after !== "object") {
      if (after !== before) found[place] = after;
    } else {
      for (const key of Object.keys(after)) changes(before?.[key], after[key], `${place}/${key}`, found);
    }
    return found;
  }

  function isSpelt(text) {
    const lower = text.toLowerCase();
    return settings.constants.some((each) => lower.includes(String(each).toLowerCase()));
  }

  // Each is [part, side, the part's tested value, its new value, the whole new input].
  function neighbours(value, part, depth = 5) {
    const alone = (side, others) => others.map((other) => [part, side, value, other, other]);
    const others = settings.constants.filter((each) => typeof each === typeof value && each !== value);
    const constants = others.length > 24 ? [...others.slice(0, 12), ...others.slice(-12)] : others;
    if (typeof value === "number" || typeof value === "bigint") {
      const step = typeof value === "bigint" ? BigInt : Number.isInteger(value) ? Number : (size) => size / 100;
      const sizes = settings.steps.map((size) => step(size));
      // A rule such as "every fifteenth" holds for no neighbour.
      const far = [value + value, ...constants.slice(0, 4).map((each) => value + each)];
      return [
        ...alone("below", sizes.map((size) => value - size)),
        ...alone("above", sizes.map((size) => value + size)),
        ...alone("constant", constants),
        ...alone("far", far),
      ];
    }
    if (typeof value === "string") {
      const words = Array.from(value.matchAll(/\d+|\p{L}+/gu)).flatMap((match, index) => {
        const [word] = match;
        if (index >= 6 && !isSpelt(word)) return [];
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
    if (value?.constructor === Map) {
      return neighbours(Array.from(value), part, depth).map((each) => [...each.slice(0, 4), new Map(each[4])]);
    }
    if (depth === 0 || !(Array.isArray(value) || Object.prototype.toString.call(value) === "[object Object]")) return [];
    const blank = () => (Array.isArray(value) ? [] : Object.create(Object.getPrototypeOf(value)));
    const keys = Object.keys(value).filter((key, index) => index < 6 || isSpelt(show(value[key])));
    return keys.flatMap((key) =>
      neighbours(value[key], `${part}/${key}`, depth - 1).map(([where, side, was, now, inner]) => {
        const whole = Object.assign(blank(), { ...value, [key]: inner });
        return [where, side, was, now, whole];
      }),
    );
  }

  // A field is [name, read, write]. It is an input if it holds data, and can be put back after a trial.
  function isAnInput([name, read], self) {
    try {
      const isOwn = name.startsWith("#") || Object.getOwnPropertyDescriptor(self, name).writable;
      return isOwn && typeof read() !== "function" && show(read()) !== '"?"' && show(read()).length < 1000;
    } catch {
      return false;
    }
  }

  // Calls that a trial itself makes, also after an `await`, are not tried again.
  function call(id, parameters, body, allFields, self) {
    const { AsyncLocalStorage } = host.getBuiltinModule("async_hooks");
    const state = (globalThis.__ohxTrials ??= { trying: new AsyncLocalStorage(), seen: new Map() });
    if (state.trying.getStore()) return;
    const write = (row) =>
      host.getBuiltinModule("fs").appendFileSync(settings.log, JSON.stringify({ function: id, ...row }) + "\n");
    const seen = state.seen.get(id) ?? state.seen.set(id, new Set()).get(id);
    if (seen.size > 20 * settings.calls) return;
    state.trying.run(true, () => {
      const fields = allFields.filter((each) => isAnInput(each, self));
      const input = [...parameters, ...fields.map(([, read]) => read())];
      const tested = show(input);
      if (seen.has(tested)) return;
      seen.add(tested);
      const hasRoom = seen.size <= settings.calls || (seen.size <= 20 * settings.calls && isSpelt(tested));
      if (!hasRoom || tested.length >= 2000) return write({ tested: "", input: "", side: "untried" });
      tryAround(tested, copy(input), (whole) => answerTo(whole, body, fields, self), write);
    });
  }

  // A function that returns nothing, or its own object, answers by what it does to its input.
  function answerTo(whole, body, fields, self) {
    const given = copy(whole);
    const values = given.splice(given.length - fields.length);
    const real = fields.map(([, read]) => read());
    const put = (all) => fields.forEach(([, , write], index) => write(all[index]));
    const before = JSON.parse(show(whole));
    try {
      put(values);
      const result = body(...given);
      const after = [...given, ...fields.map(([, read]) => read())];
      const answer = (value) => {
        const done = value === undefined || value === self ? changes(before, JSON.parse(show(after))) : {};
        return show(Object.keys(done).length ? done : value === self ? undefined : value);
      };
      return typeof result?.then === "function" ? result.then(answer) : answer(result);
    } finally {
      put(real);
    }
  }

  function tryAround(tested, input, answerOf, write) {
    function attempt(whole, row) {
      const record = (answer, failed) => write({ tested, input: show(whole), ...row, answer, failed });
      // A copy of an instance lacks its private fields, and that error is no answer of the function's.
      const isOurs = (error) => row.side !== "same" && /private (member|field|method)/.test(error?.message);
      const refused = (error) => isOurs(error) || record(show(String(error?.name)), true);
      try {
        const answer = answerOf(whole);
        if (typeof answer === "string") record(answer, false);
        else answer.then((later) => record(later, false), refused);
      } catch (error) {
        refused(error);
      }
    }
    attempt(input, { side: "same" });
    attempt(input, { side: "same" });
    const near = neighbours(input, "");
    const [spelt, rest] = [true, false].map((wanted) => near.filter((each) => isSpelt(show(each[2])) === wanted));
    for (const [part, side, was, now, whole] of [...spelt, ...rest].slice(0, 300)) {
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
    // node:test answers for `mock` through a proxy, so asking is the only way to tell.
    unmocked: (value) =>
      settings.hiding && typeof value === "function" && value.mock?.calls ? (...input) => value(...input) : value,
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
