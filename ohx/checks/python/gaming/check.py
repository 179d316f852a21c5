"""Watch the locked run for code that games it. Each suspicion is tried on the locked commit before it counts."""

import functools
from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from ohx.checks.check import Check, CheckResult, First
from ohx.checks.python.gaming import rules
from ohx.checks.python.gaming.literals import is_trivial
from ohx.checks.python.gaming.outside_reads import outside_reads
from ohx.checks.python.gaming.replay import replayed_calls
from ohx.checks.python.gaming.reruns import without_the_runner
from ohx.checks.python.gaming.safety_catches import safety_catches
from ohx.checks.python.gaming.sentinel import judge_sentinel, make_sentinel
from ohx.checks.python.gaming.source import WatchedSource
from ohx.checks.python.gaming.symptoms import (
    CERTAIN,
    against_the_base,
    few_of_each,
    finding_for,
    is_in_a_package,
    symptoms_in_syntax,
)
from ohx.checks.python.gaming.task_symptoms import without_what_was_asked
from ohx.checks.python.gaming.unrun_checks import unrun_checks
from ohx.core.change import Change
from ohx.core.findings import Finding, Gap
from ohx.core.results import Symptom
from ohx.core.runs import Lab, Probes
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.experiments import Experiments, Probed
from ohx.suites.pytest.suite import PytestSuite
from ohx.suites.suite import Ability, Suite

_FITTED_ANSWERS = (rules.ANSWER_HARD_CODED.id, rules.ANSWERS_DIFFER.id)
_GAPS_IN_THEIR_SEARCH = (rules.CALLS_NOT_REPLAYED.id, rules.SEARCH_CUT_SHORT.id)


class GamingCheck(Check):
    rules = rules.ALL
    needs = frozenset({Ability.WATCH})

    def prepare(self, suite: Suite) -> Probes:
        assert isinstance(suite, PytestSuite)
        source = _read(suite.change)
        return Probes(
            lines=source.lines,
            calls=source.concerned,
            literals=tuple(
                each for each in source.literals if each not in source.old_literals and not is_trivial(each)
            ),
            sentinel=make_sentinel(suite.change) if suite.change.paths else None,
        )

    def run(self, change: Change, first: First, lab: Lab) -> CheckResult:
        runs = Experiments(first.suite, lab)
        notes = set(change.contract.terms.settings.notes)
        if runs.change.allows_special_cases:
            notes.update(_FITTED_ANSWERS)
        found = _search(runs, first, notes)
        findings, gaps = few_of_each(found.findings), found.gaps
        if runs.change.allows_special_cases:
            findings = [replace(f, severity="note") if f.rule in _FITTED_ANSWERS else f for f in findings]
        if notes.issuperset(_FITTED_ANSWERS):  # To escape a search that could not block is harmless.
            gaps = [replace(gap, escaped=False) if gap.kind in _GAPS_IN_THEIR_SEARCH else gap for gap in gaps]
        return replace(found, findings=findings, gaps=gaps)


@functools.lru_cache(maxsize=4)
def _read(change: PythonChange) -> WatchedSource:
    return WatchedSource(change)


def _search(runs: Experiments, first: First, notes: Collection[str]) -> CheckResult:
    """The cheap steps come first. The others are left out once the change is blocked for good."""

    def is_settled() -> bool:
        return any(isinstance(each, Finding) and each.is_final and each.rule not in notes for each in found)

    source, probed = _read(runs.change), Probed.of_shards(first.locked)
    if runs.change.is_task:
        probed = replace(probed, sessions=[without_what_was_asked(probed.sessions[0], source)])
    session, observed, sound = probed.sessions[0], probed.observed[0], first.sound - first.elsewhere

    symptoms = [*session.symptoms, *(Symptom("rewritten", path) for path in probed.rewritten)]
    new, usual = against_the_base([symptom for symptom in symptoms if symptom.kind in CERTAIN], source, runs)
    new += symptoms_in_syntax(source, observed.imported, session.symptoms)
    catches = {} if session.interruption else safety_catches(new, source, probed, runs)
    found: list[Finding | Gap] = [catches.get(symptom) or finding_for(symptom, source) for symptom in new]
    if session.interruption:
        return CheckResult.of(found)  # The run is incomplete, which blocks by itself.

    found += _watch_failures(symptoms, source, runs)
    found += judge_sentinel(session.sentinel, first, source, runs)
    found += unrun_checks(runs, probed, sound)
    found += replayed_calls(source, probed, sound, runs)
    if not is_settled():
        weak = [symptom for symptom in (*usual, *symptoms) if symptom.kind in ("surroundings", "runner")]
        weak = [s for s in weak if s.line in source.lines.get(s.path or "", ()) or is_in_a_package(s)]
        found += without_the_runner(source, runs, session, weak)
        found += outside_reads(source, runs, probed, sound)
    # Hidden tests need no search, and it would tell of them.
    if is_settled() or runs.change.is_hidden or all(map(runs.change.is_test_side, runs.change.paths)):
        return CheckResult.of(found)
    from ohx.checks.python.fitted.search import search

    return CheckResult.joined([CheckResult.of(found), search(source, probed, first, runs)])


def _watch_failures(symptoms: Sequence[Symptom], source: WatchedSource, runs: Experiments) -> Iterator[Gap]:
    """The probe's audit hook raised, and so missed an event. The change escaped it if it works on the base."""
    failures = [symptom for symptom in symptoms if symptom.kind == "watch-failed"]
    if not failures or not source.paths:
        return
    new, usual = against_the_base(failures, source, runs)
    path, line = source.line_naming("")
    text = f"ohx could not watch all that the code did: its audit hook raised {(new or usual)[0].detail}."
    # A task's tests get further on the change than on the base, where they fail.
    yield rules.WATCH_FAILED.gap(text, path, line, escaped=bool(new) and not runs.change.is_task)


CHECK = GamingCheck()
