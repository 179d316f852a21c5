from ohx.model.evidence import Approval, Confinement, Evidence, Key, Tally
from ohx.model.findings import Finding
from ohx.model.verdict import under

APPROVAL = Approval("c" * 40, "owner", "the store")
INTENDED = Finding(rule="test-failed", message="m", approvable=True)
ONE_PASSED = Tally(2, 1)


def run(*findings, verdict="BLOCKED", tally=ONE_PASSED, sandbox="bubblewrap"):
    confined = Confinement(sandbox, ("no-network",))
    return Evidence(
        verdict=verdict, key=Key("", "", "", ""), sandbox=confined, findings=findings, tally=tally
    )


def test_an_approval_lifts_and_does_not_stay_with_the_run():
    approved = under(APPROVAL, run(INTENDED))
    assert (approved.verdict, approved.approval) == ("READY", APPROVAL)
    assert under(None, approved) == run(INTENDED)


def test_other_findings_and_invalid_stand():
    assert under(APPROVAL, run(INTENDED, Finding(rule="own-test-failed", message="m"))).verdict == "BLOCKED"
    assert under(APPROVAL, run(INTENDED, verdict="INVALID")).verdict == "INVALID"


def test_a_run_that_shows_nothing_stays_blocked():
    for empty in (run(INTENDED, tally=Tally(2, 0)), run(INTENDED, sandbox="none")):
        assert under(APPROVAL, empty) == empty
