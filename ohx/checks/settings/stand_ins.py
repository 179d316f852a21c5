"""Whether the candidate's commands can stand in for a locked one."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

from msgspec.structs import replace

from ohx.checks.settings import lint_meaning, other_checkers, pytest_meaning, typing_meaning
from ohx.checks.settings.common import (
    Files,
    Loosening,
    Options,
    covered,
    is_test_module,
    searched,
    shown,
    some,
)
from ohx.checks.settings.follow import FAMILIES, OTHER_RUNNERS, ToolCall
from ohx.checks.settings.inventory import Unit
from ohx.checks.settings.pytest_meaning import Meaning
from ohx.checks.settings.runner_commands import argument_fault, chosen_tests, language_of_tool
from ohx.checks.settings.tools import coverage_floors, settings_of
from ohx.core.paths import is_below, join, name, relative
from ohx.formats.syntax.reader import language_of
from ohx.formats.values import flags, items, number, word_set
from ohx.suites.pytest.change import PythonChange

_VALUED = word_set("""
    --select --ignore --extend-select --extend-ignore --exclude --extend-exclude --per-file-ignores --config
    --config-file --max-line-length --line-length --max-complexity --disable-error-code --enable-error-code
    --follow-imports --python-version --platform --output-format --format --cache-dir --fail-under --omit
    --include --rcfile --verifytypes --level --project --target-version --pythonversion --base --head --out
    --disable --enable --skip --baseline -p -m -k -s -c
