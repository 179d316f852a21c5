"""The copy of the working tree that an agent works on. It has no git-ignored file that was not named."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from ohx.agent import commits, copies
from ohx.agent.history import History
from ohx.agent.reach import Reach
from ohx.agent.visible import visible_in
from ohx.core.paths import ancestors, name, parent
from ohx.formats.globs import covers
from ohx.git.location import Location, checked_out_at
from ohx.sandbox.view import real

TREE, START = "tree", "start.json"
_CLOSED_IN_GIT = ("hooks", "config", "config.lock", "commondir")


class WorkspaceStart(Struct, frozen=True):
    """All that is needed to bring the work back. It is saved where the agent cannot reach it."""

    copied: copies.Stamps  # of the copies
    originals: copies.Stamps  # of the files that the agent may change
    closed: tuple[str, ...]
    environment: tuple[str, ...]
    git: commits.GitStart | None


class Workspace:
    def __init__(self, top: Path, folder: Path, reach: Reach, place: Path, cwd: str = "") -> None:
        """The copy is `folder / TREE`, and the agent sees it at `place`."""
        self.top, self.tree, self.place = top, folder / TREE, place
        self.variables = {"PYTHONPYCACHEPREFIX": str(folder / "pyc")}
        environment = [str(path.relative_to(top)) for path in reach.environment if path.is_relative_to(top)]
        self.tree.mkdir()
        originals, git_dirs = self._copy(reach, {".git", *reach.masked, *environment})
        (self.tree / cwd).mkdir(parents=True, exist_ok=True)  # It may be an ignored folder.
        if place != real(top):
            self._link_environment(environment, reach.import_roots)
        self.histories: list[History] = []
        location = checked_out_at(top)
        # `.venv/` in a .gitignore matches a folder, and not the link that may stand for it here.
        git = self._set_up_git(location, self.tree, folder / "history", environment) if location else None
        for number, inner in enumerate(map(parent, git_dirs)):
            # Without a git directory, `git add` and `git clean` would take its files for the outer one's.
            # A submodule that keeps its `.git` elsewhere needs none, since the index names it.
            is_whole = copies.is_folder(top, f"{inner}/.git") and copies.is_folder(self.tree, inner)
            if is_whole and (nested := checked_out_at(top / inner)):
                self._set_up_git(nested, self.tree / inner, folder / f"history-{number}", ())
        closed = (*reach.closed, *git_dirs)
        shut = (*closed, *(f".git/{each}" for each in _CLOSED_IN_GIT))
        self.closed = tuple(above / path for above in {place, self.tree} for path in shut)
        copied = copies.stamps(self.tree, {".git", *environment}.__contains__)
        originals = {path: stamp for path, stamp in originals.items() if path in copied}
        self.files = frozenset(copied)  # as the agent found them
        self._originals = originals
        start = WorkspaceStart(copied, originals, (*closed, *reach.masked), tuple(environment), git)
        # The standard library's JSON can hold names that are not UTF-8.
        (draft := folder.parent / f"{START}.new").write_text(json.dumps(msgspec.to_builtins(start)))
        draft.rename(folder.parent / START)

    def is_as_it_was(self, path: str) -> bool:
        """Asked after the hand-back, which leaves a file alone if the agent put its content back."""
        return path in self._originals and copies.stamp(self.top, path) == self._originals[path]

    def resolve(self, path: Path) -> Path:
        """Follows links as they lead for the agent."""
        path = Path(os.path.normpath(path))
        path = real(self.tree / path.relative_to(self.place) if path.is_relative_to(self.place) else path)
        return self.place / path.relative_to(self.tree) if path.is_relative_to(self.tree) else path

    def _set_up_git(
        self, location: Location, tree: Path, folder: Path, ignored: Sequence[str]
    ) -> commits.GitStart:
        start, history = commits.set_up(location, tree, folder, ignored)
        self.histories.append(history)
        return start

    def _copy(self, reach: Reach, left_out: set[str]) -> tuple[copies.Stamps, set[str]]:
        """Returns the stamps of what the agent may change, and the git directories of nested repositories."""
        if not os.path.lexists(self.top / ".git"):
            originals = copies.stamps(self.top, left_out.__contains__)
            copies.copy(self.top, self.tree, originals)
            return originals, set()
        visible = visible_in(self.top)
        known = visible.files | visible.folders
        found = copies.stamps(self.top, lambda path: path in left_out or path not in known)
        originals = {path: stamp for path, stamp in found.items() if path in visible.files}
        lent = {path for path in reach.generated if copies.is_file(self.top, path)}
        if reach.ignored_reads or reach.ignored_writes:
            # No pattern opens a git directory, whose remotes and stashes may hold secrets.
            everything = copies.stamps(self.top, lambda path: path in left_out or name(path) == ".git")
            for path, stamp in everything.items():
                if covers(reach.ignored_writes, "", path):
                    originals[path] = stamp
                elif covers(reach.ignored_reads, "", path):
                    lent.add(path)

        def is_wanted(path: str) -> bool:
            return left_out.isdisjoint(ancestors(path))

        for folder in filter(is_wanted, visible.folders):
            if copies.is_folder(self.top, folder):
                (self.tree / folder).mkdir(parents=True, exist_ok=True)
        copies.copy(self.top, self.tree, {*originals, *filter(is_wanted, lent)})
        return originals, visible.git_dirs

    def _link_environment(self, environment: list[str], import_roots: tuple[str, ...]) -> None:
        """Some backends cannot put the copy at the repository's path, so the environment is linked into it."""
        for path in sorted(environment):
            (self.tree / path).parent.mkdir(parents=True, exist_ok=True)
            if not os.path.lexists(self.tree / path):
                (self.tree / path).symlink_to(self.top / path)
        if import_roots:  # An editable install leads to the real tree, which is hidden.
            self.variables["PYTHONPATH"] = os.pathsep.join(str(self.tree / root) for root in import_roots)


def read_start(folder: Path) -> WorkspaceStart:
    return msgspec.convert(json.loads((folder.parent / START).read_text()), WorkspaceStart)
