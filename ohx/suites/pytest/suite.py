"""The locked pytest tests, for one change."""

import functools
import math
from collections.abc import Sequence

from msgspec.structs import replace

from ohx.core.commands import Command, Place, TimeLimits
from ohx.core.findings import Rule
from ohx.core.ledger import Footprint
from ohx.core.results import Session, TestId
from ohx.core.runs import Probes, Purpose, Request, Run, Selection, Side, Sparing, Tests
from ohx.core.tree import FILE, MadeFile, Source, Tree, overlaid
from ohx.suites.limits import PATIENCE, PATIENCE_WITH_NEW_TESTS, time_limits
from ohx.suites.pytest import deleted, own_tests, shards, trees
from ohx.suites.pytest.added_servers import own_services
from ohx.suites.pytest.change import PythonChange, suite_key
from ohx.suites.pytest.command import Probe, Pytest
from ohx.suites.pytest.differences import differs_only_in_files
from ohx.suites.pytest.frameworks import own_framework
from ohx.suites.pytest.impact.narrowing import Narrowing
from ohx.suites.pytest.observations import observations_of
from ohx.suites.pytest.plan import Instruments, Invocation, TestSide, selecting
from ohx.suites.pytest.renames.reader import WithNewIds
from ohx.suites.pytest.sharing import may_touch_shared_state, undivided_files
from ohx.suites.pytest.source import SourceChange
from ohx.suites.suite import Ability, Suite
from ohx.suites.trees import base_tree, change_tree, without_caches

# A shard costs a sandbox, a copy of the tree and pytest's start.
SECONDS_A_SHARD, MOST_SHARDS = 0.6, 32
_SECONDS_TO_CONFIRM = 0.2  # A narrow run looks at the state that its tests leave.


