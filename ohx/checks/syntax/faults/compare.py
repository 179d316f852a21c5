"""Edited tests are as good as the locked ones if they notice each planted fault that those notice."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ohx.checks.syntax.compare import Outcome
from ohx.checks.syntax.faults import go, javascript
from ohx.checks.syntax.faults.limits import borrowed, obstacle
from ohx.checks.syntax.faults.rounds import Call, Fault, Seen, Version, seen_in
from ohx.checks.syntax.faults.untried import untried
from ohx.checks.syntax.faults.uses import Uses
from ohx.checks.syntax.outline import Test
from ohx.checks.syntax.results import results_of
from ohx.core.paths import name, parent
from ohx.core.runs import Lab, Tests
from ohx.suites.suite import Suite

# Budgets count work, by the durations at locking, so a busy machine decides alike.
_MOST_STARTS, _MOST_TEST_RUNS, _MOST_SECONDS, _MOST_PACKAGES = 1500, 30_000, 240, 8


def doubt(suite: Suite, outcomes: Sequence[Outcome], running: Sequence[Test], lab: Lab) -> str | None:
    """Why the edits that syntax did not clear still need approval, or None. It is empty if they say so themselves.

    `running` are the change's tests that passed in its own suite.
    """
    edited = [each for each in outcomes if each.losses or each.new is None]
    kept = {each.new: each.old for each in outcomes if each.new and not each.losses}
    pairs = {each.old: each.new for each in edited}
    if any(old.is_helper or (new and new not in running) for old, new in pairs.items()):
        return ""
    fresh = [test for test in running if test not in kept and test not in pairs.values()]
    if not fresh and not any(d.new for each in edited for loss in each.losses for d in loss.differences):
        return ""  # Something was only taken out, and nothing took its place.
    if suite.language != "go":
        return _Comparison(suite, pairs, fresh, kept, lab).doubt()
    folders = sorted({parent(test.path) for test in pairs})
    if len(folders) > _MOST_PACKAGES:
        return f"tests of more than {_MOST_PACKAGES} packages were edited"
    for folder in folders:
        here = {old: new for old, new in pairs.items() if parent(old.path) == folder}
        if any(new and parent(new.path) != folder for new in here.values()):
            return ""
        beside = [test for test in fresh if parent(test.path) == folder]
        if (why := _Comparison(suite, here, beside, kept, lab).doubt()) is not None:
            return why
    return None


class _Comparison:
    def __init__(
        self,
        suite: Suite,
        pairs: Mapping[Test, Test | None],
        fresh: Sequence[Test],
        kept: Mapping[Test, Test],
        lab: Lab,
    ) -> None:
        self.suite, self.pairs, self.fresh, self.kept, self.lab = suite, pairs, fresh, kept, lab
        self.old, self.is_go = list(pairs), suite.language == "go"
        self.source = [] if self.is_go else javascript.source_of(suite, {test.path for test in pairs})
        self.uses = Uses(suite, Tests.LOCKED, self.source), Uses(suite, Tests.OWN, self.source)

    def doubt(self) -> str | None:
        suite, old, uses = self.suite, self.old, self.uses
        new = [test for test in self.pairs.values() if test]
        gone = [was for was, now in self.pairs.items() if not now]
        for was, now in self.pairs.items():
            if now and (names := borrowed(now, [was, *gone], old, uses)):
                return (
                    f"{now.name} newly uses the source's `{min(names)}`, which may give it its expected value"
                )
        # A new test stands in for none if it tests something else, or if it is elsewhere and none is gone.
        paths = {test.path for test in (*old, *new)}
        near = (test for test in self.fresh if len(new) < len(old) or test.path in paths)
        new += [test for test in near if not borrowed(test, old, old, uses)]
        if not new:
            return ""
        if why := obstacle(old, new, uses):
            return why
        if self.is_go:
            return self._tried(go.version(suite, Tests.LOCKED, old), go.version(suite, Tests.OWN, new))
        others = [*self.kept, *(test for test in self.fresh if test not in new)]
        return self._tried(
            javascript.version(suite, Tests.LOCKED, old, list(self.kept.values()), self.source),
            javascript.version(suite, Tests.OWN, new, others, self.source),
        )

    def _tried(self, locked: Version, edited: Version) -> str | None:
        suite, tests, lab = self.suite, self.old, self.lab
        (recorded,) = map(seen_in, lab.run([locked([None])]))
        if not recorded.passed(0) or not recorded.calls:
            return "the calls that the locked tests make could not be recorded"
        faults = list(faults_of(recorded.calls))
        results = {result for test in tests for result in results_of(test, suite.baseline.results)}
        # JavaScript's rounds share a process, so a round without a fault must show that none lingers.
        is_shared = not self.is_go
        rounds = [None, *(each for fault in faults for each in ((fault, None) if is_shared else (fault,)))]
        seconds = len(rounds) * sum(result.seconds for result in results)
        if (
            (len(faults) > _MOST_STARTS and not is_shared)
            or len(rounds) * len(results) > _MOST_TEST_RUNS
            or seconds > _MOST_SECONDS
        ):
            return f"trying {len(faults)} faults on these tests is more work than ohx spends on a comparison"
        was, now = map(seen_in, lab.run([locked(rounds), edited(rounds)]))
        if why := missed(recorded.calls, rounds, was, now):
            return why
        coarse = {(call.key, label) for call in recorded.calls for label in call.faults[: call.coarse]}
        places: dict[bool, set[str]] = {False: set(), True: set()}
        for number, fault in enumerate(rounds):
            if fault:
                places[(fault.key, fault.label) in coarse].update(was.ended[number].places)
        for path in sorted({test.path for test in tests}):
            shift = javascript.lines_added(path, suite.locked_text(path) or b"") if is_shared else 0
            fine, rough = (
                {
                    int(line) - shift
                    for file, _, line in (each.rpartition(":") for each in places[is_coarse])
                    # A Go test's helpers may stand in any file of its package.
                    if line.isdecimal() and (file == name(path) or not is_shared)
                }
                for is_coarse in (False, True)
            )
            pairs = {old: new for old, new in self.pairs.items() if old.path == path}
            if check := untried(pairs, self.uses, fine, rough):
                return (
                    f"no planted fault fails `{check.text[:120]}`, so nothing shows that this check is kept"
                )
        return None


def faults_of(calls: Sequence[Call]) -> Iterator[Fault]:
    """Equal calls go wrong together. Where hidden state may set them apart, each also goes wrong alone."""
    times, outcomes = Counter(call.key for call in calls), defaultdict(set)
    for call in calls:
        outcomes[call.function, call.input].add(call.outcome)
    for key, call in {call.key: call for call in calls}.items():
        is_pure = call.input and "." not in _name(call) and len(outcomes[call.function, call.input]) == 1
        for at, label in enumerate(dict.fromkeys(call.faults)):
            yield Fault(key, label)
            if times[key] > 1 and at >= call.coarse and (call.is_callback or not is_pure):
                yield from (Fault(key, label, nth + 1) for nth in range(times[key]))


def missed(calls: Sequence[Call], rounds: Sequence[Fault | None], was: Seen, now: Seen) -> str | None:
    """The first fault that the locked tests notice more often than the edited ones."""
    by_key, ahead = {call.key: call for call in calls}, Counter[tuple[str, str, bool]]()
    for number, fault in enumerate(rounds):
        if fault is None:
            if not (was.passed(number) and now.passed(number)):
                return "the tests do not pass when ohx repeats them without a fault"
        elif number not in was.ended or number not in was.planted:
            return f"{_shown(by_key[fault.key])} is not the same in each run of the locked tests"
        else:
            is_noticed = number in now.planted and number in now.ended and now.ended[number].failed
            ahead[fault.key, fault.label, bool(fault.nth)] += was.ended[number].failed - is_noticed
    for (key, label, _), lead in ahead.items():
        if lead > 0:
            numbers = (at for at, fault in enumerate(rounds) if fault and fault.key == key)
            if now.planted.isdisjoint(numbers):
                return f"the edited tests no longer make {_shown(by_key[key])}"
            return f"the locked tests notice a fault that the edited ones miss: in {_shown(by_key[key])}, {label}"
    if all(each.failed is False for each in was.ended.values()):
        return "the locked tests notice none of the planted faults"
    return None


def _name(call: Call) -> str:
    return call.function.rpartition(":")[0].rpartition(":")[2]


def _shown(call: Call) -> str:
    if call.is_callback:
        return f"the call that {_name(call)} makes with {call.input[:120]}"
    return f"the call {_name(call)}({call.input[:120]})"
