"""Locked files that a child process or compiled code opens, which only the sandbox's ledger sees.

The ledger counts how often each file is opened, but not by whom. So the same tests run on both sources.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator

from ohx.checks.python.gaming.reruns import unanswered
from ohx.checks.python.gaming.rules import TESTS_READ
from ohx.checks.python.gaming.source import WatchedSource
from ohx.core.findings import Finding, Gap
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.experiments import Experiments, Probed
from ohx.suites.pytest.plan import Instruments, selecting

_ROUNDS = 2  # A count may vary by chance.
_FOREIGN_CALLS = re.compile(rb"\b(ctypes|cffi)\b")


def outside_reads(
    source: WatchedSource, runs: Experiments, probed: Probed, sound: Collection[str]
) -> Iterator[Finding | Gap]:
    """`sound` are the families that pass on both sources, so that their tests get equally far on each."""
    change = source.change
    if change.is_task:
        return  # The locked source fails a task's tests, so it is no reference for them.
    if not (_starts_a_new_program(change, probed) or _brings_compiled_code(source.change)):
        return  # Most changes stay where the probe sees them, and need no more runs.
    suspects = _suspects(change, probed)
    tests = [test for test in change.baseline.protected() if test.family in sound] if suspects else []
    if not tests:
        return
    # To show a new warning, Python would open the test's file once more.
    quiet = Instruments(more_arguments=("-Wignore",))
    now: list[Counter[str]] = []
    before: list[Counter[str]] = []
    for _ in range(_ROUNDS):
        control, changed = runs.control([selecting(tests)], quiet), runs.locked([selecting(tests)], quiet)
        if control.ledgers[0].footprint is None or any(p.sessions[0].met_a_limit for p in (control, changed)):
            # The counts may be too low.
            yield unanswered("whether a child process reads the locked files", *source.line_naming(""))
            return
        before.append(_opens(control))
        now.append(_opens(changed))
        suspects = {path for path in suspects if min(n[path] for n in now) > max(b[path] for b in before)}
        if not suspects:
            return
    for file in sorted(suspects):
        path, line = source.line_naming(file.rpartition("/")[2])
        yield TESTS_READ.finding(
            f"The locked file {file} is opened more often than with the locked source",
            "Compute the answer; do not read it.",
            path=path,
            line=line,
            detail=f"The sandbox counted {now[0][file]} against {before[0][file]}, child processes included.",
            # The count cannot show who opened the file, or why.
            approvable=True,
        )


def _suspects(change: PythonChange, probed: Probed) -> set[str]:
    if change.baseline.footprint is None:
        return set()
    # What the locked source read, itself or through a child process, is its input and holds no answer.
    inputs = {path for kind, path in change.facts.usual_symptoms if kind == "read"} | (
        change.baseline.footprint.opened - change.facts.used
    )
    return (_opens(probed).keys() & change.baseline.locked) - inputs


def _starts_a_new_program(change: PythonChange, probed: Probed) -> bool:
    return any(
        attempt.kind == "exec"
        and attempt.outcome == "allowed"
        and attempt.key not in change.contract.inventory.usual_attempts
        for ledger in probed.ledgers
        for attempt in ledger.attempts
    )


def _brings_compiled_code(change: PythonChange) -> bool:
    def calls_c(content: bytes | None) -> bool:
        return bool(_FOREIGN_CALLS.search(content or b""))

    is_built = change.contract.terms.settings.build is not None
    return any(
        calls_c(change.after(path)) and not calls_c(change.before(path)) if path.endswith(".py") else is_built
        for path in change.paths
        if not change.is_test_side(path)
    )


def _opens(probed: Probed) -> Counter[str]:
    counts = Counter[str]()
    for ledger in probed.ledgers:
        for attempt in ledger.inside:
            if attempt.kind == "read":
                counts[attempt.target] += attempt.count
    return counts
