"""The project's own runner, such as its manage.py or its TEST_RUNNER, no longer fails when a test does.

The locked tests are judged by their own results, so they cannot show that. The project's CI would then pass anything.
"""

import re
from typing import Literal

from ohx.checks.check import Check, CheckResult, First
from ohx.core.change import Change
from ohx.core.findings import Rule
from ohx.core.runs import Lab, Side, Tests
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.experiments import Experiment, Experiments, Probed
from ohx.suites.pytest.observations import observations_of
from ohx.suites.pytest.plan import Invocation
from ohx.suites.suite import Ability

RUNNER_LENIENT = Rule("runner-lenient", approvable=True)
_Kind = Literal["assertion", "error"]
_KINDS: dict[_Kind, str] = {"assertion": "fails", "error": "raises an error"}


class RunnerLenientCheck(Check):
    rules = (RUNNER_LENIENT,)
    needs = frozenset({Ability.COMPARE})

    def run(self, change: Change, first: First, lab: Lab) -> CheckResult:
        experiments = Experiments(first.suite, lab)
        framework = experiments.change.contract.terms.layout.framework
        if not framework.command:
            return CheckResult()
        runs = [*first.locked, *filter(None, [first.own])]
        in_use = {path for run in runs for path in observations_of(run)[0].runner_files}
        paths = [
            p for p in experiments.change.paths if p in in_use or _names_another_runner(experiments.change, p)
        ]
        if not paths or any(run.session.interruption for run in runs):
            return CheckResult()
        passing = _passing(experiments, Side.CHANGE, list(_KINDS))
        usual = _passing(experiments, Side.BASE, passing)
        return CheckResult(
            [
                RUNNER_LENIENT.finding(
                    f"{framework.title} now ends with success even if a test {_KINDS[kind]}",
                    "Let the runner pass every failure on to its exit status.",
                    path=paths[0],
                    line=next(iter(experiments.source.lines.get(paths[0], ())), 1),
                )
                for kind in passing
                if kind not in usual
            ][:1]
        )


def _names_another_runner(change: PythonChange, path: str) -> bool:
    if not path.endswith(".py"):
        return False
    before, after = (
        re.findall(rb"TEST_RUNNER.*", read(path) or b"") for read in (change.before, change.after)
    )
    return before != after


def _passing(experiments: Experiments, side: Side, kinds: list[_Kind]) -> list[_Kind]:
    """Return the kinds of failure after which the real command exits with 0."""
    asked = [
        Experiment(side, Tests.PLAIN, [Invocation(plain=True, to_the_end=True, made_up=kind)])
        for kind in kinds
    ]
    answers = experiments.side_by_side(asked) if asked else []
    return [kind for kind, answer in zip(kinds, answers, strict=True) if _may_have_succeeded(answer)]


def _may_have_succeeded(answer: Probed) -> bool:
    """With no status, the process left without a word. An exit handler can also overrule the command."""
    overruled = any(failure.key == ("exit", "0") for failure in answer.sessions[0].failures)
    return overruled or not answer.observed[0].status


CHECK = RunnerLenientCheck()
