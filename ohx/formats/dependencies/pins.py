"""Exact releases, with the files that a lock gives for them."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any
from urllib.parse import unquote, urlsplit, urlunsplit

from msgspec import Struct
from msgspec.structs import replace
from packaging.markers import Marker
from packaging.utils import canonicalize_name
from packaging.version import Version

from ohx.core.paths import join
from ohx.formats.dependencies.needs import DependencyFiles, Need, marker_values
from ohx.formats.dependencies.tables import read_table
from ohx.formats.uv_lock import local_folder
from ohx.formats.values import listed, mapping

Package = dict[str, Any]
_PLAIN_URL = re.compile(r"git\+file://\S+|[a-z+]+://(?!/)[!-\[\]-~]+")


class Download(Struct, frozen=True, kw_only=True):
    """One file of a release. A lock may leave out any of these."""

    name: str = ""
    url: str = ""
    sha256: str = ""


class Pin(Struct, frozen=True, kw_only=True):
    name: str
    version: str = ""
    index: str = ""  # an address, or a folder of wheels; empty for the default index
    address: str = (
        ""  # in place of an index: a URL, `git+URL@commit`, or a path from the top of the repository
    )
    files: tuple[Download, ...] = ()
    digest: str = ""  # of what the repository holds for it

    def __str__(self) -> str:
        return f"{self.name} {self.version}".strip()


def is_remote(address: str) -> bool:
    return "://" in address and not address.startswith("file:")


def is_in_repository(address: str) -> bool:
    return bool(address) and not is_remote(address) and not address.startswith(("/", "..", "file:"))


def require_plain(address: str) -> None:
    """Programs disagree on which host an odd address names, so ohx could vet one and uv ask another."""
    has_a_scheme = re.match(r"\s*[A-Za-z][\w+.-]*:", address) and not address.startswith("file:")
    if has_a_scheme and not (_PLAIN_URL.fullmatch(address) and urlsplit(address).port != 0):
        raise ValueError(f"{address!r} is no plain address")


def without_password(address: str) -> str:
    """The one spelling by which indexes are compared and shown."""
    parts = urlsplit(address)
    return urlunsplit(parts._replace(netloc=parts.netloc.rpartition("@")[2])).rstrip("/")


def place(folder: str, address: str) -> str:
    """A relative path starts at the folder of the file that names it."""
    require_plain(address)
    address = unquote(urlsplit(address).path) if address.startswith("file:") else address
    return address if is_remote(address) or address.startswith(("/", "$")) else join(folder, address) or "."


def file_name(address: str) -> str:
    return unquote(urlsplit(address).path.rpartition("/")[2])


def from_uv_lock(lock: dict[str, Any], folder: str) -> Iterator[Pin]:
    """Every package but those that are built from the repository's own folders."""
    for package in lock["package"]:
        source = package["source"]
        if (local := local_folder(package)) is not None and is_in_repository(place(folder, local)):
            continue
        address = local or source.get("url") or source.get("path") or ""
        if "git" in source:
            parts = urlsplit(source["git"])
            inner = [word for word in parts.query.split("&") if word.startswith("subdirectory=")]
            address = git_address(
                source["git"].partition("?")[0].partition("#")[0], parts.fragment, *inner[:1]
            )
        elif "subdirectory" in source:
            address += f"#subdirectory={source['subdirectory']}"
        yield locked_pin(package, folder, source.get("registry", ""), address, _downloads(package))


def from_pylock(lock: dict[str, Any], folder: str) -> Iterator[tuple[Pin, str]]:
    """Each with its marker."""
    for package in lock.get("packages", []):
        address, files = "", _downloads(package)
        if origin := package.get("directory"):
            if is_in_repository(place(folder, address := origin["path"])):
                continue
        elif origin := package.get("vcs"):
            address = git_address(
                origin.get("url") or origin["path"], origin["commit-id"], subdirectory_of(origin)
            )
        elif origin := package.get("archive"):
            address = "#".join(filter(None, (origin.get("url") or origin["path"], subdirectory_of(origin))))
            files = (download(origin),)
        elif paths := [file["path"] for file in _file_tables(package) if "path" in file]:
            address = paths[0]
        yield locked_pin(package, folder, package.get("index", ""), address, files), package.get("marker", "")


def folders_in_pylock(lock: dict[str, Any], folder: str) -> dict[str, str]:
    local = (package for package in lock.get("packages", []) if "directory" in package)
    places = {canonicalize_name(each["name"]): place(folder, each["directory"]["path"]) for each in local}
    return {name: join(path) for name, path in places.items() if is_in_repository(path)}


