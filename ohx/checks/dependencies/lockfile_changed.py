"""The change asks for other packages than its tests ran with, since ohx could not install them."""

import functools
from collections.abc import Callable, Iterator
from posixpath import splitext

from ohx.checks.check import StaticCheck
from ohx.checks.dependencies.concerns import LOCKFILE_CHANGED, place_of
from ohx.checks.dependencies.files import Group, Nearness, groups_of, is_imported, line_naming
from ohx.checks.dependencies.provided import Provided
from ohx.core.dependencies import DependencyChange
from ohx.core.findings import Finding
from ohx.formats.dependencies.needs import PYTHON, UNREADABLE, Need
from ohx.suites.pytest.change import PythonChange

_REMEDY = "Correct the dependencies and lock them again, or undo the change to them."
_Everything = Callable[[], list[Group]]  # those of unchanged files too; they are seldom needed


def check(change: PythonChange) -> Iterator[Finding]:
    done = change.dependencies
    provided = Provided(done.environment or change.contract.terms.environment)
    groups = list(groups_of(change, provided.versions, changed_only=True))
    everything = functools.cache(lambda: list(groups_of(change, provided.versions, changed_only=False)))
    by_file: dict[str, dict[str, Need]] = {}
    for group in groups:
        if _was_followed(group, done, change):
            continue
        whole = _is_whole(group, provided) or (
            group.is_for_tests and not _is_spare(group, everything, provided)
        )
        feeds = whole or _supplies_the_code(change, group, everything, provided)
        for need, words in (
            *_unmet(group, provided, whole=whole, feeds=feeds),
            *(_unpinned(group, everything, provided) if feeds or group.place >= Nearness.NEAR else ()),
            *(_dropped(group, groups, provided) if feeds else ()),
        ):
            path = need.path if need.path in change.paths else group.path
            by_file.setdefault(path, {})[words] = need
    for path, needs in sorted(by_file.items()):
        said = sorted(needs)
        yield Finding(
            rule=LOCKFILE_CHANGED.id,
            path=path,
            line=line_naming(path, change.after(path) or b"", needs[said[0]].name) or 1,
            message=f"The tests ran with the old dependencies: {'; '.join(said)}",
            remedy=_REMEDY,
            detail=done.not_installed,
            approvable=True,
        )
    if done.not_installed and not by_file:
        path, line = place_of("", change)
        message = "The tests ran with the old dependencies"
        yield LOCKFILE_CHANGED.finding(message, _REMEDY, path=path, line=line, detail=done.not_installed)


def _was_followed(group: Group, done: DependencyChange, change: PythonChange) -> bool:
    """Whether the change's environment was made from this list. A manifest counts only as far as its lock has it."""
    if (group.path, group.name) in done.lists or group.path == done.lockfile:
        return True
    lock, compiled = (
        done.lockfile if group.path in done.installed_from else "",
        f"{splitext(group.path)[0]}.txt",
    )
    if (compiled if (compiled, group.name) in done.lists else lock) not in change.paths:
        return False
    provided = Provided(done.environment or change.contract.terms.environment)
    known = {need.meaning for need in group.before}
    # A new address in the lock has a finding of its own.
    vetted = {*done.local, *(each.package for each in done.concerns if each.kind == "source")}
    return all(provided.meets(n) or n.name in vetted for n in group.after if n.meaning not in known)


def _is_whole(group: Group, provided: Provided) -> bool:
    needs = (need for need in group.before or group.after if need.name and not need.constraint)
    return all(need.name in provided.versions for need in needs)


def _is_spare(group: Group, everything: _Everything, provided: Provided) -> bool:
    """Whether the tests got pytest from another list, and do without this one, as they do without a list of tools."""

    def names(needs: list[Need]) -> set[str]:
        return {need.name for need in needs if not need.constraint}

    gains_a_plugin = any(name.startswith("pytest-") for name in names(group.after) - names(group.before))
    if group.is_main or not group.before or gains_a_plugin:
        return False
    others = (other for other in everything() if other.place >= Nearness.NEAR and _is_whole(other, provided))
    return any("pytest" in names(other.before) & names(other.after) for other in others)


def _supplies_the_code(
    change: PythonChange, group: Group, everything: _Everything, provided: Provided
) -> bool:
    """Whether a requirements file that was not installed whole is where an imported package comes from."""
    if group.place < Nearness.NEAR or not group.path.endswith((".txt", ".in")):
        return False
    names = {n.name for n in group.before if n.path == group.path and provided.has_version(n)}
    if not names:
        return False
    for other in everything():
        names -= {need.name for need in other.before if other.is_for_tests and other.place >= Nearness.TESTS}
    return is_imported(change, names)


def _unmet(group: Group, provided: Provided, *, whole: bool, feeds: bool) -> Iterator[tuple[Need, str]]:
    """What the change newly asks for, and the environment does not have."""
    known = {need.meaning for need in group.before}
    earlier: dict[str, list[Need]] = {}
    for need in group.before:
        earlier.setdefault(need.name, []).append(need)
    for need in (need for need in group.after if need.meaning not in known):
        old, version = earlier.get(need.name, []), provided.versions.get(need.name)
        # A group that was not installed whole may still be what chose this package's version.
        chose_it = version is not None and all(map(provided.has_version, old))
        if need.name == UNREADABLE:
            yield need, "the file changed, and it or one that it includes cannot be read"
        elif not (whole or chose_it or (feeds and not old)):
            continue
        elif not provided.meets(need):
            yield need, f"{need} ({version or 'not'} installed)" if need.name else str(need)
        elif old and version and (need.index, need.source) not in [(o.index, o.source) for o in old]:
            yield need, f"{need} comes from another place"


def _unpinned(group: Group, everything: _Everything, provided: Provided) -> Iterator[tuple[Need, str]]:
    """What may now be installed in a later release, unless another file, such as a lock, still holds it back."""
    for need in group.after:
        earlier = [old for old in group.before if old.name == need.name]
        if provided.admits_later_release(need, earlier):
            others = (other.after for other in everything() if _is_installed_with(other, group))
            limits = [each for needs in (group.after, *others) for each in needs if each.name == need.name]
            if all(provided.admits_later_release(each, earlier) for each in limits):
                yield need, f"{need} admits later releases ({provided.versions[need.name]} installed)"


def _is_installed_with(other: Group, group: Group) -> bool:
    """Whether the limits of `other` apply when the tests' environment gets `group`."""
    if other.path == f"{splitext(group.path)[0]}.txt" != group.path:
        return True  # It is compiled from that file.
    if not other.is_for_tests:
        return False
    if any(need.path == group.path for need in other.after):
        return True
    # pip installs a requirements file on its own, so a sibling such as `requirements-old.txt` holds nothing.
    return other.place >= Nearness.TESTS and (other.is_main or not group.path.endswith(".txt"))


def _dropped(group: Group, groups: list[Group], provided: Provided) -> Iterator[tuple[Need, str]]:
    """What the tests still had, though a new environment would not."""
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


CHECK = StaticCheck(LOCKFILE_CHANGED, check)
