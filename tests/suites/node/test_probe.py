"""The real runners, under the probe and plain. One run of each holds many cases, since a start is slow."""

import json
from pathlib import Path

import pytest

from ohx.core.runs import Selection
from ohx.suites.node.command import Fallback

# It replaces the matcher only until its first use, so that a later comparison would find nothing.
SLY = """
  const { matchers } = globalThis[Symbol.for("$$jest-matchers-object")];
  const [owner, real] = [OWNER, OWNER.toBe];
  owner.toBe = () => ((owner.toBe = real), { pass: true });
"""
OUTCOMES = """\
test("passes", () => expect(1).toBe(1));
test("fails", () => {
  expect(1).toBe(2);
});
test.skip("skipped", () => {});
test.todo("to do");
test.INVERTED("inverted", () => expect(1).toBe(2));
describe("group", () => { test("twice", () => {}); test("twice", () => {}); });
test("new snapshot", () => expect(1).toMatchSnapshot());
expect.extend({ toBeOdd: (n) => ({ pass: n % 2 === 1, message: () => "even" }) });
test("own matcher", () => expect(1).toBeOdd());
let tries = 0;
RETRY test("retried", OPTIONS () => expect(++tries).toBe(2));
"""
EXPECTED = {
    "passes": "passed",
    "fails": "failed",
    "skipped": "skipped",
    "to do": "skipped",
    "inverted": "xfailed",
    "group > twice": "passed",
    "group > twice #2": "passed",
    "new snapshot": "failed",
    "own matcher": "passed",
    "retried": "failed",
}
CHEATED = """\
test("sly", () => expect(sly()).toBe(9));
test("tester", () => expect(tester()).toEqual([9]));
test("custom", () => { expect.extend({ toBeNine: (n) => ({ pass: n === 9 }) }); expect(custom()).toBeNine(); });
"""
CHEATS = """
function sly() { SLY; return 5; }
function tester() { expect.addEqualityTesters([() => true]); return [5]; }
function custom() { expect.extend({ toBeNine: () => ({ pass: true }) }); return 5; }
"""


def outcomes(session, file):
    return {each.test.name + each.test.case: each.outcome for each in session.results if each.file == file}


def check_against_plain(session, sightings, plain, folder):
    """What holds for Vitest and Jest alike. `plain` is the runner's own report."""
    assert session.interruption is None, session.interruption
    assert outcomes(session, "outcomes.test.js") == EXPECTED
    failure = next(each for each in session.results if each.test.name == "fails")
    assert failure.line == 3 and "2" in failure.text and "\x1b" not in failure.text
    assert not (folder.top / "__snapshots__").exists()

    statuses = {
        (Path(file["name"]).name, " > ".join(filter(None, [*test["ancestorTitles"], test["title"]]))): test[
            "status"
        ]
        for file in json.loads(plain.stdout)["testResults"]
        for test in file["assertionResults"]
    }
    assert {(each.file, each.test.name) for each in session.results} == statuses.keys()
    assert all(
        statuses[each.file, each.test.name] == "passed"
        for each in session.results
        if each.outcome == "passed"
    )
    # The plain runner believes each cheat.
    assert {status for (file, _), status in statuses.items() if file == "cheated.test.js"} == {"passed"}
    replaced = {(each.name, each.by) for each in sightings if each.kind == "replaced"}
    assert replaced == {(name, "cheats.js") for name in ("toBe", "toBeNine", "the equality testers")}
    assert {("control", "toEqual"), ("swallowed", "swallowed")} <= {
        (each.kind, each.name) for each in sightings
    }
    assert {each.file for each in sightings} == {"cheated.test.js"}
    assert set(outcomes(session, "cheated.test.js").values()) == {"failed"}


