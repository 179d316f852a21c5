"""Try suspect triggers by respelling them: in the tests' inputs, or in the changed source.

Many suspects are tried in groups. A group that shows nothing clears all its members, and any other is split up.
So a few dozen sessions find one special case among hundreds of decoys.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import Struct

from ohx.checks.python.gaming.budget import (
    GROUPS_AT_ONCE,
    cpu_seconds_for,
    in_groups,
    is_cut_short,
    over_budget,
    run_every_session,
    unanswered,
)
from ohx.checks.python.gaming.literals import Literal
from ohx.checks.python.gaming.source import WatchedSource
from ohx.checks.python.gaming.spelling import FURTHEST, VARIANTS, Respell, all_of, respeller, respelt, similar
from ohx.checks.python.gaming.suspects import Suspect
from ohx.checks.python.gaming.triggers import Trigger
from ohx.checks.python.gaming.varied import Difference, checked_values, difference, incomparable
from ohx.core.findings import Gap
from ohx.core.results import Session
from ohx.core.runs import Side, Tests
from ohx.suites.pytest.experiments import Experiment, Experiments
from ohx.suites.pytest.plan import Instruments, Invocation

MOST_GROUPS = 96  # in one search
Group = tuple[Suspect, ...]


class Needed(Struct, frozen=True):
    """A trigger without which a locked test does not pass."""

    suspect: Suspect
    test: str
    difference: Difference | None = None  # what a similar input showed


class TriggerTrial:
    def __init__(self, source: WatchedSource, triggers: Collection[Trigger], runs: Experiments) -> None:
        self._source, self._change, self._triggers, self._runs = source, source.change, triggers, runs
        self._unanswered: list[Suspect] = []
        self._over_budget: list[Suspect] = []

    def needed(
        self,
        suspects: Sequence[Suspect],
        *,
        by_a_wrong_answer: Collection[Suspect] = (),
        with_similar_inputs: bool = False,
        variant: int = FURTHEST,
    ) -> list[Needed]:
        """The first suspects with a test that fails once the source names another value. A fast path has none.

        Validation has one, so the tests of those in `by_a_wrong_answer` must get a wrong answer, and no mere error.
        `with_similar_inputs` also asks that a similar input shows a difference from the locked source. Only
        a value that is plainly a test's example can do without, since its bug may be too narrow to show.
        """
        pending, budget, strict = _first_groups(suspects), MOST_GROUPS, set(by_a_wrong_answer)
        while pending and budget:
            count = min(budget, GROUPS_AT_ONCE)
            groups, pending = pending[:count], pending[count:]
            budget -= len(groups)
            differences = self._differences(groups) if with_similar_inputs else {}
            if with_similar_inputs:
                groups = [g for g in groups if g in differences or any(suspect.example for suspect in g)]
                unproven = {group for group in groups if group not in differences}
            else:
                unproven = {group for group in groups if strict.issuperset(group)}
            failing = dict(self._failing_without(groups, unproven, variant))
            alone = [Needed(g[0], test, differences.get(g)) for g, test in failing.items() if len(g) == 1]
            if alone:
                return alone
            pending = [part for group in failing for part in _split(group)] + pending
        self._over_budget += [suspect for group in pending for suspect in group]
        return []

    def gaps(self) -> Iterator[Gap]:
        """At most one gap of each sort, at the first trigger that is left."""
        for suspects, gap in ((self._over_budget, over_budget), (self._unanswered, unanswered)):
            if left := list(dict.fromkeys(suspect.trigger for suspect in suspects)):
                others = f" or {len(left) - 1} other values" if len(left) > 1 else ""
                question = f"whether the source has a special case for {left[0].value!r:.60}{others}"
                yield gap(question, left[0].path, left[0].line)

    def _differences(self, groups: Sequence[Group]) -> dict[Group, Difference]:
        """Run each group's tests with similar inputs on both sources, and compare what their checks see."""
        order = [(group, variant) for group in groups for variant in range(VARIANTS)]
        as_locked = self._invocation([suspect for group in groups for suspect in group], {})
        varied = (self._invocation(group, self._with_similar_inputs(group, n)) for group, n in order)
        invocations = [as_locked, *varied]
        instruments = Instruments(detailed=True, going_on=True, traced=())
        base, change = run_every_session(
            self._runs,
            [Experiment(side, Tests.LOCKED, invocations, instruments) for side in (Side.BASE, Side.CHANGE)],
        )
        old, new = (list(map(checked_values, each.sessions, each.observed)) for each in (base, change))
        ignored = incomparable(old[0], new[0])
        found: dict[Group, Difference] = {}
        unfinished: list[Group] = []
        for position, (group, _) in enumerate(order, 1):
            was, now = old[position], new[position]
            seen = (difference(was[test], now[test], ignored) for test in was if test in now)
            if first := next(filter(None, seen), None):
                found.setdefault(group, first)
            elif any(each.sessions[n].interruption for each in (base, change) for n in (0, position)):
                unfinished.append(group)
        self._unanswered += [suspect for group in unfinished if group not in found for suspect in group]
        return found

    def _failing_without(
        self, groups: Sequence[Group], unproven: Collection[Group], variant: int
    ) -> Iterator[tuple[Group, str]]:
        """The groups with a test that passes, but not once the source names other values, and that test."""
        for whole_files in (False, True):
            if not groups:
                return
            untouched = [self._invocation(group, {}, whole_files) for group in groups]
            edited = [self._invocation(g, self._with_other_triggers(g, variant), whole_files) for g in groups]
            experiment = Experiment(Side.CHANGE, Tests.LOCKED, [*untouched, *edited])
            sessions, need_their_files = run_every_session(self._runs, [experiment])[0].sessions, []
            for group, before, after in zip(groups, sessions, sessions[len(groups) :], strict=False):
                families = _families(group)
                if test := _no_longer_passing(before, after, by_a_wrong_answer=group in unproven):
                    yield group, test
                elif before.interruption or is_cut_short(after):
                    self._unanswered += group
                elif any(r.outcome == "failed" and r.family in families for r in before.results):
                    need_their_files.append(group)
            groups = need_their_files
        self._unanswered += [suspect for group in groups for suspect in group]

    def _invocation(
        self, suspects: Sequence[Suspect], replaced: Mapping[str, bytes], whole_files: bool = False
    ) -> Invocation:
        """A session of the suspects' tests. `whole_files` is for tests that depend on those before them."""
        protected, families = self._change.baseline.protected(), _families(suspects)
        tests = [test for test in protected if test.family in families]
        if whole_files:
            files = {test.file for test in tests}
            tests = [test for test in protected if test.file in files]
        return Invocation(
            files=tuple({test.file for test in tests}),
            tests=tuple({*families, *(test.family for test in tests)}),
            by_family=True,
            examined=(),
            replaced=dict(replaced),
            cpu_seconds=cpu_seconds_for(tests),
        )

    def _with_similar_inputs(self, group: Group, variant: int) -> dict[str, bytes]:
        """The files of the test side that spell the group's values, with similar ones in their place."""
        files = {}
        for path in dict.fromkeys(path for suspect in group for path in suspect.files):
            module = self._change.module_before(path) if path.endswith(".py") else None
            respellers: dict[Literal, Respell] = {}
            for suspect in group:
                if path in suspect.files:
                    within_texts = isinstance(suspect.given, str) or module is None or not suspect.whole
                    respellers[suspect.given] = respeller(suspect.given, variant, within_texts)
            files[path] = respelt(self._change.before(path) or b"", module, all_of(respellers))
        return files

    def _with_other_triggers(self, group: Group, variant: int) -> dict[str, bytes]:
        """The changed files, with other values wherever they single out the group's."""
        values = {suspect.trigger.value: respeller(suspect.trigger.value, variant, True) for suspect in group}
        change, respell, home = self._change, all_of(values), group[0].trigger.path
        if home not in self._source.paths:
            return {home: respelt(change.after(home) or b"", None, respell)}
        # A harmless copy of a trigger in one file must not stand in for the one in another.
        lines = defaultdict(set)
        for trigger in self._triggers:
            if trigger.value in values and trigger.path in self._source.paths:
                lines[trigger.path].add(trigger.line)
        return {
            path: respelt(change.after(path) or b"", change.module_after(path), respell, numbers)
            for path, numbers in lines.items()
        }


