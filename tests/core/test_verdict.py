from hypothesis import given, settings
from hypothesis import strategies as st

from ohx.core.evidence import EXIT_CODES, Confinement, Tally
from ohx.core.findings import Finding
from ohx.core.verdict import decide

seeded = settings(derandomize=True, database=None, deadline=None)
PROVEN = Confinement("bubblewrap", ("no-network",))


def findings(*severities):
    return st.builds(
        Finding,
        rule=st.just("r"),
        message=st.just("m"),
        severity=st.sampled_from(severities),
        approvable=st.booleans(),
    )


notes, anything = (
    st.lists(findings("note"), max_size=3),
    st.lists(findings("note", "block", "invalid"), max_size=3),
)
few = st.integers(0, 3)
tallies = st.builds(Tally, protected=few, passed=few, flaky=few)
sandboxes = st.sampled_from([PROVEN, Confinement("landlock"), Confinement("none", ("no-network",))])


def test_the_exits_are_the_published_ones():
    assert EXIT_CODES == {"READY": 0, "BLOCKED": 10, "STALE": 11, "INVALID": 12}


@seeded
@given(notes, st.integers(1, 50))
def test_all_passing_in_a_proven_sandbox_is_ready(found, count):
    assert decide(found, Tally(count, count), PROVEN) == "READY"


@seeded
@given(notes, st.integers(0, 50), st.integers(1, 50))
def test_a_missing_result_is_never_a_pass(found, passed, missing):
    assert decide(found, Tally(passed + missing, passed), PROVEN) == "INVALID"
    assert decide(found, Tally(passed + missing, passed, approvable=missing), PROVEN) == "INVALID"
    assert decide(found, Tally(passed, 0, quarantined=passed), PROVEN) == "INVALID"


@seeded
@given(anything, sandboxes.filter(lambda sandbox: sandbox != PROVEN))
def test_nothing_is_ready_without_a_proven_sandbox(found, sandbox):
    assert decide(found, Tally(2, 2), sandbox) != "READY"


@seeded
@given(anything, tallies, sandboxes, st.data())
def test_the_worst_finding_decides_wherever_it_stands(found, tally, sandbox, data):
    def adding(severity):
        return decide(data.draw(st.permutations([*found, data.draw(findings(severity))])), tally, sandbox)

    assert adding("note") == decide(found, tally, sandbox)
    assert adding("block") == ("INVALID" if any(f.severity == "invalid" for f in found) else "BLOCKED")
    assert adding("invalid") == "INVALID"
