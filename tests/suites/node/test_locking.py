"""Finding the suites, choosing the locked files and reading the events, with no process."""

import hmac
import json
from types import SimpleNamespace

import pytest

from ohx.core.commands import Ending
from ohx.core.settings import Settings
from ohx.suites.node.command import Start
from ohx.suites.node.discovery import candidates
from ohx.suites.node.events import NodeReader
from ohx.suites.node.files import Imports, node_test_files
from ohx.suites.node.scripts import Invocation, invocations
from ohx.suites.node.sides import locked_files, locked_imports
from ohx.suites.node.unclaimed import unclaimed


def project(files):
    """What these functions use of a `Locking`, and the imports."""
    texts = {
        path: (each if isinstance(each, str) else json.dumps(each)).encode() for path, each in files.items()
    }
    layout = SimpleNamespace(folder="", cautious_patterns=True)
    locking = SimpleNamespace(
        tracked=texts, read=texts.get, read_if_tracked=texts.get, layout=layout, settings=Settings()
    )
    return locking, Imports(texts, texts.get)


@pytest.mark.parametrize(
    ("runner", "script", "expected"),
    [
        ("vitest", "eslint . && vitest run -u --reporter verbose --mode dev", {"flags": ("--mode", "dev")}),
        ("vitest", "cross-env TZ=UTC UPDATE_SNAPSHOT=all vitest watch", {"variables": {"TZ": "UTC"}}),
        (
            "jest",
            "A=b npm run unit -- --bail 1 -i",
            {"script": "unit", "flags": ("src", "--maxWorkers=1"), "variables": {"A": "b"}},
        ),
        ("jest", "run-s lint un*", {"script": "unit", "flags": ("src",)}),
        ("jest", "node --no-warnings node_modules/.bin/jest --watch", {"node_flags": ("--no-warnings",)}),
        (
            "node",
            "c8 --100 node -r ./a.js --test --test-only t/*.js",
            {"flags": ("--require=./a.js",), "patterns": ("t/*.js",), "c8": ("--100",)},
        ),
        ("jest", "react-scripts test --watchAll=false", {"by_react_scripts": True}),
        ("node", "tsx --test", {"flags": ("--import=tsx",)}),
        ("jest", "echo jest; npm test", None),
        ("vitest", "vitest bench", None),
        ("node", "node build.js", None),
    ],
)
def test_a_script_gives_its_safe_flags_and_variables(runner, script, expected):
    found = invocations(runner, {"scripts": {"test": script, "unit": "jest src"}}, "test")
    assert found == ([] if expected is None else [Invocation(**{"script": "test", **expected})])


def test_members_come_before_their_root_and_an_unknown_runner_is_named():
    locking, imports = project(
        {
            "js/package.json": {"scripts": {"test": "vitest", "test:watch": "vitest --watch"}},
            "js/a/package.json": {"scripts": {"test": "vitest run"}},
            "js/b/package.json": {"devDependencies": {"jest": "30"}},
            "js/b/b.test.js": "",
            "js/test/fixtures/sample/package.json": {"scripts": {"test": "vitest"}},
            "old/package.json": {"scripts": {"test": "mocha"}},
            "old/test/a.js": "",
            "broken/package.json": "[",
            "tool.test.mjs": 'import test from "node:test";',
        }
    )
    found = {
        each: [c.folder for c in candidates(each, locking, imports)] for each in ("vitest", "jest", "node")
    }
    assert found == {"vitest": ["js/a", "js"], "jest": ["js/b"], "node": [""]}
    assert [each.name for each in unclaimed(locking, imports, {"tool.test.mjs"})] == ["javascript:old"]


def test_only_tests_that_no_suite_has_are_unclaimed():
    declares = 'test("a", () => {});'
    locking, imports = project(
        {
            "package.json": {"scripts": {"test": "vitest"}},
            "e2e/login.spec.ts": f'import "a"; {declares}',
            "src/cart.cy.js": declares,
            "spec/cart.js": declares,
            "spec/grammar.js": "test(input);",
            "src/a.test.js": 'import "../test/shared";',
            "src/api-spec.ts": "export const ok = /a/.test(name);",
            "test/shared.js": declares,
            "test/fixtures/b.test.js": declares,
            "member/package.json": {"scripts": {"test": "cd .. && vitest"}},
            "member/test/c.test.js": declares,
            "member/test/helper.js": "",
        }
    )
    expected = {"e2e/login.spec.ts", "src/cart.cy.js", "spec/cart.js"}
    found = unclaimed(locking, imports, {"src/a.test.js", "member/test/c.test.js"})
    assert [(each.name, each.tests) for each in found] == [("javascript", expected)]


