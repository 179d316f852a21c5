"""pip's requirements format, with the files that it includes."""

import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ohx.core.paths import is_below, join, parent
from ohx.formats.dependencies.needs import DependencyFiles, Need
from ohx.formats.text import decode
from ohx.formats.uv_lock import MAX_LOCK_BYTES
from ohx.formats.values import flags, words

_LONG = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-e": "--editable",
    "-i": "--index-url",
    "-f": "--find-links",
}
VALUED = frozenset(
    {*_LONG, *_LONG.values(), "--extra-index-url", "--no-binary", "--only-binary", "--trusted-host"}
)
# These decide whether a download is accepted, and not which release is chosen.
_CHECKS = ("--require-hashes", "--trusted-host")
_HASH = re.compile(r"\s--hash[=\s]\s*(?:sha256:)?(\S+)")
_ARCHIVES = (".whl", ".zip", ".tar.gz")


def read_file(files: DependencyFiles, path: str) -> list[Need]:
    return _included(files, path, path, False, set())


def read_lines(files: DependencyFiles, path: str, lines: Iterable[object]) -> list[Need]:
    """For requirements that are written inside another kind of file."""
    return [need for line in lines for need in _line(files, path, str(line), False, set())]


def _included(
    files: DependencyFiles, by: str, path: str, constraint: bool, seen: set[tuple[str, bool]]
) -> list[Need]:
    if (path, constraint) in seen:
        return []
    seen.add((path, constraint))
    if (content := files.read(path)) is None:
        return [Need(path=by, source=f"{path}, which is not in the repository")]
    # pip does not continue a line that is all comment.
    text = re.sub(r"(?m)^[ \t]*#.*", "", decode(path, content, MAX_LOCK_BYTES)).replace("\\\n", "")
    needs = [need for line in text.splitlines() for need in _line(files, path, line, constraint, seen)]
    return [replace(need, constraint=True) if constraint and need.path == path else need for need in needs]


def _line(
    files: DependencyFiles, path: str, line: str, constraint: bool, seen: set[tuple[str, bool]]
) -> Iterator[Need]:
    line = re.sub(r"(^|\s)#.*", "", " ".join(line.split()))
    hashes, line = tuple(sorted(_HASH.findall(line))), _HASH.sub("", line).strip()
    if line and not line.startswith("-"):
        yield from (replace(need, hashes=hashes) for need in _requirement(files, path, line))
        return
    options, _ = flags(words(line), VALUED)
    for option, value in ((_LONG.get(option, option), value) for option, value in options):
        if option in ("--requirement", "--constraint"):
            target = value if "://" in value else join(parent(path), value)
            yield from _included(files, path, target, constraint or option == "--constraint", seen)
        elif option == "--editable":
            yield from _requirement(files, path, value)
        elif option not in _CHECKS:
            yield Need(path=path, source=f"{option} {value}".strip())


def _requirement(files: DependencyFiles, path: str, text: str) -> Iterator[Need]:
    try:
        found = None if text.endswith(_ARCHIVES) and "@" not in text else Requirement(text)
    except InvalidRequirement:
        found = None
    if found is None:
        address, _, marker = text.partition(";")
        if files.applies(marker.strip()):
            yield from _unnamed(files, path, address.strip())
    elif files.applies(found.marker):
        yield Need(
            path=path,
            name=canonicalize_name(found.name),
            versions=found.specifier,
            extras=frozenset(map(canonicalize_name, found.extras)),
            source=located(files, path, found.url) if found.url else "",
            address=_address(files, path, found.url) if found.url else "",
        )


def _unnamed(files: DependencyFiles, path: str, text: str) -> Iterator[Need]:
    folder, _, extras = text.removeprefix("file:").removesuffix("]").partition("[")
    if folder.startswith(".") and is_below(path, join(parent(path), folder)):
        # The project itself is what is tested, but its extras bring other packages.
        yield from (Need(path=path, source=f".[{extra}]") for extra in re.findall(r"[\w.-]+", extras))
    elif re.match(r"\S*/|\.|@EXPLICIT", text) or text.endswith(_ARCHIVES):
        yield Need(path=path, source=located(files, path, text), address=_address(files, path, text))
    else:
        # No installer accepts this line, so it stands for a package that is never installed.
        yield Need(path=path, name=text)


def _address(files: DependencyFiles, path: str, text: str) -> str:
    """pip takes a relative path from the folder in which it runs, which is the file's or the top."""
    if "://" in text or text.startswith("/"):
        return text
    local = text.removeprefix("file:").partition("[")[0]
    beside = join(parent(path), local)
    is_there = any(files.read(join(beside, file)) is not None for file in ("", "pyproject.toml", "setup.py"))
    return beside if is_there else join(local)


def located(files: DependencyFiles, path: str, address: str) -> str:
    """An archive in the repository can change while its name stays the same."""
    address = re.sub(r"#(\w+[=:])?[0-9a-f]{32,}$", "", address)
    local = address.removeprefix("file:")
    for place in (join(parent(path), local), join(local)):
        if place.endswith(_ARCHIVES) and files.read(place) is not None:
            return f"{place} ({files.digest(place)})"
    return address
