"""A suite that only the change has must pass, or else be shown to the owner."""

import json
import shutil

import pytest

from tests.gate.test_other_suites import WEB, script
from tests.support.project import SHOP

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")


def test_a_first_package_with_tests_is_run(shop):
    found = shop.write(WEB | {"web/add.test.mjs": script("add", "add(7, 2), 10")}).verify()
    assert (found.verdict, found.finding("own-test-failed")["path"]) == ("BLOCKED", "web/add.test.mjs")
    found = shop.write(WEB).verify()
    assert (found.verdict, found.rules) == ("READY", set())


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
