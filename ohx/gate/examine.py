"""Run some suites, run the checks, and account for every test. It needs only a `Lab`, real or not."""

import functools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ohx.checks.check import Check, CheckResult, First
from ohx.checks.services.start import once_for_all_suites, with_locked_files
from ohx.core import rules
from ohx.core.account import account
from ohx.core.change import Change
from ohx.core.evidence import Tally
from ohx.core.fates import Account, Expected, sound_families
from ohx.core.findings import Finding, Gap
from ohx.core.history import History
from ohx.core.journal import Journal
from ohx.core.judgement import Judgement, judge
from ohx.core.matching import tests_that_ran
from ohx.core.runs import Lab, Probes, Run, Tests
from ohx.core.settings import Quarantine
from ohx.lab.first_runs import FirstRuns, Manner
from ohx.lab.retry import run_controls
from ohx.suites.suite import Ability, Suite

_NAMED_SUITES = 3
# By whether ohx can parse the suite's language.
_UNKNOWN_IF_UNWATCHED = {
    True: "which changed lines ran, or what new tests prove",
    False: "which changed lines ran, what new tests prove, or whether the code games the tests",
}


class ExaminationPlan(Struct, frozen=True, kw_only=True):
    checks: Sequence[Check]
    manner: Manner = Manner()
    history: Mapping[str, History] = {}  # by the suite's name
    quarantine: Sequence[Quarantine] = ()  # the entries that hold today
    unset: Sequence[str] = ()  # the variables of `pass_env` that have no value here
    scopes: Mapping[str, range] = {}  # for one job of a CI matrix, by the suite's name
    # Where a suite's locked run was taken over, this is what the checks that watched it gave then.
    carried: Mapping[str, CheckResult] = {}


class Examined(Struct, frozen=True):
    """One suite, accounted for."""

    first: First
    account: Account
    judgement: Judgement
    watched: CheckResult  # what the checks that watch its locked run gave


class Examination(Struct, frozen=True):
    suites: Sequence[Examined]
    checked: CheckResult  # all the checks' results together

    @property
    def findings(self) -> list[Finding]:
        # The change may have a task's tests among its own.
        of_tasks = [f for each in self.suites if each.first.suite.task_rule for f in each.judgement.findings]
        told = {finding.test for finding in of_tasks if finding.test and finding.is_final}
        others = (
            with_locked_files(f, each.first)
            for each in self.suites
            if not each.first.suite.task_rule
            for f in each.judgement.findings
        )
        found = [
            *(f for f in others if f.test not in told or f.rule != rules.OWN_TEST_FAILED.id),
            *of_tasks,
            *self.checked.findings,
        ]
        return list(once_for_all_suites(found))

    @property
    def tally(self) -> Tally:
        return sum((each.judgement.tally + _own_tally(each.first) for each in self.suites), Tally())

    @property
    def stopped_early(self) -> bool:
        return any(each.first.stopped_early for each in self.suites)


def examine(
    change: Change,
    suites: Sequence[Suite],
    lab: Lab,
    plan: ExaminationPlan,
    before_checks: Callable[[Sequence[First]], None] = lambda firsts: None,
) -> Examination:
    def journal(suite: Suite) -> Journal:
        return Journal(suite, lab.runs, plan.history.get(suite.name, History()))

    def expected(suite: Suite) -> Expected:
        return Expected(suite.baseline, plan.quarantine, plan.scopes.get(suite.name), suite.task_rule)

    # Lay each suite's locked tests over the change and run them, then the change's own, then the one retry.
    firsts: list[First] = []
    for suite, probes in zip(suites, probes_for(suites, plan), strict=True):
        FirstRuns(suite, expected(suite), journal(suite).history, probes, lab).run(plan.manner)
        firsts.append(_first(suite, account(expected(suite), journal(suite)), journal(suite)))
        if firsts[-1].stopped_early:
            break
    firsts = [replace(first, beside=_beside(first, firsts), quarantine=plan.quarantine) for first in firsts]
    if not firsts[-1].stopped_early:
        before_checks(firsts)

    # Run the checks, and only then account for the tests, since a check may show that one was renamed.
    examined, results = [], []
    for first in firsts:
        suite, checks = first.suite, [] if firsts[-1].stopped_early else _checks_for(first.suite, plan)
        watching = [check for check in checks if Ability.WATCH in check.needs]
        if suite.name in plan.carried:
            watched = plan.carried[suite.name]
        else:
            watched = CheckResult.joined(check.run(change, first, lab) for check in watching)
        others = CheckResult.joined(
            check.run(change, first, lab) for check in checks if check not in watching
        )
        results += [watched, others]
        as_renamed = replace(expected(suite), renamed=others.renamed)
        if others.renamed:
            run_controls(suite, as_renamed, journal(suite).history, lab)
        found = account(as_renamed, journal(suite))
        examined.append(Examined(first, found, judge(found, journal(suite), plan.unset), watched))
    results.append(CheckResult(gaps=list(_not_applied(suites if plan.checks else ()))))
    results += [check.run(change, firsts[-1], lab) for check in plan.checks if not check.needs]
    return Examination(examined, _softened(CheckResult.joined(results), change.contract.terms.settings.notes))


