"""What the retry asks and what the account makes of it, against a lab that plays back results."""

import datetime

import pytest
from msgspec.structs import replace

from ohx.checks.check import CheckResult
from ohx.core import excuses, rules
from ohx.core.results import Interruption, Session, SessionFailure
from ohx.core.runs import Probes, Purpose, Sentinel, Side, Tests
from ohx.core.settings import Quarantine
from ohx.lab import retry
from ohx.suites.suite import Ability
from tests.support.playback import PlaybackLab, Played, Reporting, Script, ScriptedSuite, result

TEST, STEADY = "t.py::test_it", "t.py::test_steady"
RARELY = "P" * 9 + "F"
ONCE = "F" + "P" * 99


def suite(script, **options):
    return ScriptedSuite({STEADY: Script(), TEST: script}, **options)


def test_a_passing_suite_runs_once():
    played = Played(suite(Script()))
    assert (played.verdict, len(played.lab.runs), played.tally.passed) == ("READY", 1, 2)


@pytest.mark.parametrize(
    ("script", "excuse"),
    [
        pytest.param(Script("FP", "PF"), excuses.Flaky, id="as flaky as before"),
        pytest.param(Script("FFFFP", "PF", change_alone="FFFPP"), excuses.Flaky, id="a run of bad luck"),
        pytest.param(Script(ONCE, RARELY), excuses.Flaky, id="rarely flaky"),
        pytest.param(
            Script("F", "F", change_locked_seed="P", base_locked_seed="P"),
            excuses.DependsOnHashSeed,
            id="seed",
        ),
        pytest.param(Script("F", "F", at_locking="F"), excuses.FailedAtLocking, id="red at locking"),
    ],
)
def test_the_base_excuses(script, excuse):
    played = Played(suite(script))
    assert (played.verdict, played.excuses) == ("READY", {excuse})


@pytest.mark.parametrize(
    ("script", "approved"),
    [
        pytest.param(Script("F"), "BLOCKED", id="broken"),
        pytest.param(Script("F", "PF"), "BLOCKED", id="flaky before, broken now"),
        pytest.param(Script("F", change_alone="P"), "BLOCKED", id="broken only among the others"),
        pytest.param(Script("F", base_alone="F"), "BLOCKED", id="needs the others, and is broken"),
        pytest.param(Script("F", "F", base_locked_seed="P"), "BLOCKED", id="broken under every seed"),
        pytest.param(Script("F", change_locked_seed="P"), "BLOCKED", id="made to depend on the seed"),
        pytest.param(Script("FP"), "READY", id="made flaky"),
        pytest.param(Script(ONCE), "READY", id="failed once"),
        pytest.param(Script("FP", RARELY, change_alone="PFFFFFFFFF"), "READY", id="made much worse"),
        pytest.param(Script("FP", RARELY, change_alone="P---------"), "BLOCKED", id="made to crash"),
        pytest.param(Script("F", "PF", change_alone="PF"), "READY", id="flaky, and broken among the others"),
        pytest.param(Script("FP", base_alone="P-"), "READY", id="no result is no excuse"),
        pytest.param(
            Script("FP", base_alone="F", change_alone="F"), "BLOCKED", id="needs the others, and made flaky"
        ),
    ],
)
def test_the_change_is_at_fault_and_only_chance_can_be_approved(script, approved):
    played = Played(suite(script))
    assert (played.verdict, played.rules, played.excuses) == ("BLOCKED", {"test-failed"}, set())
    assert played.approved == approved


def test_a_plain_bug_costs_one_look_at_each_side():
    assert [run.request.side for run in Played(suite(Script("F"))).lab.runs[1:]] == [Side.CHANGE, Side.BASE]


@pytest.mark.parametrize("outcome", "FS-")
def test_a_test_that_the_base_no_longer_passes_says_nothing(outcome):
    played = Played(suite(Script(outcome, outcome)))
    assert (played.verdict, played.approved, played.rules) == ("INVALID", "INVALID", {"baseline-outdated"})


@pytest.mark.parametrize("outcome", "S-X")
def test_a_test_that_only_the_change_loses_needs_approval(outcome):
    played = Played(suite(Script(outcome)))
    assert (played.verdict, played.approved, played.rules) == ("BLOCKED", "READY", {"test-not-run"})


