"""Puts the process into a known state, however it was started."""

import codecs
import io
import locale
import os
import resource
import sys
from typing import TYPE_CHECKING, TextIO

from ohx.sandbox.headroom import OPEN_FILES

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


def prepare() -> None:
    _restart_in_utf8()
    sys.setrecursionlimit(
        4000
    )  # A level of a syntax tree costs up to eight frames: see `formats.python.MAX_DEPTH`.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < OPEN_FILES:  # macOS starts at 256, and each job takes about ten.
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(OPEN_FILES, hard), hard))
    # A closed stream's number would go to the next file that is opened.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    sys.stdin = sys.stdin or io.TextIOWrapper(io.BytesIO())
    sys.stdout = _stream(1, "standard output", sys.stdout)
    sys.stderr = _stream(2, "standard error", sys.stderr)


def _restart_in_utf8() -> None:
    """The sandbox reads file names as UTF-8, so ohx must too. Python chooses that only as it starts."""
    if _codec(locale.getpreferredencoding(False)) != "utf-8":
        os.execv(sys.executable, [sys.executable, "-Xutf8", *sys.orig_argv[1:]])


def _stream(descriptor: int, name: str, given: TextIO | None) -> TextIO:
    encoding = given.encoding if given else "utf-8"
    # A Latin-1 terminal would take some bytes of UTF-8 for control codes.
    if sys.flags.utf8_mode and os.isatty(descriptor) and _codec(locale.getencoding()) != "ascii":
        encoding = locale.getencoding()
    raw = _Output(descriptor, "w", closefd=False)
    raw.name = name
    return io.TextIOWrapper(io.BufferedWriter(raw), encoding, "backslashreplace", line_buffering=True)


def _codec(name: str) -> str:
    return codecs.lookup(name).name


class _Output(io.FileIO):
    """Fails once, with its name, and then discards the rest. Python's last flush would fail again."""

    def write(self, data: "ReadableBuffer", /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self.fileno())
            raise OSError(error.errno, error.strerror, self.name) from None
