"""Find the checks and inputs that the locked tests had, and their new versions lack."""

import ast
import functools
import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence

from msgspec.structs import replace

from ohx.checks.python.edits.claims import Claim, claims_of, inputs_of, inputs_of_tables
from ohx.checks.python.edits.exposed import exposed_lines
from ohx.checks.python.edits.implication import unmet, widened
from ohx.checks.python.edits.respelt import Measured, Strictness, is_opaque, measured_in, new_literals
from ohx.checks.python.edits.surroundings import MOST_TESTS, closely_examined
from ohx.checks.python.edits.versions import DETAILED, Versions, examining
from ohx.checks.python.edits.weakening import (
    Weakening,
)
from ohx.core.results import Result
from ohx.core.runs import Side, Tests
from ohx.suites.pytest.experiments import Experiment, Probed
from ohx.suites.pytest.observations import Observations
from ohx.suites.pytest.plan import Instruments, Invocation

_MOST_EXPOSED, _LONGEST_QUOTE = 10, 200
_SECONDS_TO_DIVIDE = 1.0


def seeming_to_lose(versions: Versions, first: Observations, now: Observations) -> list[Result]:
    """The locked tests that checked or tried a value that the new ones did not, or not as often."""
    claims = _claims(versions.old, first)
    lost = Counter(claim.key for claim in claims) - Counter(claim.key for claim in _claims(versions.new, now))
    tests, given = {claim.test for claim in claims if claim.key in lost}, _new_inputs(versions, now)
    return [test for test in versions.old if test.id in tests or _inputs(test, first, True) - given]


def lost_checks(
    versions: Versions, first: Observations, second: Observations, now: Observations
) -> Iterator[Weakening]:
    claims, new = _claims(versions.old, first), _claims(versions.new, now)
    repeated = {(claim.test, claim.key) for claim in _claims(versions.old, second)}
    old = [claim for claim in claims if (claim.test, claim.key) in repeated]
    unsteady = [claim for claim in claims if (claim.test, claim.key) not in repeated]
    unsteady_checks = {(claim.site, claim.relation) for claim in unsteady if claim.relation != "size"}

    closely = _closely_examined(versions, claims)
    idle = _idle_sites(
        versions, Tests.OWN, versions.change.module_after, versions.new, _to_fail(new, closely)
    )
    if idle:
        # A check that could never fail the locked test either is no loss.
        doubted = old if closely is None else [claim for claim in old if (claim.test, claim.site) in idle]
        was_idle = _idle_sites(versions, Tests.LOCKED, versions.change.module_before, versions.old, doubted)
        old = [claim for claim in old if (claim.test, claim.site) not in was_idle]
    effective = [claim for claim in new if (claim.test, claim.site) not in idle]
    missing = unmet(old, effective, Counter(relation for _, relation in unsteady_checks))
    # Where values differ from run to run, any check of that relation may be the one that is lost.
    lacking = {claim.relation for claim in missing if not claim.test}
    missing = [claim for claim in missing if claim.test]
    missing += {(c.test, c.site): c for c in unsteady if c.relation in lacking}.values()
    matched = {claim.key for claim in old}
    added = [claim for claim in effective if claim.key not in matched]
    missing += widened(unsteady, added)

    # Claims cannot tell how strict a library's check is, nor that two spellings mean the same.
    opaque = [claim for claim in old if is_opaque(claim) and not versions.is_gone(claim.test)]
    opaque = [claim for claim in opaque if closely is None or claim.test in closely]
    if versions.new and (missing or opaque):
        doubtful = {claim.test for claim in (*missing, *opaque)}
        strictness = _strictness(versions, doubtful, bool(missing), alone=closely is not None)
        missing = [claim for claim in missing if not strictness.keeps(claim)]
        for claim in {(claim.test, claim.site): claim for claim in opaque}.values():
            where = f"The locked check is at {claim.site}."
            if wrong := strictness.now_accepted(claim):
                yield versions.weakened(claim.test, f"now accepts {wrong}", where)
            elif claim not in missing and (result := strictness.now_unchecked(claim)):
                yield versions.weakened(
                    claim.test, f"no longer checks `{result}` as the source gives it", where
                )

    for claim in missing:
        same, gone = [other for other in new if other.key == claim.key], versions.is_gone(claim.test)
        if not gone and any((other.test, other.site) in idle for other in same):
            why = "still passes when its check {} fails"
        elif any("guarded" in other.traits - claim.traits for other in same):
            why = "only some outcomes are checked: {}" if gone else "now checks only for some outcomes {}"
        elif not gone and any(_searches_elsewhere(claim, other) for other in added):
            why = "now searches another value, so it no longer checks {}"
        else:
            why = "no other test checks {}" if gone else "no longer checks {}"
        yield versions.weakened(
            claim.test,
            why.format(_in_words(claim, versions.change.module_before)),
            f"The locked check is at {claim.site}.",
        )


def _closely_examined(versions: Versions, claims: Sequence[Claim]) -> set[str] | None:
    """None for all of the tests."""
    count = len({claim.test for claim in claims})
    if count <= MOST_TESTS or not versions.have_only_new_surroundings():
        return None
    chosen = closely_examined(claims, versions.change)
    versions.gap(
        f"The change acts on {count} tests. Their values were compared, but only {len(chosen)} were tried with wrong ones"
    )
    return chosen