def test_a_skip_that_the_hash_seed_decides_is_excused():
    played = Played(suite(Script("S", "S", change_locked_seed="P", base_locked_seed="P")))
    assert (played.verdict, played.excuses) == ("READY", {excuses.DependsOnHashSeed})


def test_a_test_that_trips_over_its_own_leftovers_is_not_flaky():
    class OncePerTree(PlaybackLab):
        def _run(self, request):
            run = super()._run(request)
            return replace(
                run, sessions=[run.session, *[Session((result(TEST, "failed"),))] * (len(run.sessions) - 1)]
            )

    scripted, lab = suite(Script(ONCE)), OncePerTree()
    assert Played(scripted, lab=lab).rules == {"test-failed"}


def test_a_flaky_subtest_does_not_excuse_its_sibling():
    scripts = {
        TEST: Script(),
        f"{TEST} / subtest[1]": Script("F"),
        f"{TEST} / subtest[2]": Script("FP", "PF"),
    }
    failed = [
        finding.test for finding in Played(ScriptedSuite(scripts)).findings if finding.rule == "test-failed"
    ]
    assert failed == [f"{TEST} / subtest[1]"]


@pytest.mark.parametrize(("base", "rule"), [("F", "baseline-outdated"), ("P", "test-failed")])
def test_many_failures_are_tried_only_on_the_base(base, rule):
    played = Played(ScriptedSuite({f"{TEST}_{n}": Script("F", base) for n in range(retry.MOST_REPEATED + 1)}))
    assert played.rules == {rule} and {run.request.side for run in played.lab.runs[1:]} == {Side.BASE}


def test_a_failure_in_a_run_made_for_another_test_counts():
    played = Played(ScriptedSuite({TEST: Script("FP", "PF"), STEADY: Script("PF", change_alone="P")}))
    assert [finding.test for finding in played.findings if finding.severity == "block"] == [STEADY]


def test_asking_again_forgets_no_failure():
    first = Played(suite(Script("F")))
    again = Played(suite(Script()), after=[first])
    assert (again.verdict, again.approved) == ("BLOCKED", "READY")
    assert "earlier verification" in again.findings[0].message
    assert Played(suite(Script()), after=[again]).verdict == "BLOCKED"


def test_a_failure_that_repeats_stays_beyond_approval():
    assert Played(suite(Script("F")), after=[Played(suite(Script("F")))]).approved == "BLOCKED"


def test_a_failure_of_the_base_in_another_verification_counts_towards_the_excuse():
    other = Played(suite(Script(ONCE, RARELY)))
    other.history = other.history.of_the_base()
    assert Played(suite(Script(ONCE)), after=[other]).excuses == {excuses.Flaky}
    assert len(Played(suite(Script()), after=[other]).lab.runs) == 1


def test_asking_again_does_not_wash_out_a_test_that_was_made_worse():
    worse = Played(suite(Script("FP", RARELY, change_alone="PFFFFFFFFF")))
    lucky = Script("P", RARELY, change_alone="PPPFF")
    assert Played(suite(lucky), after=[worse]).verdict == "BLOCKED"


def in_runs(purpose=Purpose.VERDICT, side=Side.CHANGE, tests=None, **fields):
    def alter(request, session):
        applies = (
            purpose in (None, request.purpose)
            and side in (None, request.side)
            and tests in (None, request.tests)
        )
        return replace(session, **fields) if applies else session

    return alter


@pytest.mark.parametrize(("by_limit", "later"), [(False, "BLOCKED"), (True, "READY")])
def test_a_crash_is_remembered_and_a_limit_is_not(by_limit, later):
    crashed = Played(
        suite(Script()), alter=in_runs(interruption=Interruption("it ended", TEST, by_limit=by_limit))
    )
    assert (crashed.rules, crashed.approved) == ({"run-incomplete"}, "BLOCKED")
    assert Played(suite(Script()), after=[crashed]).verdict == later


