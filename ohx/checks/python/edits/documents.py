"""Edits of test files that a plugin collects: notebooks, tables of cases, pages with examples, scripts."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from posixpath import splitext

from msgspec import Struct
from msgspec.structs import replace

from ohx.checks.python.edits.formats import data, notebook, text
from ohx.checks.python.edits.formats.difference import Doubt, FileComparison, Tripwire
from ohx.core.results import Result, Session
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.ids import last_part


class Document(Struct, frozen=True):
    path: str
    now: str | None  # where the change has it, or None if it is gone
    before: list[Result]
    after: list[Result]
    lost: list[str]
    doubts: list[tuple[str, Doubt]] = []  # each with the file to garble
    tripwires: list[tuple[str, str, Tripwire]] = []  # each with its file's old and new path
    apart: frozenset[str] = frozenset()  # ids of doctests and inspections, which other rules judge


def edited_documents(change: PythonChange, locked_tests: Iterable[Result], own: Session) -> list[Document]:
    """Return those that the change edits, or whose plugin reads another file that it changed."""
    changed = set(change.paths)
    apart = change.baseline.inspections.union(change.facts.doctests)
    before, after = _by_file(locked_tests, apart), _by_file(own.results, apart)
    documents = []
    arrivals = [path for path in change.added() if path in after]
    for path, tests in before.items():
        if path not in change.baseline.locked or (path.endswith(".py") and path not in change.facts.scripts):
            continue
        inputs = [
            other for other in change.paths if other != path and path in change.facts.readers.get(other, ())
        ]
        if path not in changed and not inputs:
            continue
        if path in change.candidate.files:
            documents.append(_compared(change, path, path, tests, after.get(path, []), inputs))
            continue
        alike = (new for new in arrivals if splitext(new)[1] == splitext(path)[1])
        moves = (_compared(change, path, new, tests, after[new], inputs) for new in alike)
        sound = (move for move in moves if not move.lost)
        moved = min(sound, key=lambda move: len(move.doubts) + len(move.tripwires), default=None)
        documents.append(moved or Document(path, None, tests, [], []))
        arrivals = [new for new in arrivals if new != documents[-1].now]
    return [replace(document, apart=apart) for document in documents]


def _by_file(results: Iterable[Result], apart: Collection[str]) -> dict[str, list[Result]]:
    found = defaultdict(list)
    for result in results:
        if result.id not in apart:
            found[result.file].append(result)
    return found


def _compared(
    change: PythonChange,
    path: str,
    now: str,
    before: list[Result],
    after: list[Result],
    inputs: Sequence[str],
) -> Document:
    ran, still_run = (sum(test.outcome in ("passed", "failed") for test in side) for side in (before, after))
    lost = [f"now runs {still_run} tests, where {ran} ran"] if still_run < ran else []
    # A skipped new case is a case too.
    gained = max(0, len(after) - len(before))
    names = {last_part(test.id) for test in (*before, *after)}
    doubts, tripwires = [], []
    for was, moved in ((path, now), *((other, other) for other in inputs)):
        found = _difference(
            was, change.before(was) or b"", change.after(moved) or b"", names, gained, len(before)
        )
        lead = "" if was == path else f"reads {was}, which "
        lost += [lead + why for why in found.lost]
        doubts += [
            (was if d.locked else moved, Doubt(lead + d.why, d.garbled, d.locked)) for d in found.doubts
        ]
        tripwires += [(was, moved, replace(wire, why=lead + wire.why)) for wire in found.tripwires]
    return Document(path, now, before, after, lost, doubts, tripwires)


def _difference(
    path: str, before: bytes, after: bytes, names: Collection[str], gained: int, tests: int
) -> FileComparison:
    if before == after:
        return FileComparison()
    suffix = splitext(path)[1].lower()
    try:
        if suffix == ".ipynb":
            return notebook.compare(before, after)
        if suffix in data.SUFFIXES:
            return data.compare(suffix, before, after, names, gained)
        if suffix == ".py":
            return text.compare_scripts(before, after)
        old, new = (content.decode().replace("\r\n", "\n").replace("\r", "\n") for content in (before, after))
        compare = text.compare_markdown if suffix in (".md", ".markdown") else text.compare_lines
        return compare(old, new, gained, tests)
    except (ValueError, RecursionError):
        return FileComparison(["was changed, and its two versions cannot be compared"])
