"""Run another checker in the sandbox, and hold what it says against its baseline."""

import os
import re
import stat
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from itertools import chain, dropwhile, takewhile
from pathlib import Path

from msgspec import Struct

from ohx.core.commands import Command, Ending, EventReader, Place, Reading, TimeLimits
from ohx.core.contract import Layout
from ohx.core.paths import join, name
from ohx.core.results import Interruption, Result, Session, TestId
from ohx.core.runs import Lab, Purpose, Request
from ohx.core.settings import Checker, Settings
from ohx.core.tasks import CheckBaseline
from ohx.core.tree import Tree
from ohx.formats.patterns import locks
from ohx.formats.text import Unreadable

MAX_OUTPUT_BYTES, _SECONDS = 8 * 1024 * 1024, 900
_CONFIGURATION = re.compile(
    r"pyproject\.toml|setup\.cfg|tox\.ini|\.?(ruff|ty|pyrefly|pylintrc)\.toml|\.?mypy\.ini|\.flake8|\.?pylintrc"
    r"|pyrightconfig\.json|\.isort\.cfg|\.bandit|\.editorconfig|\.(git)?ignore|(GNU)?[Mm]akefile|noxfile\.py"
)
_CACHE = re.compile(r"(^|/)\.(ruff|mypy)_cache/")
_VARIABLES = {"NO_COLOR": "1", "RUFF_OUTPUT_FORMAT": "concise", "PYTHONDONTWRITEBYTECODE": "1"}
_CANNOT_START = (126, 127)
_STOPPED = re.compile(
    r"\A.*No module named.*\s*\Z|^(ModuleNotFound|Import)Error: .*\s*\Z|errors prevented further checking",
    re.M,
)
_REMARK = re.compile(r"[^:]+(:\d+)+: note: ")
PLACED = re.compile(r"\s*(?:\./)?(?P<path>[^\s:][^:]*):(?P<line>\d+)\b")


class Complaints(Struct, frozen=True):
    status: int | None  # None: it did not end by itself
    cause: str
    lines: list[str]  # its complaints
    text: str  # all that it printed


def is_configuration(check: Checker, layout: Layout, path: str) -> bool:
    """Whether the locked tree, not the candidate, decides what the checker finds at `path`."""
    from ohx.formats.shell.steps import (
        simple_commands,  # Most projects name no checker, and it is slow to load.
    )

    try:
        commands = simple_commands(check.run) if isinstance(check.run, str) else [list(check.run)]
    except Unreadable:
        commands = []
    # A script of the project's own is the checker, and a file named by an option is its settings.
    script, words = [found for command in commands for found in _scripts(command)], list(chain(*commands))
    options = re.findall(r"--(?:config|rcfile|settings)[\w-]*[= ](\S+)", " ".join(words))
    return bool(
        _CONFIGURATION.fullmatch(name(path))
        or _CACHE.search(path)
        or path in (join(layout.folder, word) for word in (*script, *options))
        or locks(check.config, layout.folder, path, layout.cautious_patterns)
    )


def _scripts(command: Iterable[str]) -> list[str]:
    first, *rest = list(dropwhile(re.compile(r"\w+=").match, command)) or [""]
    if not re.fullmatch(r"python[\d.]*|sh|bash|node", name(first)):
        return [first]
    options = list(takewhile(lambda word: word.startswith("-"), rest))
    script = "".join(rest[len(options) :][:1])
    module = script.replace(".", "/")
    return [f"{module}.py", f"{module}/__main__.py"] if "-m" in options else [script]


def gave_up(said: Complaints, files: Collection[str]) -> bool:
    """Whether it failed without checking anything. Against such a baseline, it could never get worse."""
    if said.status == 0:
        return False
    if said.status in (None, *_CANNOT_START) or not said.lines or _STOPPED.search(said.text):
        return True
    # Checkers mostly keep 1 for complaints, and other statuses for a wrong command line.
    words = (word.removeprefix("./") for line in said.lines for word in re.findall(r"[\w./-]+", line))
    return said.status != 1 and not any(map(PLACED.match, said.lines)) and not any(w in files for w in words)


