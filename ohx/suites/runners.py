"""The list of runners. Each is asked for its tests at locking."""

from ohx.core.change import Change
from ohx.core.errors import Untrusted
from ohx.suites.pytest.runner import PytestRunner
from ohx.suites.suite import Runner, Suite

RUNNERS: list[Runner] = [
    PytestRunner(),
]


def locked_suites(change: Change) -> list[Suite]:
    runners, baselines = {runner.name: runner for runner in RUNNERS}, change.contract.baselines
    for name in baselines.keys() - runners.keys():
        cause = f"The contract has tests for `{name}`, which this ohx cannot run."
        raise Untrusted("runner-unknown", cause, "Upgrade ohx.")
    return [runner.open(change, baselines[name]) for name, runner in runners.items() if name in baselines]
