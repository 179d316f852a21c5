"""What the reader concludes from scripted events, and which files are the tests'."""

import json

import pytest

from ohx.core.commands import Ending
from ohx.core.contract import Layout
from ohx.core.settings import Settings
from ohx.suites.go.events import Package
from ohx.suites.go.files import helpers_among, modules_in
from ohx.suites.go.reader import Expectation, GoReader, Habits, Observed

USUAL = Habits({"p": '""'})


def ran(test, action="pass"):
    return [{"Action": "run", "Test": test}, {"Action": action, "Test": test}]


def ending(control="fail", failed="false", action="pass"):
    witness = {"Action": "output", "Output": f'ohxc0de failed={failed} filters=""\n'}
    return [*ran("TestOhxc0deMustFail", control), witness, {"Action": action}]


def read(events, habits=USUAL, status=0, declared="TestA"):
    reader = GoReader(Expectation(top="/top", folder="", nonce="c0de", habits=habits))
    about = {"folder": "p", "test_files": ["p/p_test.go"], "tests": {declared: ["p/p_test.go", 3]}}
    for event in [
        {"Action": "ohx-package", "About": about},
        *events,
        {"Action": "ohx-end", "Status": status},
    ]:
        reader.feed(json.dumps({"Package": "m/p", **event}).encode())
    return reader.close(Ending(0)).sessions[0]


def test_subtests_and_skips_are_reported_and_the_control_is_not():
    session = read(
        [{"Action": "run", "Test": "TestA"}, *ran("TestA/x/y", "skip"), ran("TestA")[1], *ending()]
    )
    assert [(each.id, each.outcome) for each in session.results] == [
        ("p::TestA / subtest[x/y]", "skipped"),
        ("p::TestA", "passed"),
    ]
    assert not (session.interruption or session.contradictions or session.failures)


@pytest.mark.parametrize(
    ("events", "words"),
    [
        ([*ran("TestA"), *ending(control="pass")], "must fail"),
        ([*ran("TestA"), *ending(failed="true")], "no failure was reported"),
        ([*ran("TestA"), ran("TestA", "skip")[1], *ending()], "was not running"),
    ],
)
def test_forged_go_outcomes_are_contradictions(events, words):
    assert words in read(events).contradictions[0]


def test_a_name_that_runs_twice_keeps_its_worse_outcome():
    session = read([*ran("TestA", "fail"), *ran("TestA"), *ending(failed="true")])
    assert [each.outcome for each in session.results] == ["failed"] and not session.contradictions


def test_a_package_that_fails_after_its_tests_fails_the_session():
    session = read([*ran("TestA"), *ending(action="fail")], status=1)
    assert [failure.key for failure in session.failures] == [("status", "1 in ./p")]


def test_only_a_new_package_may_decline_to_run_its_tests():
    assert read([{"Action": "pass"}]).interruption
    assert read([{"Action": "pass"}], habits=Habits()).interruption
    assert not read([{"Action": "pass"}], habits=Habits(), declared="TestMain").interruption


def test_a_package_that_failed_at_locking_cannot_pass_without_its_end():
    broken = Habits(unended=("p",), broken=("p",))
    assert read([*ran("TestA"), {"Action": "pass"}], broken).interruption
    assert read(ran("TestA"), broken).interruption
    assert not read([*ran("TestA", "fail"), {"Action": "fail"}], broken, status=1).interruption
    assert not read([*ran("TestA"), *ending()], broken).interruption


def test_go_tests_after_an_early_end_at_locking_are_named_as_unprotected():
    package = Package(
        "p", ("p/p_test.go",), dict.fromkeys(["TestMain", "TestA", "TestB"], ("p/p_test.go", 1))
    )
    session = read([*ran("TestA", "fail"), {"Action": "fail"}], habits=None, status=1)
    ended_early = Observed({"m/p": package}, Habits(unended=("p",)))
    assert [each.test for each in ended_early.never_reached(session)] == ["p::TestB"]
    assert not list(Observed({"m/p": package}, USUAL).never_reached(session))


def test_modules_and_their_test_files_are_found():
    tests = [
        "a_test.go",
        "testdata/in/go.mod",
        "testdata/in/x_test.go",
        "out.golden",
        "e2e/e_test.go",
        "e2e/in.json",
    ]
    others = [
        "go.mod",
        "a.go",
        "page.html",
        "vendor/v/v_test.go",
        "tools/go.mod",
        "sub/go.mod",
        "sub/s_test.go",
    ]
    top, nested = modules_in([*tests, *others], "")
    layout = Layout(folder="", pytest_config=None, import_roots=(), own_names=())
    assert [path for path in (*tests, *others) if top.is_test_side(path, Settings(), layout)] == tests
    assert nested.folder == "sub" and nested.is_test_side("sub/s_test.go", Settings(), layout)


def test_a_package_that_only_helps_tests_is_locked_with_them():
    packages = {
        "m": Package("", ("a_test.go",), imports=("m/flags",), test_imports=("m/check", "m/flags", "m/db")),
        "m/check": Package("check", imports=("testing",)),
        "m/flags": Package("flags", imports=("testing",)),
        "m/db": Package("db"),
    }
    assert helpers_among(packages) == ("check",)
