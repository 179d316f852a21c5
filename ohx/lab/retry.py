"""The one module that asks for another attempt. It only adds runs: `core.account` says what they mean."""

import functools
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from ohx.core.account import CHANCE, FEWEST_ROUNDS, account, is_no_worse
from ohx.core.contract import Baseline
from ohx.core.excuses import FailsOnBaseToo
from ohx.core.fates import Account, Excused, Expected, Failed, Missing
from ohx.core.history import History
from ohx.core.journal import Attempts, Journal
from ohx.core.judgement import is_settled
from ohx.core.matching import tests_that_ran
from ohx.core.results import Result, Session, TestId
from ohx.core.runs import Lab, Probes, Program, Purpose, Request, Run, Selection, Side, Tests

MOST_REPEATED = 10  # More failures than this at once are no accident.
FIRST_ROUNDS = 3
MOST_ROUNDS = 20
MOST_WHOLE_RUNS = 8
# Slow tests get fewer rounds. This goes by their time at locking, so the machine's load has no say.
_SECONDS_OF_ROUNDS = 30
_MOST_AT_LOCKING = 50
_STAGE = "Repeating the failures"


def retry(
    suite: Program, expected: Expected, history: History, lab: Lab, first_look_only: bool = False
) -> None:
    """Ask whatever could excuse a failure. A task has nothing to ask, since the base fails its tests."""
    if expected.task_rule:
        return
    retrying = _Retry(suite, expected, history, lab)
    if first_look_only:
        retrying.first_look(retrying.unexcused(Tests.LOCKED), Tests.LOCKED)
        return
    retrying.missing_tests()
    retrying.failed_tests(Tests.LOCKED)
    retrying.failed_tests(Tests.OWN)
    retrying.incidents()
    if not retrying.is_settled():
        retrying.failed_tests(Tests.PLAIN)
    retrying.controls()


def run_controls(suite: Program, expected: Expected, history: History, lab: Lab) -> None:
    """For a verdict that looked settled during the retry, until a check showed that a red test was only renamed."""
    _Retry(suite, expected, history, lab).controls()


def flaky_at_locking(program: Program, baseline: Baseline, lab: Lab) -> set[TestId]:
    """The tests that failed in a baseline and can pass when repeated. They stay unprotected either way."""
    failed = [result for result in baseline.results if result.outcome == "failed"][:_MOST_AT_LOCKING]
    if not failed:
        return set()
    retrying = _Retry(program, Expected(baseline), History(), lab)
    retrying.rounds(failed, [(Side.CHANGE, Tests.LOCKED)], FIRST_ROUNDS)
    return {test.test for test in failed if retrying.attempts(test, Tests.LOCKED).change_rounds.passed}


