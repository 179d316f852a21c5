"""Bringing an agent's work from its copy into the real tree. Doing it a second time loses nothing."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from ohx.agent import copies
from ohx.agent.commits import Commits
from ohx.agent.judge import is_cache
from ohx.agent.visible import Visible, visible_in
from ohx.agent.workspace import TREE, read_start
from ohx.core.paths import ancestors, join, name, parent, relative
from ohx.git.location import Location, checked_out_at
from ohx.git.uncommitted import keep_files, uncommitted

_IGNORED = "you have an ignored or a new file there"
_UNCOVERS = "it would make git stop ignoring files of yours"


def hand_back(top: Path, folder: Path, late: bool = False) -> tuple[list[str], list[str]]:
    """Returns the paths that changed, and what became of its commits and of files that did not fit.

    With `late`, the run ended a while ago, so a file that both sides changed stays the person's.
    """
    if not copies.is_folder(folder, TREE):
        return [], ["its workspace is gone, so nothing was written back"]
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        return _Handback(top, folder, late).run(Path(scratch))


class _Handback:
    def __init__(self, top: Path, folder: Path, late: bool) -> None:
        self._top, self._tree, self._late = top, folder / TREE, late
        self._start, self._location = read_start(folder), checked_out_at(top)
        self._visible = visible_in(top) if self._location else Visible()
        self._kept = (self._location.git_dir if self._location else folder.parent) / "ohx/kept"
        self._refused: dict[str, str] = {}  # each path, and why
        self._said: list[str] = []
        self._folders: set[str] = set()  # those above its changes that the real tree already has

    def run(self, scratch: Path) -> tuple[list[str], list[str]]:
        start, location = self._start, self._location
        copies.open_up(self._tree)
        now = copies.stamps(self._tree, {".git", *start.environment}.__contains__)
        touched = copies.differing(start.copied, now)
        above = {folder for path in touched for folder in ancestors(path)[1:]}
        self._folders = {folder for folder in above if copies.is_folder(self._top, folder)}
        # This comes first, while HEAD and the tree still show which files are the person's own.
        said_of_earlier = self._keep_earlier(location, touched) if location else []
        said_of_commits = []
        if location and start.git and copies.is_folder(self._tree, ".git"):
            commits = Commits(location, self._tree, start.git, self._holds_ignored, is_cache)
            said_of_commits = commits.bring_back(scratch / "objects")
        rules = [path for path in touched if self._is_ignore_file(path)]
        self._write_rules(rules, scratch / "rules")
        # Removals make room for the rest.
        for path in sorted(set(touched).difference(rules), key=lambda path: (path in now, path)):
            self._write(path)
        self._keep_refused()
        changed = [path for path in touched if path not in self._refused]
        return changed, [*self._said, *said_of_commits, *said_of_earlier]

    def _keep_earlier(self, location: Location, touched: list[str]) -> list[str]:
        """Keeps each file that is about to be overwritten or deleted, unless its repository's HEAD has it."""
        top, originals = self._top, self._start.originals
        # `_write` destroys only a file that is as the run found it.
        doomed = [
            path
            for path in touched
            if path in originals
            and copies.stamp(top, path) == originals[path]
            and not (self._forbidden(path) or copies.are_same(self._tree, top, path))
        ]
        repositories: dict[str, list[str]] = {}
        for path in filter(self._visible.files.__contains__, doomed):
            inner = (each for each in ancestors(parent(path)) if f"{each}/.git" in self._visible.git_dirs)
            folder = next(inner, "")
            repositories.setdefault(folder, []).append(relative(path, folder))
        unsaved = [
            join(folder, path)
            for folder, paths in repositories.items()
            for path in uncommitted(checked_out_at(top / folder) or location, paths)
        ]
        said = []
        if unsaved:
            ref = keep_files(location, unsaved)
            said.append(f"your uncommitted {_some(unsaved)}, as before the run, is kept as {ref}")
        # Ignored files stay out of git's objects, which a push or a clone could pass on.
        if ignored := [path for path in doomed if path not in self._visible.files and not is_cache(path)]:
            where = self._put_by(top, ignored)
            said.append(f"your ignored {_some(ignored)}, as before the run, is kept in {where}")
        return said

    def _write(self, path: str) -> None:
        top, tree = self._top, self._tree
        if why := self._forbidden(path):
            self._refused[path] = why
            return
        try:
            if copies.are_same(tree, top, path):
                return
            if copies.stamp(top, path) not in (None, self._start.originals.get(path)):
                if self._late or path not in self._visible.files or self._is_ignore_file(path):
                    self._refused[path] = "you changed it too" if path in self._start.originals else _IGNORED
                    return
                self._said.append(
                    f"{path} was also changed outside; that version is now {copies.set_aside(top, path)}"
                )
            if copies.is_file(tree, path):
                copies.put(tree, top, path)
            elif copies.is_file(top, path):
                copies.remove(tree, top, path)
        except OSError as error:
            in_the_way = copies.is_folder(top, path) or isinstance(error, NotADirectoryError)
            self._refused[path] = _IGNORED if in_the_way else f"writing it failed ({error.strerror})"

    def _forbidden(self, path: str) -> str | None:
        start, above = self._start, ancestors(path)
        # A link called `.cursor` would bring a `.cursor/hooks.json` of the agent's.
        if any(closed in above or closed.startswith(path + "/") for closed in start.closed):
            return "it is closed to an agent"
        if path in start.copied and path not in start.originals:
            return "it is ignored, and `allow.write` does not name it"
        # Inside a new repository, the outer one's ignore rules would no longer hold.
        if any(name(each).lower() == ".git" and parent(each) in self._folders for each in above):
            return "it would make a folder of yours a repository"
        return None

    def _is_ignore_file(self, path: str) -> bool:
        return name(path).lower() == ".gitignore" and parent(path) in self._folders

    def _write_rules(self, paths: list[str], earlier: Path) -> None:
        """Takes them all back if they uncover a file: the verification and the next agent would read it."""
        if not paths:
            return
        top = self._top
        copies.copy(top, earlier, [path for path in paths if copies.is_file(top, path)])
        for path in paths:
            self._write(path)
        shown = visible_in(top).files.difference(self._visible.files, paths)
        uncovered = [path for path in shown if copies.is_file(top, path) and not is_cache(path)]
        if not uncovered:
            return
        for path in set(paths).difference(self._refused):
            self._refused[path] = f"{_UNCOVERS}, such as {min(uncovered)}"
            if copies.is_file(earlier, path):
                copies.put(earlier, top, path)
            elif copies.is_file(top, path):
                (top / path).unlink()

    def _holds_ignored(self, path: str) -> bool:
        """Whether tracking `path` would take in, or push away, an ignored file that was not handed over."""
        files = [above for above in ancestors(path)[1:-1] if copies.is_file(self._top, above)]
        # A submodule is tracked as a whole, so its files are not in the way.
        if f"{path}/.git" not in self._visible.git_dirs:
            files += copies.files_at(self._top, path)
        return any(
            file not in self._visible.files and file not in self._start.originals and not is_cache(file)
            for file in files
        )

    def _keep_refused(self) -> None:
        """The agent's versions go into the git directory, where they disturb neither git nor the tests."""
        reasons: dict[str, list[str]] = {}
        for path, why in sorted(self._refused.items()):
            if not is_cache(path) and not copies.are_same(self._tree, self._top, path):
                reasons.setdefault(why, []).append(path)
        files = {path for paths in reasons.values() for path in paths if copies.is_file(self._tree, path)}
        folder = self._put_by(self._tree, files) if files else ""
        for why, paths in reasons.items():
            where = "" if files.isdisjoint(paths) else f"; its version is in {folder}"
            self._said.append(f"its change to {_some(paths)} was not written back, since {why}{where}")

    def _put_by(self, source: Path, paths: Iterable[str]) -> str:
        """Copies the files into a new folder in the git directory, and returns its path from the top."""
        self._kept.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="", dir=self._kept))
        for path in paths:
            copies.put(source, folder, path)
        return os.path.relpath(folder, self._top)


def _some(paths: list[str]) -> str:
    return f"{paths[0]} and {len(paths) - 1:,} more" if paths[1:] else paths[0]
