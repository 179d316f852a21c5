"""Finds a repository and opens it with pygit2."""

from __future__ import annotations

import importlib
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from ohx.core.errors import NotARepository, SetupError

if TYPE_CHECKING:
    import pygit2


class Location(Struct, frozen=True):
    handle: pygit2.Repository
    top: Path
    bare: bool
    git_dir: Path
    common_dir: Path
    index_file: Path
    extra_objects: tuple[Path, ...] = ()  # a push's quarantine


def discover(start: Path) -> Location:
    """The repository that git would use in `start`, given the variables that it sets for hooks."""
    handle = _open(start)
    top = Path(handle.workdir) if handle is not None and handle.workdir else None
    if named := os.environ.get("GIT_DIR"):
        git_dir = Path(named).resolve()
        if handle is None or Path(handle.path).resolve() != git_dir:
            handle = _open(git_dir, search=False)
            if handle is None:
                raise _not_a_repository(f"GIT_DIR names {named!r}, which is not a git repository.")
            # As in git, the current folder is then the top, unless the configuration names one.
            configured = "core.worktree" in handle.config
            top = None if handle.is_bare else Path(handle.workdir) if configured else start
    if handle is None:
        raise _not_a_repository(f"{str(start)!r} is not in a git repository.")
    if named := os.environ.get("GIT_WORK_TREE"):
        top = Path(named)
    folders = [
        os.environ.get("GIT_OBJECT_DIRECTORY", ""),
        *os.environ.get("GIT_ALTERNATE_OBJECT_DIRECTORIES", "").split(os.pathsep),
    ]
    extra_objects = tuple(Path(folder).resolve() for folder in folders if os.path.isdir(folder))
    for folder in extra_objects:
        handle.odb.add_disk_alternate(str(folder))
    return _locate(handle, top, os.environ.get("GIT_INDEX_FILE"), extra_objects)


def checked_out_at(folder: Path) -> Location | None:
    """The repository whose working tree is `folder`. A hook's variables are not about this one."""
    if not os.path.lexists(folder / ".git"):
        return None
    handle = _open(folder, search=False)
    return None if handle is None else _locate(handle, folder)


def stored_at(git_dir: Path) -> Location | None:
    handle = _open(git_dir, search=False, bare=True)
    return None if handle is None else _locate(handle, None)


def _locate(
    handle: pygit2.Repository, top: Path | None, index: str | None = None, extra: tuple[Path, ...] = ()
) -> Location:
    git_dir = common_dir = Path(handle.path).resolve()
    if (pointer := git_dir / "commondir").is_file():
        common_dir = (git_dir / os.fsdecode(pointer.read_bytes().rstrip(b"\r\n"))).resolve()
    resolved = (top or git_dir).resolve()
    index_file = resolved / index if index else git_dir / "index"
    return Location(handle, resolved, top is None, git_dir, common_dir, index_file, extra)


def _open(path: Path, *, search: bool = True, bare: bool = False) -> pygit2.Repository | None:
    _load_without_certificates()
    import pygit2
    from pygit2.enums import RepositoryOpenFlag as Flag

    flags = (Flag.DEFAULT if search else Flag.NO_SEARCH) | (Flag.BARE if bare else Flag.DEFAULT)
    if not os.path.isdir(path):
        return None
    try:
        return pygit2.Repository(str(path), flags)
    except (pygit2.GitError, OSError, ValueError, KeyError) as error:
        if str(error).startswith("Repository not found"):
            return None
        raise _cannot_open(path, str(error)) from error


def _load_without_certificates() -> None:
    """Reading the machine's certificates takes most of pygit2's start, and ohx never lets it use the network."""
    if "pygit2" in sys.modules:
        return
    none = {"SSL_CERT_FILE": os.devnull, "SSL_CERT_DIR": "/"}
    given = {name: os.environ[name] for name in none if name in os.environ}
    os.environ.update(none)
    try:
        importlib.import_module("pygit2")
    finally:
        for name in none:
            del os.environ[name]
        os.environ.update(given)


def _not_a_repository(cause: str) -> SetupError:
    return NotARepository("not-a-repository", cause, "Run ohx inside a clone, or run `git init` and commit.")


def _cannot_open(path: Path, reason: str) -> SetupError:
    if "object format" in reason or "objectformat" in reason:
        return SetupError(
            "unsupported-repository",
            "This repository uses SHA-256 object ids, which ohx cannot read.",
            "Use a SHA-1 copy: pipe `git fast-export --all` into `git fast-import` in a new repository.",
        )
    if "extensions.refstorage" in reason:
        return SetupError(
            "unsupported-repository",
            "This repository keeps its refs in the reftable format, which ohx cannot read.",
            "Run `git refs migrate --ref-format=files`, or clone with `--ref-format=files`.",
        )
    if "not owned by current user" in reason:
        return SetupError(
            "foreign-repository",
            f"The repository at {str(path)!r} belongs to another user.",
            "If you trust it, add its top folder with `git config --global --add safe.directory PATH`.",
        )
    return SetupError(
        "broken-repository",
        f"The repository at {str(path)!r} cannot be opened: {reason}",
        "Mend what `git status` reports there, or clone it again.",
    )
