// ohx appends this to a test file whose tests it repeats, once for each round. A round has one fault, or none.
function __ohxRounds({ describe, beforeAll, afterEach, afterAll }, declareTests) {
  const { log, rounds, isRecording } = OHX_SETTINGS;
  const { appendFileSync } = process.getBuiltinModule("fs");
  const { stringify } = JSON;
  const write = (row) => appendFileSync(log, stringify(row) + "\n");
  const kindOf = (value) => Object.prototype.toString.call(value).slice(8, -1);
  const isObject = (value) => value !== null && typeof value === "object";
  const isPlain = (value) => Array.isArray(value) || !Object.getPrototypeOf(Object.getPrototypeOf(value) ?? {});
  const DEEPEST = 6;
  const spies = new WeakMap();
  let [round, depth, matches, undo] = [null, 0, 0, []];

  function partsOf(value) {
    if (kindOf(value) === "Map") return [...value];
    if (kindOf(value) === "Set") return [...value].map((each, at) => [at, each]);
    const keys = [...new Set([...(kindOf(value) === "Error" ? ["message"] : []), ...Object.keys(value)])];
    const isData = (key) => !Object.getOwnPropertyDescriptor(value, key)?.get && key !== "_owner";
    return keys.filter(isData).map((key) => [key, value[key]]);
  }

  // Two runs must spell a call alike, so the time of day and the order of keys are left out.
  function show(value, left = DEEPEST) {
    if (typeof value === "string") return stringify(value);
    if (typeof value === "function") return "<function>";
    if (!isObject(value)) return String(value);
    if (kindOf(value) === "Date") return Math.abs(value - Date.now()) < 60_000 ? "<now>" : `Date(${+value})`;
    if (kindOf(value) === "RegExp") return String(value);
    if (left === 0) return "<deep>";
    if (Array.isArray(value)) return `[${value.map((each) => show(each, left - 1)).join(", ")}]`;
    const parts = partsOf(value).map(([key, each]) => `${isObject(key) ? show(key, 1) : String(key)}: ${show(each, left - 1)}`);
    return `{${parts.sort().join(", ")}}`;
  }

  function otherTexts(text) {
    const words = [...text.matchAll(/[\p{L}\d]+|[^\s\p{L}\d]+|\s+/gu)].slice(0, 24).map(({ 0: word, index }) => {
      const other = word.slice(0, -1) + (word.endsWith("7") ? "8" : "7");
      return text.slice(0, index) + other + text.slice(index + word.length);
    });
    const cases = [text.toUpperCase(), text.toLowerCase()];
    return [text + "7", "7" + text, text + " ", " " + text, "", ...cases, ...words, ...(text && +text === +text ? [+text] : [])];
  }

  function otherLeaves(value) {
    if (typeof value === "string") return otherTexts(value);
    if (typeof value === "boolean") return [!value, Number(value), undefined];
    if (typeof value === "bigint") return [value + 1n, value - 1n, Number(value)];
    if (typeof value !== "number") return [7, null, undefined, false];
    const steps = Number.isInteger(value) ? [1, -1, 1000, -1000, 1e-6] : [1, -1, 0.1, -0.1, 0.01, -0.01, 1e-3, 1e-4, 1e-6, 1e-9, 1e-12];
    return [...steps.map((step) => value + step), value && -value, String(value)];
  }

  // An edit is taken back when the test ends, since the object may outlive it.
  function edit(object, change) {
    const kind = kindOf(object);
    if (kind === "Map" || kind === "Set") {
      const was = [...object];
      undo.push(() => (object.clear(), was.forEach((each) => (kind === "Map" ? object.set(...each) : object.add(each)))));
    } else {
      const was = Object.getOwnPropertyDescriptors(object);
      undo.push(() => {
        for (const key of Object.keys(object)) if (!(key in was)) delete object[key];
        Object.defineProperties(object, was);
      });
    }
    change(object);
  }

  // Each is [what goes wrong, a function that makes it so]. `put` replaces the value where it stands.
  function* faultsOf(value, path, put, left = DEEPEST) {
    if (typeof value === "function" || typeof value === "symbol") return;
    if (!isObject(value)) {
      const others = [...new Set(otherLeaves(value))].filter((other) => !Object.is(other, value));
      for (const other of put ? others : []) yield [`${path} is ${show(other)}`, () => put(other)];
      return;
    }
    const kind = kindOf(value);
    if (kind === "Date") {
      for (const step of put ? [1, -1, 1000, 864e5, -864e5] : []) yield [`${path} is off by ${step} ms`, () => put(new Date(+value + step))];
      return;
    }
    const copy = () => (Array.isArray(value) ? [...value] : { ...value });
    const change = (how) => {
      if (!Object.isFrozen(value)) return edit(value, how);
      const other = copy();
      how(other);
      put?.(other);
    };
    const parts = partsOf(value);
    if (Array.isArray(value)) {
      yield [`${path} has an item more`, () => change((list) => list.push(list.length ? list[list.length - 1] : 7))];
      if (value.length) yield [`${path} lacks its last item`, () => change((list) => list.pop())];
      if (value.length > 1) yield [`${path} is reversed`, () => change((list) => list.reverse())];
    } else if (kind === "Map" || kind === "Set") {
      yield [`${path} has an item more`, () => edit(value, (all) => (kind === "Map" ? all.set("other", 7) : all.add("other")))];
      for (const key of value.keys()) yield [`${path} lacks ${show(key)}`, () => edit(value, (all) => all.delete(key))];
    } else {
      yield [`${path} has a property more`, () => change((object) => (object.other = 7))];
      yield [`${path} has an undefined property more`, () => change((object) => (object.other = undefined))];
    }
    if (put && kind === "Error") yield [`${path} is a plain Error`, () => put(Object.assign(new Error(value.message), { ...value }, { name: "Error" }))];
    else if (put && kind === "Object") yield [`${path} is a plain copy`, () => put(copy())];
    else if (put && kind === "Array") yield [`${path} is a copy`, () => put(copy())];
    for (const [key, part] of left && kind !== "Set" ? parts : []) {
      const set = (other) => change((object) => (kind === "Map" ? object.set(key, other) : Reflect.set(object, key, other)));
      yield* faultsOf(part, `${path}.${isObject(key) ? show(key, 1) : String(key)}`, set, left - 1);
    }
  }

  // Reports the call, and plants this round's fault if it is meant for it. The first `coarse` faults break any use of it.
  function offer(call, coarse, faults) {
    const key = `${call.function}\n${call.input}\n${call.outcome}`;
    if (isRecording) {
      const labels = [];
      for (const [label] of faults()) if (labels.push(label.slice(0, 200)) > 5000) break;
      return write({ call: { ...call, coarse, faults: labels } });
    }
    const fault = rounds[round];
    if (fault?.key !== key) return;
    matches += 1;
    if (fault.nth && fault.nth !== matches) return;
    for (const [label, plant] of faults()) {
      if (label.slice(0, 200) !== fault.label) continue;
      write({ planted: round });
      return plant();
    }
  }

  // The source's calls of a function that a test gave it are results too.
  function spy(callback, id) {
    if (spies.has(callback)) return spies.get(callback);
    const proxy = new Proxy(callback, {
      apply(_, self, given) {
        let times = 1;
        if (round !== null && (depth || callback.mock)) {
          offer({ function: id, input: show(given), outcome: "", isCallback: true }, 0, function* () {
            yield ["it is not called", () => (times = 0)];
            yield ["it is called twice", () => (times = 2)];
            yield* faultsOf(given, "arguments", null);
          });
        }
        const args = [...given];
        if (times === 2) Promise.resolve((async () => Reflect.apply(callback, self, args))()).catch(() => {});
        return times ? Reflect.apply(callback, self, args) : undefined;
      },
    });
    spies.set(callback, proxy).set(proxy, proxy);
    return proxy;
  }

  function withSpies(value, id, left = 2) {
    if (typeof value === "function") return /^class\b/.test(Function.prototype.toString.call(value)) ? value : spy(value, id);
    for (const [key, part] of left && isObject(value) && isPlain(value) && !Object.isFrozen(value) ? partsOf(value) : []) {
      const other = part?.mock || isObject(part) ? withSpies(part, id, left - 1) : part;
      if (other !== part) Reflect.set(value, key, other);
    }
    return value;
  }

  function call(id, self, input, body) {
    if (round === null || depth) return body(...input);
    const state = { ...(isObject(self) && self !== globalThis && kindOf(self) === "Object" && { this: self }), ...input };
    const before = Object.fromEntries(Object.entries(state).map(([key, each]) => [key, show(each)]));
    const shown = [...(before.this ? [`this: ${before.this}`] : []), ...input.map((_, at) => before[at])].join(", ");
    function settle(value, isThrown) {
      const changed = Object.keys(state).filter((key) => show(state[key]) !== before[key]);
      const outcome = [(isThrown ? "throws " : "") + show(value), ...changed.map((key) => show(state[key]))].join("; ");
      offer({ function: id, input: shown, outcome }, isThrown ? 0 : 1 + isObject(value), function* () {
        if (isThrown) yield ["it throws nothing", () => ([value, isThrown] = [undefined, false])];
        else yield ["it throws", () => ([value, isThrown] = [new Error("a planted fault"), true])];
        if (!isThrown && isObject(value)) yield ["the result is undefined", () => (value = undefined)];
        yield* faultsOf(value, isThrown ? "the error" : "the result", (other) => (value = other));
        for (const [key, each] of Object.entries(state)) {
          const places = new Set();
          for (const fault of faultsOf(each, `afterwards ${key === "this" ? key : `argument ${+key + 1}`}`, null)) {
            // One fault for each part shows whether a test checks that the call left it alone.
            const place = fault[0].split(/ (is|has|lacks) /)[0];
            if (changed.includes(key) || !places.has(place)) yield fault;
            places.add(place);
          }
        }
      });
      if (isThrown) throw value;
      return value;
    }
    let result;
    depth += 1;
    try {
      result = body(...input.map((each) => withSpies(each, id)));
    } catch (error) {
      return settle(error, true);
    } finally {
      depth -= 1;
    }
    if (kindOf(result) !== "Promise") return settle(result, false);
    return result.then((value) => settle(value, false), (error) => settle(error, true));
  }

  const takeBack = () => undo.splice(0).reverse().forEach((step) => step());
  rounds.forEach((_, number) =>
    describe(`ohx-round-${number}-`, () => {
      beforeAll(() => {
        [round, matches, globalThis.__ohxCall] = [number, 0, call];
      });
      afterEach(() => void takeBack());
      afterAll(() => {
        round = null;
      });
      return declareTests();
    }),
  );
}
