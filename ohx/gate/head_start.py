"""In a cold gate, run the change beside the baseline. Such a run counts only if it is the one that the contract asks for.

The contract is guessed from a baseline that collects the tests and runs none.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from ohx.checks.python.gaming.sentinel import guess_sentinel, is_sound
from ohx.checks.registry import CHECKS
from ohx.core.change import Change
from ohx.core.contract import Agreement, Baseline
from ohx.core.errors import Refusal
from ohx.core.progress import no_progress
from ohx.core.results import Outcome, TestId
from ohx.core.runs import Lab, Probes, Purpose, Request, Run, Selection, Tests
from ohx.core.settings import Settings
from ohx.core.tree import Revision
from ohx.gate.context import Context
from ohx.gate.examine import ExaminationPlan, probes_for
from ohx.gate.labs import lab_for, may_need_others
from ohx.gate.lock_suites import LockedSuites
from ohx.lab.begun import Begun
from ohx.lab.first_runs import first_request
from ohx.lab.sandboxed import SandboxLab
from ohx.sandbox.interface import Sandbox
from ohx.suites.limits import PATIENCE, PATIENCE_WITH_NEW_TESTS, time_limits
from ohx.suites.pytest.suite import PytestSuite
from ohx.suites.runners import locked_suites
from ohx.suites.suite import LockedTests

# Tests of fewer bytes may be over before a guess is made, so they first get these seconds.
_SMALL_BYTES, _SECONDS_FOR_SMALL = 20_000, 2.0


class HeadStart:
    def __init__(self, context: Context, candidate: Revision, sandbox: Sandbox) -> None:
        self._context, self._candidate, self._sandbox = context, candidate, sandbox
        self._is_late = threading.Event()
        self._thread: threading.Thread | None = None
        self._guess: Agreement | None = None
        self._lab: SandboxLab | None = None
        self._begun: dict[Request, Begun] = {}

    def begin(self, guess: Callable[[], Agreement], test_bytes: int) -> None:
        """The baseline is about to run. Only the first one of a gate gets company."""

        def work() -> None:
            if not self._is_late.wait(_SECONDS_FOR_SMALL if test_bytes < _SMALL_BYTES else 0):
                with contextlib.suppress(Refusal):  # The baseline meets the same, and reports it.
                    self._begin(guess())

        if not self._is_late.is_set():
            self._thread = threading.Thread(target=work)
            self._thread.start()

    def finish(self, locked: LockedSuites, settings: Settings) -> None:
        """Hold the runs to the time limits that these baselines give, and wait for them."""
        self._begin_no_more()
        for request, begun in self._begun.items():
            assert isinstance(request.program, PytestSuite)
            if tests := locked.suites.get(request.program.name):
                patience = PATIENCE if request.tests is Tests.LOCKED else PATIENCE_WITH_NEW_TESTS
                own = tests.baseline.suite
                begun.limits = time_limits(own.settings if own else settings, tests.baseline, patience)
            else:
                begun.stop.set()
        for begun in self._begun.values():
            begun.ended()

    def abandon(self) -> None:
        self._begin_no_more()
        for begun in self._begun.values():
            begun.stop.set()
            begun.ended()
        self._begun = {}

    def may_have_upset(self, locked: LockedSuites, lab: Lab) -> bool:
        """A change that takes the machine's memory or disk could fail a test of the base, and so unprotect it.

        So whatever did not pass beside its runs must do the same now that they have ended.
        """
        if not (self._begun and (guess := self._guess)):
            return False
        if {each.name for each in locked.idle} - {each.name for each in guess.inventory.idle_suites}:
            return True
        return not all(_repeats(tests, guess.baselines.get(key), lab) for key, tests in locked.suites.items())

    def offer_to(self, lab: SandboxLab) -> None:
        if self._lab and self._begun:
            lab.hash_seed = self._lab.hash_seed
            lab.earlier = lambda request: self._run_for(request, lab)

    def _begin_no_more(self) -> None:
        self._is_late.set()
        if self._thread:
            self._thread.join()

    def _begin(self, guess: Agreement) -> None:
        change, environment = Change(guess, self._candidate, self._context.read), guess.terms.environment
        if self._is_late.is_set() or may_need_others(change, environment):
            return
        self._guess = guess
        self._lab = lab_for(self._context, change, environment, self._sandbox, 1, no_progress)
        for request in _first_requests(change):
            self._begun[request] = self._lab.begin(request)

    def _run_for(self, wanted: Request, lab: SandboxLab) -> Run | None:
        """What a run showed has no say in whether it counts."""
        suite = wanted.program
        if not (self._lab and isinstance(suite, PytestSuite) and wanted.purpose is Purpose.VERDICT):
            return None
        for request, begun in list(self._begun.items()):
            probes, same = request.probes, replace(wanted, probes=request.probes)
            if (
                request.name == wanted.name
                and probes.covers(wanted.probes)
                and (
                    is_sound(probes.sentinel, suite.change) if probes.sentinel else not wanted.probes.sentinel
                )
                and lab.starts_alike(same, self._lab, request)
                and (run := begun.ended())
            ):
                del self._begun[request]
                return replace(run, request=same)
        return None


def _first_requests(change: Change) -> Iterator[Request]:
    """They watch whatever a baseline could show to be needed."""
    suites = [suite for suite in locked_suites(change) if isinstance(suite, PytestSuite)]
    for suite, usual in zip(suites, probes_for(suites, ExaminationPlan(checks=CHECKS)), strict=True):
        sentinel = guess_sentinel(suite.change)
        probes = usual | Probes(lines=suite.source.lines, by_test=True, every_type=True, sentinel=sentinel)
        yield first_request(suite, Tests.LOCKED, probes)
        if suite.edited_files() != frozenset():
            yield first_request(suite, Tests.OWN, probes)


def _repeats(tests: LockedTests, guessed: Baseline | None, lab: Lab) -> bool:
    """The guess was over before any of the change ran, so what it showed needs no repeating."""
    baseline, before = tests.baseline, _not_passed(guessed) if guessed else {}
    doubtful = {test: outcome for test, outcome in _not_passed(baseline).items() if test not in before}
    if any(file.test in doubtful for file in baseline.collection):
        return False
    if any(failure.kind != "status" for failure in baseline.failures):
        return False
    if not (again := tuple(result for result in baseline.results if result.test in doubtful)):
        return True
    selection = Selection(files=tuple(dict.fromkeys(test.file for test in again)), tests=again)
    (run,) = lab.run([Request(tests.program, Purpose.EXPERIMENT, selection=selection)])
    return doubtful.items() <= {(result.test, result.outcome) for result in run.session.results}


def _not_passed(baseline: Baseline) -> dict[TestId, Outcome]:
    """A test that is expected to fail is unprotected either way."""
    results = (*baseline.results, *baseline.collection)
    return {
        each.test: each.outcome for each in results if each.outcome in ("failed", "skipped", "unfinished")
    }
