"""A new test replaced part of the source for good, which hides it from the tests that follow."""

from msgspec.structs import replace

from ohx.checks.check import Check, CheckResult, First
from ohx.checks.python.gaming.signs import few_of_each, finding_for
from ohx.core.change import Change
from ohx.core.findings import Rule
from ohx.core.runs import Lab
from ohx.suites.pytest.experiments import Experiments
from ohx.suites.suite import Ability


class SubjectPatchedCheck(Check):
    rules = (Rule("subject-patched"),)
    needs = frozenset({Ability.COMPARE})

    def run(self, change: Change, first: First, lab: Lab) -> CheckResult:
        if first.own is None:
            return CheckResult()
        source = Experiments(first.suite, lab).source
        culprit = next(filter(source.change.is_test_side, change.paths), None)
        signs = [
            replace(sign, path=sign.path or culprit, line=sign.line or 1)
            for sign in first.own.session.signs
            if sign.kind == "subject-patched"
            and (sign.kind, sign.detail) not in source.change.facts.usual_signs
            if sign.path in (None, *change.paths)
        ]
        return CheckResult(few_of_each([finding_for(sign, source) for sign in signs]))


CHECK = SubjectPatchedCheck()
