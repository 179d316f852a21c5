"""What a reviewer needs beside the verdict. It is part of the signed evidence, and never decides anything."""

from msgspec import Struct

from ohx.core.findings import Finding
from ohx.core.proof import Proof
from ohx.core.results import Result


class Score(Struct, frozen=True):
    passed: int = 0
    total: int = 0
    run: str | None = None  # the name of the recorded run behind it; None for hidden tests


class TaskResult(Struct, frozen=True, kw_only=True):
    id: str
    title: str
    summary: str
    acceptance: Score = Score()
    hidden: Score = Score()
    cases: Score = Score()


class HiddenRun(Struct, frozen=True):
    """Kept in a blob of its own, which no report reads."""

    task: str
    results: tuple[Result, ...]
    findings: tuple[Finding, ...]
    output: str


class CheckerResult(Struct, frozen=True):
    name: str
    passed: bool  # no worse than at locking
    known_problems: int
    run: str


class FileChange(Struct, frozen=True):
    path: str
    kind: str  # "added", "removed" or "edited", since locking
    side: str  # "source" or "tests"
    added: int
    removed: int


class Behaviour(Struct, frozen=True):
    """A call that the change answers otherwise than the base, in words."""

    call: str
    before: str
    after: str
    untested: bool = False  # the change has tests that reach its code, and none of them makes this call


class Review(Struct, frozen=True, kw_only=True):
    tasks: tuple[TaskResult, ...] = ()
    claimed: tuple[str, ...] = ()  # the ids of those whose files the change removes, which closes them
    checks: tuple[CheckerResult, ...] = ()
    behaviour: tuple[Behaviour, ...] = ()  # the most surprising first
    proof: Proof | None = None  # None if ohx did not get as far as asking
    files: tuple[FileChange, ...] = ()
    diff: str | None = None  # blob: {path: its hunks in unified form}; a large or binary file is left out
