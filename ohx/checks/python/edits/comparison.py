"""Judge edited tests by meaning: by syntax where that settles it, and otherwise by running both versions."""

import ast
import functools
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Literal

from msgspec.structs import replace

from ohx.checks.python.edits.claims import Claim, claims_of, inputs_of, inputs_of_tables
from ohx.checks.python.edits.document_runs import document_losses
from ohx.checks.python.edits.exposed import exposed_lines
from ohx.checks.python.edits.implication import unmet, widened
from ohx.checks.python.edits.losses import Loss
from ohx.checks.python.edits.normal import Function
from ohx.checks.python.edits.stronger import is_same
from ohx.checks.python.edits.suspects import Family, Sorted
from ohx.checks.python.faults.borrowed import faults_in_borrowed_constants, faults_in_borrowed_data
from ohx.checks.python.faults.choose import Fault, choose_faults
from ohx.checks.python.faults.results import faults_in_results
from ohx.checks.python.faults.trial import Coverage, try_faults
from ohx.core.results import Result
from ohx.core.runs import Side, Tests
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.experiments import Experiment, Experiments, Probed
from ohx.suites.pytest.plan import Instruments, Invocation

MOST_FAULTS, FAULT_SECONDS = 60, 20
_MOST_EXPOSED = 10
_DETAILED = Instruments(detailed=True)
_GONE = "is gone, and "


def judge_edits(
    change: PythonChange, tests: Sorted, passing: Collection[str], runs: Experiments | None
) -> list[Loss]:
    """`passing` are the locked families that pass on the candidate's source. Without `runs`, nothing is tried."""
    losses = [loss for document in tests.documents for loss in document_losses(document, runs)]
    open_cases = []
    for family in tests.suspects:
        if loss := _settled(family, tests, family.name in passing and runs is not None):
            losses += [loss, *_lost_statements(family, tests)]
        elif family.having("passed"):
            open_cases.append(family)
    if open_cases and runs is not None:
        losses += _Comparison(change, tests, open_cases, passing, runs).losses()
    return _merged(losses)


def _loss(family: Family, tests: Sorted, why: str, detail: str = "", line: int | None = None) -> Loss:
    now, first = tests.others.get(family.name) or tests.kept.get(family.name), family.cases[0]
    kind: Literal["removed", "edited"] = "edited" if now else "removed"
    why = why if now else _GONE + why if why else "is gone"
    return Loss(
        kind=kind,
        test=family.name,
        path=first.file,
        line=line or (now.cases[0] if now else first).line,
        why=why,
        detail=detail,
    )


def _settled(family: Family, tests: Sorted, can_run: bool) -> Loss | None:
    now = tests.others.get(family.name)
    if now is not None:
        silenced = now.having("skipped", "xfailed", "xpassed")
        fewer = len(now.having("passed", "failed")) < len(family.having("passed", "failed"))
        new_ways = sorted(now.shape.ways_out - family.shape.ways_out)
        if (fewer and len(silenced) > len(family.having("skipped", "xfailed", "xpassed"))) or new_ways:
            how = "skipped" if silenced and silenced[0].outcome == "skipped" else "allowed to fail"
            ways = f"has a new way to pass unchecked: {', '.join(new_ways)}"
            why = f"is now {how}" if fewer and silenced else ways
            case = (silenced or now.cases)[0]
            return Loss(
                kind="skipped", test=family.name, path=case.file, line=case.line, why=why, detail=case.text
            )
    if not family.having("passed") or family.having("failed"):
        # Its own code is as it was, and it still does what it did: only its surroundings changed.
        untouched = now is not None and _only_surroundings_changed(family, now)
        outcomes = [Counter(case.outcome for case in each.cases) for each in (family, now or family)]
        if not (untouched and outcomes[0] <= outcomes[1]):
            state = "was failing at locking" if family.having("failed") else "does not run here"
            return _loss(family, tests, f"{state}, so nothing can show that it checks as much as before")
    if family.having("passed") and not can_run:
        return _loss(family, tests, "was changed" if now else "")
    return None


