"""A git directory of an agent's own. It can commit there, and never reaches the real hooks or configuration."""

import contextlib
import os
import re
import shutil
import stat
from collections.abc import Sequence
from pathlib import Path

import pygit2
from pygit2.enums import FileMode

from ohx.core.errors import SetupError
from ohx.git.command import ask_git, read_settings, refs_in
from ohx.git.location import Location

_OID = re.compile(r"[0-9a-f]{40}")
_OBJECT_FILE = re.compile(r"[0-9a-f]{2}/[0-9a-f]{38}|pack/pack-[0-9a-f]+\.(pack|idx)")
_BRANCHES, _STASH = "refs/heads/", "refs/stash"
_UNDER_WAY = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")


def keep(handle: pygit2.Repository, oid: str) -> str:
    """Work that would otherwise be lost gets a name of ours."""
    handle.references.create(name := f"refs/ohx/kept/{oid[:12]}", oid, force=True)
    return name


class PrivateGit:
    def __init__(
        self, location: Location, folder: Path, objects_inside: Path, ignored: Sequence[str] = ()
    ) -> None:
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
            "shallow": location.common_dir / "shallow",
        }
        copied |= {path.name: path for path in location.git_dir.glob("sharedindex.*")}
        for name, source in copied.items():
            with contextlib.suppress(FileNotFoundError):
                shutil.copy2(source, folder / name)
        # Nothing else of the real configuration, whose remotes may hold credentials.
        config, real = pygit2.Config(str(folder / "config")), read_settings(location)
        (folder / "info/exclude").write_bytes(_exclusions(location, real, ignored))
        settings = {
            "core.bare": "false",
            "gc.auto": "0",
            "maintenance.auto": "false",
            "diff.ignoreSubmodules": "all",
        }
        settings |= {"user.name": "agent", "user.email": "agent@example.invalid"}
        for key in ("user.name", "user.email", "core.autocrlf", "core.filemode"):
            if key in real:
                settings[key] = real[key] or "true"
        for key, value in settings.items():
            config[key] = value

    def bring_back(self, scratch: Path) -> list[str]:
        """Take over its commits, and say what was done. Only the branch that it started on, and new ones, move."""
        theirs, handle = self._refs(), self._location.handle
        head = _text(self.folder / "HEAD").strip()
        moved = {name: oid for name, oid in theirs.items() if oid != self._start.get(name)}
        if _OID.fullmatch(head) and head != self._head:
            moved["HEAD"] = head
        if not moved and head == self._head:
            return []
        self._copy_objects(scratch)
        now, said, git_dir = _refs_of(self._location), [], self._location.git_dir
        # The agent's git knew nothing of a merge under way, so its commit would lack a parent.
        free = (git_dir / "HEAD").read_text(errors="replace").strip() == self._head and not any(
            (git_dir / name).exists() for name in _UNDER_WAY
        )
        current = self._head.removeprefix("ref: ") if self._head.startswith("ref: ") else "HEAD"
        detached = {"HEAD": self._head} if current == "HEAD" else {}
        start, now = self._start | detached, now | detached
        for name, oid in moved.items():
            ours = free if name == current else name.startswith(_BRANCHES) and name not in start
            short = name.removeprefix(_BRANCHES)
            if not self._is_whole(oid):
                said.append(f"left out {name}, which names no whole commit")
            elif ours and now.get(name) == (old := start.get(name)) and self._move(name, oid):
                now[name] = oid
                said.append(f"{short} is now {oid[:10]}")
                if old and not handle.descendant_of(oid, old):
                    said.append(f"that drops commits, so the earlier {short} is kept as {keep(handle, old)}")
            else:
                said.append(f"its {name} is kept as {keep(handle, oid)}")
        last = head.removeprefix("ref: ") if head.startswith(f"ref: {_BRANCHES}") else "HEAD"
        reached = theirs.get(last, head)
        if free and now.get(last) == reached and (last == current or self._switch(last)):
            if last != current:
                said.append(f"switched to {last.removeprefix(_BRANCHES)}")
            said += self._follow(start.get(current), reached)
        elif last != current or last in moved:
            said.append("HEAD has not followed it, so its work shows as uncommitted")
        return said

    def _move(self, name: str, oid: str) -> bool:
        try:
            if self._location.handle[oid].type_str != "commit":
                return False
            self._location.handle.references.create(name, oid, force=True)
        except (pygit2.GitError, ValueError, OSError):
            return False
        return True

    def _switch(self, name: str) -> bool:
        handle = self._location.handle
        branch = handle.branches.local.get(name.removeprefix(_BRANCHES)) if name != "HEAD" else None
        if branch is None or branch.is_checked_out():  # in another worktree
            return False
        handle.set_head(name)
        return True

    def _follow(self, old: str | None, new: str) -> list[str]:
        """Only what differs between the commits changes in the index, so the rest stays staged."""
        handle = self._location.handle
        tree = handle[new].peel(pygit2.Tree)
        diff = (
            tree.diff_to_tree(handle[old].peel(pygit2.Tree), swap=True)
            if old
            else tree.diff_to_tree(swap=True)
        )
        try:
            (index := handle.index).read()  # Not through git, which may run a filter that the agent edited.
            files = [delta.new_file for delta in diff.deltas]
            for file in sorted(files, key=lambda file: bool(file.mode)):  # removals first
                if file.mode:
                    index.add(pygit2.IndexEntry(file.path, file.id, FileMode(file.mode)))
                elif file.path in index:
                    index.remove(file.path)
            index.write()
        except (pygit2.GitError, ValueError, OSError):
            return ["the index could not follow its commits; `git reset` mends that"]
        return []

    def _refs(self) -> dict[str, str]:
        """Read as plain files: git itself is never run in a folder that the agent wrote."""
        found = refs_in(os.fsencode(_text(self.folder / "packed-refs")))
        found |= {
            f"refs/{name}": _text(self.folder / "refs" / name).strip()
            for name in _plain_files(self.folder / "refs")
        }
        # Only the newest stash is a ref.
        stashes = re.findall(r"(?m)^[0-9a-f]{40} ([0-9a-f]{40}) ", _text(self.folder / "logs" / _STASH))
        found |= {f"{_STASH}@{{{n}}}": oid for n, oid in enumerate(reversed(stashes[-100:])) if n}
        saved = (_BRANCHES, _STASH, "refs/tags/")
        return {name: oid for name, oid in found.items() if _OID.fullmatch(oid) and name.startswith(saved)}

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
        return True


