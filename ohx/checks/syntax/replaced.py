"""The tests that a task replaces, in a suite that has `Ability.SYNTAX`."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from ohx.checks.locked_files import TEST_EDITED
from ohx.checks.syntax.compare import Outcome
from ohx.checks.syntax.edits import Edits
from ohx.checks.syntax.outline import Test
from ohx.checks.syntax.results import results_of
from ohx.core.change import Change
from ohx.core.contract import Agreement, Baseline
from ohx.core.findings import Finding
from ohx.core.results import Result
from ohx.core.tree import FILE, Entry, LockedFile, Source
from ohx.suites.suite import Suite

Signed = Mapping[str, tuple[str, bytes]]  # a task's file -> its id in git, and its content


def still_locked(outcomes: Sequence[Outcome], baseline: Baseline) -> list[Outcome]:
    """A replaced test is compared with the task's version instead."""
    replaced = baseline.replaced

    def is_replaced(test: Test) -> bool:
        functions = {result.test.function for result in _results(test, baseline)}
        return bool(functions) and functions <= replaced

    return [each for each in outcomes if not (replaced and is_replaced(each.old))]


def overwritten(suite: Suite, signed: Signed) -> list[Result]:
    """The locked tests of which the task's files hold another version, unless that plainly only adds to them."""
    change, with_task = suite.change, _under(suite.change, signed)
    files = {path: Entry(file.mode, file.oid) for path, file in with_task.base_files.items()}

    def read(source: Source) -> bytes:
        return with_task.read(by_id.get(getattr(source, "oid", ""), source))

    by_id = {file.oid: file for file in with_task.base_files.values()}
    to_task = Change(change.contract, replace(change.candidate, files=files), read)
    lost = _lost(to_task, suite, suite.baseline.locked)
    return [result for each in lost for result in _results(each.old, suite.baseline)]


def weakened_successors(suite: Suite, signed: Signed) -> Iterator[Finding]:
    """After the merge only the change's copy is left, so it may not check less than the owner signed."""
    baseline, replaced = suite.baseline, suite.baseline.replaced
    files = {result.file for result in baseline.results if result.test.function in replaced}
    for each in _lost(_under(suite.change, signed), suite, baseline.locked.union(signed)):
        test = each.old
        results = _results(test, baseline)
        is_locked = bool(results) and replaced.isdisjoint(result.test.function for result in results)
        if test.path in files and test.path in suite.change.paths and not (is_locked or test.is_helper):
            yield TEST_EDITED.finding(
                f"{test.name} takes the place of a locked test, and the change does not have it as it was signed",
                "Give the test the signed text, with the helpers and constants that were signed.",
                path=test.path,
                line=each.new.code.line if each.new and each.new.path == test.path else None,
                detail=test.code.text,
            )


def _lost(change: Change, suite: Suite, locked: frozenset[str]) -> list[Outcome]:
    found = Edits(change, locked, suite.language).outcomes
    return [each for each in found if each.new is None or each.losses]


def _results(test: Test, baseline: Baseline) -> list[Result]:
    """A title may also be the start of another test's."""
    found = results_of(test, baseline.results)
    return [result for result in found if result.test.name == test.name] or found


def _under(change: Change, signed: Signed) -> Change:
    """The same change, from a base that has the task's files."""
    contents, contract = dict(signed.values()), change.contract
    files = {**contract.files, **{path: LockedFile(FILE, oid, None) for path, (oid, _) in signed.items()}}

    def read(source: Source) -> bytes:
        oid = getattr(source, "oid", "")
        return contents[oid] if oid in contents else change.read(source)

    return Change(Agreement(contract.terms, replace(contract.inventory, files=files)), change.candidate, read)
