"""Questions about one suite's runs so far. Experiments are left out, so no planted fault is taken for a failure."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct

from ohx.core.contract import Baseline
from ohx.core.history import Count, History
from ohx.core.matching import tests_that_ran
from ohx.core.results import Outcome, Result, Session, TestId, joined
from ohx.core.runs import Program, Purpose, Run, Side, Sparing, Tests


class Attempts(Struct, frozen=True, kw_only=True):
    """All that is known of one test. The base always runs its locked version."""

    # Alone, each time in a new tree, with what earlier verifications saw. Only these can show chance.
    change: Count
    base: Count
    # Alone, in this verification, with the rounds that shared a tree.
    change_rounds: Count
    base_rounds: Count
    # Among the other tests.
    in_shards: Count
    change_whole: Count
    base_whole: Count
    base_shards: Count  # the controls of the shards in which it failed
    among_others: Count  # on the change, in shards and whole, with what earlier verifications saw
    # Whole, but under the baseline's hash seed.
    change_locked_seed: Count
    base_locked_seed: Count
    failed_earlier: bool  # in an earlier verification of this tree

    @property
    def passed_among_others(self) -> bool:
        return self.in_shards.passed + self.change_whole.passed > 0

    @property
    def is_steady_alone(self) -> bool:
        """The base never passes it alone, or both sides always do. Then only whole runs can say more."""
        return self.base_rounds.always_fails or (
            self.base_rounds.always_passes and self.change_rounds.always_passes
        )

    @property
    def fails_on_both_sides(self) -> bool:
        """Among the other tests, and with no sign that this is chance."""
        is_steady = self.is_steady_alone or not self.change_rounds.passed
        return is_steady and self.base_whole.always_fails and not self.passed_among_others


class Journal:
    def __init__(self, suite: Program, runs: Iterable[Run], history: History) -> None:
        counted = (Purpose.VERDICT, Purpose.RETRY)
        self.runs = [run for run in runs if run.request.program is suite and run.request.purpose in counted]
        self.history, self._suite = history, suite
        self._ran: dict[int, set[TestId]] = {}
        self._outcomes: dict[int, dict[TestId, Outcome]] = {}

    def without_history(self) -> "Journal":
        return Journal(self._suite, self.runs, History())

    def verdict_runs(self, tests: Tests) -> list[Run]:
        return [r for r in self.runs if r.request.purpose is Purpose.VERDICT and r.request.tests is tests]

    def deciding_runs(self, tests: Tests) -> list[Run]:
        """The runs that give the passes: one process over shards, and a finished run over a stopped one."""
        runs = self.verdict_runs(tests)
        finished = [run for run in runs if not run.stopped_early]
        whole = [run for run in finished if run.request.selection.is_whole]
        by_selection = {run.request.selection: run for run in (*runs, *finished)}
        return whole[:1] or list(by_selection.values())

    def deciding_session(self, tests: Tests) -> Session | None:
        runs = self.deciding_runs(tests)
        return joined([run.session for run in runs]) if runs else None

    def sparing(self) -> Sparing | None:
        """Unless a run of the whole suite has taken its place, or it did not reach its end."""
        runs = self.deciding_runs(Tests.LOCKED)
        return (
            runs[0].request.selection.sparing if len(runs) == 1 and not runs[0].session.interruption else None
        )

    def control_of(self, run: Run) -> Session | None:
        return next((other.session for other in self.runs if other.request.control_of is run.request), None)

    def counted_runs(self, tests: Tests) -> list[Run]:
        """The runs in which whatever goes wrong is held against the change. A test that runs alone may need others."""
        retries = [run for run in self._retries(Side.CHANGE, tests) if run.request.selection.is_whole]
        return [*self.verdict_runs(tests), *retries]

    def failed_shards(self, test: TestId, tests: Tests) -> list[Run]:
        shards = (run for run in self.verdict_runs(tests) if not run.request.selection.is_whole)
        return [run for run in shards if self.outcome(test, run.session) == "failed"]

    def failures(self, tests: Tests) -> list[Result]:
        """Each test that failed among the others on the change, in any run now or in an earlier verification."""
        results = [result for run in self.counted_runs(tests) for result in run.session.results]
        results += [past.result for past in self.history.failures if past.stands and past.tests is tests]
        first: dict[TestId, Result] = {}
        for result in results:
            if result.outcome == "failed":
                first.setdefault(result.test, result)
        return list(first.values())

    @functools.cached_property
    def base_files(self) -> list[Session]:
        """The base's sessions that ran whole files, and so show which tests those hold."""
        runs = self._retries(Side.BASE, Tests.LOCKED)
        return [r.session for r in runs if r.request.selection.tests is None and not r.request.locked_seed]

    def whole(self, side: Side, tests: Tests, locked_seed: bool = False) -> list[Session]:
        runs = self._retries(side, tests)
        if side is Side.CHANGE:
            runs = [*self._undisturbed(tests), *runs]
        return [
            r.session for r in runs if r.request.selection.is_whole and r.request.locked_seed == locked_seed
        ]

    def attempts(self, test: TestId, tests: Tests) -> Attempts:
        # Nothing can be selected in a plain run, so its tests are repeated as the change's own.
        change = self._alone(test, Side.CHANGE, Tests.OWN if tests is Tests.PLAIN else tests)
        base = self._alone(test, Side.BASE, Tests.LOCKED)
        past = [each for each in self.history.failures if each.result.test == test]
        standing = [each for each in past if each.stands and each.tests is tests]
        shards = [run.session for run in self._undisturbed(tests) if not run.request.selection.is_whole]
        in_shards = self._count(test, shards)
        change_whole = self._count(test, self.whole(Side.CHANGE, tests))
        base_whole = self._count(test, self.whole(Side.BASE, Tests.LOCKED))
        among_others = (in_shards + change_whole).with_results()
        return Attempts(
            change=sum((each.change for each in standing), self._count(test, _first_rounds(change))),
            base=sum((each.base for each in past), self._by_chance(test, base, base_whole)),
            change_rounds=self._count(test, _all_rounds(change)),
            base_rounds=self._count(test, _all_rounds(base)),
            in_shards=in_shards,
            change_whole=change_whole,
            base_whole=base_whole,
            base_shards=self._count(
                test, filter(None, map(self.control_of, self.failed_shards(test, tests)))
            ),
            among_others=sum((each.among_others for each in standing), among_others),
            change_locked_seed=self._count(test, self.whole(Side.CHANGE, tests, locked_seed=True)),
            base_locked_seed=self._count(test, self.whole(Side.BASE, Tests.LOCKED, locked_seed=True)),
            failed_earlier=bool(standing),
        )

    def outcome(self, test: TestId, session: Session) -> Outcome | None:
        """By the exact id, since a looser match could take a sibling's pass for this test's."""
        if id(session) not in self._outcomes:
            believed = () if session.contradictions else session.results
            self._outcomes[id(session)] = {result.test: result.outcome for result in believed}
        outcomes = self._outcomes[id(session)]
        # Some runners report a subtest only when it fails.
        return outcomes.get(test) or ("passed" if outcomes.get(test.parent) == "passed" else None)

    def tests_that_ran(self, baseline: Baseline, session: Session) -> set[TestId]:
        if id(session) not in self._ran:
            self._ran[id(session)] = tests_that_ran(baseline.results, session)
        return self._ran[id(session)]

    def _count(self, test: TestId, sessions: Iterable[Session]) -> Count:
        return Count.of(self.outcome(test, session) for session in sessions)

    def _undisturbed(self, tests: Tests) -> list[Run]:
        """A run is made again without the sentinel if that took a failing teardown. Its passes then show nothing."""
        runs = self.verdict_runs(tests)
        without = {run.request.selection for run in runs if not run.request.probes.sentinel}
        return [run for run in runs if not (run.request.probes.sentinel and run.request.selection in without)]

    def _by_chance(self, test: TestId, alone: Sequence[Run], whole: Count) -> Count:
        """The base's failures count only where it can also pass in the same company. It may need another test."""
        by_company: dict[frozenset[TestId], Count] = defaultdict(Count)
        for run in alone:
            company = frozenset(each.test.parent for each in run.request.selection.tests or ())
            by_company[company] += self._count(test, [run.session])
        counts = [count for count in by_company.values() if not count.always_fails]
        return sum(counts, whole if whole.is_mixed else Count())

    def _retries(self, side: Side, tests: Tests) -> list[Run]:
        wanted = (Purpose.RETRY, side, tests)
        return [r for r in self.runs if (r.request.purpose, r.request.side, r.request.tests) == wanted]

    def _alone(self, test: TestId, side: Side, tests: Tests) -> list[Run]:
        def has_it(run: Run) -> bool:
            return any(each.test.parent == test.parent for each in run.request.selection.tests or ())

        return list(filter(has_it, self._retries(side, tests)))


def _first_rounds(runs: Sequence[Run]) -> list[Session]:
    """A later round can trip over what the last one left in the tree, and that must not pass for chance."""
    return [run.session for run in runs]


def _all_rounds(runs: Sequence[Run]) -> list[Session]:
    return [session for run in runs for session in run.sessions if session.began]
