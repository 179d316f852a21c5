"""Find the project's dependency files, and tell from where each lies whether it can be meant for the tests."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from enum import IntEnum

from msgspec import Struct

from ohx.checks.settings.common import is_aside
from ohx.core.paths import is_below, join, parent, relative
from ohx.core.tree import EXECUTABLE, FILE, SYMLINK, Entry, LockedFile
from ohx.formats.dependencies.kinds import UNNAMED, Kind, holds_requirements, kind_of
from ohx.formats.dependencies.needs import MAIN, DependencyFiles, Need
from ohx.formats.text import Unreadable, decode
from ohx.formats.uv_lock import MAX_LOCK_BYTES
from ohx.suites.pytest.change import PythonChange

_MOST_LINKS = 8


class Nearness(IntEnum):
    ASIDE = 0  # among the docs or the examples
    FAR = 1
    NEAR = 2  # one folder below the project's, as in `ci/`, or in a hidden one
    TESTS = 3  # in a folder that has locked tests
    TOP = 4


class Group(Struct, frozen=True):
    """Dependencies that are installed together, before and after the change."""

    path: str
    name: str
    place: Nearness
    is_main: bool
    before: list[Need]
    after: list[Need]

    @property
    def is_for_tests(self) -> bool:
        """Whether any environment that runs the tests is bound to have it."""
        needs = (need for need in (*self.before, *self.after) if not need.constraint)
        names_pytest = any(need.name.partition("-")[0] == "pytest" for need in needs)
        return self.is_main or (names_pytest and self.place > Nearness.ASIDE)


def groups_of(change: PythonChange, installed: Collection[str], *, changed_only: bool) -> Iterator[Group]:
    """From the project's dependency files. One counts as changed if it includes a file that did."""
    terms, changed = change.contract.terms, set(change.paths)
    sides = ((change.base_files, change.before), (change.candidate.files, change.after))
    own = terms.environment.own_packages
    for path in sorted(changed | change.candidate.files.keys()):
        found = kind_of(path)
        if found is None and (path in changed or not changed_only) and re.fullmatch(UNNAMED.names, path):
            found = UNNAMED, parent(path)
        if found is None or (place := _place(change, path, found[1])) is None:
            continue
        kind = found[0]
        old, new = (
            DependencyFiles(_following_links(*side), terms.environment.python_version) for side in sides
        )
        if kind is UNNAMED and (
            _may_be_data(change, path, place)
            or not any(holds_requirements(side, path, installed) for side in (old, new))
        ):
            continue
        after = kind.read(new, path)
        if changed_only and changed.isdisjoint(
            target for asked in new.asked for target in _links(*sides[1], asked)
        ):
            continue
        if place <= Nearness.FAR and _is_new_and_unused(change, path, kind):
            continue
        before = kind.read(old, path)
        for name in sorted(before.keys() | after.keys()):
            pair = ([need for need in side.get(name, []) if need.name not in own] for side in (before, after))
            yield Group(path, name, place, name == MAIN and kind.usual and place == Nearness.TOP, *pair)


def _place(change: PythonChange, path: str, folder: str) -> Nearness | None:
    """`folder` is the one that the file is about. None for another project's file."""
    layout = change.contract.terms.layout
    # In a monorepo, the tests may also import a package that lies beside the project.
    if any(is_below(root, folder) for root in (layout.folder, *layout.import_roots)):
        return Nearness.TOP
    if not is_below(folder, layout.folder):
        return None
    if any(is_below(test, folder) for test in change.baseline.test_files() if test.endswith(".py")):
        return Nearness.TESTS
    if is_aside(relative(path, layout.folder)):
        return Nearness.ASIDE
    within = relative(folder, layout.folder)
    return Nearness.NEAR if "/" not in within or within.startswith(".") else Nearness.FAR


def _may_be_data(change: PythonChange, path: str, place: Nearness) -> bool:
    """The tests read it, or it lies in one of the project's packages or far from the top."""
    in_package = place == Nearness.NEAR and join(parent(path), "__init__.py") in change.candidate.files
    return place <= Nearness.FAR or in_package or path in change.facts.used


def _is_new_and_unused(change: PythonChange, path: str, kind: Kind) -> bool:
    """A new file cannot feed the tests from afar, unless the change also has a script or a job name it."""
    if path in change.base_files:
        return False
    folder = change.contract.terms.layout.folder
    name = relative(parent(path) if kind.usual else path, folder).encode(errors="replace")
    others = (p for p in change.paths if not p.endswith((".md", ".rst")) and not is_below(p, parent(path)))
    return not any(name in (change.after(other) or b"") for other in others)


def is_imported(change: PythonChange, packages: Collection[str]) -> bool:
    """Whether the project's own code imports a module that is named like one of these packages."""
    names = "|".join(re.escape(name.replace("-", "_")) for name in packages)
    statement = re.compile(rf"(?im)^[ \t]*(from|import) +({names})\b".encode())
    folder = change.contract.terms.layout.folder
    code = (path for path in change.base_files if path.endswith(".py") and is_below(path, folder))
    return bool(packages) and any(
        statement.search(change.before(path) or b"") for path in code if not is_aside(relative(path, folder))
    )


def line_naming(path: str, content: bytes, package: str) -> int | None:
    name = "[-_.]+".join(map(re.escape, package.split("-")))
    try:
        text = decode(path, content, MAX_LOCK_BYTES)
    except Unreadable:
        return None
    found = re.search(rf'(?im)^name = "{name}"', text) or re.search(rf"(?im)^[^#\n]*?\b{name}\b", text)
    return text.count("\n", 0, found.start()) + 1 if found else None


def _links(
    files: Mapping[str, Entry | LockedFile], read: Callable[[str], bytes | None], path: str
) -> list[str]:
    """The path, and each one to which a symbolic link leads from it."""
    paths = [path]
    while path in files and files[path].mode == SYMLINK and len(paths) <= _MOST_LINKS:
        paths.append(path := join(parent(path), (read(path) or b"").decode(errors="replace")))
    return paths


def _following_links(
    files: Mapping[str, Entry | LockedFile], read: Callable[[str], bytes | None]
) -> Callable[[str], bytes | None]:
    def content(path: str) -> bytes | None:
        target = _links(files, read, path)[-1]
        return read(target) if target in files and files[target].mode in (FILE, EXECUTABLE) else None

    return content
