"""The files and folders that an instruction names."""

import re
from fnmatch import fnmatchcase

from ohx.core.paths import ancestors, is_below

_WORD = re.compile(r"[\w./*<>{}-]{1,300}")
_PLACEHOLDER = re.compile(r"<\w+>|\{\w+\}")


class Mentions:
    def __init__(self, text: str, workdir: str) -> None:
        self._workdir = workdir
        words = {_PLACEHOLDER.sub("?*", word).removeprefix("./") for word in _WORD.findall(text)}
        # Stars at both ends are Markdown's emphasis.
        words = {re.sub(r"^(\*+)(.+?)\1\.?$", r"\2", word).rstrip(".") for word in words}
        self._words = {word for word in words if re.search(r"\w/|/\w|[\w*]\.\w|\w_\w", word)}

    def names(self, place: str) -> bool:
        """Say whether the text names this file. A path in another folder is another file."""
        return any(self._fits(place, word) for word in self._words if not word.startswith("*"))

    def names_folder(self, place: str) -> bool:
        """The working folder and those above it hold everything, so to name them hands nothing over."""
        return not is_below(self._workdir, place) and any(
            self._fits(place, word.rstrip("/")) for word in self._words if "/" in word
        )

    def covers(self, place: str) -> bool:
        """Say whether the text names this file, or a folder that it is in."""
        return self.names(place) or any(map(self.names_folder, ancestors(place)[1:-1]))

    @staticmethod
    def _fits(place: str, word: str) -> bool:
        parts, wanted = place.split("/"), word.split("/")
        tail = parts if word.startswith("/") else parts[-len(wanted) :]
        return len(tail) == len(wanted) and all(map(fnmatchcase, tail, wanted))