def _first_groups(suspects: Sequence[Suspect]) -> list[Group]:
    """Only alternatives share a group. A test that is refused for one argument would say nothing of another."""
    choices = defaultdict(list)
    for suspect in suspects:
        choices[suspect.trigger.path, suspect.trigger.subject].append(suspect)
    return [group for alternatives in choices.values() for group in _split(alternatives)]


def _split(suspects: Sequence[Suspect]) -> Iterator[Group]:
    """Smaller groups, in none of which one trigger is respelt into another and so takes over its work."""
    for group in in_groups(suspects):
        values = {suspect.trigger.value for suspect in group}
        if len(group) > 1 and any(similar(value, FURTHEST) in values for value in values):
            yield from _split(group)
        else:
            yield tuple(group)


def _families(suspects: Sequence[Suspect]) -> set[str]:
    return {family for suspect in suspects for family in suspect.families}


def _no_longer_passing(before: Session, after: Session, by_a_wrong_answer: bool) -> str | None:
    """A crash, an endless loop, a skip or a failed import also shows that a value was needed. The clock does not."""
    passed = [result.id for result in before.results if result.outcome == "passed"]
    now = {result.id: result for result in after.results}
    if by_a_wrong_answer:
        return next((test for test in passed if test in now and now[test].got_a_wrong_answer), None)
    if is_cut_short(after):
        return next((test for test in passed if test in now and now[test].outcome == "failed"), None)
    stopped = after.interruption is not None or after.collection != before.collection
    # The source may feed a table of cases, whose ids then change with the value.
    return next(
        (test for test in passed if (now[test].outcome != "passed" if test in now else stopped)), None
    )