class _Retry:
    def __init__(self, suite: Program, expected: Expected, history: History, lab: Lab) -> None:
        self._suite, self._expected, self._history, self._lab = suite, expected, history, lab
        self._journal = Journal(suite, lab.runs, history)
        self._found: Account | None = None

    def attempts(self, test: Result, tests: Tests) -> Attempts:
        return self._journal.attempts(test.test, tests)

    def is_settled(self) -> bool:
        return is_settled(self._account(), self._journal)

    def unexcused(self, tests: Tests) -> list[Result]:
        """Only a test that the base has can be excused, and nothing is gained once its locked version is broken."""
        fates = self._account().fates
        failed = [fate.result for fate in fates[tests].values() if isinstance(fate, Failed)]
        if tests is Tests.LOCKED:
            return failed
        known = {result.test.function for result in self._expected.baseline.results}
        broken = {
            t for t, fate in fates[Tests.LOCKED].items() if isinstance(fate, Failed) and not fate.intermittent
        }
        return [test for test in failed if test.test.function in known and test.test not in broken]

    def failed_tests(self, tests: Tests) -> None:
        first = self.unexcused(tests)
        self._repeat(first, tests)
        # A whole run that was made for one test may have shown another to fail.
        if first:
            asked = {result.test for result in first}
            self._repeat([result for result in self.unexcused(tests) if result.test not in asked], tests)

    def first_look(self, failed: Sequence[Result], tests: Tests) -> None:
        if len({test.parent for test in failed}) > MOST_REPEATED:
            self.rounds(failed, [(Side.BASE, Tests.LOCKED)], 1)
        else:
            self.rounds(failed, [(Side.CHANGE, _alone(tests)), (Side.BASE, Tests.LOCKED)], FIRST_ROUNDS)

    def _repeat(self, failed: Sequence[Result], tests: Tests) -> None:
        def those(condition: Callable[[Attempts], object]) -> list[Result]:
            excused = {
                fate.result.test
                for fate in self._account().fates[tests].values()
                if isinstance(fate, Excused)
            }
            return [
                test for test in failed if test.test not in excused and condition(self.attempts(test, tests))
            ]

        if not failed:
            return

        # 1. Run them alone on both sides. Most failures end here: they fail on the change, and pass on the base.
        self.first_look(failed, tests)

        # 2. A test that the base never passes alone may need the others, or another hash seed, or be out of date.
        def ask_the_whole_base(applies: Callable[[Attempts], bool]) -> None:
            def stuck(condition: Callable[[Attempts], object]) -> list[Result]:
                return those(
                    lambda tried: applies(tried) and not tried.passed_among_others and condition(tried)
                )

            if stuck(lambda tried: not tried.change_whole.total):
                self._whole(Side.CHANGE, tests)
            if stuck(lambda tried: not tried.base_whole.total):
                self._whole(Side.BASE, Tests.LOCKED)
            if stuck(lambda tried: tried.base_whole.always_fails):
                self._whole_once(Side.BASE, Tests.LOCKED, locked_seed=True)
            if stuck(lambda tried: tried.base_whole.always_fails and tried.base_locked_seed.passed):
                self._whole_once(Side.CHANGE, tests, locked_seed=True)

        ask_the_whole_base(lambda tried: tried.base_rounds.always_fails)
        lonely = those(lambda tried: tried.base_rounds.always_fails and tried.change_whole.always_passes)
        self._run_controls([run for test in lonely for run in self._journal.failed_shards(test.test, tests)])

        # 3. Where there is still room for chance, see whether the base fails by chance too, and how often.
        if len({test.parent for test in failed}) <= MOST_REPEATED:
            unclear = those(
                lambda tried: (
                    tried.change_rounds.passed or not tried.base_rounds.always_passes or tried.base.is_mixed
                )
            )
            self._fresh_rounds(unclear, Side.BASE, Tests.LOCKED)
            self._fresh_rounds(those(lambda tried: tried.base.is_mixed), Side.CHANGE, _alone(tests))

        # 4. No test is excused, or called intermittent, for passing alone. It must pass among the others.
        for so_far in range(MOST_WHOLE_RUNS):
            if not those(functools.partial(_may_yet_pass, whole_runs=so_far)):
                break
            self._whole(Side.CHANGE, tests)

        # 5. A test that fails only among the others may do so on the base too, by its hash seed or the date.
        ask_the_whole_base(lambda tried: tried.is_steady_alone)

    def missing_tests(self) -> None:
        """The base shows whether a test's ids vary by themselves, and whether it has stopped running there too."""

        fates = self._account().fates[Tests.LOCKED].values()
        missing = [fate.result for fate in fates if isinstance(fate, Missing) and not fate.cut_off]

        def idle_in(sessions: Sequence[Session]) -> list[Result]:
            ran = {
                test
                for session in sessions
                for test in tests_that_ran(self._expected.baseline.results, session)
            }
            return [test for test in missing if test.test not in ran]

        if missing:
            files = tuple(dict.fromkeys(test.file for test in missing))
            self._run([self._request(Side.BASE, Tests.LOCKED, Selection(files=files))])
            missing = idle_in(self._journal.base_files)
        if missing:
            self._whole_once(Side.BASE, Tests.LOCKED)  # A file may depend on those before it.
            missing = idle_in(self._journal.base_files)
        if missing:
            self._whole_once(Side.BASE, Tests.LOCKED, locked_seed=True)
            if idle_in(self._journal.whole(Side.BASE, Tests.LOCKED, locked_seed=True)) != missing:
                self._whole_once(Side.CHANGE, Tests.LOCKED, locked_seed=True)

    def incidents(self) -> None:
        """The same run of the base shows whether a failure outside the tests is the change's doing."""
        self.controls()
        # ohx's own failing test may have upset a teardown on both sides, and so hidden a real failure.
        excused = [
            incident for incident in self._account().incidents if isinstance(incident.excuse, FailsOnBaseToo)
        ]
        doubtful = [
            incident.run for incident in excused if incident.run.session.sentinel and not incident.superseded
        ]
        if doubtful:
            self._run([replace(doubtful[0].request, probes=Probes(), stop_at=frozenset())])
            self.controls()
            self.failed_tests(Tests.LOCKED)

    def controls(self) -> None:
        found, settled = self._account(), self.is_settled()
        runs = [
            f.run for f in found.incidents if f.needs_control and not (settled and f.may_follow_a_failure)
        ]
        if not settled and any(isinstance(fate, Failed) for fate in found.fates[Tests.PLAIN].values()):
            runs += self._journal.verdict_runs(Tests.PLAIN)
        self._run_controls(runs)

    def _run_controls(self, runs: Sequence[Run]) -> None:
        self._run([_control(run.request) for run in dict.fromkeys(runs) if not self._journal.control_of(run)])

    def rounds(self, tests: Sequence[Result], sides: Sequence[tuple[Side, Tests]], wanted: int) -> None:
        """Rounds share one start of the runner where it can do that, and are made up for where it cannot."""

        def lacking(side: Side, whose: Tests) -> int:
            counts = (self.attempts(test, whose) for test in tests)
            done = [
                (tried.change_rounds if side is Side.CHANGE else tried.base_rounds).total for tried in counts
            ]
            return wanted - min(done, default=wanted)

        self._run(
            [self._alone_request(tests, *side, rounds) for side in sides if (rounds := lacking(*side)) > 0]
        )
        self._run([self._alone_request(tests, *side) for side in sides for _ in range(lacking(*side))])

    def _fresh_rounds(self, tests: Sequence[Result], side: Side, whose: Tests) -> None:
        if not tests:
            return
        wanted = {test.test.parent for test in tests}
        seconds = sum(result.seconds for result in self._expected.baseline.results if result.test in wanted)
        rounds = max(FEWEST_ROUNDS, min(MOST_ROUNDS, int(_SECONDS_OF_ROUNDS / max(seconds, 0.001))))
        self._run([self._alone_request(tests, side, whose) for _ in range(rounds)])

    def _alone_request(self, tests: Sequence[Result], side: Side, whose: Tests, rounds: int = 1) -> Request:
        files = tuple(dict.fromkeys(test.file for test in tests))
        return self._request(side, whose, Selection(files=files, tests=tuple(tests), rounds=rounds))

    def _whole(self, side: Side, tests: Tests, locked_seed: bool = False) -> None:
        self._run([replace(self._request(side, tests, Selection(to_the_end=True)), locked_seed=locked_seed)])

    def _whole_once(self, side: Side, tests: Tests, locked_seed: bool = False) -> None:
        if not self._journal.whole(side, tests, locked_seed):
            self._whole(side, tests, locked_seed)

    def _request(self, side: Side, tests: Tests, selection: Selection) -> Request:
        return Request(self._suite, Purpose.RETRY, side, tests, selection, name=_name(side), stage=_STAGE)

    def _run(self, requests: Sequence[Request]) -> None:
        if requests:
            self._lab.run(requests)
            self._journal, self._found = Journal(self._suite, self._lab.runs, self._history), None

    def _account(self) -> Account:
        self._found = self._found or account(self._expected, self._journal)
        return self._found


def _may_yet_pass(tried: Attempts, whole_runs: int) -> bool:
    if tried.passed_among_others:
        return False
    if is_no_worse(tried):
        # It gets as many runs as a test that fails so often would need, to pass by luck.
        return bool((tried.base.failed / tried.base.total) ** whole_runs >= CHANCE)
    return whole_runs == 0 and tried.change_rounds.always_passes


def _control(request: Request) -> Request:
    return Request(
        request.program,
        Purpose.RETRY,
        Side.BASE,
        Tests.PLAIN if request.tests is Tests.PLAIN else Tests.LOCKED,
        request.selection,
        Probes(sentinel=request.probes.sentinel if request.tests is Tests.LOCKED else None),
        locked_seed=request.locked_seed,
        control_of=request,
        name=_name(Side.BASE),
        stage=_STAGE,
    )


def _alone(tests: Tests) -> Tests:
    """Nothing can be selected in a plain run."""
    return Tests.OWN if tests is Tests.PLAIN else tests


def _name(side: Side) -> str:
    return "retry" if side is Side.CHANGE else "retry-on-base"