def probes_for(suites: Sequence[Suite], plan: ExaminationPlan) -> list[Probes]:
    found = [
        functools.reduce(operator.or_, (check.prepare(suite) for check in _checks_for(suite, plan)), Probes())
        for suite in suites
    ]
    # One suite's passing tests may run the code that another's failing tests import.
    by_test = Probes(by_test=any(p.by_test for s, p in zip(suites, found, strict=True) if not s.task_rule))
    return [each if suite.task_rule else each | by_test for suite, each in zip(suites, found, strict=True)]


def _beside(first: First, firsts: Sequence[First]) -> list[Run]:
    watched = (each for each in firsts if each is not first and Ability.WATCH in each.suite.abilities)
    return [run for each in watched for run in (*each.locked, each.own) if run]


def _checks_for(suite: Suite, plan: ExaminationPlan) -> list[Check]:
    return [check for check in plan.checks if check.needs and check.needs <= suite.abilities]


def _not_applied(suites: Sequence[Suite]) -> Iterator[Gap]:
    """One line for all the suites that lack the same."""
    unwatched = [suite for suite in suites if Ability.WATCH not in suite.abilities and not suite.task_rule]
    for has_syntax, unknown in _UNKNOWN_IF_UNWATCHED.items():
        names = [suite.name for suite in unwatched if (Ability.SYNTAX in suite.abilities) == has_syntax]
        if names:
            more = f" and {len(names) - _NAMED_SUITES} more" * (len(names) > _NAMED_SUITES)
            which = f"suite{'s' * (len(names) > 1)} {', '.join(names[:_NAMED_SUITES])}{more}"
            yield rules.CHECK_NOT_APPLIED.gap(f"For the {which}, ohx cannot tell {unknown}.")


def _softened(result: CheckResult, notes: Sequence[str]) -> CheckResult:
    """Only the locked settings can make a rule a note: the author of the change controls everything else."""
    findings = (replace(f, severity="note") if f.rule in notes else f for f in result.findings)
    gaps = (replace(gap, escaped=False) if gap.kind in notes else gap for gap in result.gaps)
    # A task's run may show again what the locked run has shown.
    return replace(result, findings=list(dict.fromkeys(findings)), gaps=list(dict.fromkeys(gaps)))


def _first(suite: Suite, found: Account, journal: Journal) -> First:
    own = next(iter(journal.deciding_runs(Tests.OWN)), None)
    files, locked = suite.edited_files(), journal.deciding_session(Tests.LOCKED)
    if own and locked and files is not None:
        # Only the runs show which new files hold tests, and which old tests a new file silences.
        still_run = tests_that_ran(suite.baseline.results, own.session)
        silenced = (
            tests_that_ran(suite.baseline.results, locked) - still_run
            if not own.session.interruption
            else set()
        )
        files |= {test.file for test in suite.baseline.results if test.test in silenced}
        files |= {test.file for test in own.session.results} - suite.baseline.test_files()
        files |= set(locked.held_back)
    baseline, scope = suite.baseline, found.expected.scope
    elsewhere = set(baseline.protected()) - set(baseline.protected(scope)) if scope else set()
    partial = frozenset(test.family for test in elsewhere)
    return First(suite, journal.deciding_runs(Tests.LOCKED), own, files, sound_families(found), partial)


def _own_tally(first: First) -> Tally:
    results = first.own.session.results if first.own else ()
    edited = [test for test in results if first.edited_files is None or test.file in first.edited_files]
    return Tally(own=len(edited), own_passed=sum(test.outcome == "passed" for test in edited))
