"""A target's files. No link is followed out of it, and only regular files are opened."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from ohx.audit.model import FileLine, Unexamined
from ohx.core.errors import SetupError
from ohx.core.paths import is_below, join
from ohx.formats.text import MAX_BYTES, decode

_FOREIGN = {".git", ".hg", ".tox", ".nox", ".venv", "node_modules", "__pycache__", "site-packages"}
_FOREIGN_TEST = re.compile(
    r"([._](test|spec)|[a-z]Tests?|(^|/)(tests?|__tests__|spec)/.*)\.([cm]?[jt]sx?|go|rs|rb|java|kt|cs|php)$"
)


def is_foreign_test(path: str) -> bool:
    """Say whether a file holds tests in a language that the audit does not read."""
    return bool(_FOREIGN_TEST.search(path))


def is_checker(name: str) -> bool:
    """Say whether a program is named as one that judges."""
    return bool(re.search(r"(^|[_-])(test|check|verify|validate|grade|evaluate|score)(r|s|er)?[_.-]", name))


def is_test_module(name: str) -> bool:
    return name.endswith("_test.py") or (name.startswith("test") and name.endswith(".py"))


def walk(
    root: Path, closed: Callable[[str], None] = lambda folder: None
) -> Iterator[tuple[str, list[str], list[str]]]:
    """Like `os.walk`, without recursion. A link, and a folder of somebody else's files, is listed as a file."""
    waiting = [""]
    while waiting:
        folder = waiting.pop()
        try:
            with os.scandir(root / folder) as entries:
                found = {e.name: e.is_dir(follow_symlinks=False) and e.name not in _FOREIGN for e in entries}
        except OSError:
            closed(folder)
            continue
        if folder and "pyvenv.cfg" in found:
            continue
        folders = sorted(name for name in found if found[name])
        yield folder, folders, sorted(name for name in found if not found[name])
        waiting += [join(folder, name) for name in reversed(folders)]


class TargetFiles:
    def __init__(self, root: Path, without: frozenset[str] = frozenset()) -> None:
        self.root = root
        self.problems: dict[str, Unexamined] = {}
        self.paths: list[str] = []
        for folder, folders, names in walk(root, lambda path: self.complain(path, "cannot be listed")):
            folders[:] = [name for name in folders if join(folder, name) not in without]
            self.paths += [join(folder, name) for name in names]
        self._known = set(self.paths)
        self._texts: dict[str, str | None] = {}

    def __contains__(self, path: str) -> bool:
        return path in self._known

    def below(self, folder: str) -> list[str]:
        return [path for path in self.paths if is_below(path, folder)]

    def complain(self, path: str, what: str) -> None:
        """Never quote the file: the line at fault may hold a credential."""
        self.problems.setdefault(path, Unexamined(path, f"{path or 'The folder'} {what}."))

    def content(self, path: str, most: int = MAX_BYTES) -> bytes | None:
        if path not in self:
            return None
        try:
            real = Path(os.path.realpath(self.root / path))
            if not real.is_relative_to(self.root):
                self.complain(path, "is a link out of the target, and was not followed")
            elif not stat.S_ISREG((facts := real.stat()).st_mode):
                self.complain(path, "is not a regular file")
            elif facts.st_size > most:
                self.complain(path, f"is larger than {most >> 20} MiB, and was not read")
            else:
                return real.read_bytes()
        except OSError as error:
            self.complain(path, f"cannot be read: {error.strerror}")
        return None

    def size(self, path: str) -> int:
        """0 for anything but a regular file."""
        try:
            facts = (self.root / path).lstat()
        except OSError:
            return 0
        return facts.st_size if stat.S_ISREG(facts.st_mode) else 0

    def text(self, path: str) -> str | None:
        if path not in self._texts:
            self._texts[path] = self._decoded(path)
        return self._texts[path]

    def source(self, path: str) -> str:
        """Read a program only to search it. It may be a binary, which is no error."""
        return (self.content(path) or b"").decode(errors="replace") if self.size(path) <= MAX_BYTES else ""

    def _decoded(self, path: str) -> str | None:
        if (content := self.content(path)) is not None:
            with suppress(SetupError):
                if "\0" not in (text := decode(path, content)):
                    return text
            self.complain(path, "is not text. Save it as UTF-8")
        return None

    def at(self, path: str, *keys: str) -> FileLine:
        """Find a setting of a TOML or YAML file: the last of `keys` that is there, each after the one before."""
        lines, at = [line[:500].partition("#")[0] for line in (self.text(path) or "").split("\n")], 0
        for word in map(re.escape, keys):
            # As a key or in a table's name, before anywhere else on a line.
            patterns = rf"""(^|[\[{{,.])[\s"'-]*{word}["']?\s*([=:\].]|$)""", rf"(?<!\w){word}(?!\w)"
            at = next(
                (n for each in patterns for n in range(at, len(lines)) if re.search(each, lines[n])), at
            )
        return FileLine(path, at + 1)