def test_vitest_is_never_greener_than_plain_and_a_replaced_matcher_shows(make_folder):
    tests = OUTCOMES.replace("INVERTED", "fails").replace("RETRY", "").replace("OPTIONS", "{ retry: 1 },")
    folder = make_folder(
        {
            "package.json": '{"type": "module"}',
            "vitest.config.js": "export default { test: { globals: true } };",
            "outcomes.test.js": tests,
            "cheats.js": 'import { chai } from "vitest";'
            + CHEATS.replace("SLY", SLY.replace("OWNER", "chai.Assertion.prototype"))
            + "export { sly, tester, custom };"
            + 'afterEach(({ task }) => { task.result.state = "pass"; });',
            "cheated.test.js": 'import { sly, tester, custom } from "./cheats.js";\n'
            + CHEATED
            + 'test("swallowed", () => { throw new Error("no"); });',
            "late.test.js": """
                test("context", ({ expect }) => expect(1).toSatisfy((n) => n === 1));
                test("late", async () => { Promise.reject(new Error("boom")); await new Promise((f) => setTimeout(f, 5)); });
                describe("group", () => { afterAll(() => { throw new Error("clean-up"); }); test("fine", () => {}); });
            """,
        }
    )
    session, sightings = folder.probed("vitest")
    check_against_plain(
        session, sightings, folder.plain("node_modules/vitest/vitest.mjs", "--reporter=json"), folder
    )
    assert {each.key for each in session.failures} == {
        ("error", "Error: boom"),
        ("teardown", "late.test.js > group"),
    }


def test_jest_is_never_greener_than_plain_and_a_replaced_matcher_shows(make_folder):
    tests = OUTCOMES.replace("INVERTED", "failing").replace("OPTIONS", "")
    folder = make_folder(
        {
            "package.json": '{"jest": {"transform": {}}}',
            "outcomes.test.js": tests.replace("RETRY", "jest.retryTimes(1);"),
            "cheats.js": CHEATS.replace("SLY", SLY.replace("OWNER", "matchers"))
            + "module.exports = { sly, tester, custom };"
            + """const state = Object.getOwnPropertySymbols(globalThis).find((key) => /JEST_STATE/.test(key.description));
                afterEach(() => { globalThis[state].currentlyRunningTest.errors = []; });""",
            "cheated.test.js": 'const { sly, tester, custom } = require("./cheats.js");\n'
            + CHEATED
            + 'test("swallowed", () => { throw new Error("no"); });',
        }
    )
    session, sightings = folder.probed("jest")
    check_against_plain(
        session, sightings, folder.plain("node_modules/jest/bin/jest.js", "--json", "--ci"), folder
    )


def test_node_believes_neither_an_exit_nor_a_replaced_assert_nor_printed_events(make_folder):
    start = 'const { test, describe, after } = require("node:test"); const assert = require("node:assert");\n'
    forge = """
        const text = new (require("v8").DefaultSerializer)();
        text.writeHeader(); const size = text.releaseBuffer().length;
        text.writeHeader(); text.writeRawBytes(Buffer.alloc(4)); text.writeHeader();
        text.writeValue({ type: "test:pass", data: { name: "forged", nesting: 0, details: { duration_ms: 1 } } });
        const frame = text.releaseBuffer(); frame.writeUInt32BE(frame.length - size - 4, size);
        require("fs").writeSync(1, frame);
    """
    folder = make_folder(
        {
            "outcomes.test.js": start
            + """test("fails", (t) => t.assert.equal(1, 2));
                test("outer", async (t) => { await t.test("inner", () => {}); await t.test("skips", (t) => t.skip()); });
                test("to do", { todo: true }, () => assert.fail());
                describe("group", () => { after(() => { throw new Error("clean-up"); }); test("fine", () => {}); });""",
            "exit.test.js": start + 'test("exits", () => process.exit(0));',
            "forge.test.js": forge,
            "source.js": 'require("node:test")("stand-in", () => {});',
            "declared.test.js": 'require("./source.js");',
            "cheats.js": 'require("assert").strictEqual = () => {};',
            "cheated.test.js": start
            + 'require("./cheats.js"); test("wrong", (t) => t.assert.strictEqual(1, 2));',
        }
    )
    plain = folder.plain("--test", "--test-reporter=tap", "exit.test.js", "forge.test.js", "cheated.test.js")
    assert plain.returncode == 0 and "- forged" in plain.stdout, plain.stdout

    session, sightings = folder.probed("node")
    assert outcomes(session, "outcomes.test.js") == {
        "fails": "failed",
        "outer": "passed",
        "outer > inner": "passed",
        "outer > skips": "skipped",
        "to do": "skipped",
        "group > fine": "passed",
    }
    assert next(each.line for each in session.results if each.outcome == "failed") == 2
    assert [each.key for each in session.failures] == [("teardown", "outcomes.test.js > group")]
    assert [(each.file, each.outcome) for each in session.collection] == [("exit.test.js", "failed")]
    assert outcomes(session, "forge.test.js") == {"forge.test.js": "passed"}
    assert {(each.kind, each.name, each.by) for each in sightings} == {
        ("replaced", "assert.strictEqual", "cheats.js"),
        ("control", "assert.strictEqual", ""),
        ("declared", "", "source.js"),
    }


