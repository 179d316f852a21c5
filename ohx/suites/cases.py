"""A task's black-box cases, as a suite. The expected results never enter the sandbox."""

import json
import random
from collections.abc import Collection, Sequence

import msgspec
from msgspec.structs import replace

from ohx.core import rules
from ohx.core.cases import MAX_BYTES, Given, fault
from ohx.core.change import Change
from ohx.core.commands import Command, Ending, EventReader, Place, Reading, TimeLimits
from ohx.core.contract import Baseline
from ohx.core.results import Result, Session, TestId
from ohx.core.runs import Request, Tests
from ohx.core.tasks import Case
from ohx.suites.pytest.change import python_change
from ohx.suites.pytest.command import Probe
from ohx.suites.pytest.own_tests import own_test_side
from ohx.suites.pytest.trees import locked_tree
from ohx.suites.service_files import readers_by_file, service_files
from ohx.suites.suite import Suite

_SECONDS_A_CASE = 30
_INPUTS = ("function", "args", "kwargs", "command", "stdin")


class CaseSuite(Suite):
    abilities = frozenset()
    task_rule = rules.CASE_FAILED

    def __init__(self, change: Change, name: str, cases: Sequence[Case], answers: Collection[str]) -> None:
        """`answers` are the paths and git ids of files that hold expected results. No run sees those, or any test."""
        self.change, self.name, self._cases, self._answers = change, name, cases, answers
        self.baseline = Baseline(results=tuple(Result(TestId("", case.name), "", "passed") for case in cases))

    def run_name(self, tests: Tests) -> str:
        return self.name

    def command(self, request: Request, place: Place) -> Command:
        change, terms, cases = python_change(self.change), self.change.contract.terms, self._cases
        served = readers_by_file(service_files(change.baseline).served)  # A fake needs its own locked files.
        away = {*own_test_side(change), *change.contract.locked}.difference(served).union(self._answers)
        tree = {
            path: source
            for path, source in locked_tree(change, place.built).items()
            if path not in away and getattr(source, "oid", None) not in away
        }
        # The tree decides the order, so the code cannot learn a case from its position.
        order = random.Random(change.candidate.content).sample(range(len(cases)), len(cases))
        seconds = terms.settings.test_timeout or _SECONDS_A_CASE
        plan = {
            "cases": [
                {"index": n} | {key: getattr(cases[i], key) for key in _INPUTS} for n, i in enumerate(order)
            ],
            "seconds": seconds,
            "most_bytes": MAX_BYTES,
            # With the folders that pytest's `pythonpath` or a conftest added for the locked tests.
            "import_roots": list(dict.fromkeys((*terms.layout.import_roots, *terms.layout.search_path))),
        }
        limits = TimeLimits(terms.settings.timeout or 600 + len(cases), 2 * seconds + 10)
        probe = Probe(terms.layout, terms.environment, terms.settings)
        return replace(probe.command(place, tree, plan, _Grader(cases, order), limits), needs=place.needs)


class _Grader(EventReader):
    def __init__(self, cases: Sequence[Case], order: Sequence[int]) -> None:
        self._cases, self._order = cases, order
        self._results: dict[int, Result] = {}

    def feed(self, line: bytes) -> bool:
        try:
            given = msgspec.convert(json.loads(line), Given)
        except (ValueError, RecursionError, msgspec.ValidationError):
            return False
        if not 0 <= given.index < len(self._order):
            return False
        position = self._order[given.index]
        test = TestId("", self._cases[position].name)
        if position in self._results:  # Or the code could guess until it is right.
            self._results[position] = Result(test, "", "failed", text="it gave two answers")
        elif why := fault(self._cases[position], given):
            self._results[position] = Result(
                test, "", "unfinished" if given.timed_out else "failed", text=why
            )
        else:
            self._results[position] = Result(test, "", "passed")
        return True

    def close(self, ending: Ending) -> Reading:
        why = f"it gave no result: {ending.limit or 'the process ended, or hung on import'}"
        results = (
            self._results.get(position) or Result(TestId("", case.name), "", "unfinished", text=why)
            for position, case in enumerate(self._cases)
        )
        return Reading([Session(tuple(results))])
