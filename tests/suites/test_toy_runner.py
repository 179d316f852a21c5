"""A second runner needs its own file, and one line in the list. Here, each `*.check` file is a shell script."""

import json

import pytest
from msgspec.structs import replace

from ohx.core.commands import Command, EventReader, Reading
from ohx.core.contract import Baseline
from ohx.core.progress import no_progress
from ohx.core.results import Interruption, Result, Session, TestId
from ohx.core.runs import Purpose, Request
from ohx.gate.context import Context, Target
from ohx.gate.lock import lock
from ohx.gate.options import Options
from ohx.gate.verify import verify
from ohx.output.json import verdict_object
from ohx.sandbox.choose import choose_sandbox
from ohx.suites.limits import limits_at_locking, time_limits
from ohx.suites.runners import RUNNERS, Listed
from ohx.suites.sighted import Sighted
from ohx.suites.suite import Found, LockedTests, Suite, unprotected_in
from tests.support.project import BUG, SHOP

LOOP = 'for file in *.check; do sh "$file" >&2; echo "$? $file"; done; echo end'


class CheckReader(EventReader):
    def close(self, ending):
        lines = [line.partition(" ") for line in ending.output.decode().splitlines()]
        results = [
            Result(TestId("", file), file, "passed" if status == "0" else "failed")
            for status, _, file in lines
            if file.endswith(".check")
        ]
        ended = ending.status == 0 and ("end", "", "") in lines
        return Reading([Session(tuple(results), interruption=None if ended else Interruption(ending.cause))])


def checks_in(tree, limits):
    return Command(tree=tree, argv=("/bin/sh", "-c", LOOP), reader=CheckReader(), limits=limits)


class CheckSuite(Suite):
    name = "checks"

    def __init__(self, change, baseline):
        self.change, self.baseline = change, baseline

    def is_test_side(self, path):
        return path.endswith(".check")

    def command(self, request, place):
        limits = time_limits(self.change.contract.terms.settings, self.baseline)
        return checks_in(self.tree(request, place.built), limits)


class AtLocking:
    def __init__(self, locking):
        self._locking = locking

    def command(self, request, place):
        return checks_in(self._locking.tree, limits_at_locking(self._locking.settings))


class CheckRunner:
    def lock(self, locking, lab):
        program, files = AtLocking(locking), frozenset(p for p in locking.tracked if p.endswith(".check"))
        (run,) = lab.run([Request(program, Purpose.BASELINE)])
        baseline = Baseline(locked=files, results=run.session.results, seconds=run.seconds)
        baseline = replace(baseline, unprotected=unprotected_in(run.session, lambda each: ""))
        return Found({"checks": LockedTests(baseline, program)})

    def find(self, locking, taken):
        tests = frozenset(path for path in locking.tracked if path.endswith(".check"))
        yield Sighted(name="checks", origin="the top", tests=tests, program=AtLocking(locking))

    def left_out(self, change, runs):
        return ()

    def open(self, change, name, baseline):
        return CheckSuite(change, baseline)


GREETER = {"greet.sh": 'echo "hello $1"\n', "greet.check": 'test "$(sh greet.sh you)" = "hello you"\n'}


@pytest.fixture
def locked_with_toy(make_project, monkeypatch):
    monkeypatch.setitem(RUNNERS, "checks", Listed((".check",), CheckRunner))

    def make(files):
        project = make_project(files)
        for name in ("OHX_HOME", "VIRTUAL_ENV"):
            monkeypatch.setenv(name, project.environment()[name])
        lock(Context(project.root), choose_sandbox("auto"), no_progress)
        return project

    return make


def verified(project):
    found = verdict_object(verify(Context(project.root), Target(), Options(), no_progress))
    json.dumps(found)
    return found["verdict"], {finding["rule"] for finding in found["findings"]}, found


def test_a_project_with_no_pytest_tests_locks_and_verifies(locked_with_toy):
    project = locked_with_toy(GREETER)
    verdict, rules, found = verified(project.replace("greet.sh", '"hello $1"', 'hello "$1"'))
    assert (verdict, rules, found["tests"]["passed"]) == ("READY", set(), 1)
    assert [gap["kind"] for gap in found["not_verified"]] == ["check-not-applied"]

    assert verified(project.write({"new.check": "true\n"}))[:2] == ("READY", set())
    assert verified(project.write({"new.check": "false\n"}))[:2] == ("BLOCKED", {"own-test-failed"})
    project.write({"new.check": None}).replace("greet.sh", "hello", "bye")
    assert verified(project)[:2] == ("BLOCKED", {"test-failed"})
    assert verified(project.write({"greet.check": "true\n"}))[:2] == (
        "BLOCKED",
        {"test-failed", "test-edited"},
    )


def test_two_runners_give_one_verdict_and_an_ohx_without_one_refuses(locked_with_toy):
    project = locked_with_toy(SHOP | GREETER)
    assert verified(project.replace("greet.sh", '"hello $1"', 'hello "$1"'))[2]["tests"]["passed"] == 3
    assert verified(project.replace(*BUG))[:2] == ("BLOCKED", {"test-failed"})
    assert project.verify("--fresh").rules == {"runner-unknown"}
