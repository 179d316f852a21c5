"""Where CI gets ohx from: a hosted repository, and a commit."""

import json
import re
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

from msgspec import Struct

import ohx
from ohx.core.errors import SetupError
from ohx.git.command import ask_git
from ohx.git.repository import Repository

_ADDRESS = re.compile(
    r"(?:(?P<scheme>[a-z+]+)://)?(?:[^/]*@)?(?P<host>\w[\w.-]*)(?(scheme)(?P<port>:\d+)?/|:/?)"
    r"(?P<path>[\w.-]+(?:/[\w.-]+?)+?)(?:\.git)?/?",
    re.ASCII,
)
_REMEDY = "Name a repository that holds ohx, and the full id of a commit: `--source OWNER/ohx@COMMIT`, or `--source URL@COMMIT`."


class Address(Struct, frozen=True):
    host: str
    path: str


class Source(Struct, frozen=True):
    address: Address
    commit: str


def parse_address(url: str) -> Address | None:
    """Without any user name or password. None for a folder on disk."""
    if not (found := _ADDRESS.fullmatch(url)):
        return None
    port = found["port"] if found["port"] and "http" in found["scheme"] else ""
    return Address(found["host"].lower() + port, found["path"])


def given_source(text: str, host: str) -> Source:
    """A name with no host is on `host`."""
    place, _, commit = text.rpartition("@")
    address = parse_address(place if ":" in place else f"https://{host}/{place}")
    if address is None or not re.fullmatch(r"[0-9a-f]{40}", commit) or not commit.strip("0"):
        raise SetupError("usage", "--source does not name a repository and a full commit id.", _REMEDY)
    return Source(address, commit)


def written_source(content: bytes, host: str = "github.com") -> Source | None:
    """The pin in a file that `ohx ci install` wrote. Those of other actions have a comment after them."""
    pin = re.search(rb"(?m)(?:uses: |OHX_SOURCE: git\+)(\S+@[0-9a-f]{40})\r?$", content)
    try:
        return given_source(pin[1].decode(errors="replace"), host) if pin else None
    except SetupError:
        return None


def default_source(written: Source | None) -> Source:
    """The running ohx. A pin that `--source` chose stays, unless this ohx came from that repository too."""
    try:
        running = installed_source()
    except SetupError:
        if written is None:
            raise
        return written
    return written if written and written.address != running.address else running


def installed_source() -> Source:
    """Installers record a git address or a folder in `direct_url.json`, and nothing for a package index."""
    try:
        origin = json.loads(metadata.distribution("ohx").read_text("direct_url.json") or "{}")
    except (metadata.PackageNotFoundError, ValueError):
        origin = {}
    url, commit = origin.get("url", ""), origin.get("vcs_info", {}).get("commit_id")
    if commit and (address := parse_address(url)):
        return Source(address, commit)
    if url.startswith("file:") and "archive_info" not in origin:
        return _from_clone(Path(unquote(urlsplit(url).path)), commit)
    raise _unknown("it was not installed from a git repository")


def _from_clone(folder: Path, commit: str | None) -> Source:
    if not (folder / ".git").exists():
        raise _unknown(f"it was installed from {folder}, which is not a git clone")
    git = Repository.open(folder)
    commit = commit or git.resolve("HEAD")
    holders = ask_git(
        git.location, "for-each-ref", "--format=%(refname:lstrip=2)", "--contains", commit, "refs/remotes"
    )
    urls = (
        git.config(f"remote.{ref.partition('/')[0]}.url") for ref in holders.decode(errors="replace").split()
    )
    address = next(filter(None, (parse_address(url or "") for url in urls)), None)
    if address is None:
        raise _unknown(
            f"it was installed from {folder}, and no hosted remote of that has commit {commit[:10]}"
        )
    # The clone may have been edited, or have moved on since ohx was installed from it.
    package = Path(ohx.__file__).parent
    running = {
        path.relative_to(package.parent).as_posix(): path.read_bytes() for path in package.rglob("*.py")
    }
    files = git.commit(commit).files
    if running != {path: git.read(files[path]) for path in files if re.fullmatch(r"ohx/.*\.py", path)}:
        raise _unknown(f"its code differs from commit {commit[:10]} of {folder}")
    return Source(address, commit)


def _unknown(reason: str) -> SetupError:
    return SetupError("source-unknown", f"CI cannot be pinned to this ohx: {reason}.", _REMEDY)
