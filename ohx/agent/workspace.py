"""The files that an agent works on."""

import os
from pathlib import Path

from ohx.agent import copies
from ohx.agent.reach import Reach
from ohx.git.location import Location, checked_out_at
from ohx.git.private import PrivateGit
from ohx.git.uncommitted import Uncommitted
from ohx.model.paths import ancestors, is_below
from ohx.sandbox.interface import Mount

_CLOSED_IN_GIT = ("hooks", "config", "config.lock", "commondir")


class Workspace:
    """`live`: the repository itself, with mounts over what is closed. Otherwise a copy, brought back at the end."""

    def __init__(self, top: Path, folder: Path, reach: Reach, live: bool) -> None:
        self.top, self._folder, self._reach, self._live = top, folder, reach, live
        self.tree = top if live else folder / "tree"
        self.mounts: tuple[Mount, ...] = ()
        self.readable: tuple[Path, ...] = ()
        self.variables = {"PYTHONPYCACHEPREFIX": str(folder / "pyc")}
        self._absent = [path for path in reach.closed if not os.path.lexists(top / path)]
        self._environment = [
            str(path.relative_to(top)) for path in reach.environment if path.is_relative_to(top)
        ]
        if not live:
            self._copy()
        location = checked_out_at(top)
        self._uncommitted = Uncommitted(location, folder.parent / "uncommitted") if location else None
        self._git = self._private_git(location) if location else None
        self.mounts += self._covers() if live else ()
        in_git = [place / name for place in (self.tree / ".git", folder / "git") for name in _CLOSED_IN_GIT]
        self.closed = (*(self.tree / path for path in reach.closed), *in_git)
        self._before = self._stamps()

    def finish(self) -> tuple[list[str], list[str]]:
        """The paths that changed, and what became of its commits and of files in its way."""
        if not self._live:
            copies.open_up(self.tree)
        touched = copies.differing(self._before, self._stamps())
        changed = [path for path in touched if not (self._is_closed(path) or self._stands_above_closed(path))]
        if self._live:
            # The supervisor refuses to create these, but a race could get past it. Or they are the person's own.
            made = [path for path in self._absent if any(is_below(each, path) for each in touched)]
            made += [path for path in touched if self._stands_above_closed(path)]
            said = [
                f"{path} is closed to an agent, and is now {copies.set_aside(self.top, path)}"
                for path in made
                if os.path.lexists(self.top / path)
            ]
        else:
            edited = set(copies.differing(self._copied, self._originals()))
            said = copies.write_back(self.tree, self.top, changed, edited)
        said += self._git.bring_back(self._folder.parent / "objects") if self._git else []
        return changed, said + (self._uncommitted.keep(changed) if self._uncommitted else [])

    def _copy(self) -> None:
        self.tree.mkdir()
        self._copied = self._originals()
        copies.copy(self.top, self.tree, list(self._copied))
        for name in sorted(self._environment):
            (self.tree / name).parent.mkdir(parents=True, exist_ok=True)
            if not os.path.lexists(self.tree / name):
                (self.tree / name).symlink_to(self.top / name)
        if roots := self._reach.import_roots:  # An editable install leads to the real tree, which is hidden.
            self.variables["PYTHONPATH"] = os.pathsep.join(str(self.tree / root) for root in roots)

    def _originals(self) -> copies.Stamps:
        return copies.stamps(self.top, {".git", *self._reach.masked, *self._environment}.__contains__)

    def _is_closed(self, path: str) -> bool:
        return any(is_below(path, closed) for closed in (*self._reach.closed, *self._reach.masked))

    def _stands_above_closed(self, file: str) -> bool:
        """A link called `.cursor` would bring a `.cursor/hooks.json` of the agent's."""
        return any(closed.startswith(file + "/") for closed in (*self._reach.closed, *self._reach.masked))

    def _stamps(self) -> copies.Stamps:
        present = {*self._reach.closed, *self._reach.masked, ".git"}.difference(self._absent)
        return copies.stamps(self.tree, present.__contains__)

    def _private_git(self, location: Location) -> PrivateGit:
        objects, seen = location.common_dir / "objects", self._folder / "objects"
        if not self._live:
            self.readable = (objects,)
            # `.venv/` in a .gitignore matches a folder, and not the link that stands for it here.
            return PrivateGit(location, self.tree / ".git", objects, ignored=self._environment)
        seen.mkdir()
        git = PrivateGit(location, self._folder / "git", seen)
        source = git.folder
        if not (self.top / ".git").is_dir():  # a linked worktree
            (source := self._folder.parent / "gitfile").write_text(f"gitdir: {git.folder}\n")
        self.mounts = (Mount(objects, seen), Mount(source, self.top / ".git", writable=source == git.folder))
        return git

    def _covers(self) -> tuple[Mount, ...]:
        """A mount cannot be moved away, but a folder above it can, unless that is a mount too."""
        (empty := self._folder.parent / "empty").mkdir()
        covered = {path: self.top / path for path in self._reach.closed if path not in self._absent}
        covered |= {
            path: empty if (self.top / path).is_dir() else Path(os.devnull) for path in self._reach.masked
        }
        above = {
            folder for path in covered for folder in ancestors(path)[1:-1] if not self._is_closed(folder)
        }
        pinned = [Mount(self.top / folder, self.top / folder, writable=True) for folder in sorted(above)]
        return (*pinned, *(Mount(source, self.top / path) for path, source in sorted(covered.items())))
