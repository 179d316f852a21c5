"""A git directory of an agent's own. It can commit there, and never reaches the real hooks or configuration."""

import contextlib
import os
import re
import shutil
import stat
from pathlib import Path

import pygit2

from ohx.git.command import ask_git
from ohx.git.location import Location
from ohx.model.errors import SetupError

_OID = re.compile(r"[0-9a-f]{40}")
_OBJECT_FILE = re.compile(r"[0-9a-f]{2}/[0-9a-f]{38}|pack/pack-[0-9a-f]+\.(pack|idx)")
_BRANCHES, _STASH = "refs/heads/", "refs/stash"


class PrivateGit:
    def __init__(self, location: Location, folder: Path, objects_inside: Path) -> None:
        """`objects_inside` is where the agent can read the real objects."""
        self._location, self.folder = location, folder
        self._start = _refs_of(location)
        self._head = (location.git_dir / "HEAD").read_text(errors="replace").strip()
        for name in ("objects/info", "refs/heads", "refs/tags", "hooks", "info"):
            (folder / name).mkdir(parents=True)
        (folder / "HEAD").write_text(self._head + "\n")
        (folder / "objects/info/alternates").write_bytes(os.fsencode(objects_inside) + b"\n")
        (folder / "packed-refs").write_bytes(
            b"".join(os.fsencode(f"{o} {n}\n") for n, o in sorted(self._start.items()))
        )
        copied = {
            "index": location.index_file,
            **{name: location.common_dir / name for name in ("shallow", "info/exclude")},
        }
        copied |= {path.name: path for path in location.git_dir.glob("sharedindex.*")}
        for name, source in copied.items():
            with contextlib.suppress(FileNotFoundError):
                shutil.copy2(source, folder / name)
        # Nothing else of the real configuration, whose remotes may hold credentials.
        config, real = pygit2.Config(str(folder / "config")), location.handle.config
        settings = {
            "core.bare": "false",
            "gc.auto": "0",
            "maintenance.auto": "false",
            "diff.ignoreSubmodules": "all",
        }
        settings |= {"user.name": "agent", "user.email": "agent@example.invalid"}
        for key in ("user.name", "user.email", "core.autocrlf", "core.filemode"):
            settings |= {key: real[key] or "true"} if key in real else {}
        for key, value in settings.items():
            config[key] = value

    def bring_back(self, scratch: Path) -> list[str]:
        """Take over its commits, and say what was done. Only the branch that it started on, and new ones, move."""
        theirs, handle = self._refs(), self._location.handle
        head = _text(self.folder / "HEAD").strip()
        moved = {name: oid for name, oid in theirs.items() if oid != self._start.get(name)}
        moved |= {"HEAD": head} if _OID.fullmatch(head) and head != self._head else {}
        if not moved and head == self._head:
            return []
        self._copy_objects(scratch)
        now, said = _refs_of(self._location), []
        for name, oid in moved.items():
            ours = name.startswith(_BRANCHES) and (name not in self._start or self._head == f"ref: {name}")
            if not self._is_whole(oid):
                said.append(f"left out {name}, which names no whole commit")
                continue
            # Work that would otherwise be lost, such as a stash, is kept under a name of ours.
            place = name if ours and now.get(name) == self._start.get(name) else f"refs/ohx/kept/{oid[:12]}"
            try:
                handle.references.create(place, oid, force=True)
            except (pygit2.GitError, ValueError, OSError):
                said.append(f"left out {name}, which cannot be created here")
                continue
            now[place] = oid
            said.append(
                f"{name.removeprefix(_BRANCHES)} is now {oid[:10]}"
                if place == name
                else f"its {name} is kept as {place}"
            )
        branch = head.removeprefix("ref: ")
        unmoved = (self._location.git_dir / "HEAD").read_text(errors="replace").strip() == self._head
        if (
            unmoved
            and branch.startswith(_BRANCHES)
            and branch in theirs
            and now.get(branch) == theirs[branch]
        ):
            if head != self._head:
                ask_git(self._location, "symbolic-ref", "HEAD", branch)
                said.append(f"switched to {branch.removeprefix(_BRANCHES)}")
            if now[branch] != self._start.get(self._head.removeprefix("ref: "), self._head):
                ask_git(self._location, "read-tree", "--reset", now[branch])
        return said

    def _refs(self) -> dict[str, str]:
        """Read as plain files: git itself is never run in a folder that the agent wrote."""
        rows = (line.partition(" ") for line in _text(self.folder / "packed-refs").splitlines())
        found = {name: oid for oid, _, name in rows}
        found |= {
            f"refs/{name}": _text(self.folder / "refs" / name).strip()
            for name in _plain_files(self.folder / "refs")
        }
        return {
            n: oid
            for n, oid in found.items()
            if _OID.fullmatch(oid) and (n.startswith(_BRANCHES) or n == _STASH)
        }

    def _copy_objects(self, scratch: Path) -> None:
        for name in filter(_OBJECT_FILE.fullmatch, _plain_files(self.folder / "objects")):
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.folder / "objects" / name, scratch / name)
        scratch.mkdir(exist_ok=True)
        theirs, ours = pygit2.Odb(str(scratch)), self._location.handle.odb
        with contextlib.suppress(pygit2.GitError, OSError):
            for oid in theirs:
                with contextlib.suppress(pygit2.GitError, KeyError, ValueError):
                    ours.write(*theirs.read(oid))  # under the name that its content gives it

    def _is_whole(self, oid: str) -> bool:
        try:
            ask_git(self._location, "rev-list", "--quiet", "--objects", f"{oid}^{{commit}}", "--not", "--all")
        except SetupError:
            return False
        return self._location.handle[oid].type_str == "commit"


def _refs_of(location: Location) -> dict[str, str]:
    listed = ask_git(
        location,
        "for-each-ref",
        "--format=%(objectname) %(refname)",
        "refs/heads",
        "refs/tags",
        "refs/remotes",
    )
    return {name: oid for oid, _, name in (line.partition(" ") for line in os.fsdecode(listed).splitlines())}


def _plain_files(top: Path) -> list[str]:
    paths = (
        Path(folder, name)
        for folder, _, names in (os.walk(top) if not top.is_symlink() else ())
        for name in names
    )
    return [str(path.relative_to(top)) for path in paths if stat.S_ISREG(path.lstat().st_mode)]


def _text(path: Path) -> str:
    plain = os.path.lexists(path) and stat.S_ISREG(path.lstat().st_mode) and path.stat().st_size < 2**26
    return os.fsdecode(path.read_bytes()) if plain else ""