def run_checker(
    lab: Lab, settings: Settings, folder: str, checker: Checker, tree: Callable[[Tree], Tree]
) -> Complaints:
    """`tree` makes the checker's files from those that the build made."""
    program = _Checker(checker, folder, settings.timeout or _SECONDS, tree)
    request = Request(
        program, Purpose.EXPERIMENT, name=f"check:{checker.name}", stage="Running the other checks"
    )
    (run,) = lab.run([request])
    assert isinstance(run.observed, Complaints)
    return run.observed


class _Checker(Struct, frozen=True):
    checker: Checker
    folder: str
    seconds: float
    tree: Callable[[Tree], Tree]

    def command(self, request: Request, place: Place) -> Command:
        run, output = self.checker.run, Path(place.folder, "output")
        argv = ("/bin/sh", "-c", run) if isinstance(run, str) else run
        return Command(
            tree=self.tree(place.built),
            # The sandbox keeps only the end of what a job prints.
            argv=("/bin/sh", "-c", 'exec "$@" >"$0" 2>&1', str(output), *argv),
            reader=_OutputReader(self.checker.name, output, f"{Path(place.top, self.folder)}/"),
            limits=TimeLimits(self.seconds, self.seconds),
            variables=_VARIABLES,
            needs=place.needs,
        )


class _OutputReader(EventReader):
    def __init__(self, name: str, output: Path, project: str) -> None:
        self._name, self._output, self._project = name, output, project

    def close(self, ending: Ending) -> Reading:
        output = _read(self._output)
        status, cause = ending.status, ending.limit or f"exit status {ending.status}"
        if status and len(output) > MAX_OUTPUT_BYTES:
            status, cause = None, f"it printed more than {MAX_OUTPUT_BYTES >> 20} MiB"
        text = re.sub(r"\x1b\[[\d;]*m", "", output.decode(errors="replace")).replace(self._project, "")
        lines = [line for line in text.splitlines() if line.strip()] if status != 0 else []
        test = TestId("", self._name)
        result = Result(test, "", "passed") if status == 0 else Result(test, "", "failed", text=cause)
        stop = Interruption(ending.limit, by_limit=True) if ending.limit else None
        said = Complaints(status, cause, complaints(lines), text.strip())
        return Reading([Session((result,), interruption=stop)], said, output[-64 * 1024 :])


def complaints(lines: list[str]) -> list[str]:
    """Where some have places, the other lines are summaries, hints and quoted source."""
    return [line for line in lines if PLACED.match(line) and not _REMARK.match(line)] or lines


def baseline_of(check: Checker, said: Complaints) -> CheckBaseline:
    assert said.status is not None
    return CheckBaseline(check.name, said.status, dict(Counter(map(_without_numbers, said.lines))))


def new_problems(baseline: CheckBaseline, said: Complaints, gone: Collection[str]) -> list[str] | None:
    """None if it is no worse than at locking. `gone`: files that were moved or deleted, as the checker names them."""
    if said.status == 0:
        return None
    if said.status != baseline.status or not said.lines:
        return said.lines
    allowed, moved = Counter(baseline.problems), Counter[str]()
    for problem, times in baseline.problems.items():
        path, _, rest = problem.partition(":")
        moved[rest] += times * (path.removeprefix("./") in gone)
    new = []
    for line in said.lines:
        problem = _without_numbers(line)
        if allowed[problem] > 0:
            allowed[problem] -= 1
        elif moved[rest := problem.partition(":")[2]] > 0:
            moved[rest] -= 1
        else:
            new.append(line)
    return new or None


def _without_numbers(line: str) -> str:
    """Line numbers, counts and durations go; codes such as E501 stay."""
    line = re.sub(r"(?<![A-Za-z_\d])\d+(\.\d+)?", "#", " ".join(line.split()))
    return re.sub(r"(# [a-z]+)s\b", r"\1", line)[:500]  # "1 file" becomes "2 files"


def _read(path: Path) -> bytes:
    """The run may have put anything there."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return b""
    try:
        return (
            os.read(descriptor, MAX_OUTPUT_BYTES + 1) if stat.S_ISREG(os.fstat(descriptor).st_mode) else b""
        )
    finally:
        os.close(descriptor)
