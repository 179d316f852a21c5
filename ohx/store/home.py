"""The store's folder: where it is, its format, and the lock that keeps clean-up away from writers."""

import fcntl
import os
import re
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ohx.core.errors import SetupError, Untrusted
from ohx.store import disk

FORMAT = 2


def locate(outside: Sequence[Path]) -> Path:
    chosen = os.environ.get("OHX_HOME")
    if not chosen:
        import platformdirs

        chosen = platformdirs.user_data_dir("ohx", appauthor=False)
    path = Path(os.path.realpath(os.path.expanduser(chosen)))
    for folder in outside:
        if _lies_inside(path, folder):
            raise SetupError(
                "store-inside-repository",
                f"The store at {path} lies inside {folder}, where a change could reach its keys.",
                "Set OHX_HOME to a folder outside the repository.",
            )
    return path


def _lies_inside(path: Path, folder: Path) -> bool:
    if path.is_relative_to(os.path.realpath(folder)):
        return True
    # Names are not enough where the file system ignores case.
    existing = [part for part in (path, *path.parents) if os.path.exists(part)]
    return os.path.exists(folder) and any(part.samefile(folder) for part in existing)


class Home:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.blobs = path / "blobs"
        self.caches = path / "cache"
        self.keys = path / "keys"
        self.projects = path / "projects"
        self.scratch = path / "tmp"
        self._format = path / "format"
        self._lock: int | None = None
        with disk.refusing_errors(path):
            self._check_format()

    def exists(self) -> bool:
        return self._format.exists()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Creates the store if need be, and keeps clean-up out for as long as this object lives."""
        with disk.refusing_errors(self.path):
            self._share()
            yield

    @contextmanager
    def alone(self) -> Iterator[None]:
        with disk.refusing_errors(self.path):
            lock = self._share()
            try:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise SetupError(
                        "store-busy",
                        "Another ohx command is using the store.",
                        "Run this command again when that one has finished.",
                    ) from None
                yield
            finally:
                fcntl.flock(lock, fcntl.LOCK_SH)

    def upgrade(self) -> None:
        """An older ohx would skip or misread what this one records, so it must refuse the store from then on."""
        if disk.read(self._format) != b"%d\n" % FORMAT:
            disk.write_whole({self._format: b"%d\n" % FORMAT}, self.scratch)

    def _share(self) -> int:
        if self._lock is None:
            disk.make_folder(self.path)
            if not self.exists():
                disk.write_whole({self._format: b"%d\n" % FORMAT}, self.path)
            lock = disk.open_lock(self.path / "lock")
            weakref.finalize(self, os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_SH)
            disk.make_folder(self.scratch)
            self._lock = lock
        return self._lock

    def _check_format(self) -> None:
        # Looked for first: a racing command writes the format file before any of these.
        folders = (self.blobs, self.caches, self.keys, self.projects, self.scratch)
        taken = [folder.name for folder in folders if os.path.lexists(folder)]
        text = disk.read(self._format)
        mend = f"Restore {self._format} from a backup, or set OHX_HOME to an empty folder."
        if text is None:
            if taken:  # Clean-up would otherwise empty somebody's own tmp or cache folder.
                cause = f"{self.path} is not an ohx store: it holds `{taken[0]}` but no `format` file."
                raise SetupError("not-a-store", cause, mend)
        elif not re.fullmatch(rb"[1-9][0-9]{0,8}\n", text):
            raise Untrusted("store-format-damaged", f"{self._format} does not name a format.", mend)
        elif int(text) > FORMAT:
            raise SetupError(
                "store-too-new",
                f"The store at {self.path} has format {int(text)}; this ohx reads format {FORMAT}.",
                "Upgrade ohx, or set OHX_HOME to another folder.",
            )
