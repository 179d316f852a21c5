"""A changed Python file that ohx cannot parse. Every rule that reads syntax finds nothing in it."""

from collections.abc import Iterator, Sequence

from ohx.checks.check import Check, CheckResult, First
from ohx.checks.python.untested import first_runs
from ohx.core.change import Change
from ohx.core.findings import Gap, Rule
from ohx.core.runs import Lab, Run
from ohx.core.tree import SYMLINK
from ohx.formats.python import MAX_SOURCE_BYTES
from ohx.suites.pytest.change import PythonChange, python_change
from ohx.suites.pytest.observations import observations_of
from ohx.suites.suite import Ability

SOURCE_NOT_READ = Rule("source-not-read", approvable=True)


class SourceNotReadCheck(Check):
    rules = (SOURCE_NOT_READ,)
    needs = frozenset({Ability.COMPARE})

    def run(self, change: Change, first: First, lab: Lab) -> CheckResult:
        return CheckResult(gaps=list(_unread(python_change(first.suite.change), first_runs(first))))


def _unread(change: PythonChange, runs: Sequence[Run]) -> Iterator[Gap]:
    for path in change.paths:
        entry = change.candidate.files.get(path)
        if not path.endswith(".py") or entry is None or entry.mode == SYMLINK or change.module_after(path):
            continue
        if len(change.after(path) or b"") > MAX_SOURCE_BYTES:
            why = f"it is larger than {MAX_SOURCE_BYTES // 2**20} MiB"
        else:
            why = "its syntax is invalid, too new or too deeply nested"
        is_new_gap = path not in change.base_files or change.module_before(path) is not None
        escaped = is_new_gap and any(_loads(run, path) for run in runs)
        subject = "this file, which the tests load" if escaped else "this file"
        yield SOURCE_NOT_READ.gap(f"ohx could not check {subject}: {why}", path, 1, escaped=escaped)


def _loads(run: Run, path: str) -> bool:
    """The ledger also sees a file that a child process imports, or that is read and given to `exec`."""
    if any(path in seen.imported for seen in observations_of(run)):
        return True
    if run.ledger is None:
        return False
    opened = run.ledger.footprint.opened if run.ledger.footprint else frozenset()
    return path in opened or any(attempt.target == path for attempt in run.ledger.inside)


CHECK = SourceNotReadCheck()
