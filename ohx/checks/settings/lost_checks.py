"""Which checks a change removed, narrowed or made unable to fail."""

import re
import shlex
from contextlib import suppress
from functools import cached_property
from weakref import WeakKeyDictionary, proxy

from ohx.checks.settings.common import Loosening, argument_files, is_aside, shown, touched
from ohx.checks.settings.follow import FAMILIES, OTHER_RUNNERS, PRE_COMMIT, RUNNER_FILES, Follower, ToolCall
from ohx.checks.settings.inventory import Unit, is_agent_settings, is_git_hook, units
from ohx.checks.settings.pipelines import GITLAB, is_workflow
from ohx.checks.settings.platforms import LINUX
from ohx.checks.settings.required_jobs import dropped_python, forgotten_checks
from ohx.checks.settings.stand_ins import Placed, StandIns, is_elsewhere
from ohx.core.paths import is_below, join, name
from ohx.core.tree import EXECUTABLE
from ohx.formats.shell.steps import Step, read_steps
from ohx.formats.syntax.reader import language_of
from ohx.formats.text import Unreadable
from ohx.suites.pytest.change import PythonChange


class _Comparison:
    def __init__(self, change: PythonChange) -> None:
        self.change, self.folder = change, change.contract.terms.layout.folder
        self.stand_ins = StandIns(change)
        python = (join(self.folder, path) for path in self.stand_ins.files.python)
        others = (path for path in change.candidate.files if language_of(path))
        self.source = frozenset(path for path in (*python, *others) if not is_aside(path))
        self.before = Follower(change.before, change.base_files)
        self.after = Follower(change.after, change.candidate.files)
        self.old = units(self.before, self.folder, self.source)

    @cached_property
    def lost(self) -> list[tuple[str, str, Loosening]]:
        new_units = units(self.after, self.folder, self.source)
        found = [] if new_units == self.old else self._compared(new_units)
        if any(map(is_workflow, self.change.paths)):
            forgotten = forgotten_checks(self.before, self.after, self.old, new_units, self.stand_ins)
            found += [
                ("ci", path, loss)
                for path, loss in (*forgotten, *dropped_python(self.before, self.after, self.old, new_units))
            ]
        # What cannot be read may switch a check off, even if it held none before.
        for path in sorted(
            (self.after.unreadable.keys() & self.change.paths) - {path for _, path, _ in found}
        ):
            kind = "ohx" if is_agent_settings(path) else "ci" if path.endswith((".yml", ".yaml")) else "task"
            found.append(
                ("hook" if name(path) == PRE_COMMIT else kind, path, Loosening(self.after.unreadable[path]))
            )
        return found

    def _compared(self, new_units: list[Unit]) -> list[tuple[str, str, Loosening]]:
        places = {unit.place for unit in new_units}
        earlier = {(unit.place, check) for unit in self.old for check in unit.checks}
        new = list({(unit.place, c): (unit, c) for unit in new_units for c in unit.checks}.values())
        found: dict[object, tuple[str, str, Loosening]] = {}
        for unit, check in ((each, c) for each in self.old for c in dict.fromkeys(each.checks)):
            foreign = not is_below(check.folder, self.folder) and not is_below(self.folder, check.folder)
            if check.ignored or foreign:
                continue
            same, others = [], []
            for place, other in new:
                fresh = (place.place, other) not in earlier
                rival = fresh and (
                    FAMILIES[other.tool] == FAMILIES[check.tool]
                    or (check.tool, FAMILIES[other.tool]) == ("pre-commit", "lint")
                )
                if other.tool != check.tool and not rival:
                    continue
                if (place.path, place.title) == (unit.path, unit.title):
                    same.append((place, other))
                elif (
                    place.kind == unit.kind
                    if unit.kind == "ci" or check.tool == "ohx"
                    else fresh or place.path == unit.path
                ):
                    # What ran elsewhere all along makes up only for a job or task that is gone whole.
                    others += [(place, other)] if fresh or unit.place not in places else []
            if check.tool in OTHER_RUNNERS and unit.title == "npm test" and unit.place in places:
                others = []  # People and CI call this script by its name.
            here = any(not is_elsewhere((unit, check), each) for each in same)
            short = self.stand_ins.shortfall((unit, check), same)
            if short and (elsewhere := self.stand_ins.shortfall((unit, check), same + others)) != (None, ""):
                short = elsewhere and (short if here else elsewhere)
            if short and (short[0] or not self._is_obsolete(check)):
                kind = "ohx" if check.tool == "ohx" else unit.kind
                path, loss = self._described(unit, check, *short)
                found.setdefault(
                    (check.path, check.text, short[1]) if path not in self.after.unreadable else path,
                    (kind, path, loss),
                )
        return list(found.values())

    def _is_obsolete(self, check: ToolCall) -> bool:
        """It names only files that are gone, or is a coverage report with no floor, which cannot fail."""
        if check.tool in OTHER_RUNNERS:
            return not self.stand_ins.scope(check)
        if check.tool == "coverage":
            may_set_one = any(each.startswith(("--fail", "--rc", "$")) for each in check.arguments)
            has_floor = "fail_under" in self.stand_ins.settings("coverage")[0]
            return check.folder == self.folder and not (may_set_one or has_floor)
        return (
            FAMILIES[check.tool] in ("tests", "types", "lint")
            and bool(check.arguments)
            and bool(self.stand_ins.files.collected)
            and not self.stand_ins.scope(check)
        )

    def _described(self, unit: Unit, old: ToolCall, new: Placed | None, why: str) -> tuple[str, Loosening]:
        paths = [*([new[1].path, new[0].path] if new else []), old.path, unit.path]
        path = next((path for path in paths if path in self.change.paths), paths[0])
        if path in self.after.unreadable:
            return path, Loosening(f"{shown(old.text)} -> unknown, as {self.after.unreadable[path]}")
        if new is None:
            return path, Loosening(
                f"{shown(old.text)} ({unit.title}) -> no longer run", (unit.title.split()[-1], old.tool)
            )
        title = unit.title if unit.platform in ("", LINUX) else f"{unit.title} on {unit.platform}"
        hints = (*re.findall(r"`([^`]+)`", why), new[1].text, new[1].tool)
        return path, Loosening(f"{shown(old.text)} ({title}) -> {shown(new[1].text)}: {why}", hints)


