"""Give each test its fate, from the runs alone. This is the one place where a failed test is excused."""

import math
from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from ohx.core import excuses
from ohx.core.contract import Baseline
from ohx.core.excuses import Excuse
from ohx.core.fates import Account, Excused, Expected, Failed, Fate, Fates, Missing, Outdated, Passed, Spared
from ohx.core.history import Count
from ohx.core.incidents import incidents_of
from ohx.core.journal import Attempts, Journal
from ohx.core.matching import Pairing, pair
from ohx.core.results import Result, Session, TestId
from ohx.core.runs import Side, Tests

# With fewer rounds, a test that always fails could not be told from one that failed once on the base.
FEWEST_ROUNDS = 8
# What luck alone would bring about more rarely than this is put down to the change.
CHANCE = 0.01
_BY_CHANCE = (excuses.Flaky, excuses.DependsOnHashSeed)


def account(expected: Expected, journal: Journal) -> Account:
    baseline, locked = expected.baseline, journal.deciding_session(Tests.LOCKED) or Session(())
    if expected.task_rule:
        return Account(
            expected,
            {Tests.LOCKED: _task_fates(baseline, locked, journal)},
            incidents_of(baseline, journal, {}, {}),
            0,
        )

    pairing = pair(baseline.results, locked.results, _unstable_families(baseline, journal))
    failed = {tests: _failed_fates(expected, journal, tests) for tests in Tests}
    ran_whole = any(run.request.selection.is_whole for run in journal.deciding_runs(Tests.LOCKED))
    protected = baseline.protected(None if ran_whole else expected.scope)
    fates = failed | {
        Tests.LOCKED: _locked_fates(protected, locked, pairing, failed[Tests.LOCKED], expected, journal)
    }

    own = journal.deciding_session(Tests.OWN)
    new = pair(baseline.results, _as_locked(own.results, expected.renamed)).new if own else pairing.new
    retried = {
        tests: {fate.result.id for fate in found.values() if _is_retried(fate)}
        for tests, found in failed.items()
    }
    quarantined = {
        fate.result.id: fate.excuse
        for found in failed.values()
        for fate in found.values()
        if isinstance(fate, Excused) and isinstance(fate.excuse, excuses.Quarantined)
    }
    return Account(expected, fates, incidents_of(baseline, journal, retried, quarantined), len(new))


def _locked_fates(
    protected: Sequence[Result],
    session: Session,
    pairing: Pairing,
    failed: Fates,
    expected: Expected,
    journal: Journal,
) -> Fates:
    """A failure in any run outweighs a pass in the deciding one."""
    fates, others, sparing = {}, dict(failed), journal.sparing()
    for test in protected:
        now = pairing.found.get(test.test)
        if failure := others.pop(now.test if now else test.test, None):
            fates[test.test] = failure
        elif now and now.outcome == "passed" and now.test == test.test:
            fates[test.test] = Passed(now)
        elif sparing and now is None and test.test.parent in sparing.tests:
            fates[test.test] = Spared(test)
        elif excuse := _excuse_for_absence(test, now, failed, expected.baseline, journal):
            fates[test.test] = Excused(test, excuse)
        else:
            fates[test.test] = _missing_fate(test, now, session, expected.baseline, journal)
    # An id can be both a protected test's and that of a result which stands for another. Neither may be lost.
    return fates | {t: fate for t, fate in others.items() if t not in fates or not isinstance(fate, Excused)}


def _failed_fates(expected: Expected, journal: Journal, tests: Tests) -> Fates:
    failures = journal.failures(tests)
    session = journal.deciding_session(tests)
    if not failures:
        return {}
    at_locking = _as_at_locking(expected.baseline, session.results if session else (), expected.renamed)
    return {
        result.test: _failed_fate(result, at_locking.get(result.test), tests, expected, journal)
        for result in failures
    }


def _failed_fate(
    result: Result, was: Result | None, tests: Tests, expected: Expected, journal: Journal
) -> Fate:
    """`was` is the same test's result at locking."""
    tried = journal.attempts(result.test, tests)
    if excuse := _excuse(result, was, tests, tried, expected, journal):
        return Excused(result, excuse)
    if tried.fails_on_both_sides and not tried.base_locked_seed.passed:
        return Outdated(result, failed=True)
    failed_now = tried.in_shards.failed or tried.change_whole.failed or tried.change_locked_seed.failed
    only_earlier = tried.failed_earlier and not failed_now
    return Failed(
        result,
        intermittent=only_earlier or tried.change_rounds.is_mixed or tried.passed_among_others,
        passes_alone=tried.change_rounds.passed > 0,
        only_earlier=only_earlier,
    )


