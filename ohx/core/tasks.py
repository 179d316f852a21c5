"""A task: what "done" means, beyond "nothing regressed". It adds to the locked suite, and may replace tests of it."""

from typing import Any

from msgspec import Struct


class Case(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A function or a command, its inputs, and what it must give. Only the inputs enter the sandbox."""

    name: str
    function: str | None = None  # "package.module:name"
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = {}
    command: tuple[str, ...] | None = None
    stdin: str = ""
    expect: Any = None  # a function's result, or a command's standard output (None: any)
    raises: str | None = None
    status: int = 0
    tolerance: float = 0.0


class Cases(Struct, frozen=True):
    cases: tuple[Case, ...]
    files: tuple[str, ...] = ()  # git's ids of the files that held them, which no run may see
    paths: tuple[str, ...] = ()  # likewise, where those files lay in the repository
    given: tuple[str, ...] = ()  # where some are held back: the paths as the owner wrote them


class TaskTests(Struct, frozen=True):
    files: dict[str, str]  # where each file lies in a run -> its bytes, as Latin-1
    functions: dict[str, int]  # "path::Class::name" -> the fewest cases that it must have
    excused: tuple[str, ...] = ()  # cases that were skipped at locking
    whole: tuple[str, ...] = ()  # files in which every test must pass, also those that syntax did not show
    given: tuple[str, ...] = ()  # the paths of hidden tests, as the owner wrote them
    suite: str = ""  # the locked suite that runs them, unless they are pytest's

    def contents(self) -> list[tuple[str, bytes]]:
        return [(path, text.encode("latin-1")) for path, text in self.files.items()]


class Part(Struct, frozen=True):
    """A record can be exported, so the tests or cases themselves, names included, stay in the blob."""

    given: tuple[str, ...]  # the paths as the owner wrote them; none if a file there holds secrets
    blob: str  # `TaskTests` or `Cases`
    count: int


class ReplacedTest(Struct, frozen=True, order=True):
    """A locked test function, with all its cases."""

    file: str  # from the top of the repository
    name: str  # with the classes around it


class Task(Struct, frozen=True, kw_only=True):
    id: str
    title: str
    summary: str
    acceptance: Part | None = None
    hidden: Part | None = None
    cases: Part | None = None
    held_back: Part | None = None  # cases that are kept as hidden tests are
    replaces: tuple[ReplacedTest, ...] = ()  # unprotected while the task is open
    special_cases: bool = False  # the work may single out the tested inputs
    branch: str = ""  # if set, the task holds only for the descendants of `commit`
    commit: str = ""  # where that branch was when the task was signed

    def parts(self) -> dict[str, Part]:
        named = {
            "acceptance": self.acceptance,
            "hidden": self.hidden,
            "cases": self.cases,
            "held_back": self.held_back,
        }
        return {name: part for name, part in named.items() if part}


class TaskFile(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A task as people edit it."""

    id: str | None = None  # an open task's id makes this a revision of it
    title: str
    summary: str = ""
    acceptance: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()
    hold_back: int = 0  # how many of the cases
    replaces: tuple[str, ...] = ()
    special_cases: bool = False
    branch: str = ""
    hidden_digest: str = ""  # of the files that are kept apart from the repository, for a gate


class CheckBaseline(Struct, frozen=True):
    """What another checker said at locking."""

    name: str
    status: int
    problems: dict[str, int] = {}  # each line of its complaints, without line numbers -> how often
