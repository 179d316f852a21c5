"""A task's acceptance tests or hidden tests, as a suite of their own."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from ohx.core import rules
from ohx.core.change import Change
from ohx.core.commands import Command, Ending, EventReader, Place, Reading, TimeLimits
from ohx.core.contract import Baseline, Layout, Unprotected
from ohx.core.paths import is_below, parent, relative
from ohx.core.results import Result, Session
from ohx.core.runs import Request, Selection, Tests
from ohx.core.tasks import TaskTests
from ohx.core.tree import LockedFile
from ohx.suites.limits import PATIENCE_WITH_NEW_TESTS, time_limits
from ohx.suites.pytest.change import PythonChange, python_change
from ohx.suites.pytest.ids import parse_id, spelt, split_path
from ohx.suites.pytest.ownership import suite_for
from ohx.suites.pytest.plan import Invocation
from ohx.suites.pytest.suite import PytestSuite
from ohx.suites.suite import Ability


class TaskSuite(PytestSuite):
    """Its files are laid over the locked ones, whose fixtures it may use. It is watched as closely as they are."""

    abilities = frozenset({Ability.WATCH})
    task_rule = rules.ACCEPTANCE_FAILED

    def __init__(
        self,
        change: Change,
        name: str,
        tests: TaskTests,
        files: Mapping[str, LockedFile],
        *,
        hidden: bool = False,
        special_cases: bool = False,
    ) -> None:
        change = suite_for(python_change(change), {split_path(function)[0] for function in tests.functions})
        self.tests, self._locked = tests, change.baseline
        required = Baseline(
            locked=self._locked.locked.union(files),
            results=tuple(_required(change.contract.terms.layout, tests)),
            unprotected=tuple(Unprotected(test, "skipped", "") for test in tests.excused),
            failures=self._locked.failures,
            facts=self._locked.facts | {"checks": {}},
        )
        change = PythonChange(change, required, files)
        change.is_hidden, change.allows_special_cases = hidden, special_cases
        super().__init__(change)
        self.name = name
        # The task's tests must run here, though another suite may run them too.
        self.probe = replace(self.probe, layout=replace(self.probe.layout, left_out=()))

    def run_name(self, tests: Tests) -> str:
        return self.name

    def edited_files(self) -> frozenset[str]:
        return frozenset()

    def needs_plain_run(
        self, so_far: Sequence[Session], tests_differ: bool, exact: bool, spared: bool
    ) -> bool:
        return False

    def split(self, scope: range, parts: int) -> list[range]:
        return []

    def command(self, request: Request, place: Place) -> Command:
        command = super().command(replace(request, selection=Selection(to_the_end=True)), place)
        return replace(command, reader=_RequiredOnly(command.reader, self.tests))

    def _limited(self, invocation: Invocation) -> Invocation:
        files = sorted({*self.tests.whole, *(split_path(function)[0] for function in self.tests.functions)})
        return replace(invocation, files=invocation.files or tuple(files), named=True)

    def _limits(self, is_locked: bool) -> TimeLimits:
        return time_limits(self._settings, self._locked, PATIENCE_WITH_NEW_TESTS)


def function_of(result: Result) -> str:
    """A task names it from the top of the repository, where pytest's ids start at its own root."""
    return spelt(result.file, result.test.name)


def _required(layout: Layout, tests: TaskTests) -> list[Result]:
    """One pass for each case that was signed. Only their number is known, so the ids stand in for the real ones."""
    root = layout.folder if layout.pytest_config is None else parent(layout.pytest_config)
    required = []
    for function, cases in tests.functions.items():
        test = parse_id(layout.label + (relative(function, root) if is_below(function, root) else function))
        labels = [f"[case {number + 1}]" for number in range(cases)] if cases > 1 else [""]
        required += [Result(replace(test, case=label), split_path(function)[0], "passed") for label in labels]
    return required


class _RequiredOnly(EventReader):
    """A task that names one test of a file asks nothing of the others there."""

    def __init__(self, reader: EventReader, tests: TaskTests) -> None:
        self._reader, self._tests = reader, tests

    def feed(self, line: bytes) -> bool:
        return self._reader.feed(line)

    def close(self, ending: Ending) -> Reading:
        reading, tests = self._reader.close(ending), self._tests
        (session,) = reading.sessions
        files = {*tests.whole, *(split_path(function)[0] for function in tests.functions)}
        required = replace(
            session,
            results=tuple(
                r for r in session.results if r.file in tests.whole or function_of(r) in tests.functions
            ),
            collection=tuple(file for file in session.collection if file.file in files),
            # A hook may fail a session for running only some tests, and a test's own teardown is in its result.
            failures=tuple(each for each in session.failures if each.kind != "status" and each.shared),
        )
        return replace(reading, sessions=[required])