def _exclusions(location: Location, settings: dict[str, str], paths: Sequence[str]) -> bytes:
    """With the person's global ones, or the agent's `git add -A` and `git clean` would take those files."""
    usual = os.path.join(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git/ignore")
    personal = location.top / os.path.expanduser(settings.get("core.excludesfile", usual))
    texts = [_text(Path(os.path.realpath(file))) for file in (personal, location.common_dir / "info/exclude")]
    texts += ["/" + re.sub(r"([*?[\\])", r"\\\1", path) for path in paths]
    return os.fsencode("\n".join([*texts, ""]))


def _refs_of(location: Location) -> dict[str, str]:
    kinds = ("refs/heads", "refs/tags", "refs/remotes")
    return refs_in(ask_git(location, "for-each-ref", "--format=%(objectname) %(refname)", *kinds))


def _plain_files(top: Path) -> list[str]:
    if top.is_symlink():
        return []
    paths = (Path(folder, name) for folder, _, names in os.walk(top) for name in names)
    return [str(path.relative_to(top)) for path in paths if stat.S_ISREG(path.lstat().st_mode)]


def _text(path: Path) -> str:
    plain = os.path.lexists(path) and stat.S_ISREG(path.lstat().st_mode) and path.stat().st_size < 2**26
    return os.fsdecode(path.read_bytes()) if plain else ""