class PytestSuite(Suite):
    abilities = frozenset({Ability.RUN, Ability.WATCH, Ability.COMPARE})
    task_rule: Rule | None = None
    change: PythonChange

    def __init__(self, change: PythonChange) -> None:
        self.change, self.baseline, self.source = change, change.baseline, SourceChange(change)
        self.name, terms = suite_key(change.suite_name), change.contract.terms
        self.probe, self._settings = Probe(terms.layout, terms.environment, terms.settings), terms.settings
        self._narrowing: Narrowing | None = None
        self._spared: frozenset[TestId] = frozenset()

    def is_test_side(self, path: str) -> bool:
        return self.change.is_test_side(path)

    def edited_files(self) -> frozenset[str] | None:
        return self._edited_files

    def run_name(self, tests: Tests) -> str:
        return f"{tests}:{self.change.suite_name}" if self.change.suite_name else str(tests)

    def tree(self, request: Request, built: Tree) -> Tree:
        change = self.change
        if request.side is Side.BASE and request.tests is Tests.OWN:
            theirs = {path: change.candidate.files[path] for path in own_tests.own_test_side(change)}
            return overlaid(base_tree(change, built), without_caches(theirs))
        if request.side is Side.BASE:
            return base_tree(change, built)
        by_tests = {Tests.LOCKED: trees.locked_tree, Tests.OWN: trees.own_tree}
        return (
            by_tests[request.tests](change, built)
            if request.tests in by_tests
            else change_tree(change, built)
        )

    def command(self, request: Request, place: Place) -> Command:
        instruments = self._instruments(request.probes, request.tests, request.purpose is Purpose.VERDICT)
        if request.selection.sparing and self._narrowing and request.side is Side.CHANGE:
            instruments = replace(instruments, impact=self._narrowing.recording)
        return self.start(request, place, [self._invocation(request.selection, request.tests)], instruments)

    def start(
        self,
        request: Request,
        place: Place,
        invocations: Sequence[Invocation],
        instruments: Instruments,
        patience: float = math.inf,
    ) -> Command:
        """Experiments start here too. `patience` shortens the time that one test is given."""
        change, is_locked = self.change, request.tests is Tests.LOCKED
        if request.side is Side.BASE and change.followed.names:
            invocations = [change.followed.invocation_at_locking(each) for each in invocations]
            instruments = change.followed.instruments_at_locking(instruments)
        limits = self._limits(is_locked)
        config = (
            change.contract.terms.layout.pytest_config
            if is_locked
            else own_tests.pytest_options(change, "after")[0]
        )
        # Other settings, or another conftest, may turn a warning of the compiler into an error.
        other_settings = self._edited_files is None or own_tests.touches_settings(change)
        tree = self.tree(request, place.built)
        probe = self.probe
        if not is_locked and (request.side is Side.CHANGE or request.tests is Tests.OWN):
            probe = replace(
                probe,
                layout=replace(probe.layout, framework=own_framework(change)),
                settings=replace(probe.settings, services=own_services(change)),
            )
        command = Pytest(
            probe=probe,
            tree=deleted.with_places_to_start(change, tree) if deleted.is_deleted(change) else tree,
            invocations=[self._limited(each) if is_locked else each for each in invocations],
            limits=replace(limits, silence=min(limits.silence, patience)),
            known_files=change.base_files,
            arguments=self._settings.pytest_args,
            config=config,
            config_source=self._config_source(request, config or ""),
            side=self._test_side(request),
            instruments=instruments,
            fresh_bytecode=not is_locked and invocations[0].to_the_end and other_settings,
        ).command(place)
        if request.side is Side.BASE and change.followed.new_ids:
            command = replace(command, reader=WithNewIds(command.reader, change.followed.new_ids))
        is_one_of_several = change.baseline.suite is not None
        return replace(command, reader=deleted.MayBeEmpty(command.reader)) if is_one_of_several else command

    def needs_plain_run(
        self, so_far: Sequence[Session], tests_differ: bool, exact: bool, spared: bool
    ) -> bool:
        change = self.change
        if not change.paths:
            return False
        switched_off = {
            *change.facts.switched_off,
            *(each for session in so_far for each in session.switched_off),
        }
        # Workers must all collect the same ids, which those that vary from run to run are not.
        expected = [r.test for r in self.baseline.results if r.test.parent not in self._spared]
        if so_far and [r.test for r in so_far[-1].results] != expected:
            tests_differ = True
        # Coverage counts code that no test imports, so it can fall though the locked run was spared.
        code_differs = not spared or any(path.endswith(".py") for path in change.paths)
        if "coverage-floor" in switched_off and (code_differs or tests_differ):
            return True
        if (exact and switched_off) or ("workers" in switched_off and tests_differ):
            return True
        left_out = (
            p for p in change.added() if trees.stands_in(change.contract, p, change.candidate.files[p].mode)
        )
        return own_tests.touches_settings(change) or any(left_out)

    def split(self, scope: range, parts: int) -> list[range]:
        tests = self.baseline.whole_tests()
        costs = shards.costs_of(tests, self.change.facts.collecting)[scope.start : scope.stop]
        wanted = max(1, min(parts, MOST_SHARDS, int(sum(costs) / SECONDS_A_SHARD)))
        whole_files = undivided_files(self.change)
        if (
            (wanted == 1 and len(scope) == len(tests))
            or whole_files is None
            or may_touch_shared_state(self.source)
        ):
            return []
        found = shards.cut(tests[scope.start : scope.stop], costs, wanted, whole_files)
        return [range(scope.start + part.start, scope.start + part.stop) for part in found]

    def spare(self, probes: Probes, jobs: int) -> Sparing | None:
        change = self.change
        if not (change.paths and change.facts.impact and differs_only_in_files(change)):
            return None
        if may_touch_shared_state(self.source) or (narrowing := Narrowing.of(change)) is None:
            return None
        narrowing.choose(probes)
        tests, chosen = self.baseline.whole_tests(), narrowing.tests
        whole, narrow = (sum(test.seconds for test in each) for each in (tests, chosen))
        in_shards = whole / max(1, len(self.split(range(len(tests)), jobs)))
        if narrow + _SECONDS_TO_CONFIRM > in_shards:
            return None
        self._narrowing = narrowing
        self._spared = frozenset(test.test for test in tests).difference(test.test for test in chosen)
        return Sparing(self._spared, tuple(sorted(each for each in narrowing.functions if each[-1] != ":")))

    def confirms_sparing(self, run: Run) -> bool:
        return self._narrowing is not None and self._narrowing.is_confirmed_by(run)

    def matrix_parts(self, jobs: int, by_time: bool) -> list[range]:
        tests = self.baseline.whole_tests()
        costs = shards.costs_of(tests, self.change.facts.collecting) if by_time else [1.0] * len(tests)
        whole_files = undivided_files(self.change) if by_time else None
        if whole_files is None:
            whole_files = {test.file for test in tests}
        # A test's checks are counted, and its calls replayed, only where all its cases ran.
        return shards.cut(tests, costs, jobs, whole_files, cases=False)

    def shards_agree(self, runs: Sequence[Run], scope: range) -> bool:
        ids = [result.test for run in runs for result in run.session.results]
        if len(set(ids)) < len(ids):
            return False  # A test ran twice, as when its cases come in another order each time.
        if any(observations_of(run)[0].residue - self.change.facts.residue for run in runs):
            return False
        ledgers = [run.ledger for run in runs if run.ledger]
        usual = (self.baseline.footprint or Footprint()).touched
        if shards.share_a_file(ledgers, usual):
            return False
        if self.baseline.footprint and not all(ledger.footprint for ledger in ledgers):
            return False
        # Another machine's shard might have read what these wrote.
        is_part = len(scope) < len(self.baseline.whole_tests())
        return not (is_part and any(shards.written(ledger) - usual for ledger in ledgers))

    @functools.cached_property
    def _edited_files(self) -> frozenset[str] | None:
        return own_tests.edited_test_files(self.change)

    @functools.cached_property
    def _known_files(self) -> tuple[str, ...]:
        files = (
            path for path in self.change.base_files if path in self.baseline.locked or path.endswith(".py")
        )
        return tuple(sorted({*files, *self.baseline.test_files()}))

    def _limited(self, invocation: Invocation) -> Invocation:
        """A test file that the change added is never collected beside the locked ones."""
        return invocation if invocation.files is not None else replace(invocation, files=self._known_files)

    def _limits(self, is_locked: bool) -> TimeLimits:
        return time_limits(self._settings, self.baseline, PATIENCE if is_locked else PATIENCE_WITH_NEW_TESTS)

    def _invocation(self, selection: Selection, tests: Tests) -> Invocation:
        if selection.shard is not None:
            whole_tests = self.baseline.whole_tests()
            invocation = replace(
                shards.invocation_for(whole_tests, selection.shard, self._known_files),
                preload=self.change.facts.preload,
                residue=selection.shard.stop < len(whole_tests),
            )
        elif sparing := selection.sparing:
            # Every test file is still imported, since that may set something up for the others.
            chosen = (test.id for test in self.baseline.whole_tests() if test.test not in sparing.tests)
            invocation = Invocation(tests=tuple(chosen))
        elif selection.tests is not None:
            invocation = replace(selecting(selection.tests), rounds=selection.rounds)
        else:
            invocation = Invocation(files=selection.files, plain=tests is Tests.PLAIN)
        if not selection.to_the_end:
            return invocation
        known = set(self._known_files)
        return replace(
            invocation,
            to_the_end=True,
            waits_for_exit=not any(failure.kind == "hang" for failure in self.baseline.failures),
            withheld=tuple(path for path in self.change.paths if path not in known and tests is Tests.LOCKED),
        )

    def _instruments(self, probes: Probes, tests: Tests, watching: bool) -> Instruments:
        if tests is Tests.PLAIN:
            return Instruments()
        if tests is Tests.OWN:
            theirs = set(own_tests.own_test_side(self.change))
            lines = {path: lines for path, lines in probes.lines.items() if path not in theirs}
            return Instruments(watching=watching, changed=lines, by_test=True)
        return Instruments(
            watching=watching,
            changed=probes.lines,
            by_test=probes.by_test,
            recorded=probes.calls,
            literals=probes.literals,
            sentinel=probes.sentinel,
            usual_types={} if probes.every_type else self.change.facts.usual_types,
        )

    def _config_source(self, request: Request, path: str) -> Source | None:
        change = self.change
        if request.tests is not Tests.LOCKED:
            return change.candidate.files.get(path)
        if request.side is not Side.BASE and path in change.followed.settings:
            return MadeFile(FILE, change.followed.settings[path])
        return change.base_files.get(path)

    def _test_side(self, request: Request) -> TestSide:
        if request.tests is Tests.PLAIN:
            return TestSide()
        if request.tests is Tests.OWN:
            files = own_tests.own_test_side(self.change)
            return TestSide(
                test_side=files, instrumented=tuple(p for p in files if p.endswith(".py")), own=True
            )
        facts = self.change.facts
        doctests = facts.doctests if request.side is Side.CHANGE else {}
        return TestSide(
            test_side=tuple(sorted(self.baseline.locked)), instrumented=facts.instrumented, doctests=doctests
        )
