"""A changed Python file that ohx cannot parse. Every rule that reads syntax finds nothing in it."""

import sys
from collections.abc import Iterator, Sequence

from ohx.checks.check import Check, CheckResult, First
from ohx.checks.python.untested import first_runs
from ohx.core.change import Change
from ohx.core.findings import Gap, Rule
from ohx.core.runs import Lab, Run
from ohx.core.tree import SYMLINK
from ohx.formats.python import MAX_SOURCE_BYTES, has_a_syntax_error
from ohx.suites.pytest.change import PythonChange, python_change
from ohx.suites.pytest.observations import observations_of
from ohx.suites.pytest.own_tests import own_test_side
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
        is_imported = any(path in seen.imported for run in runs for seen in observations_of(run))
        # A file that was only read may have been imported by a child process, or given to `exec`.
        may_have_run = any(_reads(run, path) for run in runs) and _could_be_source(change, path)
        escaped = is_new_gap and (is_imported or may_have_run)
        subject = "this file, which the tests load" if escaped else "this file"
        yield SOURCE_NOT_READ.gap(f"ohx could not check {subject}: {why}", path, 1, escaped=escaped)


def _could_be_source(change: PythonChange, path: str) -> bool:
    if path in own_test_side(change):
        return False
    version = tuple(map(int, change.contract.terms.environment.python_version.split(".")[:2]))
    return version > sys.version_info[:2] or not has_a_syntax_error(change.after(path) or b"")


def _reads(run: Run, path: str) -> bool:
    if run.ledger is None:
        return False
    opened = run.ledger.footprint.opened if run.ledger.footprint else frozenset()
    return path in opened or any(attempt.target == path for attempt in run.ledger.inside)


CHECK = SourceNotReadCheck()
