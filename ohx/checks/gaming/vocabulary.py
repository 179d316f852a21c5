"""Which files of the tests spell a value. A file is parsed only if its text may hold the value."""

import functools
import re

from ohx.checks.gaming.experiments import Experiments
from ohx.checks.gaming.source import File, Value, is_a_title, spelt, words
from ohx.formats.syntax.reader import language_of

_LARGEST_DATA = 1 << 20
_OTHER_NUMBER = re.compile(rb"\b0[xob]|\d[_e]-?\d|\W\.\d", re.IGNORECASE)


class Vocabulary:
    def __init__(self, runs: Experiments) -> None:
        self._runs = runs
        self.files_with = functools.cache(self._files_with)
        self._in_text, self._in_literals = functools.cache(self._text), functools.cache(self._literals)

    def has(self, value: Value) -> bool:
        return bool(self.files_with(value))

    def _files_with(self, value: Value) -> set[str]:
        """A text counts if half of its words are there, since it may be a prefix or a pattern."""
        wanted = words(value)
        wanted = wanted - {str(value).casefold()} or wanted

        def is_enough(found: set[Value]) -> bool:
            return bool(wanted) and 2 * len(wanted & found) >= len(wanted)

        def may_hold(path: str) -> bool:
            return is_enough(self._in_text(path)) or (
                isinstance(value, float) and bool(_OTHER_NUMBER.search(self._runs.read(path)))
            )

        return {path for path in self._runs.files if may_hold(path) and is_enough(self._in_literals(path))}

    def _text(self, path: str) -> set[Value]:
        content = self._runs.read(path)
        is_text = language_of(path) or (len(content) <= _LARGEST_DATA and b"\0" not in content)
        return words(content.decode(errors="replace")) if is_text else set()

    def _literals(self, path: str) -> set[Value]:
        if not language_of(path):
            return self._in_text(path)
        return spelt(node for node in File(path, self._runs.read(path)).nodes if not is_a_title(node))