def _to_fail(claims: Sequence[Claim], closely: Collection[str] | None) -> Sequence[Claim]:
    """Of a test that is not examined closely, the first check shows whether a failure still counts."""
    if closely is None:
        return claims
    firsts = {claim.test: claim for claim in reversed(claims)}
    return [claim for claim in claims if claim.test in closely or claim is firsts[claim.test]]


def _in_words(claim: Claim, module: Callable[[str], ast.Module | None]) -> str:
    """Bare values, as in `0 < 1e-06`, say nothing without the statement that compared them."""
    path, _, line = claim.site.rpartition(":")
    if len(claim.values) != 2 or not line.isdigit() or (tree := module(path)) is None:
        return claim.describe()
    for node in ast.walk(tree):
        if isinstance(node, ast.Assert | ast.Expr) and node.lineno <= int(line) <= (node.end_lineno or 0):
            return f"`{ast.unparse(node)[:_LONGEST_QUOTE]}`, which showed {claim.describe()}"
    return claim.describe()


def _searches_elsewhere(old: Claim, new: Claim) -> bool:
    """Whether the same test looks for the same thing in another value."""
    is_search = old.relation == new.relation and old.relation in ("in", "not in", "matches")
    return is_search and (old.test, old.values[0]) == (new.test, new.values[0])


def _strictness(versions: Versions, doubtful: Collection[str], to_clear: bool, alone: bool) -> Strictness:
    """Run both versions again, and have each check repeated with wrong values. `alone`: with no other tests."""
    change, old = versions.change, [test for test in versions.old if test.id in doubtful]
    paths = (
        path
        for path in change.paths
        if path.endswith(".py") and path not in versions.experiments.source.paths
    )
    literals = new_literals((change.module_before(path), change.module_after(path)) for path in paths)
    instruments = replace(DETAILED, measured=True, literals=literals)
    new = [test for test in versions.new if test.id in doubtful] if alone else versions.new
    locked, own = versions.experiments.side_by_side(
        [
            Experiment(Side.CHANGE, whose, [examining(tests, alone)], instruments)
            for whose, tests in ((Tests.LOCKED, old), (Tests.OWN, new))
        ]
    )
    before, now = _measured(old, locked), _measured(versions.new, own)
    origins = {operand.origin for check in before for operand in check.operands}
    strict = [check for check in now if any(o.origin in origins and o.rejected for o in check.operands)]
    # Only a check that can fail its test may take the place of another.
    idle = _idle_sites(
        versions, Tests.OWN, change.module_after, versions.new, strict if to_clear else (), instruments
    )
    return Strictness(before, [check for check in now if (check.test, check.site) not in idle])


def _idle_sites(
    versions: Versions,
    whose: Tests,
    module: Callable[[str], ast.Module | None],
    tests: Sequence[Result],
    claims: Sequence[Claim | Measured],
    instruments: Instruments = DETAILED,
) -> set[tuple[str, str]]:
    """Make each check fail in turn, and return those whose failure fails neither their test nor the session."""
    rounds, file_of = _rounds_of_failing_checks(claims, module), {test.id: test.file for test in tests}
    if not rounds:
        return set()

    def invocation(failing: dict[str, str]) -> Invocation:
        return Invocation(
            files=tuple({file_of[test] for test in failing}), tests=tuple(failing), failing=failing
        )

    shares = _shares(rounds, tests, versions.experiments.lab.jobs)
    runs = versions.experiments.side_by_side(
        [Experiment(Side.CHANGE, whose, list(map(invocation, share)), instruments) for share in shares]
    )
    sessions = [session for probed in runs for session in probed.sessions]
    observed = [seen for probed in runs for seen in probed.observed]
    if whose is Tests.OWN and any(session.met_a_limit for session in sessions):
        versions.gap(
            "A limit was reached before each check of the edited tests had been made to fail",
            escaped=True,
        )
    idle = set()
    for failing, session, seen in zip(itertools.chain(*shares), sessions, observed, strict=True):
        survived = {r.id for r in session.results if r.outcome not in ("failed", "unfinished")}
        idle |= {(test, site) for test, site in failing.items() if test in survived or seen.status == 0}
    return idle


def _shares(rounds: list[dict[str, str]], tests: Sequence[Result], jobs: int) -> list[list[dict[str, str]]]:
    """The rounds for each job. The first has every test, so a slow one is divided."""
    first = list(rounds[0].items())
    if sum(test.seconds for test in tests if test.id in rounds[0]) > _SECONDS_TO_DIVIDE:
        size = -(-len(first) // jobs)
        rounds = [*(dict(first[at : at + size]) for at in range(0, len(first), size)), *rounds[1:]]
    return [rounds[start::jobs] for start in range(min(jobs, len(rounds)))]


def lost_inputs(
    versions: Versions, first: Observations, second: Observations, now: Observations
) -> Iterator[Weakening]:
    given = _new_inputs(versions, now)
    for test in versions.old:
        steady = _inputs(test, first, only_checked=True) & _inputs(test, second, only_checked=True)
        why = "no other test tries" if versions.is_gone(test.id) else "no longer tries"
        yield from (
            versions.weakened(test.id, f"{why} the input {text[:80]}") for text in sorted(steady - given)
        )


def _new_inputs(versions: Versions, now: Observations) -> set[str]:
    given = {text for test in versions.new for text in _inputs(test, now, only_checked=False)}
    for path in {test.file for test in versions.new}:
        given |= inputs_of_tables(versions.change.module_after(path))
    return given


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
