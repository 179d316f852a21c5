"""Changed code that no passing test runs, in a module that a test imports which fails on both sides.

Such a test cannot notice a fault, as when its database is missing. `docs/unchecked.md` says where the line is.
"""

import ast
import functools
import re
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ohx.checks.check import Check, CheckResult, First
from ohx.checks.open_tasks import awaits_its_task, open_tasks
from ohx.checks.python.lines_in_services import reached_by_passing_tests
from ohx.checks.python.reach import Reach, Reached
from ohx.checks.python.statements import (
    Definition,
    Edit,
    Import,
    Statement,
    edits,
    is_used_only_by_name,
    statements,
)
from ohx.checks.python.untested import first_runs
from ohx.checks.python.uses import Line, Uses
from ohx.core.change import Change
from ohx.core.findings import Gap, Rule
from ohx.core.results import Result, Session
from ohx.core.runs import Lab, Probes, Purpose, Request, Run, Selection, Side
from ohx.core.settings import Quarantine
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.experiments import Experiments
from ohx.suites.pytest.observations import Observations, observations_of
from ohx.suites.pytest.own_tests import own_test_side
from ohx.suites.pytest.plan import Instruments, Invocation
from ohx.suites.pytest.probe.instrument_source import can_be_marked
from ohx.suites.pytest.suite import PytestSuite
from ohx.suites.service_files import served_in
from ohx.suites.suite import Ability, Suite

CODE_NOT_RUN = Rule("code-not-run", approvable=True)
_EXCEPTION = re.compile(r"([A-Za-z_][\w.]*):")
_REMOVED = "the place where code was removed"
_EMPTY = ast.Module([], [])


class CodeNotRunCheck(Check):
    rules = (CODE_NOT_RUN,)
    needs = frozenset({Ability.COMPARE})

    def prepare(self, suite: Suite) -> Probes:
        assert isinstance(suite, PytestSuite)
        return (
            Probes(lines=suite.source.lines, by_test=True) if _failed_at_locking(suite.change) else Probes()
        )

    def run(self, change: Change, first: First, lab: Lab) -> CheckResult:
        experiments = Experiments(first.suite, lab)
        failed = _failed_at_locking(experiments.change, first.quarantine)
        # A run that was cut short reports no lines, and blocks by itself.
        if not failed or any(run.session.interruption for run in first_runs(first)):
            return CheckResult()
        return CheckResult(gaps=list(_Search(experiments, first, failed).gaps()))


def _failed_at_locking(change: PythonChange, quarantine: Sequence[Quarantine] = ()) -> list[Result]:
    """Return the tests and files that failed, but for flaky and quarantined ones, a linter's and an open task's."""
    baseline, tasks = change.baseline, open_tasks(change)
    left_out = baseline.inspections.union(
        each.test for each in baseline.unprotected if each.reason == "flaky"
    )
    return [
        test
        for test in (*baseline.results, *baseline.collection)
        if test.outcome == "failed" and not test.is_subtest and test.id not in left_out
        if not any(entry.covers(test.test) for entry in quarantine)
        if not awaits_its_task(tasks, test, is_file=test in baseline.collection)
    ]


class _Executed:
    """What some sessions executed of the watched lines."""

    def __init__(self) -> None:
        self.by_passing: set[Line] = set()
        self.by_others: dict[str, set[Line]] = {}  # by the test function, of which some case did not pass
        self.at_import: set[Line] = set()
        self.imported: set[str] = set()

    def add(self, session: Session, seen: Observations, by_test: bool = True) -> None:
        passed = {result.test.function for result in session.results if result.outcome == "passed"}
        failed = {
            result.test.function for result in session.results if result.outcome in ("failed", "xfailed")
        }
        self.imported.update(seen.imported)
        for function, sites in seen.executed.items():
            places = (site.rpartition(":") for site in sites)
            lines = {(path, int(line)) for path, _, line in places if line.isdecimal() and len(line) < 10}
            if function in passed - failed or not (by_test or failed):
                self.by_passing |= lines
            elif function:
                self.by_others.setdefault(function, set()).update(lines)
            else:
                self.at_import |= lines

    def add_run(self, run: Run) -> None:
        is_task = isinstance(run.request.program, PytestSuite) and run.request.program.task_rule is not None
        # A task's run does not tell its tests apart, so its lines count only if none of them failed.
        self.add(run.session, observations_of(run)[0], by_test=run.request.probes.by_test or not is_task)


