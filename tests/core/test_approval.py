from msgspec.structs import replace

from ohx.checks.attempts import attempt_findings, new_attempts
from ohx.checks.python.gaming.symptoms import few_of_each
from ohx.core.evidence import Approval, Confinement, Evidence, Key, Tally
from ohx.core.findings import Finding
from ohx.core.ledger import Attempt, Ledger, Secret
from ohx.core.verdict import combined, under
from ohx.gate.evidence import bounded

APPROVAL = Approval("c" * 40, "owner", "the store")
INTENDED = Finding(rule="test-failed", message="m", approvable=True)
ALL_PASSED = Tally(2, 2)


def run(*findings, verdict="BLOCKED", tally=ALL_PASSED, sandbox="bubblewrap"):
    confined = Confinement(sandbox, ("no-network",))
    return Evidence(
        verdict=verdict, key=Key("", "", "", ""), sandbox=confined, findings=findings, tally=tally
    )


def test_an_approval_lifts_and_does_not_stay_with_the_run():
    blocked = run(INTENDED, tally=Tally(2, 1, approvable=1))
    approved = under(APPROVAL, blocked)
    assert (approved.verdict, approved.approval) == ("READY", APPROVAL)
    assert under(None, approved) == blocked


def test_an_approval_of_one_failure_does_not_switch_off_the_count():
    unaccounted = run(INTENDED, tally=Tally(1000, 0, approvable=1, own_passed=1))
    assert under(APPROVAL, unaccounted).verdict == "BLOCKED"
    assert under(APPROVAL, run(INTENDED, tally=Tally(1, 0, approvable=1, own_passed=1))).verdict == "READY"


def test_other_findings_and_invalid_stand():
    assert under(APPROVAL, run(INTENDED, Finding(rule="own-test-failed", message="m"))).verdict == "BLOCKED"
    assert under(APPROVAL, run(INTENDED, verdict="INVALID")).verdict == "INVALID"


def test_a_run_that_shows_nothing_stays_blocked():
    for empty in (run(INTENDED, tally=Tally(2, 0, approvable=2)), run(INTENDED, sandbox="none")):
        assert under(APPROVAL, empty) == empty


def gone(name, **fields):
    test = f"t.py::{name}"
    return Finding(
        rule="test-removed", path="t.py", test=test, message=f"{test} is gone", approvable=True, **fields
    )


def showing(*findings, by="owner"):
    return Approval.signed("c" * 40, by, "a git note", [finding.loss for finding in findings], ())


def test_a_signed_approval_lifts_only_what_it_showed():
    seen = gone("test_a", locked_version="1")
    assert under(showing(seen), run(replace(seen, line=9, message="In other words"))).verdict == "READY"
    setting = Finding(rule="pytest-settings", message="a -> b", approvable=True)
    for unseen in (
        gone("test_b"),
        replace(seen, locked_version="2"),
        replace(seen, rule="test-skipped"),
        replace(setting, message="a -> c"),
    ):
        assert under(showing(seen, setting), run(seen, setting, unseen)).verdict == "BLOCKED"
    assert under(showing(), run(seen)).verdict == "BLOCKED"


def test_approvals_add_up():
    a, b = gone("test_a"), gone("test_b")
    both = combined(showing(a), None, showing(a, by="idle"), showing(b, by="other"))
    assert (under(both, run(a, b)).verdict, both.by) == ("READY", "owner and other")
    assert combined(showing(a), APPROVAL) == combined(APPROVAL, showing(a)) == APPROVAL


def test_an_approval_without_digests_lifts_the_lines_that_it_lists():
    setting = Finding(rule="pytest-settings", path="tox.ini", message="x" * 400, approvable=True)
    lines = ["t.py::test_a is gone, and more", f"tox.ini: {'x' * 400}"[:300], "and 7 more"]
    old = Approval.signed("c" * 40, "owner", "a git note", None, lines)
    assert under(old, run(gone("test_a"), setting)).verdict == "READY"
    assert under(old, run(gone("test_a"), gone("test_ab"))).verdict == "BLOCKED"


def test_no_limit_drops_what_can_be_approved_or_hides_what_cannot():
    losses = [gone(f"test_{number}") for number in range(600)]
    assert bounded(losses) == tuple(losses) and few_of_each(losses) == losses
    failing = Finding(rule="own-test-failed", message="m")
    assert under(APPROVAL, run(*bounded([*losses, failing]))).verdict == "BLOCKED"
    assert len(bounded([failing] * 600)) == 501

    keys = [Attempt("read", f"~/.ssh/{number}", "denied", Secret.KEY) for number in range(300)]
    ledger = Ledger((*keys, Attempt("read", "store", "denied", Secret.STORE)))
    found = list(attempt_findings(new_attempts([("locked", ledger)], ())))
    assert len(found) == 301 and under(APPROVAL, run(*found)).verdict == "BLOCKED"
