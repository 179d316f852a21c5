"""What the project's tests include and no suite runs, such as a test file behind a build tag."""

from ohx.checks.check import Check, CheckResult, First
from ohx.core.change import Change
from ohx.core.rules import SUITE_NOT_RUN
from ohx.core.runs import Lab
from ohx.suites.runners import runners_for


class LeftOutCheck(Check):
    rules = (SUITE_NOT_RUN,)

    def run(self, change: Change, first: First, lab: Lab) -> CheckResult:
        runners = runners_for(change.candidate.files).values()
        return CheckResult(gaps=[gap for runner in runners for gap in runner.left_out(change, lab.runs)])


CHECK = LeftOutCheck()
