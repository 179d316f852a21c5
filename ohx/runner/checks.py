"""Run another checker in the sandbox, and hold what it says against its baseline."""

import os
import re
import shlex
import stat
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ohx.model.paths import join, matches, name
from ohx.model.results import Result, Run
from ohx.model.settings import Check
from ohx.model.tasks import CheckBaseline
from ohx.runner.bench import Bench, Execution
from ohx.runner.snapshot import Snapshot

MAX_OUTPUT_BYTES, _SECONDS = 8 * 1024 * 1024, 900
_CONFIGURATION = re.compile(
    r"pyproject\.toml|setup\.cfg|tox\.ini|\.?(ruff|ty|pyrefly|pylintrc)\.toml|\.?mypy\.ini|\.flake8|\.?pylintrc"
    r"|pyrightconfig\.json|\.isort\.cfg|\.bandit|\.editorconfig|\.(git)?ignore|(GNU)?[Mm]akefile|noxfile\.py"
)
_CACHE = re.compile(r"(^|/)\.(ruff|mypy)_cache/")
_VARIABLES = {"NO_COLOR": "1", "RUFF_OUTPUT_FORMAT": "concise", "PYTHONDONTWRITEBYTECODE": "1"}
PLACED = re.compile(r"\s*(?:\./)?(?P<path>[^\s:][^:]*):(?P<line>\d+)\b")


class Said(Struct, frozen=True):
    status: int | None  # None: it did not end by itself
    cause: str
    lines: list[str]  # its complaints
    execution: Execution


def is_configuration(check: Check, folder: str, path: str) -> bool:
    """Whether the locked tree, not the candidate, decides what the checker finds at `path`."""
    try:
        words = shlex.split(check.run) if isinstance(check.run, str) else list(check.run)
    except ValueError:
        words = []
    # A script of the project's own is the checker, and a file named by an option is its settings.
    script = words[1:2] if words and re.fullmatch(r"python[\d.]*|sh|bash|node", name(words[0])) else words[:1]
    options = re.findall(r"--(?:config|rcfile|settings)[\w-]*[= ](\S+)", " ".join(words))
    return bool(
        _CONFIGURATION.fullmatch(name(path))
        or _CACHE.search(path)
        or path in (join(folder, word) for word in (*script, *options))
        or matches(path, folder, check.config)
    )


def run_check(bench: Bench, files: Snapshot, check: Check) -> Said:
    seconds = bench.settings.timeout or _SECONDS
    bench = replace(bench, limits=replace(bench.limits, seconds=seconds, silent_seconds=seconds))
    argv = ("/bin/sh", "-c", check.run) if isinstance(check.run, str) else check.run
    with bench.workspace(files) as folder:
        # The sandbox keeps only the end of what a job prints.
        redirected = ("/bin/sh", "-c", 'exec "$@" >"$0" 2>&1', str(folder / "said"), *argv)
        outcome = bench.start(folder, redirected, lambda _: True, _VARIABLES)
        said = _read(folder / "said")
        tree = bench.sandbox.place(folder / "tree", bench.repository) / bench.layout.folder
    status, cause = outcome.status, f"exit status {outcome.status}"
    if status is None:
        cause = bench.explain(outcome)[0]
    elif status and len(said) > MAX_OUTPUT_BYTES:
        status, cause = None, f"it printed more than {MAX_OUTPUT_BYTES >> 20} MiB"
    text = re.sub(r"\x1b\[[\d;]*m", "", said.decode(errors="replace")).replace(f"{tree}/", "")
    lines = [line for line in text.splitlines() if line.strip()] if status != 0 else []
    result = Result(check.name, "", "passed" if status == 0 else "failed", text="" if status == 0 else cause)
    execution = bench.execution([Run((result,))], replace(outcome, output=said[-64 * 1024 :]))
    # Where complaints have places, the other lines are summaries and quoted source.
    return Said(status, cause, [line for line in lines if PLACED.match(line)] or lines, execution)


def baseline_of(check: Check, said: Said) -> CheckBaseline:
    assert said.status is not None
    return CheckBaseline(check.name, said.status, dict(Counter(map(_without_numbers, said.lines))))


def new_problems(baseline: CheckBaseline, said: Said, gone: Collection[str]) -> list[str] | None:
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
    return re.sub(r"(?<![A-Za-z_\d])\d+(\.\d+)?", "#", " ".join(line.split()))[:500]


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
