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
    for name in {key.partition(":")[0] for key in baselines} - runners.keys():
        cause = f"The contract has tests for `{name}`, which this ohx cannot run."
        raise Untrusted("runner-unknown", cause, "Upgrade ohx.")
    suites = (runners[key.partition(":")[0]].open(change, baseline) for key, baseline in baselines.items())
    # A main suite with no test is kept for the tests that a change adds outside the other suites.
    found = [suite for suite in suites if suite.baseline.test_files() or suite.edited_files() != frozenset()]
    return sorted(found, key=lambda suite: list(runners).index(suite.name.partition(":")[0]))