def _lost_statements(family: Family, tests: Sorted) -> list[Loss]:
    """Where the two versions of a test are not run, the owner is shown what its text has lost."""

    def statements(function: Function) -> Counter[str]:
        nodes = (node for statement in function.body for node in ast.walk(statement))
        found = (node for node in nodes if isinstance(node, ast.stmt) and not isinstance(node, ast.Pass))
        return Counter(ast.unparse(statement).partition("\n")[0] for statement in found)

    now = tests.others.get(family.name)
    if now is None or now.shape.function is None or family.shape.function is None:
        return []
    lost = statements(family.shape.function) - statements(now.shape.function)
    return [_loss(family, tests, f"has lost or changed `{text}`") for text in lost]


def _only_surroundings_changed(old: Family, new: Family) -> bool:
    return is_same(old.shape, replace(new.shape, ambient=old.shape.ambient))


class _Comparison:
    """The locked versions of some tests against whatever the candidate has instead, both on its source."""

    def __init__(
        self,
        change: PythonChange,
        tests: Sorted,
        suspects: list[Family],
        passing: Collection[str],
        runs: Experiments,
    ) -> None:
        self._change, self._tests, self._runs = change, tests, runs
        # A test that grew may have taken over another's checks, so both of its versions take part.
        grown = [
            (old, new)
            for old, new in tests.grown
            if old.name in passing and new.shape.ways_out <= old.shape.ways_out
        ]
        suspects = [*suspects, *(old for old, _ in grown)]
        self._old = [case for family in suspects for case in family.having("passed")]
        self._family = {case.id: family for family in suspects for case in family.cases}
        # A test with a way out that the locked ones lacked cannot stand in for them.
        allowed = {way for family in suspects for way in family.shape.ways_out}
        others = [
            family
            for family in (*tests.others.values(), *(new for _, new in grown))
            if family.shape.ways_out <= allowed
        ]
        self._new = [case for family in others for case in family.having("passed")]

    def losses(self) -> list[Loss]:
        experiments = [Experiment(Side.CHANGE, Tests.LOCKED, [_examining(self._old)] * 2, _DETAILED)]
        if self._new:
            experiments.append(Experiment(Side.CHANGE, Tests.OWN, [_examining(self._new)], _DETAILED))
        before, *own = self._runs.side_by_side(experiments)
        after = own[0] if own else None
        self._old = self._as_run(before)
        weaker = self._weaker_checks(before, after)
        if after is None:
            told = {loss.test for loss in weaker}
            rest = self._all_lost("no other test takes its place")
            return [*weaker, *(loss for loss in rest if loss.test not in told)]
        coverages = (
            Coverage(self._old, before.observed[0].examined),
            Coverage(self._new, after.observed[0].examined),
        )
        # A fault that only the locked test notices is the proof, so it is sought in either case.
        first = [
            *faults_in_borrowed_constants(self._change, before.observed[0].imported),
            *faults_in_borrowed_data(self._change),
            *faults_in_results(self._change.after, before.observed[0].examined.values()),
        ]
        proofs = list(self._unnoticed_faults(*coverages, first, FAULT_SECONDS / (4 if weaker else 1)))
        return [*proofs, *weaker]

    def _as_run(self, execution: Probed) -> list[Result]:
        """Ids may have moved since locking."""
        families = {family.name: family for family in self._family.values()}
        found = [r for r in execution.sessions[0].results if r.family in families and r.outcome == "passed"]
        self._family |= {result.id: families[result.family] for result in found}
        return found

    def _lost(self, test: str, why: str, detail: str = "") -> Loss:
        return _loss(self._family[test], self._tests, why, detail)

    def _all_lost(self, why: str) -> list[Loss]:
        return [self._lost(test.id, why) for test in {test.family: test for test in self._old}.values()]

    def _weaker_checks(self, before: Probed, after: Probed | None) -> list[Loss]:
        ran = {self._family[test.id].name for test in self._old}
        unran = {f.name: f.cases[0].id for f in self._family.values() if f.name not in ran}
        losses = [
            self._lost(test, "could not be compared, as it fails when run apart") for test in unran.values()
        ]
        first, second = (_claims(self._old, before, session) for session in (0, 1))
        steady = Counter((claim.test, claim.key) for claim in first) & Counter(
            (claim.test, claim.key) for claim in second
        )
        old = [claim for claim in first if steady[claim.test, claim.key]]
        unsteady = [claim for claim in first if not steady[claim.test, claim.key]]
        passed = {r.id for r in after.sessions[0].results if r.outcome == "passed"} if after else set()
        self._new = [test for test in self._new if test.id in passed]
        new = _claims(self._new, after, 0) if after else []

        wanted = Counter(
            relation
            for _, relation in {
                (claim.site, claim.relation) for claim in unsteady if claim.relation != "size"
            }
        )
        idle = _idle_sites(self._runs.own, self._change.module_after, self._new, new)
        if idle:
            # A check that could never fail the locked test either is no loss.
            was_idle = _idle_sites(self._runs.locked, self._change.module_before, self._old, old)
            old = [claim for claim in old if (claim.test, claim.site) not in was_idle]
        effective = [claim for claim in new if (claim.test, claim.site) not in idle]
        missing = unmet(old, effective, wanted)
        # Where values differ from run to run, any check of that relation may be the one that is lost.
        lacking = {claim.relation for claim in missing if not claim.test}
        missing = [claim for claim in missing if claim.test]
        missing += {(c.test, c.site): c for c in unsteady if c.relation in lacking}.values()
        matched = {claim.key for claim in old}
        missing += widened(unsteady, [claim for claim in effective if claim.key not in matched])
        for claim in missing:
            family = self._family[claim.test]
            ignored = any(other.key == claim.key and (other.test, other.site) in idle for other in new)
            gone = family.name not in self._tests.others
            why = "no other test checks" if gone else "no longer checks"
            if any(other.key == claim.key and "guarded" in other.traits - claim.traits for other in new):
                why = "only some outcomes are checked:" if gone else "now checks only for some outcomes"
            why = (
                f"still passes when its check {claim.describe()} fails"
                if ignored and not gone
                else f"{why} {claim.describe()}"
            )
            losses.append(self._lost(claim.test, why, f"The locked check is at {claim.site}."))
        given = {text for t in self._new if after for text in _inputs(t, after, 0, only_checked=False)}
        for path in {test.file for test in self._new}:
            given |= inputs_of_tables(self._change.module_after(path))
        for test in self._old:
            if lost := (_inputs(test, before, 0, True) & _inputs(test, before, 1, True)) - given:
                why = (
                    "no other test tries"
                    if self._family[test.id].name not in self._tests.others
                    else "no longer tries"
                )
                losses += [self._lost(test.id, f"{why} the input {text[:80]}") for text in sorted(lost)]
        return losses

    def _unnoticed_faults(
        self, old: Coverage, new: Coverage, first: list[Fault], seconds: float
    ) -> Iterator[Loss]:
        read, deadline = self._change.after, time.monotonic() + seconds
        # Lines that the new tests no longer reach come first.
        depths = {
            path: {line: depth if line in new.depths.get(path, ()) else 0 for line, depth in lines.items()}
            for path, lines in old.depths.items()
        }
        seed = self._change.contract.terms.layout.hash_seed
        faults = [*first, *choose_faults(read, depths, MOST_FAULTS, seed)]

        def noticed(faults: Sequence[Fault], coverage: Coverage, tests: Tests) -> dict[Fault, str | None]:
            left = max(seconds / 2, deadline - time.monotonic())
            return try_faults(faults, coverage, self._runs, tests, left)

        by_new = noticed(faults, new, Tests.OWN)
        if faults and not by_new:
            yield from self._all_lost(
                "could not be compared: no fault could be tried against its new version"
            )
        missed = [fault for fault in faults if by_new.get(fault, "") is None]
        # Twice, since a failure may be chance.
        for _ in range(2):
            by_old = noticed(missed, old, Tests.LOCKED)
            missed = [fault for fault in missed if by_old.get(fault)]
        # What runs at collection, as for a table of cases, is no test's line, yet any test may notice it.
        anywhere = {replace(fault, reach=frozenset()): fault for fault in missed if fault.reach}
        caught = {anywhere[fault] for fault, test in noticed(list(anywhere), new, Tests.OWN).items() if test}
        told = set()
        for fault in (fault for fault in missed if fault not in caught):
            test = by_old[fault] if by_old[fault] in self._family else old.reaching(fault)[0].id
            if test and self._family[test].name not in told:
                told.add(self._family[test].name)
                proof = f"{fault.path}:{fault.line}: {fault.describe()}"
                gone = self._family[test].name not in self._tests.others
                yield self._lost(
                    test,
                    f"{'the other tests miss' if gone else 'now misses'} a fault that its locked version notices",
                    proof,
                )