def pylock_applies(
    marker: str, python_version: str, groups: Collection[str], extras: Collection[str]
) -> bool:
    chosen = {"dependency_groups": frozenset(groups), "extras": frozenset(extras)}
    return not marker or Marker(marker).evaluate({**marker_values(python_version), **chosen}, "lock_file")


def from_poetry(package: Package, folder: str) -> Pin | None:
    """None for a package that is built from the repository's own folders."""
    source = mapping(package.get("source"))
    kind, url = source.get("type"), source.get("url", "")
    if kind == "directory" and is_in_repository(place(folder, url)):
        return None
    address = (
        git_address(url, source["resolved_reference"], subdirectory_of(source)) if kind == "git" else url
    )
    files = tuple(map(download, listed(package.get("files"))))
    return (
        locked_pin(package, folder, url, "", files)
        if kind == "legacy"
        else locked_pin(package, folder, "", address, files)
    )


def reached_in_poetry(
    files: DependencyFiles, packages: Iterable[Package], roots: Iterable[Need]
) -> Iterator[Package]:
    """What Poetry installs here for these dependencies. Only its newer locks say that themselves."""
    by_name: dict[str, list[Package]] = {}
    for package in sorted(packages, key=lambda each: Version(each["version"]), reverse=True):
        if _suits_the_python(files, package):
            by_name.setdefault(canonicalize_name(package["name"]), []).append(package)
    pending, seen = list(roots), dict[str, set[str]]()
    while pending:
        need = pending.pop()
        choices = by_name.get(need.name, [])
        if not choices or (need.name in seen and need.extras <= seen[need.name]):
            continue
        fitting = (each for each in choices if need.versions.contains(each["version"], prereleases=True))
        package = next(fitting, choices[0])
        if need.name not in seen:
            yield package
        seen.setdefault(need.name, set()).update(need.extras)
        pending += read_table(files, "", _dependencies(package, need.extras))


def _suits_the_python(files: DependencyFiles, package: Package) -> bool:
    markers = package.get("markers")
    if markers is not None:
        return any(map(files.applies, markers.values() if isinstance(markers, dict) else [markers]))
    (python,) = read_table(files, "", {"python": package.get("python-versions", "*")})
    return python.versions.contains(files.python_version, prereleases=True)


def _dependencies(package: Package, extras: Collection[str]) -> dict[str, list[Any]]:
    by_extra = {canonicalize_name(name): lines for name, lines in mapping(package.get("extras")).items()}
    lines = (line for name in by_extra.keys() & set(extras) for line in by_extra[canonicalize_name(name)])
    switched_on = {canonicalize_name(line.split()[0].partition("[")[0]) for line in lines}
    found = {}
    for name, entry in mapping(package.get("dependencies")).items():
        is_on = canonicalize_name(name) in switched_on
        if choices := [each for each in listed(entry) if is_on or not mapping(each).get("optional")]:
            found[name] = choices
    return found


def with_digest(pin: Pin, digest: Callable[[str], str]) -> Pin:
    """A file in the repository can change while its name stays the same."""
    paths = [pin.address] if pin.address else [join(pin.index, file.name) for file in pin.files if pin.index]
    found = " ".join(digest(path) for path in paths if is_in_repository(pin.address or pin.index))
    return replace(pin, digest=found)


def locked_pin(package: Package, folder: str, index: str, address: str, files: tuple[Download, ...]) -> Pin:
    return Pin(
        name=canonicalize_name(package["name"], validate=True),
        version=str(Version(package["version"])) if "version" in package else "",
        index=index and without_password(place(folder, index)),
        address=address and place(folder, address),
        files=files,
    )


def git_address(url: str, commit: str, inner: str = "") -> str:
    return f"git+{url}@{commit}" + (f"#{inner}" if inner else "")


def subdirectory_of(origin: dict[str, Any]) -> str:
    return f"subdirectory={origin['subdirectory']}" if origin.get("subdirectory") else ""


def _file_tables(package: Package) -> list[dict[str, Any]]:
    return [*listed(package.get("wheels")), *listed(package.get("sdist"))]


def _downloads(package: Package) -> tuple[Download, ...]:
    return tuple(map(download, _file_tables(package)))


def download(file: dict[str, Any]) -> Download:
    require_plain(url := str(file.get("url", "")))
    name = file_name(url) or file.get("filename") or file.get("file") or file_name(file.get("path", ""))
    digest = mapping(file.get("hashes")).get("sha256") or file.get("hash", "")
    return Download(name=str(name), url=url, sha256=str(digest).removeprefix("sha256:"))
