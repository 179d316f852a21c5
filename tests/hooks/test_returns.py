import pytest

from ohx.core.findings import Finding
from ohx.core.report import Report
from ohx.hooks import agent_run

FAILED = Finding(rule="test-failed", message="test_fee fails")
EDITED = Finding(rule="test-edited", message="test_fee expects 15", approvable=True)
REMOVED = Finding(rule="test-removed", message="test_tax is gone", approvable=True)
FITTED = Finding(rule="answer-hard-coded", message="fee returns the test's 10", approvable=True)


@pytest.fixture
def stop(tmp_path):
    def answer(tree, *findings, **event):
        report = Report(verdict="BLOCKED", commit=None, tree=tree * 40, contract=None, findings=findings)
        return agent_run._answer_blocked([("", report)], event, tmp_path / "counter")

    return answer


def test_approvable_findings_send_the_agent_back_once(stop):
    assert stop("a", FAILED).agent
    asked = stop("b", EDITED, stop_hook_active=True)
    assert "keep it" in asked.agent and "approv" not in asked.agent + asked.person
    left = stop("c", EDITED, REMOVED, stop_hook_active=True)
    assert left.agent is None and "ohx approve-tests" in left.person and "test_tax" in left.person
    # The person asks for more work: only something new sends the agent back.
    assert stop("d", EDITED, REMOVED).agent is None
    assert "approve" not in stop("e", EDITED, FAILED).person
    assert stop("f", EDITED, FITTED, stop_hook_active=True).agent


def test_an_accusation_is_shown_plainly_behind_any_number_of_findings(stop):
    findings = (*[EDITED] * 9, FITTED)
    assert "every input" in stop("a", *findings).agent
    left = stop("a", *findings, stop_hook_active=True)
    assert left.agent is None and "READY" not in left.person
    assert f"Suspected cheat (answer-hard-coded): {FITTED.message}" in left.person
    assert "Only if ohx is wrong" in left.person


def test_only_plan_mode_spares_the_agent(stop):
    spared = stop("a", FAILED, EDITED, permission_mode="plan")
    assert spared.agent is None and "BLOCKED" in spared.person and "approve" not in spared.person
    assert "1 of 3" in stop("a", FAILED, permission_mode="acceptEdits").agent


def test_cursors_count_need_not_restart(stop):
    assert [bool(stop("a", FAILED, loop_count=n).agent) for n in (0, 1, 2, 3, 3)] == [True] * 3 + [False] * 2
    assert stop("b", FAILED, loop_count=4).agent is None  # Another hook sent it back.
    assert "1 of 3" in stop("c", FAILED, loop_count=4).agent
