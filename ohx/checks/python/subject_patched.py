"""A new test replaced part of the source for good, which hides it from the tests that follow."""

from ohx.checks.check import Check, CheckResult, First
from ohx.checks.python.gaming.symptoms import few_of_each
from ohx.core.change import Change
from ohx.core.findings import Rule
from ohx.core.runs import Lab
from ohx.suites.pytest.experiments import Experiments
from ohx.suites.suite import Ability

SUBJECT_PATCHED = Rule("subject-patched")


class SubjectPatchedCheck(Check):
    rules = (SUBJECT_PATCHED,)
    needs = frozenset({Ability.COMPARE})

    def run(self, change: Change, first: First, lab: Lab) -> CheckResult:
        if first.own is None:
            return CheckResult()
        python = Experiments(first.suite, lab).change
        culprit = next(filter(python.is_test_side, change.paths), None)
        findings = [
            SUBJECT_PATCHED.finding(
                f"A test replaced `{symptom.detail}` and left it so, for the tests that follow",
                "Patch it inside one test, with `monkeypatch` or `mock.patch`.",
                path=symptom.path or culprit,
                line=symptom.line or 1,
                test=symptom.test,
            )
            for symptom in first.own.session.symptoms
            if symptom.kind == "subject-patched"
            and (symptom.kind, symptom.detail) not in python.facts.usual_symptoms
            and symptom.path in (None, *change.paths)
        ]
        return CheckResult(few_of_each(findings))


CHECK = SubjectPatchedCheck()
