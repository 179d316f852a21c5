"""The change asks for other packages than the tests ran with. Its dependencies are never installed."""

import re
from collections.abc import Callable, Iterator, Mapping

from msgspec import Struct

from ohx.config.dependencies.kinds import kind_of
from ohx.config.dependencies.needs import MAIN, PYTHON, UNREADABLE, Files, Need
from ohx.environment.provided import Provided
from ohx.model.contract import LockedFile
from ohx.model.findings import Finding
from ohx.model.paths import is_below, join, parent
from ohx.model.tree import EXECUTABLE, FILE, SYMLINK, Entry
from ohx.rules.change import Change, Observed, Rule

_MOST_LINKS = 8


class _Group(Struct, frozen=True):
    """Dependencies that are installed together, before and after the change."""

    path: str
    is_main: bool
    before: list[Need]
    after: list[Need]

    @property
    def is_for_tests(self) -> bool:
        """Whether any environment that runs the tests is bound to have it."""
        needs = (need for need in (*self.before, *self.after) if not need.constraint)
        return self.is_main or any(need.name.partition("-")[0] == "pytest" for need in needs)

    def was_installed(self, provided: Provided) -> bool:
        needs = (need for need in self.before or self.after if need.name and not need.constraint)
        return self.is_for_tests or all(need.name in provided.versions for need in needs)


def check(change: Change, observed: Observed) -> Iterator[Finding]:
    groups = list(_groups(change, changed_only=True))
    provided = Provided(change.contract.terms.environment)
    by_file: dict[str, dict[str, Need]] = {}
    for group in groups:
        for need, words in (
            *_unmet(group, provided),
            *_unpinned(change, group, provided),
            *_dropped(group, groups, provided),
        ):
            path = need.path if need.path in change.paths else group.path
            by_file.setdefault(path, {})[words] = need
    for path, needs in sorted(by_file.items()):
        said = sorted(needs)
        yield Finding(
            rule=RULE.id,
            path=path,
            line=_line(change.after(path) or b"", needs[said[0]]),
            message=f"The tests ran with the old dependencies: {'; '.join(said)}",
            remedy="Undo the change to the dependencies.",
            approvable=True,
        )


def _unmet(group: _Group, provided: Provided) -> Iterator[tuple[Need, str]]:
    """What the change newly asks for, and the environment does not have."""
    known, was_installed = {need.meaning for need in group.before}, group.was_installed(provided)
    earlier: dict[str, list[Need]] = {}
    for need in group.before:
        earlier.setdefault(need.name, []).append(need)
    for need in (need for need in group.after if need.meaning not in known):
        old, version = earlier.get(need.name, []), provided.versions.get(need.name)
        # A group that was not installed whole may still be what chose this package's version.
        chose_it = version is not None and all(map(provided.has_version, old))
        if not (was_installed or chose_it):
            continue
        if need.name == UNREADABLE:
            yield need, "the file changed, and it or one that it includes cannot be read"
        elif not provided.meets(need):
            yield need, f"{need} ({version or 'not'} installed)" if need.name else str(need)
        elif old and version and (need.index, need.source) not in [(o.index, o.source) for o in old]:
            yield need, f"{need} comes from another place"


def _unpinned(change: Change, group: _Group, provided: Provided) -> Iterator[tuple[Need, str]]:
    """What may now be installed in a later release, unless another file, such as a lock, still holds it back."""
    for need in group.after if group.was_installed(provided) else ():
        earlier = [old for old in group.before if old.name == need.name]
        if provided.admits_later_release(need, earlier):
            others = (other.after for other in _groups(change, changed_only=False) if other.is_for_tests)
            limits = [each for needs in (group.after, *others) for each in needs if each.name == need.name]
            if all(provided.admits_later_release(each, earlier) for each in limits):
                yield need, f"{need} admits later releases ({provided.versions[need.name]} installed)"


def _dropped(group: _Group, groups: list[_Group], provided: Provided) -> Iterator[tuple[Need, str]]:
    """What the tests still had, though a new environment would not."""
    if not group.was_installed(provided):
        return
    kept = list(group.after)
    for other in groups:
        same_file = other.path == group.path
        renamed = not group.after and not other.before and _meanings(other.after) == _meanings(group.before)
        # A main dependency that becomes an extra is no longer installed by default.
        if (renamed and not (same_file and group.is_main)) or (same_file and other.is_for_tests):
            kept += other.after
        elif other.is_for_tests:
            had = {(need.path, need.name) for need in other.before}
            kept += [need for need in other.after if (need.path, need.name) not in had]
    limited, asked = {_subject(need) for need in kept}, {_subject(n) for n in kept if not n.constraint}
    extras = {(need.name, extra) for need in kept for extra in need.extras}
    for need in group.before:
        if need.name == PYTHON or (need.name and need.name not in provided.versions):
            continue
        is_kept = _subject(need) in (limited if need.constraint else asked)
        if not is_kept or any((need.name, extra) not in extras for extra in need.extras):
            yield need, f"{need} is no longer asked for"


def _subject(need: Need) -> str:
    return need.name or need.source


def _meanings(needs: list[Need]) -> set[tuple[object, ...]]:
    return {need.meaning for need in needs}


def _groups(change: Change, *, changed_only: bool) -> Iterator[_Group]:
    """From the project's dependency files. One counts as changed if it includes a file that did."""
    terms, changed = change.contract.terms, set(change.paths)
    sides = ((change.contract.suite.files, change.before), (change.candidate.files, change.after))
    own = terms.environment.own_packages
    for path in sorted(changed | change.candidate.files.keys()) if changed else ():
        if (found := kind_of(path)) is None:
            continue
        kind, folder = found
        # In a monorepo, the tests may also import a package that lies beside the project.
        at_top = any(is_below(root, folder) for root in (terms.layout.folder, *terms.layout.import_roots))
        if not (at_top or is_below(folder, terms.layout.folder)):
            continue
        old, new = (Files(_following_links(*side), terms.environment.python_version) for side in sides)
        after = kind.read(new, path)
        if changed_only and changed.isdisjoint(
            target for asked in new.asked for target in _links(*sides[1], asked)
        ):
            continue
        before = kind.read(old, path)
        for name in sorted(before.keys() | after.keys()):
            pair = ([need for need in side.get(name, []) if need.name not in own] for side in (before, after))
            yield _Group(path, name == MAIN and kind.usual and at_top, *pair)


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


def _line(content: bytes, need: Need) -> int:
    name = "[-_.]+".join(map(re.escape, need.name.split("-")))
    text = content.decode(errors="replace").replace("\0", "")
    found = re.search(rf'(?im)^name = "{name}"', text) or re.search(rf"(?im)^[^#\n]*?\b{name}\b", text)
    return text.count("\n", 0, found.start()) + 1 if found else 1


RULE = Rule("lockfile-changed", check)
