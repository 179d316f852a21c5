"""Hold the result of each test against the baseline. `gate.endings` judges what fails outside the tests."""

from collections.abc import Collection, Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace

from ohx.core.contract import Contract, protected_results
from ohx.core.findings import Finding
from ohx.core.matching import Pairing, pair
from ohx.core.paths import join
from ohx.core.results import SUBTEST, Result, Run

FAILED_BEFORE = ("failed", "flaky")
_FIX = "Fix the code so that the test passes."


class Reconciled(Struct, frozen=True):
    """`failed` and `missing` may yet be explained by running them again."""

    findings: list[Finding]
    pairing: Pairing
    passed: int
    failed: list[Result]
    missing: list[Result]


def reconcile_locked(contract: Contract, run: Run, unstable: Collection[str] = ()) -> Reconciled:
    findings = list(run_findings(contract, run, "locked"))
    pairing = pair(contract.suite.baseline, run.results, unstable)
    broken = {result.file for result in _newly_uncollected(contract, run)}
    passed, missing = 0, []
    for test in contract.protected():
        now = pairing.found.get(test.id)
        if now is None:
            if test.file not in broken and run.interruption is None:
                missing.append(test)
        elif now.outcome == "passed":
            passed += 1
        elif now.outcome not in ("failed", "unfinished"):
            findings.append(not_run(test, f"is now {now.outcome}", now.text))
    if contract.scope is not None:
        findings += _idle_beyond_scope(contract, run)
    return Reconciled(findings, pairing, passed, _failures(contract, pairing), missing)


def _idle_beyond_scope(contract: Contract, run: Run) -> Iterator[Finding]:
    """A CI shard that ran the whole suite sees what the others, which lack its tests, cannot."""
    ours, found = {test.id for test in contract.protected()}, {result.id: result for result in run.results}
    for test in protected_results(contract.suite):
        now = found.get(test.id)
        if now and test.id not in ours and now.outcome not in ("passed", "failed", "unfinished"):
            yield not_run(test, f"is now {now.outcome}", now.text)


def reconcile_own(contract: Contract, run: Run, moved: Mapping[str, str] | None = None) -> Reconciled:
    """The candidate's own tests: whatever fails blocks, unless it failed at locking too.

    `moved` gives the locked name of each test that was only renamed or moved.
    """

    def locked_id(result: Result) -> str:
        family = result.family.removesuffix(SUBTEST)
        return (moved or {}).get(family, family) + result.id[len(family) :]

    taken = {result.id for result in run.results}
    pairing = pair(
        contract.suite.baseline,
        [r if locked_id(r) in taken else replace(r, id=locked_id(r)) for r in run.results],
    )
    passed = sum(result.outcome == "passed" for result in run.results)
    return Reconciled(
        list(run_findings(contract, run, "own")), pairing, passed, _failures(contract, pairing), []
    )


def failure(result: Result, side: str) -> Finding:
    return Finding(
        rule="test-failed" if side == "locked" else "own-test-failed",
        path=result.file,
        line=result.line,
        message=f"{result.id} fails" + ("" if side == "locked" else " as the change has it"),
        detail=result.text,
        remedy=_FIX,
        test=result.id,
    )


def not_run(test: Result, what: str, detail: str = "") -> Finding:
    return Finding(
        rule="test-not-run",
        path=test.file,
        line=test.line,
        message=f"{test.id} passed at locking and {what}",
        detail=detail,
        remedy="Change the code so that the test runs and passes again.",
        test=test.id,
        approvable=True,
    )


def strays(run: Run, roots: Collection[str], files: Collection[str]) -> dict[str, str]:
    """Modules that the tree has, or whose package it has, but that were imported from elsewhere."""

    def in_tree(module: str) -> bool:
        names = {module.replace(".", "/"), module.partition(".")[0]}
        stems = [join(root, name) for root in roots for name in names]
        return any(stem + ".py" in files or stem + "/__init__.py" in files for stem in stems)

    return {module: file for module, file in run.outside_modules.items() if in_tree(module)}


def _failures(contract: Contract, pairing: Pairing) -> list[Result]:
    excused = {entry.test for entry in contract.suite.unprotected if entry.reason in FAILED_BEFORE}
    # Before pytest 9, unittest reports only the subtests that fail. Then position says nothing.
    placed = {result.family for result in contract.suite.baseline if result.outcome == "passed"}

    def is_excused(test: str, now: Result) -> bool:
        return test in excused and (now.id in (test, now.parent) or now.family in placed)

    results = [now for test, now in pairing.found.items() if not is_excused(test, now)] + pairing.new
    return [result for result in results if result.outcome == "failed"]


def _newly_uncollected(contract: Contract, run: Run) -> list[Result]:
    known = {result.id for result in contract.suite.collection if result.outcome == "failed"}
    return [result for result in run.collection if result.outcome == "failed" and result.id not in known]


def run_findings(contract: Contract, run: Run, side: str) -> Iterator[Finding]:
    whose = "the change's own tests" if side == "own" else f"the {side} tests"
    for contradiction in run.contradictions:
        yield Finding(
            rule="results-contradict",
            severity="invalid",
            message=f"The run of {whose} cannot be believed: {contradiction}",
            remedy="Remove whatever interferes with pytest or writes to descriptors that it did not open.",
        )
    for module, file in list(strays(run, contract.terms.layout.import_roots, contract.suite.files).items())[
        :3
    ]:
        yield Finding(
            rule="wrong-tree",
            severity="invalid",
            message=f"`{module}` was imported from {file}, not from the change",
            remedy="Keep the module in the tree, or remove the other copy from the environment.",
        )
    if (stop := run.interruption) and not run.contradictions:
        where = f"in {stop.test}" if stop.test else f"while importing {stop.file}" if stop.file else "early"
        running = next((result for result in run.results if result.id == stop.test), None)
        yield Finding(
            rule="run-incomplete",
            path=stop.file,
            line=running.line if running else None,
            message=f"The run of {whose} ended {where}: {stop.cause}",
            detail=stop.detail,
            remedy="Fix what hangs, crashes or exits there.",
            test=stop.test,
        )
    for result in _newly_uncollected(contract, run):
        yield Finding(
            rule="test-failed" if side == "locked" else "own-test-failed",
            path=result.file,
            line=result.line,
            message=f"{result.id} cannot be collected",
            detail=result.text,
            remedy="Fix the error, so that its tests run.",
            test=result.id,
        )