def _excuse(
    result: Result, was: Result | None, tests: Tests, tried: Attempts, expected: Expected, journal: Journal
) -> Excuse | None:
    """Only the owner's settings and the base can excuse a failure. Passing at another try never does."""
    if was and was.outcome == "failed":
        return excuses.FailedAtLocking()
    if entry := next((entry for entry in expected.quarantine if entry.covers((was or result).test)), None):
        return excuses.Quarantined(entry.until, entry.reason)

    is_replaced = result.test.function in expected.baseline.replaced
    if tests is Tests.LOCKED and (is_replaced or (was and was.outcome in ("xfailed", "xpassed"))):
        own = journal.deciding_session(Tests.OWN)
        if own and not own.interruption and journal.outcome(result.test, own) != "failed":
            return excuses.ReplacedByTask() if is_replaced else excuses.MarkRemoved()
    if tests is Tests.PLAIN:
        controls = filter(None, map(journal.control_of, journal.verdict_runs(tests)))
        if any(journal.outcome(result.test, control) == "failed" for control in controls):
            return excuses.FailsOnBaseToo()

    # These two explain this verification's runs, so they cannot cover a failure that an earlier one saw.
    if not tried.failed_earlier:
        only_in_shards = tried.change_whole.always_passes and not tried.change_locked_seed.failed
        if only_in_shards and tried.base_rounds.always_fails and tried.base_shards.always_fails:
            return excuses.NeedsEarlierTests()
        both_pass = tried.base_locked_seed.always_passes and tried.change_locked_seed.always_passes
        if both_pass and tried.is_steady_alone and tried.base_whole.always_fails:
            return excuses.DependsOnHashSeed()
    # Passing alone is not enough: the change may break it only after other tests have run.
    if is_no_worse(tried) and tried.passed_among_others:
        change, base = tried.change, tried.base
        return excuses.Flaky(change.total - change.passed, change.total, base.failed, base.total)
    return None


def is_no_worse(tried: Attempts) -> bool:
    """Whether the test is flaky on the base, and fails no more often on the change than luck would explain."""
    if not tried.base.is_mixed or tried.change.total < FEWEST_ROUNDS:
        return False
    # The first failure is why the question is asked, so it is no sample.
    passed, failed = tried.among_others.passed, max(0, tried.among_others.failed - 1)
    samples = (tried.change, Count(passed, failed, passed + failed))
    return all(_chance_of(sample, tried.base) >= CHANCE for sample in samples)


def _chance_of(change: Count, base: Count) -> float:
    """Fisher's exact test, one-sided. On the change, a round without a result counts as a failure."""
    failures = change.total - change.passed
    both = failures + base.failed
    ways = sum(
        math.comb(change.total, k) * math.comb(base.total, both - k) for k in range(failures, both + 1)
    )
    return ways / math.comb(change.total + base.total, both)


def _excuse_for_absence(
    test: Result, now: Result | None, failed: Fates, baseline: Baseline, journal: Journal
) -> Excuse | None:
    """For a protected test that neither failed nor passed under its own id. `now` is the result that stands for it."""
    if now and now.outcome == "passed":
        return excuses.Relabelled(now.id)
    around = failed.get(test.test.parent)
    if now is None and isinstance(
        around, Excused
    ):  # The test may have failed before it reached this subtest.
        sessions = (run.session for run in journal.counted_runs(Tests.LOCKED))
        still_runs = any(test.test in journal.tests_that_ran(baseline, each) for each in sessions)
        if isinstance(around.excuse, excuses.Quarantined) or (
            still_runs and isinstance(around.excuse, _BY_CHANCE)
        ):
            return around.excuse
    if _runs_on_base(test, baseline, journal) is False and _runs_on_base(
        test, baseline, journal, locked_seed=True
    ):
        passes = journal.attempts(test.test, Tests.LOCKED).change_locked_seed.always_passes
        return excuses.DependsOnHashSeed() if passes else None
    return None


