"""What the difference between the locked tests and the change's says about names."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from ohx.suites.pytest.renames.outline import WORD

_IMPORT = re.compile(r"(from|import)\s")
# Where more lines than this look alike, they do not tell which became which.
_MOST_ALIKE = 30


class Hints:
    def __init__(self, before: Iterable[str], after: Iterable[str]) -> None:
        """Each has the texts of the test files that differ."""
        old, new = (
            Counter(line.strip() for text in side for line in text.splitlines()) for side in (before, after)
        )
        self._removed, self._added = list(old - new), list(new - old)
        self._was, self._now = (Counter(WORD.findall("\n".join(side.elements()))) for side in (old, new))

    def gained(self, word: str) -> bool:
        return self._now[word] > self._was[word]

    def went_with_its_tests(self, old: str, new: str) -> bool:
        """Whether tests stopped naming the one and none began to name the other."""
        return old != new and self._now[old] < self._was[old] and not self._now[new]

    @functools.cached_property
    def swapped(self) -> set[tuple[str, str]]:
        """The pairs of words of which one took the other's place, in a line that is otherwise the same."""
        removed, added = self._by_shape(self._removed), self._by_shape(self._added)
        return {
            (old, new)
            for shape in removed.keys() & added.keys()
            if min(len(removed[shape]), len(added[shape])) <= _MOST_ALIKE
            for was in removed[shape]
            for now in added[shape]
            for old, new in zip(was, now, strict=False)
            if old != new
        }

    def _by_shape(self, lines: Iterable[str]) -> dict[str, set[tuple[str, ...]]]:
        def differs(word: str) -> bool:
            return word.isidentifier() and self._was[word] != self._now[word]

        found = defaultdict(set)
        # One import may go and another come for any reason.
        for line in (line for line in lines if not _IMPORT.match(line)):
            shape = WORD.sub(lambda word: "\0" if differs(word[0]) else word[0], line)
            found[shape].add(tuple(filter(differs, WORD.findall(line))))
        return found
