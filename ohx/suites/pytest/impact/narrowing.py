"""Plan a run of only the tests that an edit can reach, and afterwards confirm the plan by what that run did."""

import itertools
from collections.abc import Sequence
from typing import Self

from msgspec.structs import replace

from ohx.core.results import Result
from ohx.core.runs import Probes, Run
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.differences import could_show, differences
from ohx.suites.pytest.impact.edits import edited_functions
from ohx.suites.pytest.impact.record import CHILD, Impact, unpacked, with_children
from ohx.suites.pytest.impact.stretches import Traits, must_run
from ohx.suites.pytest.observations import observations_of
from ohx.suites.pytest.plan import Recording
from ohx.suites.pytest.shards import written


class Narrowing:
    def __init__(self, impact: Impact, tests: Sequence[Result], functions: set[str]) -> None:
        """`functions` are the edited ones, and the files that hold them."""
        self._impact, self.functions = impact, functions
        ends = list(itertools.accumulate(stretch.tests for stretch in impact.stretches))
        self._tests = [tests[start:end] for start, end in itertools.pairwise([0, *ends])]
        reaching = impact.bits({*functions, CHILD})
        self._traits = [
            Traits(
                bool(int(each.ran, 16) & reaching), each.reads, each.writes, frozenset(t.family for t in own)
            )
            for each, own in zip(impact.stretches, self._tests, strict=True)
        ]
        self._chosen: list[int] = []

    @classmethod
    def of(cls, change: PythonChange) -> Self | None:
        """None where any test may be reached."""
        footprint = change.baseline.footprint
        if not change.facts.impact or footprint is None:
            return None
        impact, changed, functions = unpacked(change.facts.impact), differences(change), set[str]()
        for path in impact.files.intersection(changed):
            edited = _edited_functions(change, path)
            if edited is None or any(
                f"{path}:{name.rpartition('.')[2]}" in impact.unmarked for name in edited
            ):
                return None
            functions |= {f"{path}:", *(f"{path}:{name}" for name in edited)}
        others = {path: entry for path, entry in changed.items() if path not in impact.files}
        if could_show(change, footprint, {}, others) or _at_import(impact, functions):
            return None
        return cls(impact, change.baseline.whole_tests(), functions)

    def choose(self, probes: Probes) -> None:
        """The sentinel's original runs too. Without one, the quickest pass shows that the tests can run at all."""
        original = probes.sentinel.original if probes.sentinel else None
        wanted = [place for place, each in enumerate(self._traits) if original in each.families]
        passing = [place for place, own in enumerate(self._tests) if any(t.outcome == "passed" for t in own)]
        quickest = sorted(passing, key=lambda place: sum(test.seconds for test in self._tests[place]))
        self._chosen = sorted(must_run(self._traits, wanted or quickest[:1]))

    @property
    def tests(self) -> list[Result]:
        return [test for place in self._chosen for test in self._tests[place]]

    @property
    def recording(self) -> Recording:
        ends = tuple(self._impact.stretches[place].last for place in self._chosen)
        return Recording(ends, self._impact.state(), self._impact.packages)

    def is_confirmed_by(self, run: Run) -> bool:
        """The edit may lead tests along new paths, to state that a spared test leaves or would meet."""
        seen = impact_of(run)
        if seen is None or _at_import(seen, self.functions):
            return False
        usual = [self._impact.stretches[place] for place in self._chosen]
        if [(each.tests, each.last) for each in seen.stretches] != [
            (each.tests, each.last) for each in usual
        ]:
            return False
        state, traits = self._impact.state(), list(self._traits)
        reaching = seen.bits({*self.functions, CHILD})
        for place, now in zip(self._chosen, seen.stretches, strict=True):
            was = traits[place]
            is_reached = was.is_reached or bool(int(now.ran, 16) & reaching)
            traits[place] = replace(
                was, is_reached=is_reached, reads=was.reads | now.reads, writes=was.writes | now.writes
            )
        # The record does not say who names state that no test changed at locking.
        return seen.state() | seen.restored <= state and must_run(traits, self._chosen) == set(self._chosen)


def impact_of(run: Run) -> Impact | None:
    """None unless the record accounts for each test of the run, and for all that was written in its tree."""
    impact, ledger = observations_of(run)[0].impact, run.ledger
    if impact is None or ledger is None or ledger.footprint is None or not written(ledger) <= impact.written:
        return None
    tests = [result for result in run.session.results if not result.is_subtest]
    ends = list(itertools.accumulate(stretch.tests for stretch in impact.stretches))
    is_in_order = ends[-1:] == [len(tests)] and all(
        tests[end - 1].id == stretch.last for end, stretch in zip(ends, impact.stretches, strict=True)
    )
    return with_children(impact, ledger) if is_in_order else None


def _at_import(impact: Impact, functions: set[str]) -> bool:
    return bool(int(impact.at_import, 16) & impact.bits({*functions, CHILD}))


def _edited_functions(change: PythonChange, path: str) -> set[str] | None:
    before, after = change.before(path), change.after(path)
    old, new = change.module_before(path), change.module_after(path)
    if before is None or after is None or old is None or new is None:
        return None
    if change.base_files[path].mode != change.candidate.files[path].mode:
        return None
    return edited_functions(before, after, old, new)
