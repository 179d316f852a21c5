"""What the CI files must know about a repository."""

import re

from msgspec import Struct

from ohx.core.errors import SetupError
from ohx.core.paths import join
from ohx.formats.python_pin import find_pin, pinned_version
from ohx.formats.settings import Reader, read_settings
from ohx.gate.context import Context
from ohx.gate.mainline import find_mainline, remote_names
from ohx.hooks.ci.source import Address, Source, default_source, given_source, parse_address, written_source
from ohx.sandbox.services.programs import PRODUCTS

GITHUB = ".github/workflows/ohx.yml"
GITLAB = ".gitlab-ci.yml"


class Setup(Struct, frozen=True, kw_only=True):
    forge: str  # "github" or "gitlab"
    remote: Address | None
    branch: str
    folder: str
    python: str | None = None  # as in "3.12"
    is_python_pinned: bool = False
    servers: tuple[str, ...] = ()  # Debian's packages
    source: Source
    report_only: bool = False

    @property
    def tool_python(self) -> str | None:
        """The project's Python, if ohx itself can run on it."""
        return self.python if self.python and tuple(map(int, self.python.split("."))) >= (3, 11) else None


def reader(context: Context) -> Reader:
    def read(path: str) -> bytes | None:
        file = context.repository.top / path
        return file.read_bytes() if file.is_file() else None

    return read


def find_setup(context: Context, forge: str | None, source: str | None, report_only: bool) -> Setup:
    git, read = context.repository, reader(context)
    if git.bare:
        raise SetupError(
            "bare-repository", "A bare repository has no files to write.", "Run this in a clone."
        )
    folder = context.project_folder()
    if "$" in folder or not folder.isprintable():
        raise SetupError("usage", f"CI would misread the folder's name {folder!r}.", "Rename the folder.")
    settings = read_settings(read, folder)[1]
    main, remotes = find_mainline(git, settings.follow), remote_names(git)
    if main is None:
        raise SetupError("unknown-branch", "The default branch is not known.", "Check it out, and try again.")
    named = next((name for name in (main.remote, "origin", "upstream", *remotes) if name in remotes), None)
    remote = parse_address(git.config(f"remote.{named}.url") or "") if named else None
    forge = forge or _forge(context, remote)
    # An SSH alias such as `github-work` is no host that CI could reach.
    host = remote.host if remote and "." in remote.host else f"{forge}.com"
    written = written_source(read(GITHUB if forge == "github" else GITLAB) or b"", host)
    if written and forge == "github" and not written.address.path.endswith("/ohx"):
        written = None  # It may be another action, in a workflow of the user's.
    found = given_source(source, host) if source else default_source(written)
    if forge == "github" and (
        found.address.host not in (host, "github.com") or found.address.path.count("/") != 1
    ):
        cause = f"GitHub cannot take an action from {found.address.host}/{found.address.path}."
        raise SetupError("source-unknown", cause, "Name a copy on GitHub: `--source OWNER/ohx@COMMIT`.")
    pin = find_pin(read, folder)
    return Setup(
        forge=forge,
        remote=remote,
        branch=main.branch,
        folder=folder,
        python=_release(pinned_version(*pin)) if pin else _python_of_venv(read, folder),
        is_python_pinned=pin is not None,
        servers=tuple(
            sorted({PRODUCTS[each.kind].debian for each in settings.services.values() if each.kind})
        ),
        source=found,
        report_only=report_only,
    )


def _forge(context: Context, remote: Address | None) -> str:
    top = context.repository.top
    for forge in ("github", "gitlab"):
        if remote and forge in remote.host:
            return forge
    if (top / GITLAB).exists():
        return "gitlab"
    if remote is None or (top / ".github").is_dir():
        return "github"
    cause = f"ohx cannot tell whether {remote.host} is GitHub or GitLab."
    raise SetupError(
        "usage", cause, "Add `--forge github` or `--forge gitlab`. In any other CI, run `ohx gate`."
    )


def _python_of_venv(read: Reader, folder: str) -> str | None:
    found = re.search(
        rb"(?m)^version(?:_info)? *= *(\d+\.\d+)", read(join(folder, ".venv/pyvenv.cfg")) or b""
    )
    return found[1].decode() if found else None


def _release(version: str | None) -> str | None:
    return ".".join(version.split(".")[:2]) if version else None
