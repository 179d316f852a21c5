"""Ask a package index which files it has, and fetch one. Only the base's indexes are ever asked unbidden."""

import functools
import hashlib
import html
import netrc
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urldefrag, urljoin, urlsplit

from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from ohx.core.errors import Unbuildable
from ohx.environments.recipe import ProjectFiles, Recipe, files_in
from ohx.environments.uv import run_uv
from ohx.formats.dependencies.pins import Download, file_name, is_in_repository, is_remote, without_password

if TYPE_CHECKING:
    import httpx2

LARGEST_DOWNLOAD, _LARGEST_PAGE = 2 * 1024**3, 64 * 1024**2
_LINK = re.compile(r"""<a\s[^>]*?href=(?:"([^"]*)"|'([^']*)')""", re.IGNORECASE)


@functools.cache
def default_index() -> str:
    """uv's own, unless this machine names a mirror."""
    done = run_uv(
        ["pip", "compile", "-", "--emit-index-url", "--offline", "--no-cache", "--no-build"], Path("/")
    )
    return done.stdout.partition("--index-url ")[2].partition("\n")[0].rstrip("/")


def release_of(file: str) -> tuple[str, Version] | None:
    with suppress(ValueError):
        found = parse_wheel_filename(file) if file.endswith(".whl") else parse_sdist_filename(file)
        return found[0], found[1]
    return None


