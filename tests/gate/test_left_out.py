"""What the project's tests include and ohx does not run is named, and what its own commands run is run."""

import json
import shutil

import pytest

from ohx.suites.node.further import further_commands
from tests.gate.test_other_suites import WEB, script
from tests.support.go import needs_go

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
KNOWN = "node --test add.test.mjs"


def scripts(**named):
    return {"web/package.json": json.dumps({"scripts": named})}


def not_run(found):
    return {gap["path"]: gap["text"] for gap in found.data["not_verified"] if gap["kind"] == "suite-not-run"}


@pytest.mark.parametrize(
    ("named", "further"),
    [
        ({"test": "vitest run && mocha checks"}, ["mocha checks"]),
        ({"pretest": "a", "test": "npm run b", "b": "jest", "postb": "c", "posttest": "d"}, ["a", "c", "d"]),
        ({"test": "concurrently npm:b mocha", "b": "jest"}, ["concurrently npm:b mocha"]),
        ({"test": "npm run b --prefix old", "b": "jest"}, ["npm run b --prefix old"]),
        ({"test": "jest", "posttest": "bun test"}, ["bun test"]),
        ({"test": "jest && TZ=UTC jest --verbose"}, ["jest --verbose"]),
        ({"test": "cd old && jest"}, ["jest"]),
        ({"test": "echo go && c8 npm run -s b || exit 1", "b": "node --test", "lint": "eslint ."}, []),
        ({"test": "run-s b:*", "b:1": "jest", "b:2": "vitest run"}, []),
    ],
)
def test_each_command_of_npm_test_is_a_known_runner_or_is_named(named, further):
    assert [" ".join(words) for words in further_commands({"scripts": named})] == further


@needs_node
def test_a_further_command_of_the_test_script_is_named_and_its_tests_go_to_the_owner(make_project):
    project = make_project(WEB | scripts(test=KNOWN))
    assert project.ohx("init", "--lock-tests").returncode == 0
    found = project.write(scripts(test=f"eslint . && {KNOWN}") | {"web/more.mjs": ""}).verify()
    assert found.verdict == "READY" and "`eslint .`" in not_run(found)["web/package.json"]
    assert project.verify().data["reused"]

    hooked = scripts(test=KNOWN, posttest="node --test b.mjs") | {"web/b.mjs": script("add", "add(1, 1), 3")}
    assert project.write(hooked).verify().finding("own-test-failed")["path"] == "web/b.mjs"
    found = project.write(scripts(test=f"{KNOWN} && jest") | {"web/b.mjs": None}).verify()
    assert "jest:web" in not_run(found)["web/package.json"]

    mocha = scripts(test=f"{KNOWN} && mocha checks") | {"web/checks/a.js": 'it("a", f);'}
    found = project.write(mocha).verify()
    assert (found.verdict, found.finding("suite-not-run")["path"]) == ("BLOCKED", "web/checks/a.js")
    project.commit()
    assert "`mocha checks`" in project.ohx("accept", "--yes").stdout
    found = project.write({"web/checks/a.js": ""}).verify()
    assert found.finding("test-edited")["path"] == "web/checks/a.js"
    assert "`mocha checks`" in not_run(found)["web/package.json"]


def go_file(name, tag="", answer=1):
    test = f"func Test{name}(t *testing.T) {{ if {name}() != {answer} {{ t.Fail() }} }}"
    return {
        f"{name}_test.go": f"//go:build {tag}\n\n" * bool(tag) + f'package m\n\nimport "testing"\n\n{test}\n'
    }


GO = {
    "go.mod": "module m\n\ngo 1.20\n",
    "m.go": "package m\n\n" + "".join(f"func {name}() int {{ return 1 }}\n" for name in "ABCDE"),
    "Makefile": "test:\n\tgo test -tags slow ./...\n\tgo test -tags=later ./...\n",
    **go_file("A"),
    **go_file("B", "slow"),
    **go_file("C", "manual", 2),
}


@needs_go
def test_go_tests_behind_a_tag_run_if_the_project_passes_it_and_are_named_otherwise(make_project):
    project = make_project(GO)
    project.lock()
    found = project.write(go_file("D", "later") | go_file("E", "manual", 2)).verify()
    assert (found.verdict, found.rules) == ("READY", set()), found
    assert not_run(found).keys() == {"C_test.go", "E_test.go"}

    project.replace("m.go", "B() int { return 1", "B() int { return 0")
    found = project.write(go_file("D", "later", 2)).verify()
    failed = {(each["rule"], each["path"]) for each in found.data["findings"]}
    assert {("test-failed", "B_test.go"), ("own-test-failed", "D_test.go")} <= failed


@needs_go
def test_a_tag_holds_only_for_the_folders_that_its_command_names(make_project):
    tagged = {f"e2e/{path}": text for path, text in ({"m.go": GO["m.go"]} | go_file("B", "e2e")).items()}
    swapped = {
        f"{name}.go": f"//go:build {tag}\n\npackage m\n\nfunc F() int {{ return {answer} }}\n"
        for name, tag, answer in (("memory", "!e2e", 1), ("disk", "e2e", 2))
    }
    command = {"Makefile": "test:\n\tgo test ./...\n\tgo test -tags e2e ./e2e/...\n"}
    project = make_project(
        {"go.mod": GO["go.mod"], "m.go": GO["m.go"]} | go_file("A") | tagged | swapped | command
    )
    project.lock()
    assert project.write(go_file("F")).verify().verdict == "READY"
    found = project.replace("e2e/m.go", "B() int { return 1", "B() int { return 0").verify()
    assert found.finding("test-failed")["path"] == "e2e/B_test.go"
