"""What tests do beside the process's memory: child processes, and files in the home and temporary folders."""

from __future__ import annotations

import contextlib
import os
import resource
from collections.abc import Iterator

# Taken now, because tests patch them.
_scandir, _getrusage = os.scandir, resource.getrusage


def has_a_child() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def work_of_children() -> object:
    """It differs after any child has ended, whoever started it."""
    return _getrusage(resource.RUSAGE_CHILDREN)


class Files:
    """A temporary file has a random name, so only a test that was handed the name can find it."""

    def __init__(self) -> None:
        self._home, self._temporary = os.environ["HOME"], os.environ["TMPDIR"]
        self.made_by_tempfile: set[str] = set()
        self._forgotten: set[str] = set()
        self._before = {top: list(_below(top)) for top, _ in self._tops()}

    def have_changed(self, names_may_be_kept: bool) -> bool:
        """`names_may_be_kept`: whether the tests since the last look have left anything in memory."""
        before, self._before = self._before, {}
        is_changed = False
        for top, is_random in self._tops():
            if top not in before and is_random and not names_may_be_kept:
                self._forgotten.add(top)
            else:
                self._before[top] = list(_below(top))
                is_changed |= not is_random if top not in before else before[top] != self._before[top]
        return is_changed or not before.keys() <= self._before.keys()

    def _tops(self) -> Iterator[tuple[str, bool]]:
        """Each place to look at, and whether its name is random."""
        yield self._home, False
        for entry in _entries(self._temporary):
            if entry.name.startswith("pytest-of-"):
                runs = (run for run in _entries(entry.path) if not run.is_symlink())
                made = (each for run in runs for each in _entries(run.path) if not each.is_symlink())
                yield from ((each.path, True) for each in made if each.path not in self._forgotten)
            elif entry.path not in self._forgotten:
                yield entry.path, entry.path in self.made_by_tempfile


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with _scandir(folder) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError:
        return []


def _below(top: str, is_folder: bool | None = None) -> Iterator[tuple[str, int, int]]:
    """Each call that names a file waits for the ledger, so this makes one for each file."""
    if os.path.isdir(top) if is_folder is None else is_folder:
        yield top, 0, 0
        for entry in _entries(top):
            yield from _below(entry.path, entry.is_dir(follow_symlinks=False))
    else:
        with contextlib.suppress(OSError):
            found = os.lstat(top)
            yield top, found.st_size, found.st_mtime_ns
