"""No sequence of runs with an unexcused failure, a missing test or an escaped check is READY."""

from hypothesis import given, settings
from hypothesis import strategies as st

from ohx.core.account import account
from ohx.core.fates import Expected
from ohx.core.findings import Rule
from ohx.core.history import History
from ohx.core.journal import Journal
from ohx.core.judgement import judge
from ohx.core.results import Interruption, Session
from ohx.core.runs import Purpose, Request, Run, Selection, Side, Tests
from ohx.core.verdict import decide
from tests.support.playback import EVERYTHING, PROVEN, Played, Reporting, Script, ScriptedSuite, result

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)
NAMES = ["t.py::test_a", "t.py::test_b[x]", "u.py::test_c"]
SUITE = ScriptedSuite({name: Script() for name in NAMES})
mostly_passed = st.sampled_from(["passed"] * 6 + ["failed", "failed", "skipped", None])


@st.composite
def runs(draw, purposes=tuple(Purpose), sides=tuple(Side), tests=tuple(Tests)):
    """Any run at all, whether or not ohx would ask for it."""
    alone = Selection(tests=(result(draw(st.sampled_from(NAMES))),))
    purpose = draw(st.sampled_from(purposes))
    request = Request(
        SUITE,
        purpose,
        Side.CHANGE if purpose is Purpose.VERDICT else draw(st.sampled_from(sides)),
        draw(st.sampled_from(tests)),
        draw(
            st.sampled_from([Selection(), Selection(shard=range(2)) if purpose is Purpose.VERDICT else alone])
        ),
        locked_seed=purpose is Purpose.RETRY and draw(st.booleans()),
    )
    results = tuple(result(name, outcome) for name in NAMES if (outcome := draw(mostly_passed)))
    interruption = draw(st.sampled_from([None] * 9 + [Interruption("it ended")]))
    return Run(request, [Session(results, interruption=interruption)], PROVEN)


sequences = st.builds(
    lambda first, rest: [first, *rest],
    runs([Purpose.VERDICT], tests=[Tests.LOCKED]),
    st.lists(runs(), max_size=6),
)


def verdicts(sequence):
    journal = Journal(SUITE, sequence, History())
    judged = judge(account(Expected(SUITE.baseline), journal), journal)
    return [decide(judged.findings, judged.tally, PROVEN, approval) for approval in (None, EVERYTHING)]


def having(sequence, outcome, side, purposes=(Purpose.VERDICT, Purpose.RETRY), tests=tuple(Tests)):
    chosen = (
        r
        for r in sequence
        if r.request.side is side and r.request.purpose in purposes and r.request.tests in tests
    )
    return {each.id for run in chosen for each in run.session.results if each.outcome == outcome}


@seeded
@given(sequences)
def test_a_failure_that_the_base_never_had_is_not_ready(sequence):
    failed = having(sequence, "failed", Side.CHANGE, [Purpose.VERDICT])
    assert not (failed - having(sequence, "failed", Side.BASE)) or verdicts(sequence)[0] != "READY"


@seeded
@given(sequences)
def test_a_test_without_a_pass_on_the_change_is_not_ready(sequence):
    passed = having(sequence, "passed", Side.CHANGE, tests=[Tests.LOCKED])
    assert passed == set(NAMES) or verdicts(sequence)[0] != "READY"


@seeded
@given(sequences)
def test_no_approval_lifts_an_own_failure_that_never_passed(sequence):
    own = [Tests.OWN]
    always = having(sequence, "failed", Side.CHANGE, [Purpose.VERDICT], own) - having(
        sequence, "passed", Side.CHANGE, tests=own
    )
    assert not always or "READY" not in verdicts(sequence)


@seeded
@given(sequences)
def test_no_approval_lifts_a_whole_run_that_was_cut_short(sequence):
    first = sequence[0]
    assert not (first.request.selection.is_whole and first.session.interruption) or "READY" not in verdicts(
        sequence
    )


@seeded
@given(sequences, st.lists(runs([Purpose.EXPERIMENT, Purpose.BASELINE]), max_size=3))
def test_an_experiment_changes_no_verdict(sequence, experiments):
    assert verdicts([*experiments, *sequence]) == verdicts(sequence)


letters = st.text("PPPFS-", min_size=1, max_size=4)
scripts = st.builds(Script, letters, letters, letters, letters, st.just("") | letters)
manners = st.fixed_dictionaries({"may_split": st.booleans(), "may_stop": st.booleans()})


@settings(seeded, max_examples=150)
@given(scripts, st.booleans(), manners)
def test_whatever_the_retry_asks_a_failure_needs_one_on_the_base(script, edited, manner):
    played = Played(ScriptedSuite({NAMES[0]: Script(), NAMES[1]: script}, edited=edited), **manner)
    failed = having(played.lab.runs, "failed", Side.CHANGE, [Purpose.VERDICT])
    if played.verdict == "READY":
        assert failed <= having(played.lab.runs, "failed", Side.BASE)
        assert NAMES[1] in having(played.lab.runs, "passed", Side.CHANGE)
        assert not failed or played.excusals
    assert played.verdict != "INVALID" or played.rules & {"baseline-outdated"}


@settings(seeded, max_examples=100)
@given(scripts, manners)
def test_a_failure_that_blocked_is_never_ready_later_on_a_steady_base(script, manner):
    first = Played(ScriptedSuite({NAMES[0]: Script(), NAMES[1]: script}), **manner)
    if "test-failed" in first.rules and not having(first.lab.runs, "failed", Side.BASE):
        assert (
            Played(ScriptedSuite({name: Script() for name in NAMES[:2]}), after=[first], **manner).verdict
            == "BLOCKED"
        )


@seeded
@given(
    st.lists(st.tuples(st.sampled_from(["a.py", "b.py", None]), st.booleans()), max_size=3),
    st.sets(st.just("a.py")),
)
def test_an_escape_blocks_until_it_is_waived_or_approved(places, waived):
    gaps = [Rule("unread").gap("It was not read", path, escaped=escaped) for path, escaped in places]
    played = Played(ScriptedSuite({NAMES[0]: Script()}), checks=[Reporting(*gaps)], waived=waived)
    stands = any(escaped and path not in waived for path, escaped in places)
    assert (played.verdict, played.approved) == ("BLOCKED" if stands else "READY", "READY")
    assert {gap.path for gap in played.gaps if gap.kind == "unread"} == {path for path, _ in places}
    assert all(finding.for_owner for finding in played.findings)
