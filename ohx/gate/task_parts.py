"""Gather the tests and cases of a task that is to be signed, try them, and put them into the store."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from msgspec.structs import replace

from ohx.core.change import Change
from ohx.core.codec import decode, encode
from ohx.core.contract import Agreement
from ohx.core.errors import SetupError
from ohx.core.results import Result, Session
from ohx.core.runs import Lab, Purpose, Request
from ohx.core.tasks import Cases, Part, ReplacedTest, Task, TaskFile, TaskTests
from ohx.gate.held_back import inputs_of, require_outside, split_cases
from ohx.gate.task_files import gather_cases, gather_tests, inside, located
from ohx.gate.task_places import gather_other_tests
from ohx.gate.task_runs import TaskSuites
from ohx.output.wording import count
from ohx.store.store import Store
from ohx.suites.pytest.change import python_change
from ohx.suites.pytest.ids import split_path
from ohx.suites.pytest.task import function_of
from ohx.suites.suite import Suite
from ohx.suites.task_tests import functions_in

NOUNS = {
    "acceptance": "acceptance test",
    "hidden": "hidden test",
    "cases": "case",
    "held_back": "held-back case",
}


def paths_of(store: Store, task: Task) -> dict[str, tuple[str, ...]]:
    """As the owner wrote them. Those of secret files are in no record, since a record can be exported."""

    def from_blob(kind: str, part: Part) -> tuple[str, ...]:
        content = store.get(part.blob)
        return decode(content, TaskTests).given if kind == "hidden" else decode(content, Cases).given

    return {kind: part.given or from_blob(kind, part) for kind, part in task.parts().items()}


def is_only_in_store(store: Store, folder: Path, old: Task | None, kind: str, given: Sequence[str]) -> bool:
    """`folder` is the project's. The owner may delete the files of a task that is signed."""
    gone = not any(os.path.exists(located(folder, "", text)) for text in given)
    return old is not None and gone and paths_of(store, old).get(kind) == given