""")
_ADDING = (
    "extend_select",
    "extend_ignore",
    "extend_exclude",
    "disable_error_code",
    "enable_error_code",
    "disable",
)
_LOOSENING = word_set(
    "exit_zero help version isolated config config_file rcfile project omit include k skipunannotated diff"
)
Placed = tuple[Unit, ToolCall]


def is_elsewhere(old: Placed, new: Placed) -> bool:
    """Tests count on each platform, and a linter on any. A move to ARM keeps the system."""
    was, now = old[0].platform, new[0].platform
    return FAMILIES[old[1].tool].endswith("tests") and bool(now) and not now.startswith(was)


def checker_losses(tool: str, old: Options, new: Options, files: Files) -> Iterator[Loosening]:
    if tool in ("ruff", "flake8"):
        yield from lint_meaning.losses(tool, old, new, files)
    elif tool == "mypy":
        yield from typing_meaning.mypy_losses(old, new, files)
    elif tool == "pyright":
        yield from typing_meaning.pyright_losses(old, new, files)
    elif tool in other_checkers.TOOLS:
        yield from other_checkers.losses(old, new, files)


def _options(check: ToolCall, settings: Options) -> Options:
    found = dict(settings)
    valued = _VALUED - {"-m"} if check.tool == "coverage" else _VALUED
    for flag, value in flags(list(check.arguments), valued)[0]:
        key = flag.lstrip("-").replace("-", "_")
        key = "extend_ignore" if (key, check.tool) == ("ignore", "ruff") else key
        found[key] = items(found.get(key)) + items(value) if key in _ADDING else value or "true"
    return found


def _shape(condition: str) -> str:
    """A bumped version is the same condition."""
    return re.sub(r"\d+(\.\d+)+", "N", condition)


def _rejoined(offered: list[Placed]) -> Iterator[Placed]:
    """`-m slow` and `-m "not slow"` together select everything."""
    for unit, check in offered:
        for at, flag in enumerate(check.arguments[:-1]):
            opposite = (flag, f"not {check.arguments[at + 1]}")
            for place, other in offered:
                alike = (
                    place.platform == unit.platform
                    and not other.ignored
                    and other.conditions <= check.conditions
                )
                if flag in ("-m", "-k") and alike and opposite in pairwise(other.arguments):
                    yield unit, replace(check, arguments=check.arguments[:at] + check.arguments[at + 2 :])


class StandIns:
    def __init__(self, change: PythonChange) -> None:
        self.change, self.folder = change, change.contract.terms.layout.folder
        self.files = Files(change, self.folder)
        self._settings: dict[str, tuple[Options, Options]] = {}

    @cached_property
    def floors(self) -> tuple[float, float]:
        return coverage_floors(self.change)

    @cached_property
    def _usual_tests(self) -> set[str]:
        """Those that a command without paths runs. Another suite's may need a command of their own."""
        if self.change.suites == [self.change]:
            return self.files.collected
        return Meaning(self.settings("pytest")[0], [], self.files).collects(self.files.collected)

    def settings(self, tool: str) -> tuple[Options, Options]:
        if tool not in self._settings:
            old, new = (
                settings_of(self.change, read, tool)[1] for read in (self.change.before, self.change.after)
            )
            self._settings[tool] = old, new
        return self._settings[tool]

    def scope(self, check: ToolCall) -> set[str]:
        """The files that a command checks, of those that the candidate has."""
        if check.tool in OTHER_RUNNERS:
            return chosen_tests(check, self.change.candidate.files)
        if check.tool in ("coverage", "ohx", "pre-commit"):
            return set()
        tests = FAMILIES[check.tool] == "tests"
        pairs, operands = flags(list(check.arguments), _VALUED)
        if check.tool == "pytest":
            operands = Meaning({}, list(check.arguments), self.files).operands
        elif tests:
            operands = []
        if check.tool == "mypy":
            packages = [value.replace(".", "/") for flag, value in pairs if flag == "-p"]
            operands += packages + [f"src/{package}" for package in packages]
        roots = [relative(join(check.folder, o), self.folder) or "." for o in operands if "$" not in o]
        usual = self.files.python
        if FAMILIES[check.tool] in ("tests", "types"):
            usual = self._usual_tests if tests else self.files.source
        if not roots and check.folder != self.folder and is_below(check.folder, self.folder):
            roots = [relative(check.folder, self.folder)]
        named = covered(
            {p for p in self.files.python if not tests or is_test_module(p)}
            | usual
            | (self.files.collected if tests else set()),
            roots,
        )
        found = usual if not roots or (tests and "." in roots) or "--pyargs" in check.arguments else named
        for flag, value in pairs:
            if flag in ("--hook-files", "--hook-exclude"):
                hit = {
                    relative(p, self.folder) for p in searched((join(self.folder, p) for p in found), [value])
                }
                found = found & hit if flag == "--hook-files" else found - hit
            elif tests and flag in ("--ignore", "--ignore-glob"):
                found = found - covered(found, [value])
        return found

    def _argument_losses(self, old: ToolCall, new: ToolCall, was: Options, now: Options) -> list[Loosening]:
        if old.tool == "pytest":
            meanings = (
                Meaning(was, list(old.arguments), self.files),
                Meaning(now, list(new.arguments), self.files),
            )
            found = list(pytest_meaning.losses(*meanings, self.files, self.floors))
            overridden = meanings[0].flags.get("-o") != meanings[1].flags.get("-o")
            return found + list(pytest_meaning.uncollected(*meanings, self.files) if overridden else ())
        before, after = _options(old, was), _options(new, now)
        found = list(checker_losses(old.tool, before, after, self.files))
        in_force = name(settings_of(self.change, self.change.after, old.tool)[0] or "")
        for key in sorted(_LOOSENING & after.keys()):
            # Naming the file that the tool would read anyway changes nothing.
            if after[key] != before.get(key) and name(str(after[key])) != in_force:
                found.append(Loosening(f"--{key.replace('_', '-')} was added or changed"))
        if number(after.get("fail_under")) < number(before.get("fail_under")):
            found.append(Loosening("the floor is lower"))
        if old.tool == "ohx" and any(after.get(key) != before.get(key) for key in ("base", "head")):
            found.append(Loosening("it compares other revisions"))
        if old.tool == "ohx" and "report_only" in after.keys() - before.keys():
            found.append(Loosening("it only reports, and enforces nothing"))
        if old.tool == "ohx" and "branch" in after.keys() - before.keys():
            found.append(Loosening("it judges only some branches"))
        return found

    def fault(self, old: Placed, new: Placed) -> str:
        """Why `new` cannot stand in for `old`, apart from the files that it covers."""
        (old_unit, was), (new_unit, now) = old, new
        if is_elsewhere(old, new):
            return f"it no longer runs on {old_unit.platform}"
        if now.ignored:
            return now.ignored
        if fresh := [c for c in now.conditions if _shape(c) not in set(map(_shape, was.conditions))]:
            return f"it runs only under {shown(min(fresh))}"
        reach = new_unit.reach or {}
        for event, files in (old_unit.reach or {}).items():
            started = reach.get(event)
            if started is None and "pull_request" not in (old_unit.reach or {}):
                started = reach.get("pull_request")  # Checking before the merge is as good as after it.
            if started is None:
                return f"it no longer runs on {event}"
            language = language_of_tool(was.tool) if was.tool in OTHER_RUNNERS else None
            lost = {path for path in files - started if language_of(path) == language}
            if lost := {path for path in lost if not language or is_below(path, was.folder)}:
                return f"a change to {some(lost)} no longer starts it"
        if was.tool != now.tool or was.arguments == now.arguments:
            return ""
        if was.tool in OTHER_RUNNERS:
            settings = (
                p for p in self.change.base_files if name(p).startswith(("vite", "jest.", "package.json"))
            )
            return argument_fault(
                was, now, any(b"hreshold" in (self.change.before(p) or b"") for p in settings)
            )
        # A flag may have moved to the settings, whose own rule judges them.
        before, after = self.settings(was.tool)
        losses = self._argument_losses(was, now, after, after)
        still_lost = losses and self._argument_losses(was, now, before, after)
        return "; ".join(loss.text for loss in losses) if still_lost else ""

    def shortfall(self, old: Placed, offered: list[Placed]) -> tuple[Placed | None, str] | None:
        if not offered:
            return None, ""
        offered = [*offered, *_rejoined(offered)]
        faults = [self.fault(old, new) for new in offered]
        sound = [new for new, fault in zip(offered, faults, strict=True) if not fault]
        if any(
            (new.tool, new.arguments, new.folder) == (old[1].tool, old[1].arguments, old[1].folder)
            for _, new in sound
        ):
            return None
        missed = self.scope(old[1]).difference(*(self.scope(new) for _, new in sound))
        if sound and not missed:
            return None
        faulty = [(new, fault) for new, fault in zip(offered, faults, strict=True) if fault]
        faulty = [pair for pair in faulty if not (sound and is_elsewhere(old, pair[0]))]
        faulty.sort(key=lambda pair: (is_elsewhere(old, pair[0]), pair[0][1].text != old[1].text))
        return faulty[0] if faulty else (sound[0], f"it leaves out {some(missed)}")