def _merged(losses: Sequence[Loss]) -> list[Loss]:
    """One loss for each test. An approval lifts it whole, so its message names all that the test lost."""
    by_test: dict[str, list[Loss]] = {}
    for loss in losses:
        by_test.setdefault(loss.test, []).append(loss)
    merged = []
    for first, *rest in by_test.values():
        whys = dict.fromkeys(loss.why.removeprefix(_GONE) for loss in (first, *rest))
        merged.append(replace(first, why="; ".join([first.why, *list(whys)[1:]])))
    return merged


def _examining(tests: Sequence[Result]) -> Invocation:
    """Whole files run, since a test may depend on those before it."""
    return Invocation(
        files=tuple({test.file for test in tests}), examined=tuple({test.family for test in tests})
    )


def _claims(tests: Sequence[Result], execution: Probed, session: int) -> list[Claim]:
    examined = execution.observed[session].examined
    return [
        claim
        for test in tests
        if test.id in examined
        for claim in claims_of(test.id, examined[test.id].facts)
    ]


def _inputs(test: Result, execution: Probed, session: int, only_checked: bool) -> set[str]:
    examination = execution.observed[session].examined.get(test.id)
    return inputs_of(examination.facts, only_checked) if examination else set()


def _idle_sites(
    run: Callable[[Sequence[Invocation], Instruments], Probed],
    module: Callable[[str], ast.Module | None],
    tests: Sequence[Result],
    claims: Sequence[Claim],
) -> set[tuple[str, str]]:
    """The checks that leave their test passing, or skipped, or pytest content, when they fail."""
    exposed = functools.cache(lambda path: {f"{path}:{line}" for line in exposed_lines(module(path))})
    sites: dict[str, dict[str, None]] = {}
    for claim in claims:
        found = sites.setdefault(claim.test, {})
        # What swallows one exposed check swallows them all, so a few stand for the rest.
        if len(found) < _MOST_EXPOSED or claim.site not in exposed(claim.site.rpartition(":")[0]):
            found[claim.site] = None
    rounds = [
        {test: list(found)[turn] for test, found in sites.items() if turn < len(found)}
        for turn in range(max(map(len, sites.values()), default=0))
    ]
    file_of = {test.id: test.file for test in tests}
    selections = [
        Invocation(files=tuple({file_of[t] for t in each}), tests=tuple(each), failing=each)
        for each in rounds
    ]
    if not selections:
        return set()
    execution = run(selections, _DETAILED)
    idle = set()
    for failing, result, seen in zip(rounds, execution.sessions, execution.observed, strict=True):
        survived = {r.id for r in result.results if r.outcome not in ("failed", "unfinished")}
        idle |= {(test, site) for test, site in failing.items() if test in survived or seen.status == 0}
    return idle
