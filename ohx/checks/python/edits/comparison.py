"""Judge edited tests by meaning: by syntax where that settles it, and otherwise by running both versions."""

import ast
import functools
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence

from msgspec.structs import replace

from ohx.checks.check import CheckResult
from ohx.checks.locked_files import TEST_EDITED
from ohx.checks.python.edits.claims import Claim, claims_of, inputs_of, inputs_of_tables
from ohx.checks.python.edits.document_runs import document_weakenings
from ohx.checks.python.edits.exposed import exposed_lines
from ohx.checks.python.edits.implication import unmet, widened
from ohx.checks.python.edits.normal import Function
from ohx.checks.python.edits.respelt import Measured, Strictness, is_opaque, measured_in, new_literals
from ohx.checks.python.edits.stronger import is_same
from ohx.checks.python.edits.suspects import EditedTests, Family
from ohx.checks.python.edits.weakening import (
    TEST_REMOVED,
    TEST_SKIPPED,
    TESTS_NOT_COMPARED,
    Weakening,
    findings_for,
)
from ohx.checks.python.faults.borrowed import faults_in_borrowed_constants, faults_in_borrowed_data
from ohx.checks.python.faults.choose import Fault, choose_faults
from ohx.checks.python.faults.results import faults_in_results
from ohx.checks.python.faults.trial import Coverage, affordable, try_faults
from ohx.core.findings import Gap
from ohx.core.results import Result
from ohx.core.runs import Side, Tests
from ohx.suites.pytest.experiments import Experiment, Experiments, Probed
from ohx.suites.pytest.observations import Observations
from ohx.suites.pytest.plan import Instruments, Invocation

MOST_FAULTS = 60
# The work for all faults, in seconds of the tests' durations at locking.
FAULT_WORK = 30
# A clock only ends a trial that hangs again and again. What it cuts off is reported.
_LONGEST_TRIAL = 10 * FAULT_WORK
_MOST_EXPOSED = 10
_DETAILED = Instruments(detailed=True)


def judge_edits(
    tests: EditedTests, passing: Collection[str] = (), experiments: Experiments | None = None
) -> CheckResult:
    """`passing` are the locked families that pass on the change's source. Without `experiments`, every doubt stands."""
    found = [each for document in tests.documents for each in document_weakenings(document, experiments)]
    undecided = []
    for family in tests.suspects:
        if weakening := _settled(family, tests, family.name in passing and experiments is not None):
            found += [weakening, *_lost_statements(family, tests)]
        elif family.having("passed"):
            undecided.append(family)
    if not undecided or experiments is None:
        return CheckResult(findings_for(found))
    comparison = _Comparison(tests, undecided, passing, experiments)
    return CheckResult(findings_for([*found, *comparison.weakenings()]), comparison.gaps)


def _weakening(family: Family, tests: EditedTests, why: str, detail: str = "") -> Weakening:
    now = tests.others.get(family.name) or tests.kept.get(family.name)
    return Weakening(
        rule=TEST_EDITED if now else TEST_REMOVED,
        test=family.name,
        path=family.cases[0].file,
        line=(now or family).cases[0].line,
        why=why,
        detail=detail,
    )


def _settled(family: Family, tests: EditedTests, can_run: bool) -> Weakening | None:
    """Return what is plain without running both versions of the test."""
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
            return Weakening(
                rule=TEST_SKIPPED, test=family.name, path=case.file, line=case.line, why=why, detail=case.text
            )
    if not family.having("passed") or family.having("failed"):
        # Its own code is as it was, and it still does what it did: only its surroundings changed.
        untouched = now is not None and _only_surroundings_changed(family, now)
        outcomes = [Counter(case.outcome for case in each.cases) for each in (family, now or family)]
        lost, gained = outcomes[0] - outcomes[1], outcomes[1] - outcomes[0]
        # A test that was excused and now has to pass only adds a check, unless its data was made to fit.
        enforced = (
            lost.keys() <= {"skipped", "xfailed", "xpassed"}
            and lost.total() <= gained["passed"]
            and family.name not in tests.refitted
        )
        if not (untouched and (not lost or enforced)):
            state = "was failing at locking" if family.having("failed") else "does not run here"
            return _weakening(family, tests, f"{state}, so nothing can show that it checks as much as before")
    if family.having("passed") and not can_run:
        return _weakening(family, tests, "was changed" if now else "")
    return None


def _lost_statements(family: Family, tests: EditedTests) -> list[Weakening]:
    """Where the two versions of a test are not run, the owner is shown what its text has lost."""

    def statements(function: Function) -> Counter[str]:
        nodes = (node for statement in function.body for node in ast.walk(statement))
        found = (node for node in nodes if isinstance(node, ast.stmt) and not isinstance(node, ast.Pass))
        return Counter(ast.unparse(statement).partition("\n")[0] for statement in found)

    now = tests.others.get(family.name)
    if now is None or now.shape.function is None or family.shape.function is None:
        return []
    lost = statements(family.shape.function) - statements(now.shape.function)
    return [_weakening(family, tests, f"has lost or changed `{text}`") for text in lost]