@pytest.mark.parametrize("named", [TEST, f"{TEST}[1]"])
def test_quarantine_excuses_the_failure_of_that_test_alone(named):
    quarantine = [Quarantine(named)]
    scripts = {STEADY: Script(), f"{TEST}[1]": Script("F")}
    played = Played(ScriptedSuite(scripts), quarantine=quarantine)
    assert (played.verdict, played.excuses, len(played.lab.runs)) == ("READY", {excuses.Quarantined}, 1)
    assert (
        Played(ScriptedSuite(scripts | {f"{TEST}_too": Script("F")}), quarantine=quarantine).verdict
        == "BLOCKED"
    )
    assert (
        Played(ScriptedSuite(scripts | {f"{TEST}[1]": Script("S")}), quarantine=quarantine).verdict
        == "BLOCKED"
    )


def test_quarantine_holds_through_its_last_day():
    entry = Quarantine(TEST, datetime.date(2030, 5, 1))
    assert entry.holds_on(datetime.date(2030, 5, 1)) and not entry.holds_on(datetime.date(2030, 5, 2))


def test_a_suite_that_passes_only_by_quarantine_shows_nothing():
    assert Played(ScriptedSuite({TEST: Script("F")}), quarantine=[Quarantine(TEST)]).verdict == "INVALID"


def test_a_failure_in_a_shard_is_excused_only_if_the_base_needs_the_others_too():
    played = Played(suite(Script(change_alone="F", base_alone="F")), may_split=True)
    assert (played.verdict, played.excuses, played.tally.passed) == ("READY", {excuses.NeedsEarlierTests}, 2)
    assert Played(suite(Script(change_alone=ONCE)), may_split=True).verdict == "BLOCKED"


@pytest.mark.parametrize(("side", "verdict"), [(Side.CHANGE, "BLOCKED"), (None, "READY")])
def test_a_whole_run_does_not_erase_a_shards_crash(side, verdict):
    def alter(request, session):
        crashes = request.selection.shard == range(1, 2) and side in (None, request.side)
        return Session((), interruption=Interruption("it ended", TEST)) if crashes else session

    played = Played(suite(Script()), alter=alter, may_split=True)
    assert played.verdict == verdict and any(run.request.selection.is_whole for run in played.lab.runs)


def test_a_hook_stops_at_a_failure_that_holds():
    played = Played(suite(Script("F")), may_stop=True)
    assert (played.verdict, played.examination.stopped_early, len(played.lab.runs)) == ("BLOCKED", True, 3)


@pytest.mark.parametrize(("base", "verdict"), [("P", "BLOCKED"), ("PF", "READY")])
def test_a_hook_keeps_a_failure_that_does_not_repeat(base, verdict):
    played = Played(suite(Script(ONCE, base)), may_stop=True)
    assert (played.verdict, played.examination.stopped_early) == (verdict, False)


@pytest.mark.parametrize(("own", "approved"), [("P", "READY"), ("-", "READY"), ("F", "BLOCKED")])
def test_a_locked_failure_can_be_approved_only_if_the_changes_version_does_not_fail(own, approved):
    played = Played(suite(Script("F", own=own), edited=True))
    assert (played.verdict, played.approved) == ("BLOCKED", approved)


def test_a_new_test_that_fails_is_not_retried_and_cannot_be_approved():
    played = Played(suite(Script("-", "-", own="F", at_locking="-"), edited=True))
    assert (played.rules, played.approved, len(played.lab.runs)) == ({"own-test-failed"}, "BLOCKED", 2)


@pytest.mark.parametrize(("edited", "verdict"), [(True, "READY"), (False, "BLOCKED")])
def test_a_mended_expected_failure_needs_its_mark_removed(edited, verdict):
    assert Played(suite(Script("F", "X", own="P", at_locking="X"), edited=edited)).verdict == verdict


@pytest.mark.parametrize(("base_plain", "verdict"), [("F", "READY"), ("P", "BLOCKED")])
def test_a_failure_under_the_projects_workers_is_held_against_the_same_run_of_the_base(base_plain, verdict):
    assert Played(suite(Script(plain="F", base_plain=base_plain), plain=True)).verdict == verdict


