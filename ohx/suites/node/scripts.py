"""Read from a package's scripts how it starts a runner. No script is ever run."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from ohx.core.paths import name

RunnerName = Literal["vitest", "jest", "node"]

_MANAGERS = {"npm", "pnpm", "yarn", "bun"}
_RUN_MANY = {"npm-run-all", "npm-run-all2", "run-s", "run-p", "concurrently"}
_WRAPPERS = {*_MANAGERS, "npx", "pnpx", "bunx", "env", "cross-env", "dotenv", "c8", "nyc", "node", "tsx"}
_IN_OTHER_PACKAGES = re.compile(r"(-[CFrw]|-ws|--(prefix|dir|cwd|filter|recursive|workspaces?))(=|$)")
_PROGRAM = re.compile(r"(vitest|jest)(\.m?js)?")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
# These flags watch, rewrite snapshots, report elsewhere, or choose tests by something other than the tree.
_SWITCHES = {
    "vitest": "run --run -w --watch --no-watch --ui --open -u --update --allowOnly --passWithNoTests",
    "jest": "--watch --watchAll -u --updateSnapshot --ci -o --onlyChanged -f --onlyFailures --json "
    "--lastCommit --passWithNoTests --detectOpenHandles --no-watchman",
    "node": "--test --watch --test-only --test-update-snapshots --experimental-test-coverage",
}
_VALUED = {
    "vitest": r"--(reporter|outputFile|bail|changed|shard|api)(\..*)?",
    "jest": r"--(reporters|outputFile|changedSince|shard|filter|workerIdleMemoryLimit)",
    "node": r"--(experimental-)?test-(reporter.*|shard|isolation|rerun-failures|coverage-.*)",
}
_NODE_VALUED = re.compile(
    r"-r|-C|--(require|import|(experimental-)?loader|conditions|env-file.*|disable-warning"
    r"|test-(concurrency|timeout|name-pattern|skip-pattern|global-setup))"
)


class Invocation(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One start of a runner."""

    script: str = ""  # the name of the script that has it
    flags: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()  # the files that `node --test` is given
    node_flags: tuple[str, ...] = ()  # for Node itself, where a script starts Vitest or Jest through it
    variables: dict[str, str] = {}
    by_react_scripts: bool = False  # Create React App makes Jest's settings, and starts it
    c8: tuple[str, ...] | None = None  # the flags of the coverage tool around `node --test`

    @property
    def choice(self) -> object:
        """Two invocations with the same choice run the same tests in the same way."""
        flags = [flag for flag in self.flags if not re.match(r"--(no-)?(coverage|verbose|silent)", flag)]
        return flags, self.patterns


class ScriptCommand(Struct, frozen=True):
    """One simple command of a script."""

    script: str
    words: tuple[str, ...]
    variables: dict[str, str]
    is_elsewhere: bool  # it runs in another folder than the package's
    called: tuple[str, ...] = ()  # the package's scripts that it runs

    @property
    def wrapper(self) -> tuple[str, ...]:
        """As in `c8 --100 npm run unit`, a wrapper may start the package manager."""
        managers = (at for at, word in enumerate(self.words) if word in _MANAGERS)
        return self.words[: next(managers, 0)] if self.words[0] in _WRAPPERS else ()

    @property
    def call(self) -> tuple[str, ...]:
        return self.words[len(self.wrapper) :]

    @property
    def passed(self) -> tuple[str, ...]:
        """To the scripts that it calls."""
        return self.call[self.call.index("--") + 1 :] if "--" in self.call else ()


def manifest_in(content: bytes | None) -> dict[str, Any]:
    try:
        found = json.loads(content or b"{}")
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}


def table_in(manifest: Mapping[str, Any], key: str) -> dict[str, str]:
    table = manifest.get(key)
    return {k: v for k, v in table.items() if isinstance(v, str)} if isinstance(table, dict) else {}


def invocations(runner: RunnerName, manifest: Mapping[str, Any], script: str) -> list[Invocation]:
    """Those of one script, and of the scripts that it calls."""
    return list(_follow(runner, table_in(manifest, "scripts"), script, (), {}, set()))


def commands_of_test(manifest: Mapping[str, Any]) -> list[ScriptCommand]:
    """All that `npm test` runs, with the `pre` and `post` scripts, and with no call that was followed."""
    scripts, seen = table_in(manifest, "scripts"), set[str]()

    def around(script: str, more: Sequence[str], inherited: Mapping[str, str]) -> Iterator[ScriptCommand]:
        for each in (f"pre{script}", script, f"post{script}"):
            if each in scripts and each not in seen:
                seen.add(each)
                for command in _commands(scripts, each, more if each == script else (), inherited):
                    if not command.called or _does_more(command, scripts):
                        yield command
                    for called in command.called:
                        yield from around(called, command.passed, command.variables)

    return list(around("test", (), {})) if "test" in scripts else []


def invocation_in(runner: RunnerName, command: ScriptCommand) -> Invocation | None:
    if command.called or command.is_elsewhere:
        return None
    return _invocation(runner, list(command.words), command.script, command.variables)


