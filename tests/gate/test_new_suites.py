"""A suite that only the change has must pass, or else be shown to the owner."""

import json
import os
import shutil
from types import SimpleNamespace

import pytest

from ohx.core.contract import Agreement, Baseline, Inventory
from ohx.core.results import Result, TestId
from ohx.core.suites import IdleSuite
from ohx.gate.advance import NotFollowed
from ohx.gate.main_records import _require_as_much
from tests.gate.test_other_suites import WEB, script
from tests.support.project import SHOP

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")


def test_a_first_package_with_tests_is_run(shop):
    found = shop.write(WEB | {"web/add.test.mjs": script("add", "add(7, 2), 10")}).verify()
    assert (found.verdict, found.finding("own-test-failed")["path"]) == ("BLOCKED", "web/add.test.mjs")
    found = shop.write(WEB).verify()
    assert (found.verdict, found.rules) == ("READY", set())
    # Node may have been upgraded since, and the contract does not name it.
    assert not shop.verify().data["reused"]
    shop.write(dict.fromkeys(WEB) | {"notes.txt": ""}).verify()
    assert shop.verify().data["reused"]


def test_status_notices_an_upgrade_of_a_new_suites_toolchain(shop, tmp_path):
    (node := tmp_path / "tools" / "node").parent.mkdir()
    node.write_text(f'#!/bin/sh\n[ "$1" = -p ] && echo 20.0.0 {node} || exec {shutil.which("node")} "$@"\n')
    node.chmod(0o755)
    shop.variables["PATH"] = f"{node.parent}{os.pathsep}{os.environ['PATH']}"
    assert shop.write(WEB).verify().verdict == shop.status().verdict
    node.write_text(node.read_text().replace("20.0.0", "22.10.0"))
    found = shop.status()
    assert found.verdict == "STALE" and "toolchain" in found.finding("no-evidence")["message"]


def test_a_new_suite_that_cannot_run_goes_to_the_owner_and_nothing_is_fetched_for_it(make_project):
    project = make_project(WEB)
    assert project.ohx("init", "--lock-tests").returncode == 0
    wanted = {"devDependencies": {"extra": "file:../extra.tgz"}}
    lock = {"lockfileVersion": 3, "packages": {"": wanted}}
    added = {
        "api/package.json": json.dumps({"scripts": {"test": "node --test"}} | wanted),
        "api/package-lock.json": json.dumps(lock),
        "api/a.test.js": "",
        "old/package.json": '{"scripts": {"test": "mocha"}}',
        "old/test/a.js": "",
        # A test's input is no suite.
        "web/fixtures/app/package.json": '{"scripts": {"test": "mocha"}}',
        "web/fixtures/app/a.spec.js": "",
    }
    found = project.write(added | SHOP).verify()
    not_run = {f["path"]: f for f in found.data["findings"] if f["rule"] == "suite-not-run"}
    assert found.verdict == "BLOCKED" and "package-source-changed" in found.rules
    assert {path for path in not_run if not path.endswith(".py")} == {"api/a.test.js", "old/test/a.js"}
    assert "fetches nothing" in str(not_run["api/a.test.js"]) and len(not_run) == 3


def test_a_new_script_is_run_though_it_takes_the_name_of_a_locked_suite(make_project):
    old = '"test:unit": "node --test add.test.mjs"'
    project = make_project(WEB | {"web/package.json": f'{{"scripts": {{{old}}}}}'})
    assert project.ohx("init", "--lock-tests").returncode == 0
    project.replace("web/package.json", old, f'"test": "node --test b.test.mjs", {old}')
    found = project.write({"web/b.test.mjs": script("add", "add(7, 2), 10")}).verify()
    assert found.finding("own-test-failed")["path"] == "web/b.test.mjs"


def test_main_is_not_followed_while_a_protected_suite_cannot_run():
    def agreement(baselines, *files):
        idle = IdleSuite(name="a", origin="", cause="it crashed", files=frozenset(files))
        return Agreement(
            SimpleNamespace(tasks=()), Inventory(files={}, baselines=baselines, idle_suites=(idle,))
        )

    before = agreement({"a": Baseline(results=(Result(TestId("", "adds"), "a.test.js", "passed"),))})
    _require_as_much(before, agreement({}, "never_ran.test.js"), [])
    with pytest.raises(NotFollowed, match="it crashed"):
        _require_as_much(before, agreement({}, "a.test.js"), [])


def test_a_first_python_test_is_run(make_project):
    project = make_project(WEB | {"app.py": "ANSWER = 1\n"})
    assert project.ohx("init", "--lock-tests").returncode == 0
    found = project.write({"test_app.py": "import app\ndef test_it(): assert app.ANSWER == 2\n"}).verify()
    assert found.finding("own-test-failed")["path"] == "test_app.py"
    assert project.write({"test_app.py": "print('Only a script.')\n"}).verify().verdict == "READY"


def test_tests_of_another_runner_are_named_and_guarded_below_a_known_one(make_project):
    root = {"web/package.json": '{"scripts": {"test": "node --test add.test.mjs"}}'}
    mocha = {"web/old/package.json": '{"scripts": {"test": "mocha"}}', "web/old/test/a.js": 'it("a", f);'}
    browser = {"web/e2e/a.spec.js": 'test("a", f);'}
    project = make_project(WEB | root)
    assert project.ohx("init", "--lock-tests").returncode == 0
    found = project.write(browser).verify()
    assert found.verdict == "READY" and "No suite that ohx runs" in str(found.data)
    assert project.write(mocha).verify().finding("suite-not-run")["path"] == "web/old/test/a.js"
    project.git("add", "-A")
    project.git("commit", "-qm", "Add other runners")
    assert "javascript:web/old" in project.ohx("accept", "--yes").stdout
    project.append("web/old/test/a.js", 'it("c", () => {});')
    assert project.write({"web/old/test/b.js": 'it("b", f);'}).verify().verdict == "READY"
    found = project.write({"web/old/test/a.js": None, "web/e2e/a.spec.js": None}).verify()
    edited = {f["path"] for f in found.data["findings"] if f["rule"] == "test-edited"}
    assert edited == {"web/old/test/a.js", "web/e2e/a.spec.js"}