class _Untried(Struct, frozen=True):
    """Changed code that no passing test is known to run."""

    path: str
    lines: range
    what: str  # ends the sentence "No passing test runs ..."
    tried_by: frozenset[Line] = frozenset()  # a passing test that runs any of these lines tries it
    removed_line: int | None = None  # so does one that runs this line of the base


class _Search:
    def __init__(self, experiments: Experiments, first: First, failed: Sequence[Result]) -> None:
        self._experiments, self._first, self._failed = experiments, first, failed
        self._change = change = experiments.change
        self._module = functools.cache(change.module_after)
        self._test_side = {*own_test_side(change), *change.baseline.locked}
        self._paths = [path for path in change.paths if path.endswith(".py") and path not in self._test_side]
        self._edits = {path: self._edits_of(path) for path in self._paths}
        self._executed = _Executed()
        for run in first_runs(first):
            self._executed.add_run(run)

        def as_locked(path: str) -> ast.Module | None:
            return change.module_before(path) if path in change.baseline.locked else self._module(path)

        new = {path: set(self._new_definitions(path)) for path in self._paths}
        self._locked_reach = Reach(change, as_locked, self._test_side, new)
        self._own_reach = Reach(change, self._module, self._test_side, new)
        self._uses = Uses(change, self._module, self._test_side, self._own_reach)

    def gaps(self) -> Iterator[Gap]:
        if all(found == [] for found in self._edits.values()):
            return
        failing = self._still_failing()
        reached = self._locked_reach.of(failing)
        paths = [path for path in self._paths if reached.imports(path) or self._first_to_run(path, failing)]
        untried = self._left([each for path in paths for each in self._changes(path, reached)])
        if self._watch_again(untried):
            untried = self._left(untried)
        untried = self._not_run_by_a_service(self._not_run_on_the_base(untried))
        reach_of = functools.cache(lambda test: self._locked_reach.of([test]))
        for path in dict.fromkeys(each.path for each in untried):
            importers = (test for test in failing if reach_of(test).imports(path))
            if test := self._first_to_run(path, failing) or next(importers, None):
                stretches = self._joined([each for each in untried if each.path == path])
                yield from (self._gap(each, test) for each in stretches)

    def _edits_of(self, path: str) -> list[Edit] | None:
        """Return None if the file was deleted, or cannot be read."""
        module = self._module(path)
        try:
            return list(edits(self._change.module_before(path) or _EMPTY, module)) if module else None
        except RecursionError:
            return None

    def _new_definitions(self, path: str) -> Iterator[int]:
        added = [edit.new for edit in self._edits[path] or () if edit.new and not edit.old]
        nodes = {statement.node for statement in added}
        for statement in added:
            if nodes.isdisjoint(statement.parents) and is_used_only_by_name(
                statement, self._module(path) or _EMPTY
            ):
                yield statement.node.lineno

    def _still_failing(self) -> list[Result]:
        """One job of a CI matrix lacks the tests of the others, so it runs those that failed at locking itself."""
        sessions = [run.session for run in self._first.locked]
        known = {result.test.function for each in sessions for result in (*each.results, *each.collection)}
        missing = [test for test in self._failed if test.test.function not in known]
        if missing and not all(run.request.selection.is_whole for run in self._first.locked):
            functions = tuple({test.test.function for test in missing})
            invocation = Invocation(
                files=tuple({test.file for test in missing}), tests=functions, by_family=True
            )
            instruments = Instruments(changed=self._experiments.source.lines, by_test=True)
            probed = self._experiments.locked([invocation], instruments)
            if probed.sessions[0].interruption:
                return list(self._failed)
            self._executed.add(probed.sessions[0], probed.observed[0])
            sessions += probed.sessions
        # A test that is skipped or gone now shows as little as one that fails.
        results = [result for each in sessions for result in each.results]
        passed = {result.test for result in results if result.outcome == "passed"}
        broken = {result.test.function for result in results if result.outcome != "passed"}
        passing = {test.function for test in passed} - broken
        unloaded = {file.file for each in sessions for file in each.collection}
        mended = {file for file in self._change.baseline.collection if file.file not in unloaded}
        return [
            test
            for test in self._failed
            if test not in mended and test.test not in passed and test.test.function not in passing
        ]

    def _first_to_run(self, path: str, tests: Sequence[Result]) -> Result | None:
        """A test may reach a module by an import that syntax does not show."""
        executed = self._executed.by_others
        ran = (
            test for test in tests if any(file == path for file, _ in executed.get(test.test.function, ()))
        )
        return next(ran, None)

    def _changes(self, path: str, reached: Reached) -> Iterator[_Untried]:
        if (found := self._edits[path]) is None:
            what = (
                "this file, which ohx cannot read"
                if path in self._change.candidate.files
                else "this deleted module"
            )
            yield _Untried(path, range(1, 2), what)
            return
        for edit in found:
            place = edit.new or edit.place
            if edit.old and edit.old.function and not (place and (edit.new or can_be_marked(place.node))):
                line = edit.old.parents[-1].lineno
                yield _Untried(path, range(line, line + 1), _REMOVED, removed_line=edit.old.node.lineno)
                continue
            lines = place.lines if place else range(1, 2)
            if (
                edit.new
                and reached.skips(path, lines.start)
                and (path, lines.start) not in self._run_by_others
            ):
                continue
            tried_by = self._lines_that_try(path, edit, reached)
            if tried_by is not None:
                what = "this changed code" if edit.new else _REMOVED
                yield _Untried(path, lines, what, frozenset(tried_by))

    def _lines_that_try(self, path: str, edit: Edit, reached: Reached) -> set[Line] | None:
        """Return None for an edit that leaves nothing to try."""
        statement = edit.new or edit.old
        assert statement
        if function := statement.function:
            place = edit.new or edit.place
            assert place
            if not can_be_marked(place.node):
                return None  # It only declares a name.
            lines = self._uses.lines_that_try(path, place)
            if lines.isdisjoint(self._executed.at_import) or not lines.isdisjoint(self._executed.by_passing):
                return lines
            # The function built something at import, so whatever uses that tries it.
            callers = self._uses.users(
                path, Statement(function, place.parents[: place.parents.index(function)])
            )
            users = [(file, user) for file, user in callers if not user.function]
            return lines.union(*(self._uses.lines_that_try(*user) for user in users)) if users else None

        users = [(path, statement)] if edit.new else self._uses.users(path, statement)
        lines = {line for user in users for line in self._uses.lines_that_try(*user)}
        if lines := {line for line in lines if line[0] in self._test_side or not reached.skips(*line)}:
            return lines
        if edit.new:
            # Only a framework can be reading it, so an import is all that a test could show.
            return None if isinstance(statement.node, Import) or path in self._executed.imported else set()
        module = self._change.module_before(path) or _EMPTY
        was_hooked = isinstance(statement.node, Definition) and not is_used_only_by_name(statement, module)
        return set() if was_hooked else None

    @functools.cached_property
    def _run_by_others(self) -> set[Line]:
        return set().union(*self._executed.by_others.values())

    @functools.cached_property
    def _passing_reach(self) -> Reached:
        results = (result for run in first_runs(self._first) for result in run.session.results)
        passed = {result.test.function: result for result in results if result.outcome == "passed"}
        return self._own_reach.of(passed.values())

    def _left(self, untried: Sequence[_Untried]) -> list[_Untried]:
        def is_in_a_passing_test(path: str, line: int) -> bool:
            """The tests' own lines are not watched, so syntax says which of them use a constant."""
            if path not in self._test_side:
                return False
            return self._passing_reach.imports(path) and not self._passing_reach.skips(path, line)

        left = (each for each in untried if each.tried_by.isdisjoint(self._executed.by_passing))
        return [each for each in left if not any(is_in_a_passing_test(*line) for line in each.tried_by)]

    def _watch_again(self, untried: Sequence[_Untried]) -> bool:
        """Run the passing tests once more, where the first runs cannot say whether they execute some lines.

        Those watched only the changed lines. They also credit a line to a test function whose cases differ in
        outcome, and a shared fixture's lines to whichever test came first.
        """
        watched, lines = self._experiments.source.lines, dict[str, tuple[int, ...]]()
        for path, line in sorted({line for each in untried for line in each.tried_by}):
            is_open = line not in watched.get(path, ()) or (path, line) in self._run_by_others
            if is_open and path not in self._test_side and self._may_have_been_imported(path):
                lines[path] = (*lines.get(path, ()), line)
        runs = self._run_passing_tests(Side.CHANGE, lines)
        for run in runs:
            self._executed.add_run(run)
        return bool(runs)

    def _not_run_on_the_base(self, untried: Sequence[_Untried]) -> list[_Untried]:
        """A removed branch leaves no line behind, so the base must show that the passing tests went through it."""
        lines: dict[str, tuple[int, ...]] = {}
        for each in untried:
            if each.removed_line and self._may_have_been_imported(each.path):
                lines[each.path] = (*lines.get(each.path, ()), each.removed_line)
        runs = self._run_passing_tests(Side.BASE, lines)
        executed = {site for run in runs for site in observations_of(run)[0].all_executed()}
        return [each for each in untried if f"{each.path}:{each.removed_line}" not in executed]

    def _not_run_by_a_service(self, untried: Sequence[_Untried]) -> list[_Untried]:
        """No line is watched in a service, so a passing test must fail once the line raises an error."""
        served = served_in(first_runs(self._first))
        lines = sorted({line for each in untried for line in each.tried_by if line[0] in served})
        reached = reached_by_passing_tests(lines, self._first, self._experiments) if lines else set()
        return [each for each in untried if each.tried_by.isdisjoint(reached)]

    def _run_passing_tests(self, side: Side, lines: Mapping[str, tuple[int, ...]]) -> Sequence[Run]:
        requests, probes = [], Probes(lines=lines, by_test=True)
        for run in first_runs(self._first):
            passed = tuple(result for result in run.session.results if result.outcome == "passed")
            if lines and passed:
                program, tests = run.request.program, run.request.tests
                requests.append(
                    Request(program, Purpose.EXPERIMENT, side, tests, Selection(tests=passed), probes)
                )
        return self._experiments.lab.run(requests) if requests else []

    def _may_have_been_imported(self, path: str) -> bool:
        """A run that was taken over from the baseline does not say what it imported."""
        return path in self._executed.imported or not self._executed.imported

    def _joined(self, untried: Sequence[_Untried]) -> list[_Untried]:
        """Join those of one file that no other statement separates."""
        starts = {each.node.lineno for each in statements((self._module(untried[0].path) or _EMPTY).body)}
        joined: list[_Untried] = []
        for each in sorted(untried, key=lambda each: each.lines.start):
            if joined and starts.isdisjoint(range(joined[-1].lines.stop, each.lines.start)):
                last = joined.pop()
                each = replace(last, lines=range(last.lines.start, max(last.lines.stop, each.lines.stop)))
            joined.append(each)
        return joined

    def _gap(self, untried: _Untried, test: Result) -> Gap:
        """An approval names the text, so that holds only the exception's class: its message may differ by run."""
        baseline = self._change.baseline
        cause = next((each.cause for each in baseline.unprotected if each.test == test.id), "")
        how = "cannot be collected" if test in baseline.collection else "fails"
        if exception := _EXCEPTION.match(cause):
            how += f" with {exception[1]}"
        text = (
            f"No passing test runs {untried.what}. {test.test.function} imports it, "
            f"but {how} before and after the change"
        )
        gap = CODE_NOT_RUN.gap(text, untried.path, untried.lines.start, end=untried.lines[-1], escaped=True)
        return replace(gap, quote=cause, by_coverage=True)


CHECK = CodeNotRunCheck()
