"""A task: what "done" means, beyond "nothing regressed". It adds to the locked suite."""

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


class TaskTests(Struct, frozen=True):
    given: tuple[str, ...] = ()  # the paths as the owner wrote them
    files: dict[str, str] = {}  # where each file lies in a run -> blob
    functions: tuple[str, ...] = ()  # "path::Class::name" of each test that must have a result


class Task(Struct, frozen=True, kw_only=True):
    id: str
    title: str
    summary: str
    acceptance: TaskTests = TaskTests()
    hidden: TaskTests = TaskTests()
    cases_given: tuple[str, ...] = ()
    cases: str | None = None  # blob: a list of `Case`
    case_count: int = 0
    case_files: tuple[str, ...] = ()  # git's ids of the files that held them, which no run may see

    def blobs(self) -> list[str]:
        return [*self.acceptance.files.values(), *self.hidden.files.values(), *filter(None, [self.cases])]


class CheckBaseline(Struct, frozen=True):
    """What another checker said at locking."""

    name: str
    status: int
    problems: dict[str, int] = {}  # each line of its complaints, without places -> how often
