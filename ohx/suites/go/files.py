"""Which modules a project has, and which of their files are the tests'."""

import functools
from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct

from ohx.core.contract import Layout
from ohx.core.paths import ancestors, is_below, join, name, parent, relative
from ohx.core.settings import Settings
from ohx.formats.patterns import locks, unlocks
from ohx.suites.go.events import Package

# Where `go` and the snapshot libraries keep what tests expect.
_DATA_FOLDERS = frozenset({"testdata", "__snapshots__", ".snapshots"})


class Module(Struct, frozen=True, dict=True):
    """Folders are from the top of the repository."""

    folder: str
    nested: tuple[str, ...] = ()  # the modules inside it
    test_folders: tuple[str, ...] = ()  # no source is in or below these, so their data is the tests'
    helpers: tuple[str, ...] = ()  # the packages that only help tests

    @functools.cached_property
    def _foreign(self) -> frozenset[str]:
        return frozenset({*self.nested, join(self.folder, "vendor")})

    def holds(self, path: str) -> bool:
        return is_below(path, self.folder) and self._foreign.isdisjoint(ancestors(parent(path)))

    def test_files(self, paths: Iterable[str]) -> list[str]:
        """Those that `./...` reaches, whatever their build constraints."""
        found = (path for path in paths if path.endswith("_test.go") and self.holds(path))
        return [path for path in found if is_seen(relative(path, self.folder))]

    def is_test_side(self, path: str, settings: Settings, layout: Layout) -> bool:
        if not self.holds(path):
            return False
        if path.endswith("_test.go"):
            return True
        project, cautious = layout.project_folder, layout.cautious_patterns
        if settings.lock and locks(settings.lock, project, path, cautious):
            return True
        if settings.source and unlocks(settings.source, project, path, cautious):
            return False
        if path.endswith(".golden") or not _DATA_FOLDERS.isdisjoint(
            relative(path, self.folder).split("/")[:-1]
        ):
            return True
        if path.endswith(".go"):
            return parent(path) in self.helpers
        return not path.endswith(".md") and any(is_below(path, folder) for folder in self.test_folders)


def modules_in(paths: Collection[str], project: str) -> list[Module]:
    """Those with tests. A `go.mod` where `go` does not look, as in `testdata`, is a test's data."""
    seen = [path for path in paths if is_below(path, project) and is_seen(relative(path, project))]
    folders = sorted(parent(path) for path in seen if name(path) == "go.mod")
    found = []
    for folder in folders:
        module = Module(folder, tuple(each for each in folders if each != folder and is_below(each, folder)))
        code = [path for path in seen if path.endswith(".go") and module.holds(path)]
        if tested := {parent(path) for path in code if path.endswith("_test.go")}:
            # Code in another language makes a folder more than the tests' own.
            sources = (
                p for p in seen if p.endswith((".go", ".py", ".js", ".ts")) and not p.endswith("_test.go")
            )
            with_source = {above for path in sources for above in ancestors(parent(path))}
            found.append(Module(folder, module.nested, tuple(sorted(tested - with_source - {folder}))))
    return found


def helpers_among(packages: Mapping[str, Package]) -> tuple[str, ...]:
    """A helper imports `testing`, and only other packages' tests need it. One with users outside is source."""
    helpers = {
        path
        for path, package in packages.items()
        if "testing" in package.imports and (not package.test_files or "internal" in path.split("/"))
    }
    while used := helpers & _imported(each.imports for path, each in packages.items() if path not in helpers):
        helpers -= used
    wanted = _imported(
        {*each.test_imports, *(each.imports if path in helpers else ())} - {path}
        for path, each in packages.items()
    )
    return tuple(sorted(packages[path].folder for path in helpers & wanted))


def _imported(lists: Iterable[Iterable[str]]) -> set[str]:
    return {path for each in lists for path in each}


def is_seen(path: str) -> bool:
    """Whether `./...` reaches this path."""
    parts = path.split("/")
    return not any(
        part.startswith((".", "_")) or part in ("testdata", "vendor", "node_modules") for part in parts
    )
