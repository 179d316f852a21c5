"""The runs of one verification. Each has a sandbox and a throwaway tree of its own."""

import copy
import functools
import math
import sys
import threading
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from ohx.core.change import Change
from ohx.core.environment import Environment
from ohx.core.errors import SetupError
from ohx.core.request import Selection, Watch
from ohx.core.tree import Entry
from ohx.environments.bytecode import Bytecode
from ohx.gate.context import Context
from ohx.lab.bench import Bench, Execution, Progress
from ohx.lab.build import Built, build
from ohx.lab.limits import limits_for
from ohx.lab.sparse import needless
from ohx.sandbox.interface import Sandbox
from ohx.suites.pytest import trees as snapshot
from ohx.suites.pytest.own_tests import edited_test_files, own_test_side, pytest_options, touches_settings

# Nothing says how long a new test takes.
_PATIENCE_WITH_NEW_TESTS = 90


class Runs:
    """The keyword arguments of each run are fields of `Watch`."""

    def __init__(self, context: Context, change: Change, environment: Environment, sandbox: Sandbox) -> None:
        self._context, self._change, self._contract = context, change, change.contract
        terms, suite = self._contract.terms, self._contract.suite
        self._config = (terms.layout.pytest_config, suite.files.get(terms.layout.pytest_config or ""))
        self._watch = Watch(test_side=tuple(suite.locked), instrumented=suite.instrumented)
        self._named: tuple[str, ...] | None = None
        self.may_leave_out = True  # whether a run may do without data that its tests did not use at locking
        self.bench = Bench(
            sandbox=sandbox,
            environment=environment,
            settings=terms.settings,
            layout=terms.layout,
            limits=limits_for(terms.settings, self._contract),
            repository=context.repository.top,
            hidden=(context.store.home, context.repository.common_dir),
            read=context.read,
            baseline={path: file.oid for path, file in suite.files.items()},
            compiled=Bytecode.find(
                context.store.cache("bytecode"), context.store.cache("stat"), terms.bytecode
            ),
        )

    def limited_to(self, change: Change, files: Collection[str], hidden: bool) -> "Runs":
        """For a task's tests, which `change.contract` holds beside the locked files."""
        other = Runs(self._context, change, self.bench.environment, self.bench.sandbox)
        other.built, other._named = self.built, tuple(sorted(files))
        limits = limits_for(self._contract.terms.settings, self._contract, _PATIENCE_WITH_NEW_TESTS)
        other.bench = replace(self.bench, limits=limits, ledgers=[] if hidden else self.bench.ledgers)
        return other

    def source_only(self, files: snapshot.Snapshot) -> snapshot.Snapshot:
        return {path: source for path, source in files.items() if path not in self._contract.suite.locked}

    def restarted(self) -> "Runs":
        """The same, for runs that go on while the earlier ones are being stopped."""
        other = copy.copy(self)
        other.bench = replace(self.bench, stop=threading.Event())
        return other

    @functools.cached_property
    def known_files(self) -> tuple[str, ...]:
        suite = self._contract.suite
        return (
            *(path for path in suite.files if path in suite.locked or path.endswith(".py")),
            *self._contract.test_files(),
        )

    @functools.cached_property
    def built(self) -> Built:
        return self._build(snapshot.without_caches(self._change.candidate.files))

    @functools.cached_property
    def locked_files(self) -> snapshot.Snapshot:
        return snapshot.locked_snapshot(self._contract, self._change.candidate, self.built.files)

    @functools.cached_property
    def baseline_files(self) -> snapshot.Snapshot:
        files = snapshot.baseline_snapshot(self._contract, {}, self._has)
        return {**self._build(files).files, **files}

    def judged(self, selection: Selection) -> Selection:
        """The session in which the verdict counts how pytest ends, and asks what else it would collect."""
        if self._named is not None:
            return selection
        known = set(self.known_files)
        return replace(
            selection,
            to_the_end=True,
            waits_for_exit=not any(failure.kind == "hang" for failure in self._contract.suite.failures),
            withheld=tuple(path for path in self._change.paths if path not in known),
        )

    def locked(
        self,
        selections: Sequence[Selection],
        progress: Progress | None = None,
        **watch: Any,
    ) -> Execution:
        """The locked tests against the candidate's source."""
        files = self.locked_files
        plan = replace(self._watch, doctests=self._contract.suite.doctests, **watch)
        return self._run(self._bench_for(plan), files, selections, plan, progress)

    def own(
        self, selections: Sequence[Selection], progress: Progress | None = None, **watch: Any
    ) -> Execution:
        """The candidate's tests, with its settings, against its source."""
        files = snapshot.own_snapshot(self._contract, self._change.candidate, self.built.files)
        return self._own(files, selections, progress, watch)

    def own_whole(self, progress: Progress | None = None, **watch: Any) -> Execution:
        return self.own([replace(self.judged(Selection()), withheld=())], progress, **watch)

    def plain(self) -> Execution:
        """The candidate as it stands, under a pytest that finds its own settings, with nothing watched or off."""
        files = snapshot.whole_snapshot(self._contract, self._change.candidate, self.built.files)
        return self._plain(files)

    def plain_control(self) -> Execution:
        return self._plain(self.baseline_files)

    def _plain(self, files: snapshot.Snapshot) -> Execution:
        limits = limits_for(self._contract.terms.settings, self._contract, _PATIENCE_WITH_NEW_TESTS)
        bench = replace(
            self.bench,
            limits=limits,
            ledger=False,
            ledgers=[],
            observers=[],
            project_bytecode=self._same_settings,
        )
        return bench.pytest(files, (None, None), [replace(self.judged(Selection(plain=True)), withheld=())])

    def leaves_files_out(self) -> bool:
        """Whether the watched runs lack files of the candidate's, since those could stand in for the runner."""
        sides = (self._contract, self._change.candidate, self.built.files)
        return (
            bool(self._change.added())
            and snapshot.own_snapshot(*sides).keys() != snapshot.whole_snapshot(*sides).keys()
        )

    @functools.cached_property
    def _same_settings(self) -> bool:
        """Other settings, or another conftest, may turn a warning of the compiler into an error."""
        return edited_test_files(self._change) is not None and not touches_settings(self._change)

    def own_on_locked_source(self, selections: Sequence[Selection], patience: float) -> Execution:
        theirs = {path: self._change.candidate.files[path] for path in own_test_side(self._change)}
        return self._own(
            snapshot.overlaid(self.baseline_files, snapshot.without_caches(theirs)),
            selections,
            None,
            {},
            patience,
        )

    def _own(
        self,
        files: snapshot.Snapshot,
        selections: Sequence[Selection],
        progress: Progress | None,
        watch: Mapping[str, Any],
        patience: float = math.inf,
    ) -> Execution:
        test_side = own_test_side(self._change)
        helpers = tuple(path for path in test_side if path.endswith(".py"))
        plan = Watch(test_side=test_side, instrumented=helpers, own=True, **watch)
        limits = limits_for(self._contract.terms.settings, self._contract, _PATIENCE_WITH_NEW_TESTS)
        limits = replace(limits, silent_seconds=min(limits.silent_seconds, patience))
        bench = replace(self._bench_for(plan), limits=limits, observers=[])
        if selections[0].to_the_end:
            bench = replace(bench, project_bytecode=self._same_settings)
        path, _ = pytest_options(self._change, "after")
        config = (path, self._change.candidate.files.get(path or ""))
        return bench.pytest(files, config, selections, plan, progress=progress)

    def control(self, selections: Sequence[Selection], **watch: Any) -> Execution:
        """The locked tests against the source that they were locked with."""
        files, plan = self.baseline_files, replace(self._watch, **watch)
        # What the locked code attempts is not the candidate's doing.
        bench = replace(self._bench_for(plan), ledgers=[], observers=[])
        return self._run(bench, files, selections, plan, None)

    def _run(
        self,
        bench: Bench,
        files: snapshot.Snapshot,
        selections: Sequence[Selection],
        plan: Watch,
        progress: Progress | None,
    ) -> Execution:
        selections = self._locked_only(selections)
        tests = {
            file for selection in selections for file in selection.files or ()
        } & self._contract.test_files()
        sparse = (
            self.may_leave_out
            and self._named is None
            and sys.platform == "linux"
            and not any(s.is_made_up for s in selections)
        )
        if left_out := needless(self._contract.suite, files, tests) if sparse else None:
            fewer = {path: source for path, source in files.items() if path not in left_out}
            execution = bench.pytest(fewer, self._config, selections, plan, progress=progress)
            seen = execution.ledger.footprint
            if bench.stop.is_set() or (seen is not None and not seen.sees(left_out, left_out)):
                return execution
        return bench.pytest(files, self._config, selections, plan, progress=progress)

    def _bench_for(self, plan: Watch) -> Bench:
        """Bytecode that pytest cached for a file lacks the instrumentation of changed source."""
        unchanged = {path: oid for path, oid in self.bench.baseline.items() if path not in plan.changed}
        return replace(self.bench, baseline=unchanged)

    def _build(self, files: snapshot.Snapshot) -> Built:
        return build(replace(self.bench, limits=limits_for(self._contract.terms.settings)), files)

    def _locked_only(self, selections: Sequence[Selection]) -> list[Selection]:
        """A test file that the candidate added is never collected beside the locked ones."""
        if self._named is not None:
            return [replace(s, files=s.files or self._named, named=True) for s in selections]
        return [replace(s, files=self.known_files) if s.files is None else s for s in selections]

    def _has(self, entry: Entry) -> bool:
        try:
            self._context.repository.read(entry)
        except SetupError:
            return False
        return True
