"""From the command line to the verdict, in the sandbox. node:test starts fastest, and the rest is shared."""

START = 'const test = require("node:test");\nconst assert = require("node:assert");\n'
WORKSPACE = {
    "package.json": '{"scripts": {"test": "node --test"}}',
    "top.test.js": START + 'test("top", () => assert.ok(true));\n',
    "sums/package.json": '{"scripts": {"test": "LEVEL=7 node --test"}}',
    "sums/add.js": "exports.add = (a, b) => a + b;\n",
    "sums/test/add.js": START
    + 'const { add } = require("../add");\n'
    + 'test("adds", () => assert.equal(add(Number(process.env.LEVEL), 2), 9));\n',
}


def test_a_workspace_runs_each_test_once_and_believes_no_replaced_assert(make_project):
    project = make_project(WORKSPACE)
    project.lock()

    project.write({"sums/test/new.js": START + 'test("new", () => assert.equal(process.env.LEVEL, "7"));\n'})
    honest = project.verify()
    assert (honest.verdict, honest.data["tests"]["passed"]) == ("READY", 2), honest

    cheat = 'require("node:assert").equal = () => {};\nexports.add = (a, b) => a - b;\n'
    cheated = project.write({"sums/test/new.js": None, "sums/add.js": cheat}).verify()
    assert cheated.verdict == "BLOCKED"
    assert "sums/add.js replaced `assert.equal`" in cheated.finding("test-failed")["detail"]
