"""What a signed approval is bound to, apart from its findings: a project, and the files of one change."""

from msgspec import Struct


class ProjectName(Struct, frozen=True):
    root: str  # the repository's first commit, or the oldest that a shallow clone has
    folder: str


class BoundFile(Struct, frozen=True, omit_defaults=True):
    version: str  # its mode and git's id; empty if it must stay absent
    patch: str = ""  # a digest of what the change did to it; empty if it did nothing
    # For a file of tests: their names (in Python) or digests, and a digest of its text. It may gain other tests.
    tests: tuple[str, ...] = ()
    text: str = ""


class Binding(Struct, frozen=True, kw_only=True):
    base: str  # the commit from which the patches start
    files: dict[str, BoundFile]  # those that the findings name, and those that their tests run or read
    whole: bool = False  # what the tests read is unknown, so any new file counts, unless it is prose
    # These say which new files the tests would come to run, with no edit of a bound one.
    folders: tuple[str, ...] = ()  # that the tests listed, as Python does to import from one
    modules: tuple[str, ...] = ()  # the names that they import
    patterns: tuple[tuple[str, str], ...] = ()  # a folder and a suffix, whose files they find by listing
    beside: frozenset[str] = frozenset()  # files that fit these, but were there and did not run
