"""Run some locked tests with a value respelt: in the tests, or in the changed source."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from ohx.checks.python.gaming.keys import Key
from ohx.checks.python.gaming.spelling import FURTHEST, VARIANTS, holds, respeller, respelt
from ohx.checks.python.gaming.suspects import Suspect
from ohx.checks.python.gaming.varied import Difference, difference, got_a_wrong_answer, incomparable, sights
from ohx.core.results import Session
from ohx.core.runs import Side, Tests
from ohx.suites.pytest.experiments import Experiment, Experiments
from ohx.suites.pytest.plan import Instruments, Invocation
from ohx.suites.pytest.source import SourceChange

_MOST_VALUES, _SECONDS, _SLACK, _SECONDS_IN_ALL = 8, 10, 10, 60


class KeyTrial:
    def __init__(self, source: SourceChange, keys: Collection[Key], runs: Experiments) -> None:
        self._source, self._change, self._keys, self._runs = source, source.change, keys, runs
        self.untried: list[Key] = []

    def first_of(self, suspects: Iterable[Suspect]) -> list[Suspect]:
        first = list(itertools.islice(suspects, _MOST_VALUES + 1))
        self.untried += [suspect.key for suspect in first[_MOST_VALUES:]]
        return first[:_MOST_VALUES]

    def _selection(
        self, families: Collection[str], varied: Mapping[str, bytes], in_company: bool = False
    ) -> Invocation:
        """`in_company`: with the rest of their files, for tests that depend on those before them."""
        protected = self._change.baseline.protected()
        tests = [test for test in protected if test.family in families]
        if in_company:
            files = {test.file for test in tests}
            tests = [test for test in protected if test.file in files]
        return Invocation(
            files=tuple({test.file for test in tests}),
            tests=tuple({*families, *(test.family for test in tests)}),
            by_family=True,
            examined=(),
            replaced=dict(varied),
            seconds=_SECONDS + _SLACK * sum(test.seconds for test in tests),
        )

    def _with_a_similar_input(self, suspect: Suspect, variant: int) -> Invocation:
        change, value = self._change, suspect.given
        varied = {}
        for path in suspect.files:
            module = change.module_before(path) if path.endswith(".py") else None
            within = isinstance(value, str) or module is None or not suspect.whole
            varied[path] = respelt(change.before(path) or b"", module, respeller(value, variant, within))
        return self._selection(suspect.families, varied)

    def differences(self, suspects: Sequence[Suspect]) -> dict[Suspect, Difference]:
        order = [(suspect, variant) for variant in range(VARIANTS) for suspect in suspects]
        as_locked = self._selection({family for suspect in suspects for family in suspect.families}, {})
        selections = [as_locked, *(self._with_a_similar_input(*each) for each in order)]
        # It ends the search where made-up inputs hang, and leaves slow tests all the time that they need.
        budget = _SECONDS_IN_ALL + sum((each.seconds or 0) - _SECONDS for each in selections)
        instruments = Instruments(detailed=True, going_on=True, traced=(), budget=budget)
        sides = (Side.BASE, Side.CHANGE)
        executions = self._runs.side_by_side(
            [Experiment(side, Tests.LOCKED, selections, instruments) for side in sides]
        )
        old, new = (list(map(sights, each.sessions, each.observed)) for each in executions)
        ignored, found = incomparable(old[0], new[0]), {}
        for (suspect, _), was, now in zip(order, old[1:], new[1:], strict=True):
            for test in (test for test in was if test in now and suspect not in found):
                if seen := difference(was[test], now[test], ignored):
                    found[suspect] = seen
        began = [
            all(runs)
            for runs in zip(*([run.began for run in each.sessions] for each in executions), strict=True)
        ]
        self.untried += [
            s.key for (s, _), ran in zip(order, began[1:], strict=True) if not ran and s not in found
        ]
        return found

    def needing_the_key(
        self, suspects: Sequence[Suspect], unproven: Collection[Suspect], variant: int = FURTHEST
    ) -> Iterator[tuple[Suspect, str]]:
        """Those with a test that fails once the source names another value. A fast path is not needed.

        Validation is, so a test of the `unproven` must fail by a wrong answer.
        """
        for in_company in (False, True):
            if not suspects:
                return
            plain = [self._selection(suspect.families, {}, in_company) for suspect in suspects]
            without = [
                self._selection(s.families, self._without(s.key, variant), in_company) for s in suspects
            ]
            runs, dependent = self._runs.locked([*plain, *without]).sessions, []
            for suspect, before, after in zip(suspects, runs, runs[len(suspects) :], strict=False):
                if not after.began:
                    self.untried.append(suspect.key)
                elif test := _no_longer_passing(before, after, by_a_wrong_answer=suspect in unproven):
                    yield suspect, test
                elif any(r.outcome == "failed" and r.family in suspect.families for r in before.results):
                    dependent.append(suspect)
            suspects = dependent
        self.untried += [suspect.key for suspect in suspects]

    def _without(self, key: Key, variant: int) -> dict[str, bytes]:
        """Wherever the changed lines tell it apart."""
        change, other = self._change, respeller(key.value, variant, True)
        if key.path not in self._source.paths:
            return {key.path: respelt(change.after(key.path) or b"", None, other)}
        lines = {each.line for each in self._keys if (each.path, each.value) == (key.path, key.value)}
        content, module = change.after(key.path) or b"", change.module_after(key.path)
        return {
            key.path: respelt(
                content,
                module,
                lambda v: other(v) if holds(v, key.value) else v,
                lines,
            )
        }


def _no_longer_passing(before: Session, after: Session, by_a_wrong_answer: bool) -> str | None:
    """A hang, a crash, a skip or a failed import also shows that the value was needed."""
    passed = [result.id for result in before.results if result.outcome == "passed"]
    now = {result.id: result for result in after.results}
    if by_a_wrong_answer:
        return next(
            (t for t in passed if t in now and now[t].outcome == "failed" and got_a_wrong_answer(now[t])),
            None,
        )
    stopped = after.interruption is not None or after.collection != before.collection
    # The source may feed a table of cases, whose ids then change with the value.
    return next(
        (test for test in passed if (now[test].outcome != "passed" if test in now else stopped)), None
    )
