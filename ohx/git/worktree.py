"""What `git add -A` would stage, worked out without staging it."""

import os
import stat
from collections.abc import Callable
from functools import partial

from ohx.core.errors import SetupError
from ohx.core.tree import EXECUTABLE, FILE, SYMLINK, Entry
from ohx.git import limits
from ohx.git.blobs import Blobs, read_file, read_link, unreadable
from ohx.git.command import ask_git, is_true, read_settings, records
from ohx.git.convert import Conversion, conversions
from ohx.git.index import Indexed, read_index, resolved_index
from ohx.git.location import Location, checked_out_at
from ohx.git.objects import BLOB, head_commit, object_id, read_object
from ohx.git.trees import GITLINK, file_mode


class Disk:
    """Looks at paths below a top folder, and never through a symlink."""

    def __init__(self, location: Location) -> None:
        self._top = str(location.top)
        self._folders = {"": True}

    def status(self, path: str) -> os.stat_result | None:
        if not self.is_folder(path.rpartition("/")[0]):
            return None
        try:
            return os.lstat(f"{self._top}/{path}")
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise unreadable(path, error.strerror) from error

    def is_folder(self, path: str) -> bool:
        if path not in self._folders:
            status = self.status(path)
            self._folders[path] = status is not None and stat.S_ISDIR(status.st_mode)
        return self._folders[path]


def working_entries(location: Location, blobs: Blobs, total: limits.Total) -> dict[str, Entry]:
    """Add the files' sizes to `total`, which a submodule shares with the tree around it."""
    index = resolved_index(location)
    settings = read_settings(location)
    trust_modes = is_true(settings.get("core.filemode", "true"))
    trust_links = is_true(settings.get("core.symlinks", "true"))
    paths: dict[str, Indexed | None] = {**dict.fromkeys(_untracked(location)), **index}
    limits.check_entry_count(len(paths))
    disk = Disk(location)
    entries: dict[str, Entry] = {}
    changed: dict[str, int] = {}
    for path, indexed in paths.items():
        old = indexed.entry if indexed else None
        if indexed and indexed.pinned:
            total.add(path, blobs.size(location, indexed.entry))
            entries[path] = indexed.entry
        elif (status := disk.status(path)) is None:
            continue
        elif stat.S_ISDIR(status.st_mode):
            if gitlink := _gitlink(location, path, old):
                entries[path] = gitlink
        else:
            total.add(path, status.st_size)
            mode = _mode(status, old.mode if old else None, trust_modes, trust_links)
            if indexed and indexed.is_fresh(status) and mode == indexed.entry.mode:
                entries[path] = indexed.entry
            elif stat.S_ISLNK(status.st_mode):
                file = location.top / path
                oid = blobs.add_working_file(file, read_link(file), partial(read_link, file))
                entries[path] = Entry(SYMLINK, oid)
            else:
                changed[path] = mode
    for path, conversion in conversions(location, changed, settings).items():
        old = index[path].entry if path in index else None
        read = partial(_as_blob, location, path, conversion, old)
        entries[path] = Entry(changed[path], blobs.add_working_file(location.top / path, read(), read))
    return entries


def ignored_files(location: Location, folder: str, skip: Callable[[str], bool]) -> list[str]:
    """Whatever is on disk and neither tracked nor offered to `git add`. Stops at other repositories."""
    if folder:
        limits.check_path(folder)
    known = {*read_index(location), *_untracked(location)}
    names = folder.split("/")
    in_submodule = any("/".join(names[: end + 1]) in known for end in range(len(names)))
    pending = [folder] if Disk(location).is_folder(folder) and not in_submodule else []
    found = []
    while pending:
        current = pending.pop()
        try:
            with os.scandir(location.top / current) as listing:
                children = list(listing)
        except OSError:
            continue  # as git does with a folder that it cannot list
        for child in children:
            path = f"{current}/{child.name}" if current else child.name
            if child.name == ".git" or path in known:
                continue
            if child.is_dir(follow_symlinks=False):
                if not skip(path) and not os.path.lexists(f"{child.path}/.git"):
                    pending.append(path)
            elif child.is_symlink() or child.is_file():
                found.append(path)
    return sorted(found)


def _untracked(location: Location) -> list[str]:
    # libgit2 drops a `!pattern` that undoes a rule of another .gitignore, so it would miss files.
    listed = records(ask_git(location, "ls-files", "-z", "--others", "--exclude-standard"))
    paths = [path.removesuffix("/") for path in listed]  # a nested repository ends in a slash
    for path in paths:
        limits.check_path(path)
    return paths


def _mode(status: os.stat_result, old: int | None, trust_modes: bool, trust_links: bool) -> int:
    if stat.S_ISLNK(status.st_mode) or (old == SYMLINK and not trust_links):
        return SYMLINK
    if trust_modes:
        return file_mode(status.st_mode)
    return EXECUTABLE if old == EXECUTABLE else FILE


def _gitlink(location: Location, path: str, old: Entry | None) -> Entry | None:
    nested = checked_out_at(location.top / path)
    if nested and (head := head_commit(nested)):
        return Entry(GITLINK, head)
    if old and old.mode == GITLINK:
        return old
    if nested:
        raise SetupError(
            "empty-nested-repository",
            f"{path!r} is a git repository with no commit, so `git add -A` would fail.",
            "Commit in it, remove it or list it in .gitignore.",
        )
    return None


def _as_blob(location: Location, path: str, conversion: Conversion, old: Entry | None) -> bytes:
    content = read_file(location.top / path)
    if conversion.unsupported is None:
        return conversion.apply(
            content, lambda: read_object(location, BLOB, old.oid) if old and old.mode != GITLINK else b""
        )
    if old and object_id(BLOB, content) == old.oid:
        return content
    raise SetupError(
        "needs-filter",
        f"Git would pass {path!r} through {conversion.unsupported}, which ohx never applies.",
        "Run `git add -A` yourself, then `ohx verify --staged`.",
    )