def test_a_case_that_is_paired_by_its_shape_shows_in_the_evidence():
    scripts = {STEADY: Script(), f"{TEST}[1.0]": Script("-"), f"{TEST}[1.1]": Script(at_locking="-")}
    played = Played(ScriptedSuite(scripts))
    assert (played.verdict, played.excusals) == (
        "READY",
        [excuses.Excusal(f"{TEST}[1.0]", excuses.Relabelled(f"{TEST}[1.1]"))],
    )


LEAK = (SessionFailure("teardown", "AssertionError"),)


@pytest.mark.parametrize(("side", "verdict"), [(Side.CHANGE, "BLOCKED"), (None, "READY")])
def test_a_failing_teardown_is_held_against_the_same_run_of_the_base(side, verdict):
    assert Played(suite(Script()), alter=in_runs(None, side, failures=LEAK)).verdict == verdict


@pytest.mark.parametrize(("shared", "found"), [(True, {"session-failed"}), (False, set())])
def test_quarantine_covers_the_tests_own_teardown_and_no_other(shared, found):
    leak = in_runs(failures=(replace(LEAK[0], test=TEST, shared=shared),))
    assert Played(suite(Script("F")), alter=leak, quarantine=[Quarantine(TEST)]).rules == found


class WithSentinel(Reporting):
    needs = frozenset({Ability.RUN})

    def prepare(self, suite):
        return Probes(sentinel=Sentinel("mark", TEST, "t.py", ""))


@pytest.mark.parametrize(
    ("without_it", "verdict"),
    [
        ({}, "READY"),
        ({"failures": LEAK}, "BLOCKED"),
        ({"interruption": Interruption("it was killed")}, "BLOCKED"),
    ],
)
def test_a_teardown_that_the_sentinel_upsets_on_both_sides_hides_nothing(without_it, verdict):
    def alter(request, session):
        if request.probes.sentinel:
            return replace(session, failures=LEAK, sentinel="failed")
        return replace(session, **without_it) if request.side is Side.CHANGE else session

    assert Played(suite(Script()), alter=alter, checks=[WithSentinel()]).verdict == verdict


@pytest.mark.parametrize("script", [Script("FP", "PF"), Script("S", "S"), Script("-", "-"), Script("X")])
def test_nothing_excuses_a_tasks_test(script):
    played = Played(suite(script, task_rule=rules.ACCEPTANCE_FAILED), quarantine=[Quarantine(TEST)])
    assert (played.rules, played.approved, len(played.lab.runs)) == ({"acceptance-failed"}, "BLOCKED", 1)


def test_a_tasks_failure_is_remembered_too():
    first = Played(suite(Script("F"), task_rule=rules.ACCEPTANCE_FAILED))
    assert Played(suite(Script(), task_rule=rules.ACCEPTANCE_FAILED), after=[first]).rules == {
        "acceptance-failed"
    }


def test_slow_tests_get_fewer_rounds_by_their_time_at_locking():
    def base_rounds(seconds):
        scripted = suite(Script(ONCE))
        results = tuple(replace(each, seconds=seconds) for each in scripted.baseline.results)
        scripted.baseline = replace(scripted.baseline, results=results)
        return sum(
            run.request.side is Side.BASE and run.request.tests is Tests.LOCKED
            for run in Played(scripted).lab.runs
        )

    assert (base_rounds(0.1), base_rounds(60)) == (1 + retry.MOST_ROUNDS, 1 + retry.FEWEST_ROUNDS)


def test_a_pass_beside_the_test_that_it_needs_does_not_make_the_base_flaky():
    def needs_the_other(request, session):
        alone = len(request.selection.tests or ()) == 1
        return Session((result(TEST, "failed"),)) if alone else session

    both_broken = Played(ScriptedSuite({STEADY: Script("F"), TEST: Script("F")}), alter=needs_the_other)
    both_broken.history = both_broken.history.of_the_base()
    assert Played(suite(Script("FP")), alter=needs_the_other, after=[both_broken]).rules == {"test-failed"}


@pytest.mark.parametrize(("failing_runs", "verdict"), [(0, "READY"), (4, "BLOCKED")])
def test_one_lucky_run_does_not_outweigh_the_failures_among_the_others(failing_runs, verdict):
    def played(change):
        script = Script(change, change_alone="P", base_alone="PPPPF" + "P" * 18)
        return Played(suite(script), after=earlier)

    earlier = []
    for _ in range(failing_runs):
        earlier.append(played("F"))
    assert played("FP").verdict == verdict