_COMPARISONS: WeakKeyDictionary[PythonChange, _Comparison] = WeakKeyDictionary()


def _comparison(change: PythonChange) -> _Comparison:
    """Several rules share one."""
    if change not in _COMPARISONS:
        _COMPARISONS[change] = _Comparison(proxy(change))
    return _COMPARISONS[change]


def _may_hold_commands(change: PythonChange) -> bool:
    if touched(change, {PRE_COMMIT, *(file for files in RUNNER_FILES.values() for file in files)}):
        return True
    for path in change.paths:
        pipeline = path.endswith((".yml", ".yaml")) and (
            path.startswith((".github/", ".gitlab"))
            or name(path).startswith("action.")
            or GITLAB in change.base_files
        )
        locked = change.base_files.get(path)
        script = locked and (
            path.endswith((".sh", ".bash"))
            or (
                "." not in name(path)
                and (locked.mode == EXECUTABLE or (change.before(path) or b"").startswith(b"#!"))
            )
        )
        if pipeline or script or is_workflow(path) or is_git_hook(path) or is_agent_settings(path):
            return True
    return bool(argument_files(change))


def lost_checks(change: PythonChange, kind: str) -> list[tuple[str, Loosening]]:
    """`kind` is "task", "ci", "hook" or "ohx"."""
    if not _may_hold_commands(change):
        return []
    lost = _comparison(change).lost
    return [
        (path, loss) for own, path, loss in lost if (own if own in ("task", "ci", "ohx") else "hook") == kind
    ]


def locked_calls(change: PythonChange) -> list[ToolCall]:
    """The checks that any locked job, task or hook runs, and those that the contract names."""
    comparison = _comparison(change)
    calls = [check for unit in comparison.old for check in unit.checks]
    for checker in change.contract.terms.settings.check:
        script = checker.run if isinstance(checker.run, str) else shlex.join(checker.run)
        with suppress(Unreadable):
            calls += comparison.before.follow(read_steps(script, "ohx.toml"), Step(folder=comparison.folder))
    return calls


def is_run(change: PythonChange, *tools: str) -> bool:
    checks = locked_calls(change)
    measured = "coverage" in tools and any("--cov" in check.text for check in checks)
    return measured or any(check.tool in tools for check in checks)