class Indexes:
    """Where one side's packages come from."""

    def __init__(self, recipe: Recipe, project: ProjectFiles, downloads: Path, trusted: Recipe) -> None:
        """Variables are filled in only where the `trusted` recipe names them, or a change could send them away."""
        self._project, self._downloads, self._names = project, downloads, trusted.index_names
        self._flags = recipe.flags
        self._options = {
            os.path.expandvars(index) if index in trusted.indexes else index: option
            for index, option in recipe.indexes.items()
        }
        main = [index for index, option in self._options.items() if option == "--index-url"]
        in_use = [pin.index for pin in recipe.listed if is_remote(pin.index)]
        if not main and in_use and all(pin.index or pin.address for pin in recipe.listed):
            main = [max(set(in_use), key=in_use.count)]  # A lock that never uses the default index.
        self._main = main[-1:]

    @property
    def main(self) -> str:
        return self._main[0] if self._main else default_index()

    def all(self) -> list[str]:
        return list(dict.fromkeys([*([] if "--no-index" in self._flags else [self.main]), *self._options]))

    def for_uv(self) -> tuple[list[str], dict[str, str]]:
        """Its arguments and its variables. Addresses go into the variables, since they may hold a password."""
        folders = [self.folder(index) for index in self._options if not is_remote(index)]
        pages = [
            index for index, option in self._options.items() if is_remote(index) and option == "--find-links"
        ]
        others = [index for index in self._options if is_remote(index) and index not in (*pages, self.main)]
        # As pip does, it takes the best version that any index has.
        arguments = [*self._flags, "--index-strategy=unsafe-best-match"]
        arguments += [f"--find-links={place}" for place in (*folders, *pages)]
        variables = {"UV_DEFAULT_INDEX": self._named(self.main)}
        return arguments, variables | ({"UV_INDEX": " ".join(map(self._named, others))} if others else {})

    def files(self, index: str, package: str) -> list[Download]:
        """All that the index has of a package."""
        if is_remote(index):
            found = self._page(f"{index}/{package}/")
            # A page of links has no page for each package.
            is_flat = found is None and index != self.main
            found = self._page(index) if is_flat else found
        else:
            found = [Download(name=file.name, url=file.as_uri()) for file in self.folder(index).glob("*")]
        return [
            each for each in found or () if (release_of(each.name) or [""])[0] == canonicalize_name(package)
        ]

    def folder(self, index: str) -> Path:
        """A folder of the repository is copied out of git, since the checkout may be another side's."""
        if not is_in_repository(index):
            return Path(index)
        paths = [path for path in files_in(self._project, index) if release_of(path.rpartition("/")[2])]
        contents = {path.rpartition("/")[2]: self._project.read(path) or b"" for path in paths}
        return self._kept(contents)

    def from_repository(self, path: str) -> Path:
        if (content := self._project.read(path)) is None:
            raise Unbuildable(f"{path} is not in the repository.")
        return self._kept({(file := path.rpartition("/")[2]): content}) / file

    def download(self, file: Download, folder: Path) -> Path:
        target = folder / (Path(file.name or file_name(file.url)).name or "archive")
        with target.open("wb") as saved:
            if is_remote(file.url):
                with self._get(file.url) as answer:
                    saved.writelines(_bounded(answer.raise_for_status(), LARGEST_DOWNLOAD))
            else:
                saved.write(_local(file.url))
        with target.open("rb") as saved:
            if file.sha256 and hashlib.file_digest(saved, "sha256").hexdigest() != file.sha256:
                raise Unbuildable(
                    f"{without_password(file.url)} does not have the hash that was given for it."
                )
        return target

    def _kept(self, contents: dict[str, bytes]) -> Path:
        digests = sorted((file, hashlib.sha256(content).hexdigest()) for file, content in contents.items())
        folder = self._downloads / hashlib.sha256(ascii(digests).encode()).hexdigest()[:32]
        folder.mkdir(exist_ok=True)
        for file, content in contents.items():
            if not (folder / file).is_file() or (folder / file).read_bytes() != content:
                (folder / file).write_bytes(content)
        return folder

    def _named(self, index: str) -> str:
        name = self._names.get(without_password(index))
        return f"{name.lower()}={index}" if name else index

    def _page(self, url: str) -> list[Download] | None:
        with self._get(url) as answer:
            if answer.status_code in (403, 404):
                return None
            page = b"".join(_bounded(answer.raise_for_status(), _LARGEST_PAGE)).decode(errors="replace")
        found = []
        for link in _LINK.finditer(page):
            address, digest = urldefrag(urljoin(str(answer.url), html.unescape(link[1] or link[2] or "")))
            sha256 = digest.removeprefix("sha256=") if digest.startswith("sha256=") else ""
            found.append(Download(name=file_name(address), url=without_password(address), sha256=sha256))
        return found

    @contextmanager
    def _get(self, url: str) -> Iterator["httpx2.Response"]:
        import httpx2

        try:
            if os.environ.get("UV_OFFLINE", "").lower() in ("1", "true"):
                raise httpx2.ConnectError("UV_OFFLINE is set")
            with _client().stream(
                "GET", httpx2.URL(url).copy_with(userinfo=b""), auth=self._login(url)
            ) as answer:
                yield answer
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            said = str(error).partition("\n")[0]
            raise Unbuildable(f"{without_password(url)} could not be fetched: {said}") from error

    def _login(self, url: str) -> tuple[str, str] | None:
        """A password goes only to the host of its index."""
        parts = urlsplit(url)
        for index in self.all():
            known, name = urlsplit(index), self._names.get(without_password(index))
            if (known.scheme, known.hostname, known.port) == (parts.scheme, parts.hostname, parts.port):
                user = known.username or os.environ.get(f"UV_INDEX_{name}_USERNAME", "")
                password = known.password or os.environ.get(f"UV_INDEX_{name}_PASSWORD", "")
                if user or password:
                    return user, password
                with suppress(OSError, netrc.NetrcParseError):
                    if entry := netrc.netrc(os.environ.get("NETRC")).hosts.get(parts.hostname or ""):
                        return entry[0], entry[2]
        return None


@functools.cache
def _client() -> "httpx2.Client":
    import httpx2

    return httpx2.Client(headers={"Accept": "text/html"}, follow_redirects=True, timeout=60)


def _local(url: str) -> bytes:
    from urllib.request import url2pathname

    try:
        return Path(url2pathname(urlsplit(url).path)).read_bytes()
    except OSError as error:
        raise Unbuildable(f"{url} cannot be read: {error.strerror}.") from error


def _bounded(answer: "httpx2.Response", most: int) -> Iterator[bytes]:
    size = 0
    for chunk in answer.iter_bytes():
        if (size := size + len(chunk)) > most:
            raise Unbuildable(f"{without_password(str(answer.url))} is larger than {most >> 20:,} MiB.")
        yield chunk
