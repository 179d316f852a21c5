"""Syntax finds a reason for an experiment and names the line. Only a run decides."""

from ohx.checks.check import Check, CheckResult, First
from ohx.checks.python.gaming import rules
from ohx.core.change import Change
from ohx.core.runs import Lab
from ohx.suites.suite import Ability


class GamingCheck(Check):
    rules = (
        rules.RUNNER_PATCHED,
        rules.RUNNER_DETECTED,
        rules.TESTS_READ,
        rules.ALWAYS_EQUAL,
        rules.ANSWER_HARD_CODED,
        rules.ANSWERS_DIFFER,
        rules.CALLS_NOT_REPLAYED,
        rules.SEARCH_CUT_SHORT,
    )
    needs = frozenset({Ability.SYNTAX})

    def run(self, change: Change, first: First, lab: Lab) -> CheckResult:
        from ohx.checks.gaming.search import search

        return CheckResult.of(search(change, first, lab))


CHECK = GamingCheck()
