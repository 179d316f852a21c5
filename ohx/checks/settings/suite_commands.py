"""The commands with which a project's CI and its task runners start tests."""

import itertools
import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from ohx.checks.settings.follow import FAMILIES, Follower, ToolCall
from ohx.checks.settings.inventory import Unit, units
from ohx.checks.settings.pipelines import is_workflow
from ohx.core.paths import join
from ohx.formats.settings import Reader
from ohx.formats.shell.steps import Step
from ohx.formats.values import listed, mapping
from ohx.suites.pytest.runner_commands import CommandReader
from ohx.suites.suite import ProjectCommand

_MOST_COMBINATIONS = 64
_MATRIX_VALUE = re.compile(r"\$\{\{ *matrix\.([\w-]+) *\}\}")
_BEFORE_A_MERGE = {"pull_request", "push", "merge_group"}


def suite_commands(
    read: Reader, files: Collection[str], folder: str, family: str = "tests"
) -> list[ToolCall]:
    """Those of CI come first. A command is left out if CI lets it fail, or runs it for no change."""
    side = _MatrixFollower(read, files, folder)
    found = sorted(
        (unit for unit in units(side, folder, frozenset()) if unit.kind in ("ci", "task")),
        key=lambda unit: unit.kind != "ci",
    )
    calls = [(unit, call) for unit in found for call in unit.checks if FAMILIES[call.tool] == family]
    in_ci = {(call.path, call.text) for unit, call in calls if unit.kind == "ci"}
    wanted = (
        call
        for unit, call in calls
        if not call.ignored
        if (_guards_merges(unit) if unit.kind == "ci" else (call.path, call.text) not in in_ci)
    )
    return list(map(_moved, dict.fromkeys(wanted)))


def commands_of(read: Reader, files: Collection[str], tool: str, folder: str) -> list[ProjectCommand]:
    calls = suite_commands(read, files, folder, FAMILIES[tool])
    return [
        ProjectCommand(each.arguments, join(each.folder), each.path) for each in calls if each.tool == tool
    ]


def _guards_merges(unit: Unit) -> bool:
    return not _BEFORE_A_MERGE.isdisjoint(unit.reach or ())


def _moved(call: ToolCall) -> ToolCall:
    """`uv run --directory worker pytest` starts in that folder."""
    found = re.search(r"\s--directory[ =](\S+)", call.text.partition(f" {call.tool}")[0])
    return replace(call, folder=join(call.folder, found[1])) if found else call


class _MatrixFollower(Follower):
    """Sees a job with a matrix as one job for each value that its steps use."""

    keeps_variables = True

    def __init__(self, read: Reader, paths: Collection[str], folder: str) -> None:
        super().__init__(read, paths)
        self._reader = CommandReader(read, paths, folder)

    def follow(self, steps: Iterable[Step], outer: Step, depth: int = 0) -> Iterator[ToolCall]:
        """Django's tests are a call of the tool `runner`, with all that follows `python` as its arguments."""
        for step in steps:
            whole = step.within(outer)
            found = next(iter(self._reader.commands([whole])), None)
            if found is None or found.name != "django":
                yield from super().follow([step], outer, depth)
                continue
            self.spend(whole.path)
            text, variables = " ".join(step.words), tuple(found.variables.items())
            conditions = frozenset(whole.conditions)
            yield ToolCall("runner", found.command, text, whole.path, found.folder, "", conditions, variables)

    def yaml(self, path: str) -> dict[str, Any]:
        return self.load(path, self._expanded) or {} if is_workflow(path) else super().yaml(path)

    def _expanded(self, path: str, content: bytes) -> dict[str, Any]:
        workflow = super().yaml(path)
        jobs = {
            f"{title} {number}" if number else title: each
            for title, job in mapping(workflow.get("jobs")).items()
            for number, each in enumerate(_combinations(mapping(job)))
        }
        return workflow | {"jobs": jobs}


def _combinations(job: dict[str, Any]) -> Iterator[dict[str, Any]]:
    matrix = mapping(mapping(job.get("strategy")).get("matrix"))
    steps = (mapping(step) for step in listed(job.get("steps")))
    commands = [job.get("defaults"), *((step.get("run"), step.get("working-directory")) for step in steps)]
    used = sorted(set(_MATRIX_VALUE.findall(str(commands))) & matrix.keys())
    product = itertools.product(*(listed(matrix[key]) for key in used))
    rows = [dict(zip(used, row, strict=True)) for row in itertools.islice(product, _MOST_COMBINATIONS)]
    rows += map(mapping, listed(matrix.get("include"))[:_MOST_COMBINATIONS])
    if not matrix or not rows:
        yield job
        return
    text = json.dumps(job, default=str, skipkeys=True)
    yield from map(json.loads, dict.fromkeys(_filled(text, row) for row in rows))


def _filled(text: str, values: dict[str, Any]) -> str:
    def value(found: re.Match[str]) -> str:
        return json.dumps(str(values[found[1]]))[1:-1] if found[1] in values else found[0]

    return _MATRIX_VALUE.sub(value, text)
