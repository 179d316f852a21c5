"""The difference between the locked tree and a candidate."""

import functools
from collections.abc import Callable, Iterator, Mapping

from ohx.core.contract import Agreement
from ohx.core.dependencies import DependencyChange
from ohx.core.errors import SetupError
from ohx.core.tree import LockedFile, Revision, Source

_MOST_TEXTS, _LARGEST_TEXT = 1000, 1024 * 1024


class Change:
    """Each blob is read once, however many checks ask for it."""

    def __init__(self, contract: Agreement, candidate: Revision, read: Callable[[Source], bytes]) -> None:
        self.contract, self.candidate = contract, candidate
        self.base_files: Mapping[str, LockedFile] = contract.files
        self.paths = contract.changes(candidate.files)
        self.dependencies = DependencyChange()  # Setting up the lab finds them.
        self.read = functools.lru_cache(maxsize=256)(read)

    def before(self, path: str) -> bytes | None:
        file = self.base_files.get(path)
        return None if file is None else self.read(file)

    def after(self, path: str) -> bytes | None:
        entry = self.candidate.files.get(path)
        return None if entry is None else self.read(entry)

    def added(self) -> list[str]:
        return [path for path in self.paths if path not in self.base_files]

    def texts(self) -> Iterator[tuple[str, bytes, bytes]]:
        """For reports: the changed files that are text and of a size to show, each before and after."""
        for path in self.paths[:_MOST_TEXTS]:
            try:
                before, after = self.before(path) or b"", self.after(path) or b""
            except SetupError:  # git has pruned it, or it is too large.
                continue
            if b"\0" not in before + after and max(len(before), len(after)) <= _LARGEST_TEXT:
                yield path, before, after