def _missing_fate(
    test: Result, now: Result | None, session: Session, baseline: Baseline, journal: Journal
) -> Fate:
    known = {file.test for file in baseline.collection if file.outcome == "failed"}
    unloaded = {
        file.file for file in session.collection if file.outcome == "failed" and file.test not in known
    }
    unreached = now is None and (session.interruption is not None or test.file in unloaded)
    if unreached or (now and now.outcome == "unfinished"):
        return Missing(test, cut_off=True)
    if _runs_on_base(test, baseline, journal) is False and not _runs_on_base(
        test, baseline, journal, locked_seed=True
    ):
        return Outdated(test, failed=False)
    return Missing(test, now)


def _runs_on_base(
    test: Result, baseline: Baseline, journal: Journal, locked_seed: bool = False
) -> bool | None:
    """None if no whole run of the base has reached its end."""
    sessions = [each for each in journal.whole(Side.BASE, Tests.LOCKED, locked_seed) if not each.interruption]
    return any(test.test in journal.tests_that_ran(baseline, each) for each in sessions) if sessions else None


def _task_fates(baseline: Baseline, session: Session, journal: Journal) -> Fates:
    """Anything but a pass fails. A task knows how many cases each function has, and not what they are called."""
    may_skip = {entry.test for entry in baseline.unprotected}
    results = [r for r in session.results if not (r.outcome == "skipped" and r.id in may_skip)]
    waiting: dict[tuple[str, str], list[Result]] = {}
    for test in baseline.results:
        waiting.setdefault((test.file, test.test.name), []).append(test)
    fates: Fates = {}
    for result in results:
        if not result.is_subtest and (places := waiting.get((result.file, result.test.name))):
            places.pop()
        if result.outcome == "unfinished" and session.interruption:
            fates[result.test] = Missing(result, cut_off=True)
        else:
            fates[result.test] = Passed(result) if result.outcome == "passed" else Failed(result)
    fates |= {file.test: Failed(file) for file in session.collection if file.outcome != "failed"}
    unloaded = {file.file for file in session.collection}
    for test in (test for places in waiting.values() for test in places):
        fates[test.test] = Missing(test, cut_off=bool(session.interruption) or test.file in unloaded)
    for result in journal.failures(Tests.LOCKED):
        if not isinstance(fates.get(result.test), Failed):
            fates[result.test] = Failed(result, intermittent=True, only_earlier=True)
    return fates


def _unstable_families(baseline: Baseline, journal: Journal) -> set[str]:
    """Those whose ids differ from run to run on the base too."""
    before, unstable = {result.test for result in baseline.results}, set[str]()
    for session in journal.base_files:
        again = {result.test for result in session.results}
        unstable |= {test.family for test in before - again} & {test.family for test in again - before}
    return unstable


def _as_at_locking(
    baseline: Baseline, results: Collection[Result], renamed: Mapping[str, TestId]
) -> dict[TestId, Result]:
    """The baseline's result for each test, by its present id."""
    as_locked = _as_locked(results, renamed)
    present = {old.test: new.test for old, new in zip(as_locked, results, strict=True)}
    before = {result.test: result for result in baseline.results}
    # Where a runner reports only the subtests that fail, their positions say nothing.
    placed = {result.family for result in baseline.results if result.outcome == "passed"}
    paired = {
        present[now.test]: before[test]
        for test, now in pair(baseline.results, as_locked).found.items()
        if now.test == test or not now.is_subtest or now.family in placed
    }
    return before | paired


def _as_locked(results: Collection[Result], renamed: Mapping[str, TestId]) -> list[Result]:
    taken = {result.test for result in results}

    def as_locked(result: Result) -> Result:
        old = renamed.get(result.test.function)
        test = replace(result.test, prefix=old.prefix, name=old.name) if old else result.test
        return result if test in taken else replace(result, test=test)

    return list(map(as_locked, results))


def _is_retried(fate: Fate) -> bool:
    """A test whose failure goes through the retry answers for its own teardown."""
    by_contract = (excuses.FailedAtLocking, excuses.Quarantined)
    return not (isinstance(fate, Excused) and isinstance(fate.excuse, by_contract))
