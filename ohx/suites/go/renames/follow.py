"""The locked side under the new names. The base still has the old ones, so its runs are translated."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from ohx.core.change import Change
from ohx.core.commands import Command, Ending, EventReader, Place, Reading
from ohx.core.contract import Baseline
from ohx.core.paths import ancestors, join, parent, relative
from ohx.core.results import Result, Session
from ohx.core.runs import Program, Request
from ohx.core.tree import SYMLINK
from ohx.suites.go.events import id_prefix
from ohx.suites.go.files import Module, is_seen
from ohx.suites.go.reader import Habits
from ohx.suites.go.renames.find import Renamed, find
from ohx.suites.go.renames.rewrite import example_name, rewritten


class Renames:
    def __init__(
        self, change: Change, baseline: Baseline, module: Module, packages: Sequence[Renamed]
    ) -> None:
        self._change, self._baseline = change, baseline
        self._packages = {each.old.folder: each for each in packages}
        code = {p for p in change.base_files if p.endswith(".go") and is_seen(relative(p, module.folder))}
        self._code_folders = set(map(parent, code))
        self.names = tuple(words for each in packages for words in each.in_words())
        self.places = {path: self._place(path) for path in baseline.locked}  # old -> new
        self.contents: dict[str, bytes] = {}  # of the files that were rewritten, by their new paths
        for path in code & baseline.locked:
            old = change.before(path) or b""
            if change.base_files[path].mode != SYMLINK and (new := rewritten(path, old, packages)) != old:
                self.contents[self.places[path]] = new

    def change(self) -> Change:
        """As if the tests had been locked with the new names."""
        plain = self._change
        moved = {new: plain.base_files[old] for old, new in self.places.items() if new != old}
        kept = {
            p for p, file in moved.items() if getattr(plain.candidate.files.get(p), "oid", None) == file.oid
        }
        view = _WithNewNames(plain, self.contents)
        view.base_files = {**plain.base_files, **moved}
        view.paths = sorted({*plain.paths, *moved} - kept | self.contents.keys())
        return view

    def baseline(self) -> Baseline:
        old = self._baseline
        ids = {each.id: self.result(each).id for each in old.results}
        return replace(
            old,
            locked=frozenset(self.places.values()),
            results=tuple(map(self.result, old.results)),
            unprotected=tuple(replace(each, test=ids.get(each.test, each.test)) for each in old.unprotected),
        )

    def module(self, old: Module) -> Module:
        test_folders, helpers = (tuple(map(self._folder, each)) for each in (old.test_folders, old.helpers))
        return replace(old, test_folders=test_folders, helpers=helpers)

    def habits(self, old: Habits) -> Habits:
        return Habits(
            filters={self._folder(folder): filters for folder, filters in old.filters.items()},
            unended=tuple(map(self._folder, old.unended)),
            rewritten=tuple(self.places.get(path, path) for path in old.rewritten),
            broken=tuple(map(self._folder, old.broken)),
            elsewhere=tuple(map(self._folder, old.elsewhere)),
        )

    def result(self, old: Result) -> Result:
        if (package := self._packages.get(parent(old.file))) is None:
            return old
        tags = old.test.prefix.removesuffix(id_prefix(package.old.folder))
        test = replace(
            old.test, prefix=tags + id_prefix(package.new.folder), name=example_name(old.test.name, package)
        )
        return replace(old, test=test, file=self.places.get(old.file, old.file))

    def on_the_base(self, as_locked: Program, request: Request, place: Place) -> Command:
        paths = {new: old for old, new in self.places.items()}
        tests = {self.result(old).test: old for old in self._baseline.results}
        asked = request.selection
        selection = replace(
            asked,
            files=asked.files and tuple(paths.get(path, path) for path in asked.files),
            tests=asked.tests and tuple(tests.get(each.test, each) for each in asked.tests),
        )
        command = as_locked.command(replace(request, selection=selection), place)
        return replace(command, reader=_WithNewIds(command.reader, self))

    def _folder(self, old: str) -> str:
        return self._packages[old].new.folder if old in self._packages else old

    def _place(self, path: str) -> str:
        """Data goes with the nearest package, unless the change left it behind."""
        owner = next((each for each in ancestors(parent(path)) if each in self._code_folders), "")
        new = join(self._folder(owner), relative(path, owner))
        return path if path in self._change.candidate.files or new in self._change.base_files else new


def follow(
    change: Change, baseline: Baseline, module: Module, is_test_side: Callable[[str], bool]
) -> Renames | None:
    packages = find(change, module, is_test_side)
    if any(each.in_words() for each in packages):
        return Renames(change, baseline, module, packages)
    return None


class _WithNewNames(Change):
    def __init__(self, plain: Change, contents: dict[str, bytes]) -> None:
        self._plain, self._contents = plain, contents

    def __getattr__(self, name: str) -> Any:
        """Some of a change, such as its dependencies, is found only after its suites are opened."""
        return getattr(self._plain, name)

    def before(self, path: str) -> bytes | None:
        return self._contents.get(path) or super().before(path)


class _WithNewIds(EventReader):
    def __init__(self, reader: EventReader, renames: Renames) -> None:
        self._reader, self._renames = reader, renames

    def feed(self, line: bytes) -> bool:
        return self._reader.feed(line)

    def progress(self) -> tuple[Sequence[Result], int]:
        return self._reader.progress()

    def close(self, ending: Ending) -> Reading:
        reading = self._reader.close(ending)
        return replace(reading, sessions=list(map(self._renamed, reading.sessions)))

    def _renamed(self, session: Session) -> Session:
        return replace(session, results=tuple(map(self._renames.result, session.results)))
