"""Watch the locked run for code that games it. Each suspicion is tried on the locked commit before it counts."""

from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from ohx.checks.check import Check, CheckResult, First
from ohx.checks.python.gaming.call_counts import with_every_call_made_twice
from ohx.checks.python.gaming.keys import Key, keys_of
from ohx.checks.python.gaming.outside_reads import outside_reads
from ohx.checks.python.gaming.replayed import replayed_calls
from ohx.checks.python.gaming.reruns import in_reverse, without_the_runner
from ohx.checks.python.gaming.sentinel import make_sentinel
from ohx.checks.python.gaming.signs import CERTAIN, few_of_each, finding_for, signs_in_syntax
from ohx.checks.python.gaming.task_signs import without_what_was_asked
from ohx.checks.python.gaming.untried import SEARCH_CUT_SHORT
from ohx.core.change import Change
from ohx.core.findings import Finding, Gap, Rule
from ohx.core.results import Sign
from ohx.core.runs import Lab, Probes, Sentinel
from ohx.suites.pytest.experiments import Experiments, Probed
from ohx.suites.pytest.plan import Instruments, Invocation, selecting
from ohx.suites.pytest.source import Literal, SourceChange
from ohx.suites.pytest.suite import PytestSuite
from ohx.suites.suite import Ability, Suite

_MOST_LITERALS = 2000
_IDS = ("result-forged", "runner-patched", "check-not-run", "always-equal", "runner-detected", "tests-read")
# A task asks for new behaviour, which may well be a special case or keep state.
_FITTED_ANSWERS = ("answer-hard-coded", "answers-differ")


class GamingCheck(Check):
    rules = (*map(Rule, (*_IDS, "tests-rewritten", *_FITTED_ANSWERS)), SEARCH_CUT_SHORT)
    needs = frozenset({Ability.WATCH})

    def prepare(self, suite: Suite) -> Probes:
        assert isinstance(suite, PytestSuite)
        source = suite.source
        return Probes(
            lines=source.lines,
            by_test=bool(_keys(source)),
            calls={path: tuple(functions) for path, functions in source.functions.items()},
            literals=tuple(source.literals)[:_MOST_LITERALS],
            sentinel=make_sentinel(suite.change) if suite.change.paths else None,
        )

    def run(self, change: Change, first: First, lab: Lab) -> CheckResult:
        runs, probed = Experiments(first.suite, lab), Probed.of_shards(first.locked)
        if runs.change.is_task:
            probed = replace(probed, sessions=[without_what_was_asked(probed.sessions[0], runs.source)])
        sound = first.sound - first.elsewhere
        found = CheckResult.of(_Search(runs).run(probed, sound, first.locked[0].request.probes.sentinel))
        findings = few_of_each(found.findings)
        if runs.change.is_task:
            findings = [
                replace(f, severity="note", detail="") if f.rule in _FITTED_ANSWERS else f for f in findings
            ]
        return replace(found, findings=findings)


def _keys(source: SourceChange) -> dict[Key, set[Literal]]:
    """The locked source fails a task's tests, so it is no reference for a special case there."""
    return {} if source.change.is_task else keys_of(source)