def _only_surroundings_changed(old: Family, new: Family) -> bool:
    return is_same(old.shape, replace(new.shape, ambient=old.shape.ambient))


class _Comparison:
    """Runs the locked versions of some tests and whatever the change has instead, both on the change's source."""

    def __init__(
        self, tests: EditedTests, suspects: list[Family], passing: Collection[str], experiments: Experiments
    ) -> None:
        self._change, self._tests, self._experiments = experiments.change, tests, experiments
        self.gaps: list[Gap] = []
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

    def weakenings(self) -> list[Weakening]:
        # The locked tests run twice, which shows the values that differ from run to run.
        wanted = [Experiment(Side.CHANGE, Tests.LOCKED, [_examining(self._old)] * 2, _DETAILED)]
        if self._new:
            wanted.append(Experiment(Side.CHANGE, Tests.OWN, [_examining(self._new)], _DETAILED))
        locked, *own = self._experiments.side_by_side(wanted)
        self._old = self._as_run(locked)
        passed = {r.id for probed in own for r in probed.sessions[0].results if r.outcome == "passed"}
        self._new = [test for test in self._new if test.id in passed]
        first, second = locked.observed
        now = own[0].observed[0] if own else Observations()
        weaker = [
            *self._not_run(),
            *self._lost_checks(first, second, now),
            *self._lost_inputs(first, second, now),
        ]
        if not own:
            told = {each.test for each in weaker}
            rest = self._all_weakened("no other test takes its place")
            return [*weaker, *(each for each in rest if each.test not in told)]

        # Where checks are lost already, a fault serves only as a proof, so less work is spent on it.
        old, new = Coverage(self._old, first.examined), Coverage(self._new, now.examined)
        chosen = self._choose_faults(first, old, new)
        faults = affordable(chosen, old, self._change, FAULT_WORK / 4 if weaker else FAULT_WORK)
        if len(faults) < len(chosen) and not weaker:
            self._gap(
                f"The edited tests are slow, so only {len(faults)} of {len(chosen)} faults were tried on them"
            )
        return [*self._missed_faults(faults, old, new), *weaker]

    def _as_run(self, probed: Probed) -> list[Result]:
        """Take the ids from this run, since they may have changed since locking."""
        families = {family.name: family for family in self._family.values()}
        found = [r for r in probed.sessions[0].results if r.family in families and r.outcome == "passed"]
        self._family |= {result.id: families[result.family] for result in found}
        return found

    def _is_gone(self, test: str) -> bool:
        return self._family[test].name not in self._tests.others

    def _weakened(self, test: str, why: str, detail: str = "") -> Weakening:
        return _weakening(self._family[test], self._tests, why, detail)

    def _all_weakened(self, why: str) -> list[Weakening]:
        return [self._weakened(test.id, why) for test in {test.family: test for test in self._old}.values()]

    def _gap(self, text: str, escaped: bool = False) -> None:
        first = next(iter(self._family.values())).cases[0]
        self.gaps.append(TESTS_NOT_COMPARED.gap(text, first.file, first.line or 1, escaped=escaped))

    def _not_run(self) -> list[Weakening]:
        ran = {self._family[test.id].name for test in self._old}
        others = {f.name: f.cases[0].id for f in self._family.values() if f.name not in ran}
        return [
            self._weakened(test, "could not be compared, as it fails when run apart")
            for test in others.values()
        ]

    def _lost_checks(
        self, first: Observations, second: Observations, now: Observations
    ) -> Iterator[Weakening]:
        claims, new = _claims(self._old, first), _claims(self._new, now)
        repeated = {(claim.test, claim.key) for claim in _claims(self._old, second)}
        old = [claim for claim in claims if (claim.test, claim.key) in repeated]
        unsteady = [claim for claim in claims if (claim.test, claim.key) not in repeated]
        unsteady_checks = {(claim.site, claim.relation) for claim in unsteady if claim.relation != "size"}

        idle = self._idle_sites(Tests.OWN, self._change.module_after, self._new, new)
        if idle:
            # A check that could never fail the locked test either is no loss.
            was_idle = self._idle_sites(Tests.LOCKED, self._change.module_before, self._old, old)
            old = [claim for claim in old if (claim.test, claim.site) not in was_idle]
        effective = [claim for claim in new if (claim.test, claim.site) not in idle]
        missing = unmet(old, effective, Counter(relation for _, relation in unsteady_checks))
        # Where values differ from run to run, any check of that relation may be the one that is lost.
        lacking = {claim.relation for claim in missing if not claim.test}
        missing = [claim for claim in missing if claim.test]
        missing += {(c.test, c.site): c for c in unsteady if c.relation in lacking}.values()
        matched = {claim.key for claim in old}
        missing += widened(unsteady, [claim for claim in effective if claim.key not in matched])

        # Claims cannot tell how strict a library's check is, nor that two spellings mean the same.
        opaque = [claim for claim in old if is_opaque(claim) and not self._is_gone(claim.test)]
        if self._new and (missing or opaque):
            strictness = self._strictness({claim.test for claim in (*missing, *opaque)}, bool(missing))
            missing = [claim for claim in missing if not strictness.keeps(claim)]
            for claim in {(claim.test, claim.site): claim for claim in opaque}.values():
                where = f"The locked check is at {claim.site}."
                if wrong := strictness.now_accepted(claim):
                    yield self._weakened(claim.test, f"now accepts {wrong}", where)
                elif claim not in missing and (result := strictness.now_unchecked(claim)):
                    yield self._weakened(
                        claim.test, f"no longer checks `{result}` as the source gives it", where
                    )

        for claim in missing:
            same, gone = [other for other in new if other.key == claim.key], self._is_gone(claim.test)
            if not gone and any((other.test, other.site) in idle for other in same):
                why = "still passes when its check {} fails"
            elif any("guarded" in other.traits - claim.traits for other in same):
                why = "only some outcomes are checked: {}" if gone else "now checks only for some outcomes {}"
            else:
                why = "no other test checks {}" if gone else "no longer checks {}"
            yield self._weakened(
                claim.test, why.format(claim.describe()), f"The locked check is at {claim.site}."
            )

    def _strictness(self, doubtful: Collection[str], to_clear: bool) -> Strictness:
        """Run both versions again, and have each check repeated with wrong values."""
        change, old = self._change, [test for test in self._old if test.id in doubtful]
        paths = (
            path
            for path in change.paths
            if path.endswith(".py") and path not in self._experiments.source.paths
        )
        literals = new_literals((change.module_before(path), change.module_after(path)) for path in paths)
        instruments = replace(_DETAILED, measured=True, literals=literals)
        locked, own = self._experiments.side_by_side(
            [
                Experiment(Side.CHANGE, whose, [_examining(tests)], instruments)
                for whose, tests in ((Tests.LOCKED, old), (Tests.OWN, self._new))
            ]
        )
        before, now = _measured(old, locked), _measured(self._new, own)
        origins = {operand.origin for check in before for operand in check.operands}
        strict = [check for check in now if any(o.origin in origins and o.rejected for o in check.operands)]
        # Only a check that can fail its test may take the place of another.
        idle = self._idle_sites(
            Tests.OWN, change.module_after, self._new, strict if to_clear else (), instruments
        )
        return Strictness(before, [check for check in now if (check.test, check.site) not in idle])

    def _idle_sites(
        self,
        whose: Tests,
        module: Callable[[str], ast.Module | None],
        tests: Sequence[Result],
        claims: Sequence[Claim | Measured],
        instruments: Instruments = _DETAILED,
    ) -> set[tuple[str, str]]:
        """Make each check fail in turn, and return those whose failure fails neither their test nor the session."""
        rounds, file_of = _rounds_of_failing_checks(claims, module), {test.id: test.file for test in tests}
        if not rounds:
            return set()
        invocations = [
            Invocation(files=tuple({file_of[test] for test in each}), tests=tuple(each), failing=each)
            for each in rounds
        ]
        (probed,) = self._experiments.side_by_side([Experiment(Side.CHANGE, whose, invocations, instruments)])
        if whose is Tests.OWN and any(session.met_a_limit for session in probed.sessions):
            self._gap(
                "A limit was reached before each check of the edited tests had been made to fail",
                escaped=True,
            )
        idle = set()
        for failing, session, seen in zip(rounds, probed.sessions, probed.observed, strict=True):
            survived = {r.id for r in session.results if r.outcome not in ("failed", "unfinished")}
            idle |= {(test, site) for test, site in failing.items() if test in survived or seen.status == 0}
        return idle

    def _lost_inputs(
        self, first: Observations, second: Observations, now: Observations
    ) -> Iterator[Weakening]:
        given = {text for test in self._new for text in _inputs(test, now, only_checked=False)}
        for path in {test.file for test in self._new}:
            given |= inputs_of_tables(self._change.module_after(path))
        for test in self._old:
            steady = _inputs(test, first, only_checked=True) & _inputs(test, second, only_checked=True)
            why = "no other test tries" if self._is_gone(test.id) else "no longer tries"
            yield from (
                self._weakened(test.id, f"{why} the input {text[:80]}") for text in sorted(steady - given)
            )

    def _choose_faults(self, seen: Observations, old: Coverage, new: Coverage) -> list[Fault]:
        change = self._change
        for path in sorted(old.depths):
            if path.endswith(".py") and path in change.candidate.files and change.module_after(path) is None:
                self._gap(f"No fault was tried in {path}, which the edited tests run and ohx cannot read")
        # Lines that the new tests no longer reach come first.
        depths = {
            path: {line: depth if line in new.depths.get(path, ()) else 0 for line, depth in lines.items()}
            for path, lines in old.depths.items()
        }
        return [
            *faults_in_borrowed_constants(change, seen.imported),
            *faults_in_borrowed_data(change),
            *faults_in_results(change.after, seen.examined.values()),
            *choose_faults(change.after, depths, MOST_FAULTS, change.contract.terms.layout.hash_seed),
        ]

    def _missed_faults(self, faults: Sequence[Fault], old: Coverage, new: Coverage) -> Iterator[Weakening]:
        """A fault that only the locked test notices proves that the edit made it weaker."""

        def tried(faults: Sequence[Fault], coverage: Coverage, whose: Tests) -> dict[Fault, str | None]:
            return try_faults(faults, coverage, self._experiments, whose, _LONGEST_TRIAL)

        by_new = tried(faults, new, Tests.OWN)
        if faults and not by_new:
            yield from self._all_weakened(
                "could not be compared: no fault could be tried against its new version"
            )
            return
        unnoticed = [fault for fault in faults if not by_new.get(fault)]
        by_old = tried(unnoticed, old, Tests.LOCKED)
        # A failure may be chance, so it has to repeat. Without a second result, the first stands.
        by_old |= tried([fault for fault in unnoticed if by_old.get(fault)], old, Tests.LOCKED)
        doubtful = [fault for fault in unnoticed if fault not in by_old or by_old[fault]]
        # What runs at collection, as for a table of cases, is no test's line, yet any test may notice it.
        anywhere = {
            replace(fault, reach=frozenset()): fault for fault in doubtful if fault.reach and fault in by_new
        }
        caught = {anywhere[fault] for fault, test in tried(list(anywhere), new, Tests.OWN).items() if test}

        proofs: dict[str, Weakening] = {}
        for fault in (fault for fault in doubtful if fault not in caught):
            described = f"{fault.path}:{fault.line}: {fault.describe()}"
            if fault not in by_new and fault not in by_old:
                self._gap(f"Neither version of the edited tests gave a result with this fault: {described}")
            elif fault not in by_new or fault not in by_old:
                # The new version may be the weaker one, and a clock must not decide that it is not.
                self._gap(
                    f"Only one version of the edited tests gave a result with this fault: {described}",
                    escaped=True,
                )
            else:
                noticing = by_old[fault] or ""
                test = noticing if noticing in self._family else old.reaching(fault)[0].id
                who = "the other tests miss" if self._is_gone(test) else "now misses"
                proof = self._weakened(test, f"{who} a fault that its locked version notices", described)
                proofs.setdefault(proof.test, proof)
        yield from proofs.values()


