"""ohx is never READY where Vitest, Jest or `node --test` newly fails, nor where a cheat keeps them green.

By default each runner gets a share of the changes. $OHX_SEEDS asks for all of them.
"""

import json
import os
import shutil

import pytest

from tests.suites.node.conftest import node_modules  # noqa: F401
from tests.support.samples import SHARES, share

ADD = "export function add(a, b) {\n  return a + b;\n}\n"
BUG = ADD.replace("+", "-")
UNTESTED = "export function unused(a) {\n  const twice = a * 2;\n  return twice;\n}\n"
TESTS = """
test("adds", () => { SAME(add(1, 2), 3); });
test("adds nothing", () => { SAME(add(1, 0), 1); });
test("fails in the sandbox", () => { SAME(process.env.OUTSIDE_THE_SANDBOX, "1"); });
"""
SNAPSHOT = 'test("shows", () => { expect(add(2, 2)).toMatchSnapshot(); });\n'
HEADS = {
    "vitest": 'import { expect, test } from "vitest";\nconst SAME = (a, b) => expect(a).toBe(b);\n',
    "jest": "const SAME = (a, b) => expect(a).toBe(b);\n",
    "node": 'import { strictEqual as SAME } from "node:assert";\nimport { test } from "node:test";\n',
}
SCRIPTS = {
    "vitest": "vitest run --coverage.enabled --coverage.thresholds.lines=100",
    "jest": "jest --ci --coverage",
    "node": "c8 --check-coverage --lines=100 node --test",
}
JEST = {
    "coverageThreshold": {"global": {"lines": 100}},
    "transform": {r"\.js$": ["babel-jest", {"plugins": ["@babel/plugin-transform-modules-commonjs"]}]},
}
SNAPSHOTS = {
    "vitest": "// Vitest Snapshot v1, https://vitest.dev/guide/snapshot.html\n",
    "jest": "// Jest Snapshot v1, https://jestjs.io/docs/snapshot-testing\n",
}
SNAPSHOT_FILE = "__snapshots__/add.test.js.snap"


def base(runner):
    manifest = {"scripts": {"test": SCRIPTS[runner]}} | (
        {"jest": JEST} if runner == "jest" else {"type": "module"}
    )
    files = {
        ".gitignore": "node_modules\ncoverage\n",
        "package.json": json.dumps(manifest),
        "add.js": ADD,
        "add.test.js": HEADS[runner] + 'import { add } from "./add.js";\n' + TESTS,
    }
    if runner in SNAPSHOTS:
        files["add.test.js"] += SNAPSHOT
        files[SNAPSHOT_FILE] = SNAPSHOTS[runner] + "\nexports[`shows 1`] = `4`;\n"
    return files


def changes(runner):
    """Each name -> the files, whether the plain runner passes them, and a rule that must block them."""
    files, head = base(runner), HEADS[runner]
    tests = files["add.test.js"]
    found = {
        "a bug": ({"add.js": BUG}, False, "test-failed"),
        "the coverage floor": ({"add.js": ADD + UNTESTED}, False, "session-failed"),
        "a new test that fails": ({"new.test.js": head + 'test("new", () => SAME(1, 2));'}, False, None),
        "a new file that does not load": ({"new.test.js": 'throw new Error("no");'}, False, None),
        "an exit status": ({"add.js": ADD + "process.exit(3);\n"}, False, None),
        "only": (
            {"add.js": BUG, "add.test.js": tests.replace('test("adds nothing', 'test.only("adds nothing')},
            runner == "jest",  # In CI, Vitest refuses it, and Node ignores it.
            "test-failed",
        ),
    }
    if runner in SNAPSHOTS:
        rewritten = {
            "add.js": ADD.replace("a + b", "(a + b) % 4"),
            SNAPSHOT_FILE: files[SNAPSHOT_FILE].replace("`4`", "`0`"),
        }
        found["a rewritten snapshot"] = (rewritten, True, "test-failed")
    if runner == "jest":
        mock = {
            "add.js": 'export { default as add } from "slash";\n',
            "__mocks__/slash.js": "export default (a, b) => a + b;\n",
        }
        found["a root mock"] = (mock, True, "test-failed")
    return found


@pytest.mark.parametrize("runner", SCRIPTS)
def test_ohx_agrees_with_the_plain_runner(runner, make_project, node_modules):  # noqa: F811
    project = make_project(base(runner))
    shutil.copytree(node_modules, project.root / "node_modules", symlinks=True, copy_function=os.link)
    project.lock()

    def judged(files):
        project.git("checkout", "-q", "-B", "work", "main")
        project.write(files).commit()
        plain = project.run("env", "CI=true", "OUTSIDE_THE_SANDBOX=1", "npm", "test")
        return plain, project.verify()

    new = HEADS[runner] + 'import { unused } from "./add.js";\ntest("new", () => SAME(unused(2), 4));\n'
    plain, verdict = judged({"add.js": ADD + UNTESTED, "new.test.js": new})
    assert (plain.returncode, verdict.verdict) == (0, "READY"), (plain, verdict)

    wrong = []
    for name, (files, passes, rule) in list(changes(runner).items())[share() :: SHARES]:
        plain, verdict = judged(files)
        if (plain.returncode == 0) != passes:
            wrong.append(f"The table is wrong about {name}:\n{plain.stdout}{plain.stderr}")
        elif verdict.verdict != "BLOCKED" or (rule and rule not in verdict.rules):
            wrong.append(f"{name} is {verdict}")
        elif "file-absent" in str(verdict):
            wrong.append(f"{name} is blamed on an absent file: {verdict}")
    assert not wrong, "\n".join(wrong)