def _follow(
    runner: RunnerName,
    scripts: Mapping[str, str],
    script: str,
    more: Sequence[str],
    inherited: Mapping[str, str],
    seen: set[str],
) -> Iterator[Invocation]:
    if script in seen or script not in scripts:
        return
    seen.add(script)
    for command in _commands(scripts, script, more, inherited):
        c8 = _c8_flags(command.wrapper) if runner == "node" else None
        for each in command.called:
            for inner in _follow(runner, scripts, each, command.passed, command.variables, seen):
                yield inner if c8 is None else replace(inner, c8=c8)
        if found := invocation_in(runner, command):
            yield found


def _commands(
    scripts: Mapping[str, str], script: str, more: Sequence[str], inherited: Mapping[str, str]
) -> Iterator[ScriptCommand]:
    from ohx.formats.shell.steps import read_steps  # A project with no scripts needs no grammar.

    for step in read_steps(scripts[script], "package.json"):
        words, variables = list(step.words), {**inherited, **step.env}
        while words and (words[0] in ("env", "cross-env") or _ASSIGNMENT.fullmatch(words[0])):
            if assigned := _ASSIGNMENT.fullmatch(words.pop(0)):
                variables[assigned[1]] = assigned[2]
        if not words:
            continue
        command = ScriptCommand(script, (*words, *more), variables, step.folder not in ("", "."))
        called = () if command.is_elsewhere else _scripts_called(command.call, scripts, script)
        yield replace(command, called=tuple(called))


def _does_more(command: ScriptCommand, scripts: Mapping[str, str]) -> bool:
    """Whether a call may run something besides this package's scripts."""
    program, *rest = command.call
    if program in _RUN_MANY:
        operands = (word for word in rest if not word.startswith("-"))
        return not all(_scripts_called((program, word), scripts, command.script) for word in operands)
    own = rest[: rest.index("--")] if "--" in rest else rest
    return (program, *rest[:1]) == ("bun", "test") or any(map(_IN_OTHER_PACKAGES.match, own))


def _scripts_called(words: Sequence[str], scripts: Mapping[str, str], caller: str) -> list[str]:
    operands = [word for word in words[1:] if not word.startswith("-") and word not in ("run", "run-script")]
    if words[0] in _RUN_MANY:
        patterns = [re.sub(r"^(npm|pnpm|yarn)(:| run | )", "", word) for word in operands]
        return [script for pattern in patterns for script in scripts if fnmatchcase(script, pattern)]
    is_call = words[0] in _MANAGERS or list(words[:2]) == ["node", "--run"]
    return [each for each in operands[:1] if is_call and each in scripts and each != caller]


def _invocation(
    runner: RunnerName, words: list[str], script: str, variables: Mapping[str, str]
) -> Invocation | None:
    programs = [name(word) for word in words]
    known = {key: value for key, value in variables.items() if "$" not in value and key != "UPDATE_SNAPSHOT"}
    if runner == "node":
        starts = [
            at for at, program in enumerate(programs) if program in ("node", "tsx") and "--test" in words[at:]
        ]
    elif runner == "jest" and programs[:2] == ["react-scripts", "test"]:
        return Invocation(
            script=script, flags=_safe_flags(runner, words[2:]), variables=known, by_react_scripts=True
        )
    else:
        starts = [
            at for at, program in enumerate(programs) if (m := _PROGRAM.fullmatch(program)) and m[1] == runner
        ]
    if not starts or (starts[0] and programs[0] not in _WRAPPERS):
        return None
    before, given = words[: starts[0]], words[starts[0] + 1 :]
    if runner == "vitest" and given[:1] in (["bench"], ["list"], ["init"], ["related"]):
        return None
    if runner == "vitest" and given[:1] in (["watch"], ["dev"]):
        given = given[1:]
    flags = _safe_flags(runner, given)
    if runner != "node":
        node_flags = tuple(before[1:]) if programs[0] == "node" else ()
        return Invocation(script=script, flags=flags, node_flags=node_flags, variables=known)
    options = ("--import=tsx",) if programs[starts[0]] == "tsx" else ()
    return Invocation(
        script=script,
        flags=options + tuple(word for word in flags if word.startswith("-")),
        patterns=tuple(word for word in flags if not word.startswith("-")),
        variables=known,
        c8=_c8_flags(before),
    )


def _c8_flags(before: Sequence[str]) -> tuple[str, ...] | None:
    return (
        tuple(word for word in before[before.index("c8") + 1 :] if word != "--") if "c8" in before else None
    )


def _safe_flags(runner: RunnerName, given: Sequence[str]) -> tuple[str, ...]:
    kept, rest = [], [word for word in given if word != "--" and "$" not in word]
    while rest:
        word = rest.pop(0)
        flag, has_value, _ = word.partition("=")
        takes_next = not has_value and bool(rest) and not rest[0].startswith("-")
        if re.fullmatch(_VALUED[runner], flag):
            del rest[: int(takes_next)]
        elif runner == "jest" and flag in ("-b", "--bail"):
            del rest[: int(takes_next and rest[0].isdecimal())]
        elif runner == "jest" and flag in ("-i", "--runInBand"):
            kept.append("--maxWorkers=1")  # The tests still run in turn, but not in the reporter's process.
        elif runner == "node" and takes_next and _NODE_VALUED.fullmatch(flag):
            kept.append({"-r": "--require", "-C": "--conditions"}.get(flag, flag) + "=" + rest.pop(0))
        elif flag not in _SWITCHES[runner].split():
            kept.append(word)
    return tuple(kept)