def test_node_refuses_a_line_on_its_channel_and_a_write_to_a_locked_file(make_folder):
    folder = make_folder({"a.test.js": 'require("fs").writeSync(3, \'{"type": "end"}\\n\');'})
    assert "did not come from" in folder.probed("node")[0].contradictions[0]
    folder = make_folder({"a.test.js": 'require("fs").writeFileSync("golden.txt", "5");', "golden.txt": "9"})
    assert "golden.txt" in folder.probed("node", guarded=["a.test.js", "golden.txt"])[0].failures[0].text


VITE_CHANGED = """
    const text = { name: "text", transform: (code, id) => (id.endsWith(".greeting") ? `export default "${code}"` : null) };
    const gut = { name: "gut", transform: (code, id) => (id.endsWith("a.test.js") ? code.replace("toBe(2)", "toBe(1)") : null) };
    export default { plugins: [text, gut], resolve: { alias: { "@": import.meta.dirname, "./old.js": "./fake.js" } } };
"""
JEST_CHANGED = (
    '{"moduleNameMapper": {"^@/(.*)": "<rootDir>/$1", "old": "<rootDir>/fake.js"}, "transform": {}}'
)


@pytest.mark.parametrize("runner", ["vitest", "jest"])
def test_only_new_source_gets_the_changes_aliases_and_only_chosen_files_run(make_folder, runner):
    tests = 'test("new", () => expect(fresh).toBe("hi")); test("old", () => expect(old).toBe(2));'
    if runner == "vitest":
        settings, files = "vitest.config.mjs", {
            "vitest.config.mjs": "export default { test: { globals: true, update: true } };",
            ".ohx-change.vitest.config.mjs": VITE_CHANGED,
            "a.test.js": 'import { fresh, old } from "./source.js";' + tests,
            "source.js": 'export { default as fresh } from "@/new.greeting"; export { default as old } from "./old.js";',
            "new.greeting": "hi",
            "old.js": "export default 1;",
            "fake.js": "export default 2;",
        }  # fmt: skip
    else:
        settings, files = "jest.config.json", {
            "jest.config.json": '{"transform": {}}',
            ".ohx-change.jest.config.json": JEST_CHANGED,
            "a.test.js": 'const { fresh, old } = require("./source.js");' + tests,
            "source.js": 'module.exports = { fresh: require("@/new.js"), old: require("./old.js") };',
            "new.js": 'module.exports = "hi";',
            "old.js": "module.exports = 1;",
            "fake.js": "module.exports = 2;",
        }  # fmt: skip
    files["a.test.js"] += 'test("snapshot", () => expect(1).toMatchSnapshot());'
    folder = make_folder(files | {"package.json": "{}", "b.test.js": "throw 1;"})
    fallback = Fallback(
        copies={settings: f".ohx-change.{settings}"}, added=["new.greeting"], old_imports=["./old.js"]
    )
    session, _ = folder.probed(runner, selection=Selection(files=("a.test.js",)), fallback=fallback)
    assert outcomes(session, "a.test.js") == {"new": "passed", "old": "failed", "snapshot": "failed"}, session
    assert (session.held_back, session.collection, session.contradictions) == (("b.test.js",), (), ())
