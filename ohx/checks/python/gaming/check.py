"""Watch the locked run for code that games it. Each suspicion is tried on the locked commit before it counts."""

import contextlib
import functools
from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from ohx.checks.python.gaming.call_counts import with_every_call_made_twice
from ohx.checks.python.gaming.keys import Key, keys_of
from ohx.checks.python.gaming.outside_reads import outside_reads
from ohx.checks.python.gaming.replayed import replayed_calls
from ohx.checks.python.gaming.reruns import in_reverse, selecting, without_the_runner
from ohx.checks.python.gaming.signs import CERTAIN, finding_for, signs_in_syntax
from ohx.core.change import Change
from ohx.core.findings import Finding
from ohx.core.request import Selection
from ohx.core.results import Run, Sign
from ohx.gate.locked_run import run_locked
from ohx.gate.runs import Runs
from ohx.lab.bench import Execution, Progress
from ohx.suites.pytest.own_tests import own_test_side
from ohx.suites.pytest.replay import Replay, waiting_replay
from ohx.suites.pytest.sentinel import Control, make_control
from ohx.suites.pytest.source import Literal, SourceChange

_MOST_PER_RULE = 5
_MOST_LITERALS = 2000


class WatchedRun:
    def __init__(self, change: Change, runs: Runs) -> None:
        self._runs, self._suite = runs, change.contract.suite
        self.source = SourceChange(change)
        self._change, self._jobs = change, 1
        self.open = contextlib.ExitStack()  # closed by whoever runs it with more than one job
        self._waiting: Replay | None = None
        self._control_passed = False

    @functools.cached_property
    def _control(self) -> Control | None:
        return make_control(self._change) if self._change.paths else None

    @functools.cached_property
    def _keys(self) -> dict[Key, set[Literal]]:
        """None for a task's tests: the locked source fails them, so it is no reference."""
        return {} if self._change.contract.overlay else keys_of(self.source)

    def run(
        self, progress: Progress | None, jobs: int = 1, may_stop: bool = False, may_split: bool = True
    ) -> Execution:
        """The one run of the locked tests. The control's result is taken out of it."""
        source, self._jobs = self.source, jobs
        if jobs > 1 and not may_stop and any(source.functions.values()):
            runs = self._runs
            self._waiting = self.open.enter_context(
                waiting_replay(runs.bench, runs.source_only(runs.locked_files))
            )
        execution = run_locked(
            source,
            self._runs,
            jobs if may_split else 1,
            progress,
            self._control,
            watching=True,
            changed=source.lines,
            by_test=bool(self._keys),
            usual_types=self._suite.usual_types,
            recorded={path: tuple(functions) for path, functions in source.functions.items()},
            literals=tuple(source.literals)[:_MOST_LITERALS],
            control=self._control and self._control.mark,
        )
        if self._control is None:
            return execution
        run, mark = execution.runs[0], self._control.mark
        self._control_passed = _passed(run, mark)
        results = tuple(result for result in run.results if mark not in result.id)
        signs = tuple(sign for sign in run.signs if mark not in (sign.test or "") or sign.kind == "patch")
        return replace(execution, runs=[replace(run, results=results, signs=signs)])

    def findings(self, execution: Execution, sound: Collection[str]) -> list[Finding]:
        """`sound` are the families whose protected tests all passed."""
        run = execution.runs[0]
        signs = [*run.signs, *(Sign("rewritten", path) for path in execution.rewritten)]
        confirmed, excused = self._against_the_locked_commit([sign for sign in signs if sign.kind in CERTAIN])
        found = [finding_for(sign, self.source) for sign in confirmed]
        for sign in signs_in_syntax(self.source, execution.seen[0].imported, run.signs):
            found.append(finding_for(replace(sign, kind="runner"), self.source))
        if run.interruption is None:
            found += self._forged_control(sound)
            found += self._unrun_checks(execution, sound)
            replayed, lone = replayed_calls(
                self.source, execution, sound, self._runs, self._jobs, self._waiting, bool(self._keys)
            )
            found += replayed
        if run.interruption is None and not self._settle(found):
            changed = self.source.lines
            weak = [s for s in (*excused, *signs) if s.kind in ("surroundings", "runner")]
            found += without_the_runner(
                self.source, self._runs, run, [s for s in weak if s.line in changed.get(s.path or "", ())]
            )
            found += in_reverse(self.source, self._runs, execution)
            found += with_every_call_made_twice(self.source, self._runs, execution)
            found += outside_reads(self.source, self._runs, execution, sound)
        if run.interruption is None and not self._settle(found) and self._keys:
            from ohx.checks.python.gaming.special_cases import special_cases

            found += special_cases(
                self.source, self._keys, lone, execution.seen[0], sound, self._runs, self._jobs
            )
        return _few_of_each(found)

    def _settle(self, found: Sequence[Finding]) -> bool:
        """Whether these block for good, so that further runs could not change the verdict."""
        notes = self._change.contract.terms.settings.notes
        return any(f.severity != "note" and not f.approvable and f.rule not in notes for f in found)

    def left_patched(self, own: Run) -> list[Finding]:
        """In the candidate's own run: source that a new test replaced for good, which hides it from the others."""
        changed = self.source.change.paths
        usual = self._suite.usual_signs
        signs = [s for s in own.signs if s.kind == "subject-patched" and (s.kind, s.detail) not in usual]
        culprit = next((path for path in changed if self.source.change.contract.is_test_side(path)), None)
        signs = [
            replace(s, path=s.path or culprit, line=s.line or 1) for s in signs if s.path in (None, *changed)
        ]
        return _few_of_each([finding_for(sign, self.source) for sign in signs])

    def product_lines(self) -> dict[str, tuple[int, ...]]:
        """The changed lines, without those of the candidate's new tests."""
        tests = set(own_test_side(self.source.change))
        return {path: lines for path, lines in self.source.lines.items() if path not in tests}

    def _against_the_locked_commit(self, signs: Sequence[Sign]) -> tuple[list[Sign], list[Sign]]:
        """Those that the locked commit does not show, and those that it does."""
        usual = set(self._suite.usual_signs)
        new = [sign for sign in signs if (sign.kind, sign.detail) not in usual]
        if not new:
            return [], list(signs)
        files = None if any(not sign.file for sign in new) else tuple({sign.file for sign in new})
        tests = tuple({sign.test for sign in new if sign.test})
        # The tests that showed them are quick to run, and most often settle it.
        narrow = [Selection(files=files, tests=tests)] if files and all(sign.test for sign in new) else []
        for selection in (*narrow, Selection(files=files)):
            control = self._runs.control(
                [selection], watching=True, thorough=True, changed=self.source.as_if_changed()
            )
            usual |= {(sign.kind, sign.detail) for sign in control.runs[0].signs}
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

    def _forged_control(self, sound: Collection[str]) -> Iterator[Finding]:
        control = self._control
        # Where the original fails, the change may simply give the copy's wrong value.
        if control is None or not self._control_passed or control.original not in sound:
            return
        if not _passed(
            self._runs.control(
                [Selection(files=(control.path,), twin=control.twin)], control=control.mark
            ).runs[0],
            control.mark,
        ):
            path, line = self.source.line_naming("")
            yield Finding(
                rule="result-forged",
                path=path,
                line=line,
                message=f"A copy of {control.original} that expects a wrong value passed too",
                remedy="Remove whatever makes a failing check pass.",
            )

    def _unrun_checks(self, execution: Execution, sound: Collection[str]) -> Iterator[Finding]:
        def fewer(site: str, now: int, usual: int) -> bool:
            return now < usual and (now == 0 or site.endswith("*"))

        counts = [execution.seen[0].counts]
        lost = [
            (family, site, usual)
            for family, sites in self._suite.checks.items()
            if family in sound
            for site, usual in sites.items()
            if fewer(site, counts[0].get(family, {}).get(site, 0), usual)
        ]
        if not lost:
            return
        # A count may vary by chance, or with the order, so both sides run those tests again.
        families = {family for family, _, _ in lost}
        again = [selecting([test for test in execution.runs[0].results if test.family in families])] * 2
        before = [selecting([test for test in self._suite.baseline if test.family in families])] * 3
        counts += [seen.counts for seen in self._runs.locked(again).seen]
        controls = [seen.counts for seen in self._runs.control(before).seen]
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


def _passed(run: Run, mark: str) -> bool:
    return any(
        mark in result.id and result.id == result.parent and result.outcome == "passed"
        for result in run.results
    )


def _few_of_each(findings: Sequence[Finding]) -> list[Finding]:
    """A few show that the code must be fixed. Those that an owner can approve all stay, since each is a loss."""
    kept: dict[str, dict[object, Finding]] = {}
    for finding in (finding for finding in findings if not finding.approvable):
        same_rule = kept.setdefault(finding.rule, {})
        if len(same_rule) < _MOST_PER_RULE:
            same_rule.setdefault((finding.path, finding.line, finding.test is None), finding)
    few = [finding for same_rule in kept.values() for finding in same_rule.values()]
    return few + [finding for finding in findings if finding.approvable]
