"""Which releases the change's environment gains, and which packages it loses."""

from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace
from packaging.version import InvalidVersion, Version

from ohx.environments.distributions import Distribution
from ohx.environments.installer import Installer
from ohx.environments.recipe import Recipe
from ohx.formats.dependencies.needs import DependencyFiles, Need, admits_later_release
from ohx.formats.dependencies.pins import Pin
from ohx.formats.dependencies.requirements import read_lines


class Difference(Struct, frozen=True):
    gained: list[Pin]
    lost: set[str]


def difference(
    before: Recipe,
    after: Recipe,
    present: Mapping[str, Distribution],
    own: Collection[str],
    installer: Installer,
) -> Difference:
    """What the change leaves alone stays as it was locked, even where the locked environment was out of date."""
    files = DependencyFiles(lambda path: None, installer.builder.python_version)
    had = {pin.name for pin in before.pins} if before.path else _reached(before.needs, present, files)
    wanted = after.pins if after.path else _resolved(before, after, present, own, installer)

    def is_gained(pin: Pin) -> bool:
        if pin in before.pins or pin.name in (*own, *after.local):
            return False
        origins = {(old.address, old.digest) for old in before.listed if old.name == pin.name} or {("", "")}
        is_there = pin.name in present and _same(present[pin.name].version, pin.version)
        is_rebuilt = not after.path and any(file.url.startswith("file:") for file in pin.files)
        return not is_there or is_rebuilt or (bool(after.path) and (pin.address, pin.digest) not in origins)

    # Packages that the lists do not name may need one that the lists no longer do.
    unlisted = present.keys() - had - set(own)
    kept = {pin.name for pin in wanted} | needed_by(unlisted, present, files.python_version)
    return Difference(list(filter(is_gained, wanted)), (had & present.keys()) - kept - set(own))


def _resolved(
    before: Recipe,
    after: Recipe,
    present: Mapping[str, Distribution],
    own: Collection[str],
    installer: Installer,
) -> list[Pin]:
    known, needs = {need.meaning for need in before.needs}, []
    for need in after.needs:
        if need.name in (*own, *after.folders) or (need.address and need.address in after.folders.values()):
            continue
        if need.meaning not in known:
            needs.append(need)
        elif need.name in present and need.versions.contains(present[need.name].version, prereleases=True):
            needs.append(replace(need, source="", address=""))
        elif need.name in present and not need.constraint:
            needs.append(Need(path=need.path, name=need.name))
        elif need.address:
            needs += (Need(path=need.path, name=name) for name, each in present.items() if each.has_address())
        elif need.constraint and need.name not in present:
            needs.append(need)

    def may_move_up(package: Distribution) -> bool:
        old, new = ([need for need in side.needs if need.name == package.name] for side in (before, after))
        return bool(new) and all(admits_later_release(package.version, need, old) for need in new)

    held = [each for each in present.values() if _same(each.version, each.version) and not may_move_up(each)]
    return installer.resolve(needs, held)


def needed_by(names: Iterable[str], present: Mapping[str, Distribution], python_version: str) -> set[str]:
    """These packages, and all that they need."""
    needs = (Need(path="", name=name) for name in names)
    return _reached(needs, present, DependencyFiles(lambda path: None, python_version))


def _reached(needs: Iterable[Need], present: Mapping[str, Distribution], files: DependencyFiles) -> set[str]:
    """The installed packages that these need, directly or not."""
    pending, seen = [need for need in needs if not need.constraint], set[tuple[str, str]]()
    while pending:
        need = pending.pop()
        for extra in ("", *need.extras) if need.name in present else ():
            if (need.name, extra) not in seen:
                seen.add((need.name, extra))
                pending += read_lines(files, "", present[need.name].requires_for(extra, files.python_version))
    return {name for name, _ in seen}


def _same(one: str, other: str) -> bool:
    try:
        return Version(one) == Version(other)
    except InvalidVersion:
        return False
