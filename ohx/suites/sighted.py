"""How a runner names its suites without running them. The gate asks that of a change, to find the new ones."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Protocol

from msgspec import Struct

from ohx.core.change import Change
from ohx.core.contract import Baseline
from ohx.core.findings import Gap
from ohx.core.runs import Program, Run
from ohx.core.toolchains import Need
from ohx.suites.suite import Locking


class Sighted(Struct, frozen=True, kw_only=True):
    name: str  # the one that it would have in a contract
    origin: str  # in words
    tests: frozenset[str]  # the files that look like its tests
    declared_in: str = ""  # the file that makes it a suite
    program: Program | str  # runs it whole, as it stands. Text says why ohx cannot.
    is_declared: bool = True  # Otherwise only the files suggest it, and it may be that nothing runs them.
    needs: tuple[Need, ...] = ()
    # Whether the contract's suite of the same name is this one. A change can make a name pass to another.
    is_same: Callable[[Baseline], bool] = lambda baseline: True
    # Whether the change gives the project's test command a new step, which may be what runs these tests.
    is_added: Callable[[Change], bool] = lambda change: False


class Finder(Protocol):
    def find(self, locking: Locking, taken: Collection[str]) -> Iterator[Sighted]:
        """`taken` are the test files that other suites have, and it may grow between two answers."""


class Surveyor(Protocol):
    def left_out(self, change: Change, runs: Sequence[Run]) -> Iterator[Gap]:
        """What the change's tests include that no suite runs. `runs` has the first runs of all the suites."""