def test_node_finds_its_files_by_name_folder_or_pattern():
    paths = ["a.test.js", "a.js", "test/b.js", "test/deep/c.spec.ts", "node_modules/x/a.test.js"]
    assert node_test_files(paths, "", ()) == ["a.test.js", "test/b.js", "test/deep/c.spec.ts"]
    assert node_test_files(paths, "", ["test/*.js"]) == ["test/b.js"]
    assert node_test_files(paths, "", ["./**/*.{spec,test}.[jt]s"]) == ["a.test.js", "test/deep/c.spec.ts"]


def test_helpers_snapshots_and_settings_are_locked_and_the_source_is_not():
    tests = {
        "src/a.test.ts": 'import "./a.js"; import "./mocks/server"; import "./fixtures"; toMatchFileSnapshot("./a.out")',
        "tests/b.test.ts": "",
    }
    locked = {
        "vitest.config.ts": 'import "./build/shared"; import "./package.json"; import "./src/a";',
        "build/shared.ts": "",
        "postcss.config.js": "",
        "boot.ts": 'import "./src/table";',
        "src/mocks/server.ts": "",
        "src/render.tsx": 'import "@testing-library/react";',
        "src/a.out": "",
        "src/__snapshots__/a.test.ts.snap": "",
        "tests/data.json": "",
    }
    source = {
        "package.json": {},
        "src/a.ts": 'import "./fixtures"; import assert from "node:assert";',
        "src/fixtures.ts": "",
        "src/table.ts": "",
        "tests/test_other.py": "",
    }
    start = Start(runner="vitest", folder="", invocation=Invocation())
    assert locked_files(start, *project(tests | locked | source), tests, ["boot.ts"]) == {*tests, *locked}


def test_a_name_of_a_locked_helper_cannot_be_led_elsewhere_and_a_name_of_source_can():
    before = {"#test/*": "./test/*.js", "#db": "./src/db.js"}
    after = {"#test/*": "./fake/*.js", "#test/check": "./fake.js", "#db": "./db.js", "#new": "./new.js"}
    found = locked_imports("web", {"imports": before}, {"imports": after}, ["web/test/check.js"])
    assert found == {"imports": {"#test/*": "./test/*.js", "#db": "./db.js", "#new": "./new.js"}}


def test_a_workspaces_shared_settings_are_locked_and_its_source_is_not():
    locked = {"web/a.test.js": "", "web/jest.config.js": '({preset: "@a/preset"})', "preset/index.js": ""}
    source = {"preset/package.json": {"name": "@a/preset"}, "web/package.json": {}, "lib/index.js": ""}
    start = Start(runner="jest", folder="web", invocation=Invocation())
    assert locked_files(start, *project(locked | source), ["web/a.test.js"], []) == set(locked)


FOUND = {"event": "found", "files": ["/top/a.js"], "chosen": ["/top/a.js"]}
FILE = {"event": "file", "file": "/top/a.js", "results": [{"names": ["adds"], "outcome": "passed"}]}
END = {"event": "end", "guard": [{"kind": "closed", "file": "/top/a.js"}]}


def read(*events, status=0, key=None, dropped=None):
    reader = NodeReader("/top", "", lambda sighting: True, None)
    for number, text in enumerate(map(json.dumps, events)):
        mac = hmac.new((key or reader.key).encode(), f"{number} {text}".encode(), "sha256").hexdigest()
        if number != dropped:
            reader.feed(f"{mac} {text}".encode())
    return reader.close(Ending(status)).sessions[0]


def test_only_a_whole_run_of_signed_events_is_believed():
    honest = read(FOUND, FILE, END)
    assert [each.id for each in honest.results] == ["a.js > adds"]
    assert not (honest.interruption or honest.contradictions or honest.failures)

    forged = read(FOUND, FILE, END, key="another")
    assert forged.contradictions and not forged.results
    assert read(FOUND, FILE, FILE, END, dropped=1).contradictions
    assert read(FOUND, FILE, {"event": "end"}).results[0].outcome == "failed"
    assert read(FOUND, FILE, {"event": "snapshots", "written": 1}, END).failures
    assert read(FOUND, FILE).interruption
    assert read(FOUND, END).interruption.file == "a.js"
    assert [each.key for each in read(FOUND, FILE, END, status=1).failures] == [("status", "1")]


def test_a_pass_beside_a_skipped_test_of_its_name_is_not_believed():
    def first_outcome(skipped):
        results = [*FILE["results"], {"names": [skipped], "outcome": "skipped"}]
        return read(FOUND, FILE | {"results": results}, END).results[0].outcome

    assert (first_outcome("adds"), first_outcome("subtracts")) == ("failed", "passed")
