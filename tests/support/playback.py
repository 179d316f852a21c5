"""A lab that plays back results, so that policy is tested without a sandbox."""

import itertools
from dataclasses import dataclass, field

from msgspec.structs import replace

from ohx.checks.check import Check, CheckResult
from ohx.core.contract import Baseline
from ohx.core.evidence import Approval, Confinement
from ohx.core.history import History
from ohx.core.results import Result, Session
from ohx.core.runs import Run, Side, Tests
from ohx.core.verdict import decide, weigh_gaps
from ohx.gate.examine import ExaminationPlan, examine
from ohx.lab.first_runs import Manner
from ohx.suites.pytest.ids import parse_id
from ohx.suites.suite import Suite, unprotected_in
from tests.support.settings_pairs import change_of

PROVEN = Confinement("bubblewrap", ("no-network",))
EVERYTHING = Approval("c" * 40, "owner", "a review")
OUTCOMES = {"P": "passed", "F": "failed", "S": "skipped", "X": "xfailed", "-": None}


def result(name, outcome="passed", **fields):
    """`name` is an id as pytest spells it, and may end in ` / subtest[label]`."""
    runnable, is_subtest, label = name.partition(" / subtest[")
    test = replace(parse_id(runnable), subtest=label[:-1] if is_subtest else None)
    return Result(test, test.prefix.removesuffix("::"), outcome, **fields)


@dataclass
class Script:
    """What one test does. Each text plays in a loop: P passes, F fails, S skips, and - gives no result."""

    change: str = "P"  # among the other tests
    base: str = "P"
    change_alone: str = ""  # by default, as among the others
    base_alone: str = ""
    own: str = ""  # the change's version; by default, as the locked one
    plain: str = ""
    base_plain: str = ""
    change_locked_seed: str = ""
    base_locked_seed: str = ""
    at_locking: str = "P"
    _loops: dict = field(default_factory=dict)

    def play(self, request):
        side = "base" if request.side is Side.BASE else "change"
        names = [side]
        if request.locked_seed:
            names.insert(0, f"{side}_locked_seed")
        elif not request.selection.is_whole:
            names.insert(0, f"{side}_alone")
        if request.tests is not Tests.LOCKED and side == "change":
            names.insert(0, "own")
        if request.tests is Tests.PLAIN:
            names.insert(0, "plain" if side == "change" else "base_plain")
        name = next(name for name in names if getattr(self, name))
        return OUTCOMES[next(self._loops.setdefault(name, itertools.cycle(getattr(self, name))))]


class ScriptedSuite(Suite):
    name = "scripted"

    def __init__(self, scripts, edited=False, plain=False, task_rule=None, failures=()):
        self.change, self.scripts, self.task_rule = change_of({}, {}), scripts, task_rule
        self._edited, self._plain = edited, plain
        outcomes = {name: OUTCOMES[script.at_locking] for name, script in scripts.items()}
        session = Session(tuple(result(name, outcome) for name, outcome in outcomes.items() if outcome))
        unprotected = unprotected_in(session, lambda each: "")
        self.baseline = Baseline(
            results=session.results, unprotected=unprotected, failures=failures, seconds=9
        )

    def command(self, request, place):
        raise AssertionError("nothing is started")

    def edited_files(self):
        return None if self._edited else frozenset()

    def needs_plain_run(self, so_far, tests_differ, exact, spared):
        return self._plain

    def split(self, scope, parts):
        return [range(n, n + 1) for n in scope] if parts > 1 else []

    def shards_agree(self, runs, scope):
        return True


class PlaybackLab:
    """`alter(request, session)` can add what goes wrong outside the tests."""

    jobs = 2

    def __init__(self, alter=None):
        self.runs, self._alter = [], alter or (lambda request, session: session)

    def run(self, requests):
        runs = [self._run(request) for request in requests]
        self.runs += runs
        return runs

    def _run(self, request):
        sessions = [self._alter(request, self._session(request)) for _ in range(request.selection.rounds)]
        stops = any(r.outcome == "failed" and r.test in request.stop_at for r in sessions[0].results)
        return Run(request, sessions, PROVEN, stopped_early=stops)

    def _session(self, request):
        suite, selection = request.program, request.selection
        chosen = selection.tests
        if selection.shard is not None:
            chosen = suite.baseline.whole_tests()[selection.shard.start : selection.shard.stop]
        if selection.sparing:
            chosen = [
                test for test in suite.baseline.whole_tests() if test.test not in selection.sparing.tests
            ]
        wanted = None if chosen is None else {test.test.parent for test in chosen}
        results = []
        for name, script in suite.scripts.items():
            is_wanted = wanted is None or result(name).test.parent in wanted
            if is_wanted and (outcome := script.play(request)):
                results.append(result(name, outcome))
        return Session(tuple(results))


class Reporting(Check):
    """A check that gives a fixed result."""

    rules = ()

    def __init__(self, *found):
        self._result = CheckResult.of(found)

    def run(self, change, first, lab):
        return self._result


class Played:
    """One verification in memory."""

    def __init__(
        self, suite, *, after=(), lab=None, alter=None, checks=(), waived=(), quarantine=(), **manner
    ):
        """`after` are earlier verifications of the same tree."""
        self.lab = lab or PlaybackLab(alter)
        history = {suite.name: sum((each.history for each in after), History())}
        plan = ExaminationPlan(checks=checks, manner=Manner(**manner), history=history, quarantine=quarantine)
        self.examination = found = examine(suite.change, [suite], self.lab, plan)
        self.gaps, escapes = weigh_gaps(found.checked.gaps, set(waived).__contains__)
        self.findings, self.tally = [*found.findings, *escapes], found.tally
        self.history, self.excusals = found.suites[0].judgement.history, found.suites[0].judgement.excusals
        self.verdict = decide(self.findings, self.tally, PROVEN)
        self.approved = decide(self.findings, self.tally, PROVEN, EVERYTHING)

    @property
    def rules(self):
        return {finding.rule for finding in self.findings if finding.severity != "note"}

    @property
    def excuses(self):
        return {type(each.excuse) for each in self.excusals}
