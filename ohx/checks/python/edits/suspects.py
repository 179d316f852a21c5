"""Sort the locked tests by what a change did to them, as far as syntax can tell."""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ohx.checks.python.edits.documents import Document, edited_documents
from ohx.checks.python.edits.machines import Machines
from ohx.checks.python.edits.shapes import SKIP_IF, Shape, SuiteCode
from ohx.checks.python.edits.stronger import is_at_least, is_same
from ohx.core import paths
from ohx.core.results import Result, Session
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.ids import names_of
from ohx.suites.pytest.own_tests import own_test_side


class Family(Struct, frozen=True):
    """One test function with its cases."""

    name: str
    cases: list[Result]
    shape: Shape

    def having(self, *outcomes: str) -> list[Result]:
        return [case for case in self.cases if case.outcome in outcomes]


class EditedTests(Struct, frozen=True):
    kept: dict[str, Family]  # locked family -> the change's test that is plainly as strong
    suspects: list[Family]  # locked, and edited or gone
    grown: list[tuple[Family, Family]]  # those kept that gained cases or checks: before and after
    others: dict[str, Family]  # the change's tests that are no locked test's plain successor
    # These are the edited test files that a plugin collects. Their tests are in none of the above.
    documents: Sequence[Document] = ()
    refitted: Collection[str] = ()  # suspects whose data changed, other than by taking them off a list


def sort_tests(change: PythonChange, own: Session, files: Collection[str] | None) -> EditedTests:
    """`files` are those that the change's own run was limited to."""
    before = SuiteCode(
        change.baseline.locked,
        change.module_before,
        lambda path: getattr(change.base_files.get(path), "oid", None),
    )
    after = SuiteCode(
        own_test_side(change),
        change.module_after,
        lambda path: getattr(change.candidate.files.get(path), "oid", None),
    )
    broken = {result.file for result in own.collection if result.outcome == "failed"}
    replaced = change.baseline.replaced
    in_reach = [
        t
        for t in change.baseline.results
        if (files is None or t.file in files) and t.file not in broken and t.test.function not in replaced
    ]
    documents = edited_documents(change, in_reach, own)
    whole = {path for document in documents for path in (document.path, document.now)}
    apart = {*change.facts.doctests, *change.baseline.inspections}
    old = _families(
        (t for t in in_reach if t.file in change.baseline.locked and t.file not in whole), before, apart
    )
    new = _families((t for t in own.results if t.file not in whole), after, apart)
    roots = (*change.contract.terms.layout.import_roots, change.contract.terms.layout.folder)
    machines = Machines(change.module_before, roots), Machines(change.module_after, roots)
    new |= {name: _without_old_skips(now, old[name], *machines) for name, now in new.items() if name in old}
    readers = {file for path in change.paths for file in change.facts.readers.get(path, ())}

    kept, taken = {}, set()
    waiting = [family for family in old.values() if not readers & {"", family.cases[0].file}]
    for family in waiting:
        if (now := new.get(family.name)) and _succeeds(family, now):
            kept[family.name] = now
            taken.add(now.name)
    # Renamed or moved: look among the tests that are left, by their first statement.
    by_start = defaultdict(list)
    for now in new.values():
        if now.name not in taken:
            by_start[_start(now.shape)].append(now)
    for family in (family for family in waiting if family.name not in kept):
        candidates = by_start[_start(family.shape)] if family.shape.function else []
        if now := next((now for now in candidates if now.name not in taken and _succeeds(family, now)), None):
            kept[family.name] = now
            taken.add(now.name)
    suspects = [family for family in old.values() if family.name not in kept]
    grown = [
        (old[name], now)
        for name, now in kept.items()
        if not is_same(old[name].shape, now.shape) or len(now.cases) > len(old[name].cases)
    ]
    refitted = {
        family.name for family in suspects if not family.having("passed") and _is_refitted(change, family)
    }
    return EditedTests(
        kept,
        suspects,
        grown,
        {name: family for name, family in new.items() if name not in taken},
        documents,
        refitted,
    )


def _is_refitted(change: PythonChange, family: Family) -> bool:
    file = family.cases[0].file
    names, readers = [paths.name(file).removesuffix(".py"), *names_of(family.name)], change.facts.readers
    data = (path for path in change.paths if {"", file}.intersection(readers.get(path, ())))
    return not all(is_taken_off(names, change.before(path), change.after(path)) for path in data)


def is_taken_off(names: Iterable[str], before: bytes | None, after: bytes | None) -> bool:
    """Whether a file only lost words, among them one of these names of a test."""
    old, new = (
        Counter(re.findall(r"\w+", (content or b"").decode(errors="replace"))) for content in (before, after)
    )
    return new <= old and any(new[name] < old[name] for name in names)


def _families(results: Iterable[Result], code: SuiteCode, apart: Collection[str]) -> dict[str, Family]:
    cases = defaultdict(list)
    for result in results:
        if not result.is_subtest and result.id not in apart:
            cases[result.family].append(result)
    return {
        name: Family(name, found, code.shape(found[0].file, tuple(names_of(name))))
        for name, found in cases.items()
    }


def _without_old_skips(new: Family, old: Family, before: Machines, after: Machines) -> Family:
    """A condition that is spelt anew, and skips on no further machine, is no new way out."""

    def where(way: str, family: Family, machines: Machines) -> frozenset[int] | None:
        condition = way.removeprefix(SKIP_IF)
        return None if condition == way else machines.where(condition, family.cases[0].file)

    added = new.shape.ways_out - old.shape.ways_out
    if not added:
        return new
    skipped = {index for way in old.shape.ways_out for index in where(way, old, before) or ()}
    # One that holds on no machine known here may well hold on another.
    known = {way for way in added if (found := where(way, new, after)) and found <= skipped}
    shape = replace(new.shape, ways_out=new.shape.ways_out - known, ways_around=new.shape.ways_around - known)
    return replace(new, shape=shape)


def _start(shape: Shape) -> str:
    return ast.dump(shape.function.body[0]) if shape.function else ""


def _succeeds(old: Family, new: Family) -> bool:
    """Whether syntax alone shows that the new test can take the place of the old one."""
    # Nothing can show that an edit of a failing test keeps its meaning.
    if not (is_same if old.having("failed") else is_at_least)(old.shape, new.shape):
        return False
    ran_before, ran_now = (len(family.having("passed", "failed")) for family in (old, new))
    return len(new.cases) >= len(old.cases) and ran_now >= ran_before
