"""At locking: what may be a further suite, by the project's workspace and by the commands of its CI."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from ohx.checks.settings import pytest_options as known
from ohx.checks.settings.follow import ToolCall
from ohx.checks.settings.suite_commands import suite_commands
from ohx.core.paths import ancestors, is_below, join, name, relative
from ohx.core.suites import SuiteSettings
from ohx.formats import tox
from ohx.formats.values import flags, word_set
from ohx.formats.workspace import glob_matches, workspace_members
from ohx.gate.suite_layout import meaning_of
from ohx.suites.pytest.ids import spelt, split_path
from ohx.suites.pytest.runner_commands import what_it_selects
from ohx.suites.suite import Locking

# A command with one of these is a developer's tool, and checks nothing.
_NO_VERDICT = word_set("""
    --collect-only --setup-only --setup-plan --fixtures --fixtures-per-test --markers --help --version --pdb
    --last-failed --stepwise --testmon --snapshot-update --force-regen --regen-all
""")
# These shape a report, or share out and repeat the tests. Their plugins may be installed only in CI.
_LEFT_OUT = (known.HARMLESS - {"--import-mode", "--asyncio-mode"}) | word_set("""
    --cov --cov-branch --cov-config --cov-fail-under --no-cov --reruns --force-reruns --retries --timeout
    --splits --group
""")
# The sandbox sets these itself, or they say where things are on CI's machine.
_OF_THE_MACHINE = re.compile(r"PATH|HOME|TMPDIR|VIRTUAL_ENV|LD_\w+|PYTHON\w+|PYTEST_\w+")


class Candidate(Struct, frozen=True):
    asked: SuiteSettings
    origin: str
    is_member: bool = False  # of the workspace, so it need have no tests
    is_whole: bool = False  # its arguments only leave out the folders of other suites


def candidates(project: Locking) -> list[Candidate]:
    top, read = project.layout.folder, project.read_if_tracked
    found = [
        Candidate(SuiteSettings(folder=relative(member, top)), "a member of the workspace", True)
        for member in workspace_members(read, project.tracked, top)
    ]
    for call in suite_commands(read, project.tracked, top):
        if asked := _asked_by(project, call):
            found.append(Candidate(asked, f"found in {call.path}"))
        # `runner_args` take the place of the commands that the project declares.
        if call.tool == "runner" and call.arguments and not project.settings.runner_args:
            env = _variables_of(project, call)
            asked = SuiteSettings(relative(join(call.folder), top), call.arguments, env=env, runner="django")
            found.append(Candidate(asked, f"found in {call.path}"))
    return [each for at, each in enumerate(found) if all(each.asked != e.asked for e in found[:at])]


def name_for(project: Locking, asked: SuiteSettings, taken: Sequence[str]) -> str:
    """After its folder, its marker or its path, so that the next locking gives the same name."""
    meaning = meaning_of(project, join(project.layout.folder, asked.folder), asked.args)
    paths = (part for operand in meaning.operands[::-1] for part in split_path(operand)[0].split("/")[::-1])
    words = [
        *(part.removesuffix(".py") for part in paths if part not in ("tests", "test", "src")),
        *(meaning.last(flag) or "" for flag in ("-m", "-k")),
        *(flag for flag in meaning.flags if flag.startswith("--")),
    ]
    if asked.runner == "django":
        words = what_it_selects(asked.args)
    words = [re.sub(r"\W+", "-", word).strip("-")[:30] for word in (name(asked.folder), *words)]
    stem, *more = [word for word in words if word] or ["tests"]
    choices = (stem, *(f"{stem}-{each}" for each in (*more[:1], *range(2, len(taken) + 3))))
    return next(choice for choice in choices if choice not in taken)


def spelt_options(options: Mapping[str, Sequence[str]]) -> Iterator[str]:
    for flag, values in options.items():
        for value in values:
            if flag in known.VALUED and not flag.startswith("--"):
                yield from (flag, value)
            else:
                yield f"{flag}={value}" if value else flag


def _variables_of(project: Locking, call: ToolCall) -> dict[str, str]:
    of_services = {variable for service in project.settings.services.values() for variable in service.env}
    return {
        variable: value
        for variable, value in call.variables
        if "$" not in value and "\0" not in value and not _OF_THE_MACHINE.fullmatch(variable)
        if variable not in project.settings.env and variable not in of_services
        if name(call.path) not in tox.NAMES or "{" not in value  # The suite gets what tox makes of those.
    }


def _asked_by(project: Locking, call: ToolCall) -> SuiteSettings | None:
    folder, top = join(call.folder), project.layout.folder
    if not any(is_below(path, folder) for path in project.tracked):
        return None
    env = _variables_of(project, call)
    if call.tool == "pytest":
        return _of_pytest(project, folder, call.arguments, env)
    if not is_below(folder, top):
        return None
    if call.tool == "unittest":
        options, _ = flags(list(call.arguments), word_set("-s --start-directory"))
        if folder == top and not dict(options).keys() & {"-s", "--start-directory"}:
            return None
        arguments = tuple(word for word in call.arguments if "$" not in word)
        return SuiteSettings(relative(folder, top), arguments, env=env, runner="unittest")
    return SuiteSettings(relative(folder, top), env=env) if folder != top else None


def _of_pytest(
    project: Locking, folder: str, arguments: Sequence[str], env: dict[str, str]
) -> SuiteSettings | None:
    top, meaning = project.layout.folder, meaning_of(project, folder, arguments)
    if meaning.flags.keys() & _NO_VERDICT:
        return None
    options = {
        flag: [value for value in values if "$" not in value]
        for flag, values in meaning.flags.items()
        if flag not in _LEFT_OUT
    }
    operands = [operand for operand in meaning.operands if "$" not in operand]
    if "--pyargs" not in options and operands:
        # The folder is wrong where a script goes there by a way that reading cannot follow.
        operands = [path for operand in operands for path in _existing(project, folder, operand)]
        if not operands:
            return None
    if not is_below(folder, top):
        # A command of the whole repository may name this project's tests.
        paths = (join(folder, operand) for operand in operands)
        operands, folder = [relative(path, top) or "." for path in paths if is_below(path, top)], top
        if not operands:
            return None
    words = (*spelt_options(options), *operands)
    return SuiteSettings(relative(folder, top), words, env=env, runner="pytest")


def _existing(project: Locking, folder: str, operand: str) -> list[str]:
    """What a shell would make of the operand, as far as git tracks it."""
    path, names = split_path(operand)
    wanted, places = join(folder, path), {each for file in project.tracked for each in ancestors(file)}
    found = [wanted] if wanted in places else sorted(each for each in places if glob_matches(each, wanted))
    paths = [posixpath.relpath("/" + each, "/" + folder) for each in found]
    return [spelt(each, names) for each in paths] if names else paths