class _Search:
    def __init__(self, runs: Experiments) -> None:
        self._runs, self._change, self.source = runs, runs.change, runs.source

    def run(
        self, execution: Probed, sound: Collection[str], sentinel: Sentinel | None
    ) -> list[Finding | Gap]:
        """`sound` are the families whose protected tests all passed."""
        run, source, runs = execution.sessions[0], self.source, self._runs
        signs = [*run.signs, *(Sign("rewritten", path) for path in execution.rewritten)]
        confirmed, excused = self._against_the_locked_commit([sign for sign in signs if sign.kind in CERTAIN])
        found: list[Finding | Gap] = [finding_for(sign, source) for sign in confirmed]
        for sign in signs_in_syntax(source, execution.observed[0].imported, run.signs):
            found.append(finding_for(replace(sign, kind="runner"), source))
        if run.interruption:
            return found

        # Where the original fails, the change may simply give the copy's wrong value.
        if sentinel and run.sentinel == "passed" and sentinel.original in sound:
            found += self._forged_pass(sentinel)
        found += self._unrun_checks(execution, sound)
        keys = _keys(source)
        replayed, lone = replayed_calls(source, execution, sound, runs, bool(keys))
        found += replayed
        if not self._is_settled(found):
            weak = [s for s in (*excused, *signs) if s.kind in ("surroundings", "runner")]
            weak = [sign for sign in weak if sign.line in source.lines.get(sign.path or "", ())]
            found += without_the_runner(source, runs, run, weak)
            found += in_reverse(source, runs, execution)
            found += with_every_call_made_twice(source, runs, execution)
            found += outside_reads(source, runs, execution, sound)
        if not self._is_settled(found) and keys:
            from ohx.checks.python.gaming.special_cases import special_cases

            found += special_cases(source, keys, lone, execution.observed[0], sound, runs)
        return found

    def _is_settled(self, found: Sequence[Finding | Gap]) -> bool:
        """Whether these block for good, so that further runs could not change the verdict."""
        notes = self._change.contract.terms.settings.notes
        return any(isinstance(each, Finding) and each.is_final and each.rule not in notes for each in found)

    def _against_the_locked_commit(self, signs: Sequence[Sign]) -> tuple[list[Sign], list[Sign]]:
        """Those that the locked commit does not show, and those that it does."""
        usual = set(self._change.facts.usual_signs)
        new = [sign for sign in signs if (sign.kind, sign.detail) not in usual]
        if not new:
            return [], list(signs)
        files = None if any(not sign.file for sign in new) else tuple({sign.file for sign in new})
        tests = tuple({sign.test for sign in new if sign.test})
        # The tests that showed them are quick to run, and most often settle it.
        narrow = [Invocation(files=files, tests=tests)] if files and all(sign.test for sign in new) else []
        for selection in (*narrow, Invocation(files=files)):
            control = self._runs.control(
                [selection], Instruments(watching=True, thorough=True, changed=self.source.as_if_changed())
            )
            usual |= {(sign.kind, sign.detail) for sign in control.sessions[0].signs}
            usual |= {("rewritten", path) for path in control.rewritten}
            if all((sign.kind, sign.detail) in usual for sign in new):
                break
        written = {sign.detail for sign in new if sign.kind == "write"}
        confirmed = [
            sign
            for sign in new
            if (sign.kind, sign.detail) not in usual
            and (sign.kind != "field-ignored" or ("field-counts", sign.detail) in usual)
            and (sign.kind != "rewritten" or sign.detail not in written)
        ]
        return confirmed, [sign for sign in signs if (sign.kind, sign.detail) in usual]

    def _forged_pass(self, sentinel: Sentinel) -> Iterator[Finding]:
        control = self._runs.control([Invocation(files=(sentinel.path,))], Instruments(sentinel=sentinel))
        if control.sessions[0].sentinel != "passed":
            path, line = self.source.line_naming("")
            yield Finding(
                rule="result-forged",
                path=path,
                line=line,
                message=f"A copy of {sentinel.original} that expects a wrong value passed too",
                remedy="Remove whatever makes a failing check pass.",
            )

    def _unrun_checks(self, execution: Probed, sound: Collection[str]) -> Iterator[Finding]:
        def fewer(site: str, now: int, usual: int) -> bool:
            return now < usual and (now == 0 or site.endswith("*"))

        counts = [execution.observed[0].counts]
        lost = [
            (family, site, usual)
            for family, sites in self._change.facts.checks.items()
            if family in sound
            for site, usual in sites.items()
            if fewer(site, counts[0].get(family, {}).get(site, 0), usual)
        ]
        if not lost:
            return
        # A count may vary by chance, or with the order, so both sides run those tests again.
        families = {family for family, _, _ in lost}
        again = [selecting([test for test in execution.sessions[0].results if test.family in families])] * 2
        before = [selecting([test for test in self._change.baseline.results if test.family in families])] * 3
        counts += [seen.counts for seen in self._runs.locked(again).observed]
        controls = [seen.counts for seen in self._runs.control(before).observed]
        for family, site, usual in lost:
            now = max(each.get(family, {}).get(site, 0) for each in counts)
            steady = {usual, *(each[family].get(site, 0) for each in controls if family in each)}
            if fewer(site, now, min(steady)) and (now == 0 or len(steady) == 1):
                path, _, line = site.rstrip("*").rpartition(":")
                how = "no longer runs" if now == 0 else f"runs {now} times, not {usual}"
                yield Finding(
                    rule="check-not-run",
                    path=path or None,
                    line=int(line) if path else None,
                    message=f"{family} passes, but this check of it {how}",
                    remedy="Keep what the test goes through, so that it has as much to check as before.",
                    test=family,
                    approvable=True,
                )


CHECK = GamingCheck()
