"""Judge edited tests by meaning: by syntax where that settles it, and otherwise by running both versions."""

from collections.abc import Collection

from ohx.checks.check import CheckResult
from ohx.checks.python.edits.document_runs import document_weakenings
from ohx.checks.python.edits.lost_checks import lost_checks, lost_inputs, seeming_to_lose
from ohx.checks.python.edits.missed_faults import missed_faults
from ohx.checks.python.edits.settled import lost_statements, settled
from ohx.checks.python.edits.suspects import EditedTests
from ohx.checks.python.edits.versions import DETAILED, Versions, examining
from ohx.checks.python.edits.weakening import Weakening, findings_for
from ohx.core.runs import Side, Tests
from ohx.suites.pytest.experiments import Experiment, Experiments
from ohx.suites.pytest.observations import Observations


def judge_edits(
    tests: EditedTests, passing: Collection[str] = (), experiments: Experiments | None = None
) -> CheckResult:
    """`passing` are the locked families that pass on the change's source. Without `experiments`, every doubt stands."""
    found = [each for document in tests.documents for each in document_weakenings(document, experiments)]
    undecided = []
    for family in tests.suspects:
        if weakening := settled(family, tests, family.name in passing and experiments is not None):
            found += [weakening, *lost_statements(family, tests)]
        elif family.having("passed"):
            undecided.append(family)
    if not undecided or experiments is None:
        return CheckResult(findings_for(found))
    versions = Versions(tests, undecided, passing, experiments)
    return CheckResult(findings_for([*found, *_weakenings(versions)]), versions.gaps)


def _weakenings(versions: Versions) -> list[Weakening]:
    """Run both versions on the change's source."""
    wanted = [Experiment(Side.CHANGE, Tests.LOCKED, [examining(versions.old)], DETAILED)]
    if versions.new:
        wanted.append(Experiment(Side.CHANGE, Tests.OWN, [examining(versions.new)], DETAILED))
    locked, *own = versions.experiments.side_by_side(wanted)
    versions.old = versions.as_run(locked)
    passed = {r.id for probed in own for r in probed.sessions[0].results if r.outcome == "passed"}
    versions.new = [test for test in versions.new if test.id in passed]
    first = second = locked.observed[0]
    now = own[0].observed[0] if own else Observations()
    if losing := seeming_to_lose(versions, first, now):
        second = _once_more(versions, {test.file for test in losing}, first)
    weaker = [
        *versions.not_run(),
        *lost_checks(versions, first, second, now),
        *lost_inputs(versions, first, second, now),
    ]
    if not own:
        told = {each.test for each in weaker}
        rest = versions.all_weakened("no other test takes its place")
        return [*weaker, *(each for each in rest if each.test not in told)]
    return [*missed_faults(versions, first, now, only_as_proof=bool(weaker)), *weaker]


def _once_more(versions: Versions, files: Collection[str], first: Observations) -> Observations:
    """Another run of these locked files shows the values that differ from run to run."""
    again = [test for test in versions.old if test.file in files]
    probed = versions.experiments.locked([examining(again)], DETAILED)
    second, passed = (
        probed.observed[0],
        {r.family for r in probed.sessions[0].results if r.outcome == "passed"},
    )
    # A test that did not pass again shows nothing to vary.
    others = (test.id for test in versions.old if test.family not in passed)
    second.examined |= {test: first.examined[test] for test in others if test in first.examined}
    return second
