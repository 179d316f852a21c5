"""Plant faults in the source, and find those that only the locked version of a test notices."""

import math
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ohx.checks.python.edits.surroundings import is_unnamed_by
from ohx.checks.python.edits.versions import Versions
from ohx.checks.python.edits.weakening import (
    Weakening,
)
from ohx.checks.python.faults.borrowed import faults_in_borrowed_constants, faults_in_borrowed_data
from ohx.checks.python.faults.choose import Fault, choose_faults
from ohx.checks.python.faults.results import faults_in_results
from ohx.checks.python.faults.trial import Coverage, affordable, try_faults
from ohx.core.runs import Tests
from ohx.suites.pytest.observations import Observations

MOST_FAULTS = 60
# The work for all faults, in seconds of the tests' durations at locking.
FAULT_WORK = 30
_LEAST_FOR_SURROUNDINGS = 1.5
# A clock only ends a trial that hangs again and again. What it cuts off is reported.
_LONGEST_TRIAL = 10 * FAULT_WORK


def missed_faults(
    versions: Versions, first: Observations, now: Observations, only_as_proof: bool
) -> list[Weakening]:
    # Where checks are lost already, a fault serves only as a proof, so less work is spent on it.
    old, new = Coverage(versions.old, first.examined), Coverage(versions.new, now.examined)
    chosen = _choose_faults(versions, first, old, new)
    in_tests = math.inf
    if versions.have_only_new_surroundings() and old.depths == new.depths:
        # A new fixture has every test compared. They run as they did, so what it names is the likeliest loss.
        chosen.sort(key=is_unnamed_by(versions.change))
        in_tests = max(_LEAST_FOR_SURROUNDINGS, versions.change.baseline.seconds / 4)
    faults = affordable(chosen, old, versions.change, FAULT_WORK / (4 if only_as_proof else 1), in_tests)
    if len(faults) < len(chosen) and not only_as_proof:
        versions.gap(
            f"The edited tests are slow, so only {len(faults)} of {len(chosen)} faults were tried on them"
        )
    return list(_proofs(versions, faults, old, new))


def _choose_faults(versions: Versions, seen: Observations, old: Coverage, new: Coverage) -> list[Fault]:
    change = versions.change
    for path in sorted(old.depths):
        if path.endswith(".py") and path in change.candidate.files and change.module_after(path) is None:
            versions.gap(f"No fault was tried in {path}, which the edited tests run and ohx cannot read")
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


def _proofs(versions: Versions, faults: Sequence[Fault], old: Coverage, new: Coverage) -> Iterator[Weakening]:
    """A fault that only the locked test notices proves that the edit made it weaker."""

    def tried(faults: Sequence[Fault], coverage: Coverage, whose: Tests) -> dict[Fault, str | None]:
        return try_faults(faults, coverage, versions.experiments, whose, _LONGEST_TRIAL)

    by_new = tried(faults, new, Tests.OWN)
    if faults and not by_new:
        yield from versions.all_weakened(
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
            versions.gap(f"Neither version of the edited tests gave a result with this fault: {described}")
        elif fault not in by_new or fault not in by_old:
            # The new version may be the weaker one, and a clock must not decide that it is not.
            versions.gap(
                f"Only one version of the edited tests gave a result with this fault: {described}",
                escaped=True,
            )
        else:
            noticing = by_old[fault] or ""
            test = noticing if noticing in versions.family else old.reaching(fault)[0].id
            who = "the other tests miss" if versions.is_gone(test) else "now misses"
            proof = versions.weakened(test, f"{who} a fault that its locked version notices", described)
            proofs.setdefault(proof.test, proof)
    yield from proofs.values()
