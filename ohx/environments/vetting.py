"""The change's lock file is hostile input. Hold each of its indexes, addresses and hashes against the base's."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from packaging.version import Version

from ohx.core.codec import decode, encode
from ohx.core.dependencies import Concern
from ohx.environments.cache import cached
from ohx.environments.indexes import Indexes, default_index, release_of
from ohx.environments.recipe import ProjectFiles, Recipe, files_in
from ohx.environments.wheels import AT_ONCE
from ohx.formats.dependencies.pins import Download, Pin, is_in_repository, without_password


def vet(
    before: Recipe, after: Recipe, sides: tuple[ProjectFiles, ProjectFiles], indexes: Indexes, cache: Path
) -> list[Concern]:
    """`indexes` are the base's, and the only ones that are asked."""
    known = {without_password(index) for index in (*before.indexes, *indexes.all())}
    found = [
        _concern("", f"The index {index} is new", index)
        for index in sorted({without_password(index) for index in after.indexes} - known)
    ]
    for index in filter(is_in_repository, after.indexes if not after.path else ()):
        old, new = ({path: side.read(path) for path in files_in(side, index)} for side in sides)
        if changed := [path for path in new if old.get(path) != new[path]]:
            found.append(
                _concern("", f"{', '.join(changed)} in the folder of wheels is new or changed", index)
            )
    if not before.path and not after.path and _main(before) != _main(after) and not found:
        found.append(_concern("", "The main index is another", _main(after) or "default"))

    def unnamed(recipe: Recipe) -> str:
        """The index of a release for which none is named."""
        return without_password(default_index() if recipe.path else indexes.main)

    def look_at(pin: Pin) -> Iterator[Concern]:
        earlier = [old for old in before.listed if old.name == pin.name]
        index = pin.index or unnamed(after)
        if pin.address or pin.digest:
            if all((old.address, old.digest) != (pin.address, pin.digest) for old in earlier):
                place = pin.address or pin.index
                digest = f" ({pin.digest})" if pin.digest else ""
                yield _concern(
                    pin.name,
                    f"{pin.name or 'A package'} comes from {without_password(place)}{digest}",
                    place,
                    pin,
                )
        elif index not in known:
            if not pin.index:
                yield _concern(
                    pin.name, f"{pin.name} comes from the default index, which the base does not use", index
                )
        else:
            was = {old.index or unnamed(before) for old in earlier}
            if before.path and earlier and index not in was:
                yield _concern(pin.name, f"{pin.name} comes from another index, {index}", index)
            for file in _unlisted(pin, indexes, cache)[:1]:
                named = without_password(file.url) or file.name or "a file"
                digest = f" with the hash {file.sha256[:16]}" if file.sha256 else ""
                yield _concern(pin.name, f"The index does not list {named}{digest} for {pin}", index, pin)

    with ThreadPoolExecutor(AT_ONCE) as pool:
        changed_pins = [pin for pin in after.listed if pin not in set(before.listed)]
        return found + [
            each for concerns in pool.map(lambda pin: list(look_at(pin)), changed_pins) for each in concerns
        ]


def _main(recipe: Recipe) -> str:
    return next((index for index, option in recipe.indexes.items() if option == "--index-url"), "")


def _concern(package: str, text: str, place: str, pin: Pin | None = None) -> Concern:
    places = (place, *(file.url for file in (pin.files if pin else ()) if file.url))
    return Concern("source", package, text, needs_consent=not all(map(is_in_repository, places)))


def _unlisted(pin: Pin, indexes: Indexes, cache: Path) -> list[Download]:
    """Files for other systems count too, since somebody will install those."""
    asked = [index for index in indexes.all() if pin.index in ("", without_password(index))] or [pin.index]

    def strangers(listed: list[Download]) -> list[Download]:
        return [file for file in pin.files if not any(_is_same(file, each) for each in listed)]

    def ask() -> list[Download]:
        files = (file for index in asked for file in indexes.files(index, pin.name))
        return [file for file in files if release_of(file.name) == (pin.name, Version(pin.version or "0"))]

    if not pin.files:
        return []
    kept = cached(cache, (pin, asked), lambda root: (root / "files").write_bytes(encode(ask())))
    # Only a clean answer is taken from the cache: an index gains files.
    return strangers(decode((kept / "files").read_bytes(), list[Download])) and strangers(ask())


def _is_same(locked: Download, listed: Download) -> bool:
    """Some indexes give no hashes. The download itself is then held to the lock's."""
    agree = (
        not locked.url or without_password(locked.url) == listed.url,
        not locked.name or locked.name == listed.name,
        not locked.sha256 or not listed.sha256 or locked.sha256 == listed.sha256,
    )
    return all(agree)
