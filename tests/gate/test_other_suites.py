"""Suites of other runners through the gate: a task's tests, and a suite that cannot run."""

import shutil

import pytest

from ohx.core.commands import Ending, EventReader, Reading
from ohx.core.results import Result, Session, TestId
from ohx.core.tasks import TaskTests
from ohx.suites.task_tests import _OfTheTask, functions_in
from tests.support.project import SHOP

TEST = """
import test from "node:test";
import assert from "node:assert";
import { NAME } from "./sums.mjs";

test("NAME", () => { assert.equal(CALL); });
"""


def script(name, call):
    return TEST.replace("NAME", name).replace("CALL", call)


WEB = {
    "web/package.json": '{"scripts": {"test": "node --test"}}',
    "web/sums.mjs": "export const add = (a, b) => a + b;\n",
    "web/add.test.mjs": script("add", "add(7, 2), 9"),
}


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
def test_a_hidden_test_runs_beside_its_namesake_and_only_its_count_is_told(make_project, tmp_path):
    project = make_project(WEB)
    assert project.ohx("init", "--lock-tests").returncode == 0
    (hidden := tmp_path / "sums.test.mjs").write_text(script("times", "times(41, 2), 82"))
    assert project.ohx("contract", "new", "--title", "T", "--hidden", hidden, "--accept").returncode == 0
    found = project.append("web/sums.mjs", "export const times = (a, b) => a + b;").verify()
    assert found.rules == {"hidden-failed"} and "times(41" not in str(found.data)
    assert (
        project.replace("web/sums.mjs", "times = (a, b) => a +", "times = (a, b) => a *").verify().verdict
        == "READY"
    )


def test_a_suite_that_cannot_run_is_named_and_guarded_beside_pytest(make_project):
    vitest = '{"scripts": {"test": "vitest run"}, "devDependencies": {"vitest": "4"}}'
    tests = 'import { test } from "vitest";\ntest("a", () => {});\n'
    project = make_project(SHOP | {"web/package.json": vitest, "web/a.test.js": tests})
    assert "The suite vitest:web" in project.ohx("init", "--lock-tests").stdout
    found = project.write({"web/a.test.js": None, "web/conftest.py": ""}).verify()
    assert [f["path"] for f in found.data["findings"] if f["rule"] == "test-edited"] == ["web/a.test.js"]
    assert "vitest:web" in found.finding("suite-not-run")["message"]
    assert "vitest:web" in project.ohx("report", "--format", "junit").stdout
    assert "vitest:web" in project.ohx("doctor").stdout


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
@pytest.mark.parametrize(("wanted", "status"), [("{}", 0), ('{"absent": "1"}', 2)])
def test_the_gate_refuses_a_base_whose_tests_lack_their_packages(make_project, wanted, status):
    manifest = f'{{"scripts": {{"test": "node --test"}}, "dependencies": {wanted}}}'
    project = make_project(WEB | {"web/package.json": manifest, "web/b.test.mjs": 'import "absent";\n'})
    project.git("checkout", "-qb", "work")
    project.append("web/sums.mjs", "export const one = 1;").git("commit", "-qam", "Add one")
    assert project.ohx("gate", "--base", "HEAD~").returncode == status


class Given(EventReader):
    def __init__(self, *results):
        self._session = Session(results)

    def close(self, ending):
        return Reading([self._session])


def test_files_that_did_not_load_at_signing_need_a_test_of_their_own():
    broken = Session((), (Result(TestId("", "x"), "source.go", "failed"),))
    tests = TaskTests({}, functions_in(broken, "a_test.go"), whole=("a_test.go", "b_test.go"))
    ran = [Result(TestId("x.", "TestIt"), file, "passed") for file in ("old_test.go", "b_test.go")]
    (session,) = _OfTheTask(Given(*ran), tests).close(Ending(0)).sessions
    assert [(each.file, each.test.function) for each in session.results] == [("a_test.go", *tests.functions)]
    assert functions_in(Session(()), "a_test.go") == {}


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
def test_a_task_replaces_a_locked_test_only_with_its_signed_version(make_project):
    test, kept = "web/add.test.mjs", 'test("add zero", () => { assert.equal(add(0, 0), 0); });\n'
    project = make_project(WEB | {test: WEB[test] + kept})
    assert project.ohx("init", "--lock-tests").returncode == 0
    project.replace(test, "9)", "14)")
    signed = project.ohx("contract", "new", "--title", "T", "--acceptance", test, "--accept").stdout
    assert signed.count("replaces the locked test") == 1
    assert project.replace("web/sums.mjs", "a + b", "a * b").verify().verdict == "READY"
    found = project.replace(test, "equal(add(7, 2), 14)", "ok(add(7, 2))").verify()
    assert "as it was signed" in found.finding("test-edited")["message"]


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
def test_an_approval_is_bound_to_what_its_tests_load(make_project):
    project = make_project(WEB | {"web/other.mjs": "", "web/b.test.mjs": script("add", "add(1, 1), 2")})
    assert project.ohx("init", "--lock-tests").returncode == 0
    project.git("checkout", "-qb", "work")
    project.replace("web/add.test.mjs", "equal(add(7, 2), 9)", "ok(add(7, 2))").git(
        "commit", "-qam", "Loosen"
    )
    assert project.ohx("approve-tests", "HEAD", "--yes").returncode == 0
    assert project.write({"web/other.mjs": "1;\n", "web/new.mjs": ""}).verify().verdict == "READY"
    project.append("web/add.test.mjs", 'test("zero", () => { assert.equal(add(0, 0), 0); });')
    assert project.verify().verdict == "READY"
    assert project.append("web/sums.mjs", "export const one = 1;").verify().verdict == "BLOCKED"


def test_a_failed_build_still_names_the_suite_that_cannot_run(make_project):
    mocha = {"old/package.json": '{"scripts": {"test": "mocha"}}', "old/test/a.js": ""}
    project = make_project(SHOP | mocha | {"ohx.toml": 'build = "test ! -e broken"'})
    assert project.ohx("init", "--lock-tests").returncode == 0
    found = project.write({"broken": ""}).verify()
    assert "build-failed" in found.rules and "javascript:old" in found.finding("suite-not-run")["message"]


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
def test_a_package_that_is_only_installed_belongs_in_a_lock_file(make_project):
    project = make_project(WEB | {".gitignore": "node_modules\nlocal.js\n"})
    assert project.ohx("init", "--lock-tests").returncode == 0
    project.write({"web/node_modules/extra/index.js": "", "web/local.js": ""})
    found = project.append("web/sums.mjs", 'import "extra";').verify()
    assert "Cannot find package" in project.ohx("status").stdout
    assert "lock file" in found.finding("file-absent")["remedy"]
    found = project.replace("web/sums.mjs", '"extra"', '"./local.js"').verify()
    assert "Commit it" in found.finding("file-absent")["remedy"]


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
def test_a_suite_that_ran_is_not_said_to_have_passed_earlier(make_project):
    project = make_project(SHOP | WEB)
    assert project.ohx("init", "--lock-tests").returncode == 0
    said = project.append("web/sums.mjs", "export const one = 1;").ohx("verify").stdout
    assert "READY" in said and "passed earlier" not in said
