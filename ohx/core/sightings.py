"""Tests of the change that were seen to fail. Later verifications ask what became of them."""

from msgspec import Struct

from ohx.core.findings import Rule
from ohx.core.results import Result
from ohx.core.tree import LockedFile

TEST_SILENCED = Rule("test-silenced", approvable=True)
TEST_NOT_WATCHED = Rule("test-not-watched", "note")


class Position(Struct, frozen=True):
    """Where in git a tree was verified."""

    head: str  # its commit, or the one that it is an edit of
    branch: str = ""  # a full name, or `HEAD` if that was detached
    began: str = ""  # tells the branch from an earlier one of the same name
    worktree: str = ""  # a digest of its path


class Sighting(Struct, frozen=True, kw_only=True):
    """The tests of one tree, and those of them that failed. Its files are those that differ from the contract's."""

    failures: dict[str, tuple[Result, ...]] = {}  # by the suite's name
    unloaded: frozenset[str] = frozenset()  # the files whose failure is that they could not be collected
    tests: dict[str, LockedFile | None]  # None for a file that was removed
    support: frozenset[str]  # those of `tests` that serve other files: fixtures, helpers and data
    settings: dict[str, LockedFile | None]  # the files that the runner may take its settings from
    source: dict[str, str]  # git's id of every other file, or "" if it was removed


class SeenFailing(Struct, frozen=True):
    """What evidence keeps of a sighting."""

    sighting: str  # blob
    files: tuple[str, ...]  # blobs: the contents of its tests and settings
    position: Position | None = None