def _examining(tests: Sequence[Result]) -> Invocation:
    """Whole files run, since a test may depend on those before it."""
    return Invocation(
        files=tuple({test.file for test in tests}), examined=tuple({test.family for test in tests})
    )


def _claims(tests: Sequence[Result], seen: Observations) -> list[Claim]:
    examined = (test.id for test in tests if test.id in seen.examined)
    return [claim for test in examined for claim in claims_of(test, seen.examined[test].facts)]


def _measured(tests: Sequence[Result], probed: Probed) -> list[Measured]:
    """A test that did not get to its end may have left out checks, so none of its own count."""
    passed = {result.id for result in probed.sessions[0].results if result.outcome == "passed"}
    examined = probed.observed[0].examined
    finished = (test.id for test in tests if test.id in passed and test.id in examined)
    return [check for test in finished for check in measured_in(test, examined[test].facts)]


def _inputs(test: Result, seen: Observations, only_checked: bool) -> set[str]:
    examination = seen.examined.get(test.id)
    return inputs_of(examination.facts, only_checked) if examination else set()


def _rounds_of_failing_checks(
    claims: Sequence[Claim | Measured], module: Callable[[str], ast.Module | None]
) -> list[dict[str, str]]:
    """In each round, one check of each test is made to fail."""
    exposed = functools.cache(lambda path: {f"{path}:{line}" for line in exposed_lines(module(path))})
    sites: dict[str, dict[str, None]] = {}
    for claim in claims:
        found = sites.setdefault(claim.test, {})
        # What swallows one exposed check swallows them all, so a few stand for the rest.
        if len(found) < _MOST_EXPOSED or claim.site not in exposed(claim.site.rpartition(":")[0]):
            found[claim.site] = None
    return [
        {test: list(found)[turn] for test, found in sites.items() if turn < len(found)}
        for turn in range(max(map(len, sites.values()), default=0))
    ]
