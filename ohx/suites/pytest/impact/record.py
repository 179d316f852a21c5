"""What the probe records of a run: which functions each stretch of tests ran, and which state it named and changed."""

import base64
import re
from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from ohx.core.codec import pack, unpack
from ohx.core.ledger import Ledger

CHILD = ":"  # stands among the functions for any child process, which may run all of them
_CHILD_BETWEEN = re.compile(r":(\d+\.\d+) (\d+\.\d+)")
Bits = Annotated[str, Meta(pattern="^[0-9a-f]+$")]  # a set of `Impact.functions`, as a hexadecimal number


class Stretch(Struct, frozen=True, array_like=True):
    """Consecutive tests that run or are spared together. State is compared only between stretches."""

    tests: Annotated[int, Meta(ge=1)]
    last: str
    ran: Bits
    reads: frozenset[str]  # the names in its code under which some test changed state
    writes: frozenset[str]  # the names of the state that it left changed


class Impact(Struct, frozen=True):
    stretches: tuple[Stretch, ...]
    functions: tuple[str, ...]  # `path:name`, or `path:` for all of a file
    at_import: Bits  # what ran while tests were collected, or while a module of the project was loaded
    files: frozenset[str]  # the project's Python files that were loaded
    unmarked: frozenset[str]  # functions that could run unnoticed, by their path and their own name
    packages: tuple[str, ...]  # other packages whose state was watched
    written: frozenset[str]  # in the tree
    restored: frozenset[str]  # in a run of some stretches, what the teardowns of shared fixtures changed

    def bits(self, functions: Iterable[str]) -> int:
        wanted = set(functions)
        return sum(1 << place for place, name in enumerate(self.functions) if name in wanted)

    def state(self) -> frozenset[str]:
        return frozenset().union(*(stretch.writes for stretch in self.stretches))


def with_children(impact: Impact, ledger: Ledger) -> Impact:
    """The probe gives the times at which a child ran. It counts only if it then asked for the project's code."""

    def resolved(function: str) -> str:
        times = _CHILD_BETWEEN.fullmatch(function)
        if times is None:
            return function
        start, end = map(float, times.groups())
        return CHILD if any(first <= end and start <= last for first, last in ledger.child_imports) else ""

    return replace(impact, functions=tuple(map(resolved, impact.functions)))


def packed(impact: Impact) -> str:
    """Every verification reads the contract, and only some need this."""
    return base64.b64encode(pack(impact)).decode()


def unpacked(text: str) -> Impact:
    return unpack(base64.b64decode(text), Impact)
