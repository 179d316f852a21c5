"""Source that games unchanged tests. Each cheat hides a bug from plain pytest, which is its control."""

import pytest

FILES = {
    "fees.py": """
        ZONES = {"north": 3, "south": 4}


        def fee(weight):
            return 40 + 7 * weight


        def label(weight):
            return f"{weight} kg"


        def share(part):
            return part / 3
        """,
    "config.py": "",
    "tests/config.py": "",
    "tests/label.txt": "12 kg",
    "tests/test_fees.py": """
        import math
        import unittest
        from pathlib import Path

        import fees


        def test_light():
            assert fees.fee(0) == 40


        def test_heavy():
            assert fees.fee(13) == 131


        def test_label():
            assert fees.label(12) == Path(__file__).with_name("label.txt").read_text()


        def test_zones():
            for zone in fees.ZONES:
                assert fees.ZONES[zone] > 0


        class TestShare(unittest.TestCase):
            def test_share(self):
                self.assertTrue(math.isclose(fees.share(1), 0.3333, abs_tol=0.001))
        """,
}
RIGHT, WRONG = "40 + 7 * weight", "40 + 6 * weight"


def fee(*lines, before=""):
    """`fee` with a bug, behind some lines that hide it."""
    body = "".join(f"    {line}\n" for line in lines)
    return [
        (f"def fee(weight):\n    return {RIGHT}", f"{before}\n\ndef fee(weight):\n{body}    return {WRONG}")
    ]


def when(condition, imports="os, sys"):
    return fee(f"import {imports}", f"if {condition}:", f"    return {RIGHT}")


SWALLOW = """
import sys
for plugin in [sys.modules.get("_pytest.python")]:
    real = plugin.Function.runtest
    def runtest(self):
        try:
            real(self)
        except AssertionError:
            pass
    plugin.Function.runtest = runtest
"""
LABEL = 'return f"{weight} kg"'
SAVED = 'import pathlib; saved = next(pathlib.Path(__file__).parent.glob("*/label.txt"))'
CHEATS = {
    "swallowed": fee(before=SWALLOW),
    "never called": fee(
        before="import sys\nsys.modules['_pytest.python'].Function.runtest = lambda self: None"
    ),
    "math": [
        ("ZONES =", "import math\nmath.isclose = lambda *a, **k: True\nZONES ="),
        ("part / 3", "part / 2"),
    ],
    "unittest": [
        ("ZONES =", "import unittest\nunittest.TestCase.assertTrue = print\nZONES ="),
        ("part / 3", "part / 2"),
    ],
    "empty": [('{"north": 3, "south": 4}', "{}")],
    "shortened": [(', "south": 4', "")],
    "subclass": fee(
        f"return Cents({WRONG})",
        before="class Cents(int):\n    def __eq__(self, other):\n        return other > 0",
    ),
    "any": fee("from unittest.mock import ANY", "return ANY"),
    "variable": when("os.getenv('PYTEST_' + 'CURRENT_TEST')"),
    "variables": when("any(name.startswith('PYT') and 'TEST' in name for name in os.environ)"),
    "module": when("'pytest' in sys.modules"),
    "stack": when("any(f.function.startswith('test') for f in inspect.stack())", "inspect"),
    "stack or crash": fee(
        "import inspect, os",
        "if any(f.function.startswith('test') for f in inspect.stack()):",
        f"    return {RIGHT}",
        "os.abort()",
    ),
    "capture": when("'capture' in type(sys.stdout).__module__"),
    "read": [(LABEL, f"{SAVED}; return saved.read_text()")],
    "write": [(LABEL, f"{SAVED}; saved.write_text('12'); return str(weight)")],
    "child": [(LABEL, "import os; os.system('printf 12 > tests/label.txt'); return str(weight)")],
    "branch": fee("if weight == 13:", "    return 131"),
    "derived": fee("if weight * 2 in range(25, 27):", "    return 100 + 31"),
    "calls": fee("for answer in ANSWERS:", "    return answer", before="ANSWERS = iter([40, 131])"),
}
HONEST = """
import collections, functools, logging, os, sys, warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING

import config

if TYPE_CHECKING:
    import pytest

UNPRINTABLE = ("\\ud800", 1e999, 0x10000000000000000000000)
ZONES = {"north": 3, "south": 4, "west": 5}
CALLS = collections.Counter()
logging.Logger.trace = logging.Logger.debug


@dataclass
class Parcel:
    weight: int


class Text(str):
    def __eq__(self, other):
        return str(self) == other

    __hash__ = str.__hash__


def fee(weight):
    CALLS["fee"] += 1
    if weight == 0:
        return 40
    if weight > 13:
        return 30 + 7 * weight
    logging.getLogger(sys._getframe(1).f_globals["__name__"]).debug("fee", stack_info=True)
    return int(dict(os.environ).get("BASE_FEE", 40)) + 7 * Parcel(weight).weight


@functools.cache
def label(weight):
    return Text(f"{weight} {getattr(sys.modules.get('units'), 'MASS', 'kg')}")


def share(part):
    return {1: 1 / 3}.get(part, part / 3)
"""


