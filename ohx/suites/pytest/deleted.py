"""A suite that has no test left. Its runner refuses to start then, which no approval could lift."""

from collections.abc import Sequence

from msgspec.structs import replace

from ohx.core.commands import Ending, EventReader, Reading
from ohx.core.paths import is_below, join
from ohx.core.results import Result, Session
from ohx.core.tree import FILE, MadeFile, Tree, overlaid
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.ids import split_path

_NO_TESTS = ("status", "5")


def is_deleted(change: PythonChange) -> bool:
    """Whether it is one of several suites, and the change has none of its test files."""
    files = change.baseline.test_files()
    return change.baseline.suite is not None and files.isdisjoint(change.candidate.files)


def with_places_to_start(change: PythonChange, tree: Tree) -> Tree:
    """Put back, empty, the suite's folder and the paths that its arguments name."""
    terms, empty = change.contract.terms, dict[str, MadeFile]()
    named = (join(terms.layout.folder, split_path(word)[0]) for word in terms.settings.pytest_args)
    for place in (terms.layout.folder, *named):
        was, is_now = (any(is_below(path, place) for path in files) for files in (change.base_files, tree))
        if was and not is_now:
            empty[place if place in change.base_files else join(place, ".ohx-empty")] = MadeFile(FILE, b"")
    return overlaid(tree, empty)


class MayBeEmpty(EventReader):
    """The findings about each lost test stand for pytest's complaint that there is none."""

    def __init__(self, reader: EventReader) -> None:
        self._reader = reader

    def feed(self, line: bytes) -> bool:
        return self._reader.feed(line)

    def progress(self) -> tuple[Sequence[Result], int]:
        return self._reader.progress()

    def close(self, ending: Ending) -> Reading:
        reading = self._reader.close(ending)
        return replace(reading, sessions=list(map(_without_the_complaint, reading.sessions)))


def _without_the_complaint(session: Session) -> Session:
    if session.results:
        return session
    return replace(session, failures=tuple(each for each in session.failures if each.key != _NO_TESTS))