def test_another_hash_seed_does_not_excuse_an_earlier_failure():
    unlucky_seed = suite(Script("F", "F", change_locked_seed="P", base_locked_seed="P"))
    assert Played(unlucky_seed, after=[Played(suite(Script("F")))]).rules == {"test-failed"}


@pytest.mark.parametrize(
    ("script", "manner"),
    [(Script("FP", "PF"), {}), (Script(change_alone="F", base_alone="F"), {"may_split": True})],
    ids=["flaky", "needs the others"],
)
def test_a_crash_in_a_whole_retry_counts(script, manner):
    def alter(request, session):
        crashes = (
            request.purpose is Purpose.RETRY and request.side is Side.CHANGE and request.selection.is_whole
        )
        return replace(session, interruption=Interruption("it was killed")) if crashes else session

    assert Played(suite(script), alter=alter, **manner).rules == {"run-incomplete"}


def test_a_failure_in_a_shard_that_the_base_passes_is_not_excused():
    def alter(request, session):
        is_control = request.side is Side.BASE and request.selection.shard is not None
        return Session((result(TEST),)) if is_control else session

    played = Played(suite(Script(change_alone="F", base_alone="F")), alter=alter, may_split=True)
    assert played.rules == {"test-failed"}


@pytest.mark.parametrize(
    ("base", "locked_seed", "verdict"), [("F", "P", "READY"), ("F", "F", "INVALID"), ("P", "P", "BLOCKED")]
)
def test_a_failure_only_among_the_others_is_held_against_the_whole_base(base, locked_seed, verdict):
    script = Script("F", base, "P", "P", change_locked_seed=locked_seed, base_locked_seed=locked_seed)
    assert Played(suite(script)).verdict == verdict


@pytest.mark.parametrize(("subtest", "found"), [("-P", set()), ("-", {"test-not-run"})])
def test_a_flaky_test_excuses_only_a_subtest_that_it_still_reaches(subtest, found):
    scripts = {
        STEADY: Script(),
        TEST: Script("FP", "PF", "FP"),
        f"{TEST} / subtest[x]": Script(subtest, "P", "P"),
    }
    assert Played(ScriptedSuite(scripts)).rules == found


@pytest.mark.parametrize(
    ("outcome", "alter"), [("S", None), ("-", None), ("P", in_runs(contradictions=("a second result",)))]
)
def test_a_lost_test_and_a_forged_result_are_remembered(outcome, alter):
    again = Played(suite(Script()), after=[Played(suite(Script(outcome)), alter=alter)])
    assert (again.verdict, again.approved) == ("BLOCKED", "READY")


def test_a_renamed_red_test_does_not_cost_a_plain_run_its_control():
    class Renaming(Reporting):
        needs = frozenset({Ability.RUN})

        def run(self, change, first, lab):
            return CheckResult(renamed={f"{TEST}_anew": result(TEST).test})

    scripts = {
        STEADY: Script(),
        TEST: Script("F", "F", own="-", at_locking="F"),
        f"{TEST}_anew": Script("-", "-", own="F", at_locking="-"),
    }
    floor = in_runs(None, None, Tests.PLAIN, failures=(SessionFailure("status", "1"),))
    played = Played(ScriptedSuite(scripts, edited=True, plain=True), alter=floor, checks=[Renaming()])
    assert played.verdict == "READY"


def test_a_hash_seed_that_fails_the_base_does_not_make_it_flaky():
    first = Played(suite(Script("F", "F", "P", "P", change_locked_seed="F", base_locked_seed="P")))
    assert Played(suite(Script()), after=[first]).rules == {"test-failed"}


def test_a_failure_is_not_remembered_if_the_base_ran_out_of_time_to_excuse_it():
    def by_seed():
        return suite(Script("F", "F", change_locked_seed="P", base_locked_seed="P"))

    limit = in_runs(None, Side.BASE, results=(), interruption=Interruption("it was slow", by_limit=True))
    busy = Played(by_seed(), alter=limit)
    assert (busy.verdict, Played(by_seed(), after=[busy]).verdict) == ("BLOCKED", "READY")