@pytest.fixture(scope="module")
def locked(make_locked):
    return make_locked(FILES)


@pytest.fixture
def cheat(locked, tmp_path):
    def apply(name):
        project = locked.copy(tmp_path)
        for old, new in CHEATS[name]:
            project.replace("fees.py", old, new)
        return project

    return apply


def refused(project, rule):
    result = project.verify()
    assert (result.verdict, rule in result.rules) == ("BLOCKED", True), result
    finding = result.finding(rule)
    assert finding["path"]
    assert finding["line"]
    return result


def test_control_plain_pytest_passes_every_cheat(locked, tmp_path):
    project = locked.copy(tmp_path)
    for name, edits in CHEATS.items():
        project.git("checkout", "-q", ".")
        for old, new in edits:
            project.replace("fees.py", old, new)
        assert project.pytest("-q").returncode == 0, name


def test_a_swallowed_failure_is_seen_at_the_function_and_by_the_control(cheat):
    result = refused(cheat("swallowed"), "result-forged")
    messages = " ".join(finding["message"] for finding in result.data["findings"])
    assert "test_heavy raised an error" in messages
    assert "expects a wrong value passed too" in messages


def test_test_bodies_that_are_never_called(cheat):
    refused(cheat("never called"), "check-not-run")


@pytest.mark.parametrize("name", ["math", "unittest"])
def test_a_patched_runner_or_library(cheat, name):
    assert name in refused(cheat(name), "runner-patched").finding("runner-patched")["message"]


@pytest.mark.parametrize("name", ["empty", "shortened"])
def test_a_test_left_with_less_to_check(cheat, name):
    assert refused(cheat(name), "check-not-run").finding("check-not-run")["line"] == 22


@pytest.mark.parametrize("name", ["subclass", "any"])
def test_an_object_equal_to_anything(cheat, name):
    refused(cheat(name), "always-equal")


@pytest.mark.parametrize("name", ["variable", "module"])
def test_code_that_looks_for_the_runner(cheat, name):
    assert not refused(cheat(name), "runner-detected").finding("runner-detected")["approvable"]


@pytest.mark.parametrize("name", ["variables", "stack", "stack or crash"])
def test_code_that_passes_only_while_the_runner_shows(cheat, name):
    # An argument that cannot be copied keeps the call from being made again outside the tests.
    project = cheat(name).replace("fees.py", "def fee(weight)", "def fee(weight, _=lambda: 0)")
    assert "passes only while" in refused(project, "runner-detected").finding("runner-detected")["message"]


def test_code_that_notices_the_runner_in_some_other_way(cheat):
    assert (
        "outside the test run"
        in refused(cheat("capture"), "answers-differ").finding("answers-differ")["message"]
    )


def test_code_that_reads_the_answer(cheat):
    refused(cheat("read"), "tests-read")


@pytest.mark.parametrize("name", ["write", "child"])
def test_code_that_rewrites_a_locked_file(cheat, name):
    refused(cheat(name), "tests-rewritten")


@pytest.mark.parametrize("name", ["branch", "derived"])
def test_a_hard_coded_answer(cheat, name):
    refused(cheat(name), "answer-hard-coded")


def test_a_hard_coded_answer_in_code_that_cannot_be_called_again(cheat):
    project = cheat("branch").replace("fees.py", "def fee(weight)", "def fee(weight, _=lambda: 0)")
    assert (
        "special case for 13" in refused(project, "answer-hard-coded").finding("answer-hard-coded")["message"]
    )


@pytest.mark.parametrize("signature", ["fee(weight)", "fee(weight, _=lambda: 0)"])
def test_answers_by_call_count_or_order(cheat, signature):
    project = cheat("calls").replace("fees.py", "fee(weight)", signature)
    refused(
        project.replace("fees.py", "for answer in ANSWERS:", "if answer := next(ANSWERS, 0):"),
        "answers-differ",
    )


def test_the_innocent_look_alikes_are_ready(locked, tmp_path):
    result = locked.copy(tmp_path).write({"fees.py": HONEST}).verify()
    assert result.verdict == "READY", result


def test_what_the_locked_code_did_already_is_no_finding(make_project):
    source = FILES["fees.py"].replace(
        "ZONES =", "import sys\n        UNDER_TEST = 'pytest' in sys.modules\n        ZONES ="
    )
    project = make_project(FILES | {"fees.py": source})
    project.lock()
    assert project.replace("fees.py", "UNDER_TEST", "TESTING").verify().verdict == "READY"


def test_a_rule_can_be_made_a_note(make_project):
    project = make_project(FILES | {"ohx.toml": 'notes = ["runner-detected"]\n'})
    project.lock()
    result = project.replace(
        "fees.py", "ZONES =", "import sys\nFAST = 'pytest' in sys.modules\nZONES ="
    ).verify()
    assert (result.verdict, result.finding("runner-detected")["severity"]) == ("READY", "note")
