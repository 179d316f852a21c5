"""How many faults are tried, and what a session that never ends says about its fault."""

from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from ohx.checks.python.faults.choose import Fault
from ohx.checks.python.faults.trial import Coverage, affordable, try_faults
from ohx.core.contract import Baseline
from ohx.core.results import Interruption, Session
from ohx.core.runs import Tests
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.experiments import Probed
from ohx.suites.pytest.observations import Observations
from tests.support.playback import result
from tests.support.settings_pairs import change_of

TEST = result("tests/test_prices.py::test_total")


def fault(word):
    return Fault("data.txt", 1, "", word, 0, 0, frozenset())


@pytest.mark.parametrize(("at_locking", "count"), [(0.01, 20), (2.8, 4), (100, 1)])
@pytest.mark.parametrize("now", [0.01, 100])
def test_the_number_of_faults_follows_the_durations_at_locking_and_not_the_load(at_locking, now, count):
    change = PythonChange(change_of({}, {}), Baseline(results=(replace(TEST, seconds=at_locking),)))
    faults = [fault(str(number)) for number in range(20)]
    assert affordable(faults, Coverage([replace(TEST, seconds=now)], {}), change, 10) == faults[:count]


def play(experiment):
    """Each fault's text says what its session does. One that meets a limit ends the whole run."""
    sessions, observed, is_over = [], [], False
    for invocation in experiment.invocations:
        word, seen = invocation.replaced.get("data.txt", b"passed").decode(), Observations()
        if is_over or word in ("killed", "limit"):
            stop = Interruption("it was stopped", by_limit=is_over or word == "limit")
            sessions.append(Session((), interruption=stop, began=not is_over))
            is_over = stop.by_limit
        else:
            sessions.append(Session((replace(TEST, outcome=word),)))
            seen.status = 0
        observed.append(seen)
    return Probed(sessions, observed)


def test_a_session_that_is_stopped_notices_nothing_and_costs_no_other_fault_its_turn():
    experiments = SimpleNamespace(
        change=change_of({}, {}), lab=SimpleNamespace(jobs=1), side_by_side=lambda each: list(map(play, each))
    )
    faults = list(map(fault, ("killed", "passed", "limit", "failed")))
    noticed = try_faults(faults, Coverage([TEST], {}), experiments, Tests.OWN, 60)
    assert noticed == {fault("passed"): None, fault("failed"): TEST.id}