class Parts:
    def __init__(
        self, store: Store, change: Change, top: Path, wanted: TaskFile, lab: Lab, old: Task | None
    ) -> None:
        """`old` is the task that `wanted` revises."""
        self._store, self._change, self._lab, self._wanted, self._old = store, change, lab, wanted, old
        self._top, self._folder = top, change.contract.terms.layout.folder
        self._suites, self._before = TaskSuites(change, store), old.parts() if old else {}
        self._found: dict[str, Part] = {}
        self.warnings: list[str] = []

    def task(
        self, replaces: Collection[ReplacedTest], salt: bytes, commit: str = ""
    ) -> tuple[Task, TaskTests | None]:
        """The task and its acceptance tests. The `salt` goes into the choice of cases to hold back."""
        wanted, visible = self._wanted, self._add_tests("acceptance")
        self._add_tests("hidden", visible)
        self._add_cases(salt)
        assert wanted.id
        task = Task(
            id=wanted.id,
            title=wanted.title,
            summary=wanted.summary,
            replaces=tuple(sorted(set(replaces))),
            special_cases=wanted.special_cases,
            branch=wanted.branch,
            commit=commit,
            **self._found,
        )
        return task, visible

    def _add_tests(self, kind: str, beside: TaskTests | None = None) -> TaskTests | None:
        """The files of those `beside` them are there when they run."""
        given, is_hidden = getattr(self._wanted, kind), kind == "hidden"
        if not given:
            return None
        if self._is_only_in_store(kind):
            self._found[kind] = self._before[kind]
            return decode(self._store.get(self._found[kind].blob), TaskTests)
        tests = gather_other_tests(self._change, self._top, given, is_hidden) or gather_tests(
            python_change(self._change), self._top, given, hidden=is_hidden
        )
        files = (beside.files if beside else {}) | tests.files
        session = self._try(self._suites.test_suite(kind, replace(tests, files=files)), kind)
        if tests.suite:
            tests, passing = _as_run(tests, session)
        else:
            tests, passing = _as_collected(self._change.contract, tests, session.results, given)
        if tests.excused:
            self.warnings.append(
                f"The task does not require {count(len(tests.excused), 'test')} that the locked suite skips"
                " here. To require one, name it as path::test."
            )
        self._warn_of_passes(kind, passing, len(tests.functions))
        self._keep(kind, () if is_hidden else given, tests, len(tests.functions))
        self.warnings += [
            f"{path} lies in the repository, where the author can read it. ohx has a copy: move it out."
            for path in given
            if is_hidden and inside(located(self._top, self._folder, path), self._top) is not None
        ]
        return tests

    def _add_cases(self, salt: bytes) -> None:
        given, number = self._wanted.cases, self._wanted.hold_back
        if not given:
            return
        shown, held = self._cases_before("cases"), self._cases_before("held_back")
        is_stored = self._is_only_in_store("cases")
        if is_stored and number == len(held.cases):
            self._found |= {
                kind: part for kind, part in self._before.items() if kind in ("cases", "held_back")
            }
            return
        whole = (
            replace(shown, cases=shown.cases + held.cases)
            if is_stored
            else gather_cases(self._top, self._folder, given)
        )
        parts = {"cases": whole}
        if number:
            require_outside(self._change.candidate, whole)
            # A file that is as it was gives the same parts, since those that were held back come first.
            parts["cases"], parts["held_back"] = split_cases(
                replace(whole, given=given), number, salt, held=held.cases, shown=shown.cases
            )
            if seen := set(map(inputs_of, parts["held_back"].cases)) & set(map(inputs_of, shown.cases)):
                self.warnings.append(f"The author may have seen {len(seen)} of the held-back cases already.")
        for kind, cases in parts.items():
            results = self._try(self._suites.case_suite(kind, cases), kind).results
            self._warn_of_passes(kind, sum(result.outcome == "passed" for result in results), len(results))
            self._keep(kind, () if number else given, cases, len(results))

    def _is_only_in_store(self, kind: str) -> bool:
        given = getattr(self._wanted, kind)
        return is_only_in_store(self._store, self._top / self._folder, self._old, kind, given)

    def _cases_before(self, kind: str) -> Cases:
        part = self._before.get(kind)
        return decode(self._store.get(part.blob), Cases) if part else Cases(())

    def _try(self, suite: Suite, kind: str) -> Session:
        request = Request(suite, Purpose.EXPERIMENT, stage=f"Trying the {NOUNS[kind]}s")
        return self._lab.run([request])[0].session

    def _keep(self, kind: str, given: tuple[str, ...], content: Cases | TaskTests, total: int) -> None:
        self._found[kind] = Part(given, self._store.put(encode(content)), total)

    def _warn_of_passes(self, kind: str, passing: int, total: int) -> None:
        if passing and not self._old:
            noun = NOUNS[kind]
            which = f"{passing} of {count(total, noun)}" if passing < total else f"Every {noun} of this task"
            verb = "pass" if 1 < passing < total else "passes"
            self.warnings.append(f"{which} already {verb}, before any work is done.")


def _as_run(tests: TaskTests, session: Session) -> tuple[TaskTests, int]:
    """For another runner than pytest. This also counts the tests that pass."""
    functions = functions_in(session, tests.whole[0])
    if not functions:
        stop = f" ({session.interruption.cause})" if session.interruption else ""
        cause = f"The suite {tests.suite} finds no test in {', '.join(tests.whole[:3])}{stop}."
        raise SetupError("task-no-tests", cause, "Name and place the files like the project's other tests.")
    failing = {result.test.function for result in session.results if result.outcome != "passed"}
    passing = {result.test.function for result in session.results} - failing
    return replace(tests, functions=functions), len(passing)


def _as_collected(
    contract: Agreement, tests: TaskTests, results: Sequence[Result], given: Sequence[str]
) -> tuple[TaskTests, int]:
    """Where a file can be imported today, pytest says what its tests are. This also counts those that pass."""
    skipped = {entry.test for entry in contract.unprotected if entry.reason == "skipped"}
    named = {split_path(text)[1] for text in given}
    asked = [result for result in results if not result.is_subtest]
    # The locked suite skips these here, so no change could make them pass.
    excused = {
        r.id
        for r in asked
        if r.id in skipped and r.outcome == "skipped" and r.file in tests.whole and r.test.name not in named
    }
    required = [r for r in asked if r.id not in excused]
    collected = {result.file for result in results}
    functions = {name: 1 for name in tests.functions if split_path(name)[0] not in collected}
    functions |= Counter(map(function_of, required))
    if not functions:
        cause = f"Every test in {', '.join(given)} is skipped or deselected here."
        raise SetupError("task-no-tests", cause, "Name a test as path::test to require it all the same.")
    failing = {function_of(result) for result in required if result.outcome != "passed"}
    return replace(tests, functions=functions, excused=tuple(sorted(excused))), len(
        set(map(function_of, required)) - failing
    )
