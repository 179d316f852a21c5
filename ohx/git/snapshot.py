"""Turns a tree's entries into a Revision, with each submodule expanded into its files."""

import hashlib
import os
from collections.abc import Mapping

from ohx.core.errors import SetupError
from ohx.core.tree import Entry, Revision
from ohx.git import limits
from ohx.git.blobs import Blobs
from ohx.git.command import GitCommandError, ask_git, settings_in
from ohx.git.location import Location, checked_out_at, stored_at
from ohx.git.objects import has_commit, head_commit, read_commit
from ohx.git.trees import GITLINK, flatten
from ohx.git.worktree import Disk, working_entries


class Snapshot:
    def __init__(self, blobs: Blobs, *, measured: bool = True) -> None:
        self._measured = measured
        self._blobs = blobs
        self.total = limits.Total()
        self._files: dict[str, Entry] = {}
        self._submodules: dict[str, str] = {}  # the commit, and whether its files are there

    def add(
        self, location: Location, entries: Mapping[str, Entry], *, working: bool, prefix: str = ""
    ) -> None:
        """With `working`, the entries are in `total` already, and submodules give what is on disk."""
        limits.check_entry_count(len(self._files) + len(self._submodules) + len(entries))
        gitlinks = {}
        for path, entry in entries.items():
            if prefix:
                limits.check_path(prefix + path)
            if entry.mode == GITLINK:
                gitlinks[path] = entry.oid
            else:
                self._files[prefix + path] = entry
                if not working and self._measured:
                    self.total.add(prefix + path, self._blobs.size(location, entry))
        if not gitlinks:
            return
        disk = Disk(location)
        names = _module_names(location, entries.get(".gitmodules"))
        for path, commit in gitlinks.items():
            module = (
                checked_out_at(location.top / path) if not location.bare and disk.is_folder(path) else None
            )
            if module and working and head_commit(module):
                inner = working_entries(module, self._blobs, self.total)
                self._add_module(module, prefix + path, commit, inner, working=True)
                continue
            # Git keeps a submodule's objects after it is moved, removed or switched away from.
            stored = stored_at(location.git_dir / "modules" / names[path]) if path in names else None
            places = [place for place in (module, stored) if place]
            if holder := next((place for place in places if has_commit(place, commit)), None):
                inner = flatten(holder, read_commit(holder, commit)[0])
                self._add_module(holder, prefix + path, commit, inner, working=False)
            elif places:
                raise SetupError(
                    "submodule-commit-missing",
                    f"The submodule {prefix + path!r} lacks the commit {commit}.",
                    "Run `git fetch` in the submodule, or `git submodule update --init --recursive`.",
                )
            else:
                self._submodules[prefix + path] = f"absent {commit}"

    def revision(self, commit: str | None, tree: str) -> Revision:
        labels = {path: f"{entry.mode:o} {entry.oid}" for path, entry in self._files.items()}
        rows = sorted((os.fsencode(path), label) for path, label in (labels | self._submodules).items())
        content = hashlib.sha256(b"".join(b"%s %s\0" % (label.encode(), path) for path, label in rows))
        return Revision(commit, tree, content.hexdigest(), dict(sorted(self._files.items())))

    def _add_module(
        self, module: Location, path: str, commit: str, entries: Mapping[str, Entry], *, working: bool
    ) -> None:
        self._submodules[path] = f"present {commit}"
        self._blobs.add_repository(module)
        self.add(module, entries, working=working, prefix=path + "/")


def _module_names(location: Location, gitmodules: Entry | None) -> dict[str, str]:
    """Each submodule's folder below `.git/modules`, by its path."""
    if gitmodules is None or not (location.git_dir / "modules").is_dir():
        return {}
    try:
        listed = ask_git(location, "config", "-z", "--no-includes", "--list", "--blob", gitmodules.oid)
    except GitCommandError:
        return {}  # malformed, or edited and not yet staged
    names = {
        path: key.removeprefix("submodule.").removesuffix(".path")
        for key, path in settings_in(listed).items()
        if key.startswith("submodule.") and key.endswith(".path")
    }
    return {path: name for path, name in names.items() if all(map(limits.is_safe_name, name.split("/")))}
