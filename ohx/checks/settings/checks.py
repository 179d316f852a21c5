"""Follow commands through wrappers, task runners and scripts to the checks that they run."""

import re
from collections.abc import Collection, Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from ohx.checks.settings import old_shell as shell
from ohx.checks.settings.old_shell import Command
from ohx.core.errors import SetupError
from ohx.core.paths import join, name
from ohx.formats import tasks, tox
from ohx.formats.pytest_config import with_argument_files
from ohx.formats.settings import Reader
from ohx.formats.text import decode
from ohx.formats.values import flags, items, listed, mapping, words
from ohx.formats.yaml_text import parse_yaml

FAMILIES = {
    "pytest": "tests", "unittest": "tests", "runner": "tests", "coverage": "coverage", "ohx": "ohx",
    "ruff": "lint", "flake8": "lint", "pylint": "lint", "bandit": "security", "pre-commit": "hooks",
    "mypy": "types", "pyright": "types", "ty": "types", "pyrefly": "types",
}  # fmt: skip
RUNNER_FILES = {
    "tox": tox.NAMES,
    "nox": ("noxfile.py",),
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile", "Justfile", ".justfile"),
}
PRE_COMMIT = ".pre-commit-config.yaml"
_ALIASES = {
    "py.test": "pytest",
    "basedpyright": "pyright",
    "prek": "pre-commit",
    "ruff-check": "ruff",
    "gmake": "make",
}
_WRAPPER = re.compile(
    r"(python|pypy)[\d.]*t?|py|uvx?|poetry|pdm|pipenv|pipx|hatch|rye|pixi|conda|micromamba|env|time|timeout|exec"
    r"|sudo|nice|xvfb-run|npx|command|docker|docker-compose|(ba|z|da)?sh|source|\.|\$.*"
)
_INSTALLS = {"install", "add", "sync", "pip", "uninstall", "remove", "upgrade", "build", "pull", "-v"}
_TAKES_A_NAME = {
    "--with",
    "--group",
    "--only-group",
    "--extra",
    "--from",
    "--spec",
    "-w",
    "--no-group",
    "--source",
}
_RUNNER_VALUED = frozenset(
    [
        "-e",
        "-s",
        "-f",
        "-m",
        "-c",
        "-C",
        "-x",
        "-k",
        "-t",
        "--session",
        "--sessions",
        "--installpkg",
        "--override",
        "--python",
    ]
)
_STEPS = 20_000


class Check(Struct, frozen=True):
    tool: str
    arguments: tuple[str, ...]
    text: str
    path: str  # where the command is written
    folder: str
    harmless: str
    conditions: frozenset[str]


def _program(argv: tuple[str, ...]) -> tuple[str, list[str], dict[str, str]]:
    """The tool, runner or script behind any wrappers, with its arguments."""
    env = {}
    for index, word in enumerate(argv):
        base = _ALIASES.get(name(word), name(word))
        rest = list(argv[index + 1 :])
        if index and argv[index - 1] in _TAKES_A_NAME:
            continue
        base = base if word.startswith("$") and "/" not in word else re.split(r"[@=]=?", base)[0]
        if base == "coverage" and rest[:1] == ["run"]:
            continue
        if index and (assigned := re.fullmatch(r"(\w+)=(?!=)(.*)", word)):
            env[assigned[1]] = assigned[2]
        elif (base in FAMILIES and base != "runner") or base in RUNNER_FILES:
            return base, rest, env
        elif re.fullmatch(r"-\w*c", word) and index and argv[index - 1].endswith("sh"):
            return "sh", rest[:1], env
        elif base in ("hatch", "pdm", "poe", "manage.py") and "test" in rest[:2]:
            return "runner", [], env
        elif word.endswith((".sh", ".bash")) or (
            "/" in word
            and "." not in base
            and not _WRAPPER.fullmatch(base)
            and (not index or argv[index - 1].endswith("sh"))
        ):
            return word, rest, env
        elif word in _INSTALLS or (index == 0 and not _WRAPPER.fullmatch(base)):
            break
    return "", [], env


def within(outer: Command, inner: Command) -> Command:
    harmless, conditions = outer.harmless or inner.harmless, outer.conditions + inner.conditions
    return Command(inner.words, outer.env | inner.env, harmless, conditions, join(outer.folder, inner.folder))


class Tree:
    """One side of a change."""

    def __init__(self, read: Reader, paths: Collection[str]) -> None:
        self.read, self.paths = read, paths
        self.broken: dict[str, str] = {}  # path -> cause
        self.scripts: set[str] = set()
        self._runners: dict[tuple[str, str], tuple[str, tasks.Tasks | tox.Tox] | None] = {}
        self._documents: dict[str, dict[str, object]] = {}
        self._left = _STEPS

    def yaml(self, path: str) -> dict[str, object]:
        if path not in self._documents:
            try:
                self._documents[path] = parse_yaml(path, self.read(path) or b"")
            except SetupError as error:
                self.broken[path], self._documents[path] = error.cause, {}
        return self._documents[path]

    def runner(self, runner: str, folder: str) -> tuple[str, tasks.Tasks | tox.Tox] | None:
        if (runner, folder) not in self._runners:
            self._runners[runner, folder] = self._load(runner, folder)
        return self._runners[runner, folder]

    def _load(self, runner: str, folder: str) -> tuple[str, tasks.Tasks | tox.Tox] | None:
        for path in (join(folder, file) for file in RUNNER_FILES[runner]):
            if (content := self.read(path)) is None:
                continue
            try:
                if runner == "nox":
                    return path, tasks.sessions(path, content)
                if runner != "tox":
                    return path, tasks.recipes(path, content, runner)
                if found := tox.parse_tox(path, content):
                    return path, found
            except SetupError as error:
                self.broken[path] = error.cause
            except RecursionError:
                self.broken[path] = f"{path} is nested too deeply to be read."
        return None

    def spend(self) -> bool:
        """Tasks can call each other without end."""
        self._left -= 1
        return self._left > 0

    def checks(
        self, commands: Iterable[Command], outer: Command, path: str, depth: int = 0
    ) -> Iterator[Check]:
        for command in (within(outer, inner) for inner in commands if depth < 8 and self.spend()):
            program, arguments, env = _program(command.words)
            command = replace(command, env=command.env | env)
            if program in RUNNER_FILES:
                yield from self._tasks(program, arguments, command, path, depth + 1)
            elif program == "sh":
                yield from self.checks(
                    shell.commands("".join(arguments), errexit=False), command, path, depth + 1
                )
            elif program in FAMILIES:
                yield from self._tool(program, arguments, command, path, depth + 1)
            elif program:
                yield from self.script(join(command.folder, program), command, depth + 1, arguments)

    def script(
        self, path: str, outer: Command, depth: int = 0, arguments: Iterable[str] = ()
    ) -> Iterator[Check]:
        try:
            text = decode(path, self.read(path) or b"")
        except SetupError as error:
            self.broken[path], text = error.cause, ""
        first = text.partition("\n")[0]
        if text and (not first.startswith("#!") or "sh" in first):
            self.scripts.add(path)
            text = re.sub(r'"?\$\{?[@*]\}?"?', lambda _: " ".join(map(repr, arguments)), text)
            errexit = bool(re.match(r"#!.* -\w*e", first))
            found = (replace(command, folder="") for command in shell.commands(text, errexit=errexit))
            yield from self.checks(found, outer, path, depth)

    def _tool(
        self, tool: str, arguments: list[str], command: Command, path: str, depth: int
    ) -> Iterator[Check]:
        verb = next((word for word in arguments if not word.startswith("-")), "")
        verbs = {
            "coverage": ("report",),
            "pre-commit": ("run",),
            "ohx": ("gate", "verify", "hook", "status", "pr"),
        }
        if verb not in verbs.get(tool, (verb,)) or (tool == "ruff" and verb == "format"):
            return
        if tool == "ohx" and verb == "hook" and "run" not in arguments:
            return
        if tool == "pre-commit":
            only = flags(arguments, frozenset(("--hook-stage", "--from-ref", "--to-ref", "--color")))[1][1:2]
            skipped = items(command.env.get("SKIP"))
            for hook, found in self.hooks(command.folder, command, depth):
                if hook not in skipped and only in ([], [hook]):
                    yield from found
            arguments = []
        text = " ".join(command.words)
        if tool == "pytest" and (extra := command.env.get("PYTEST_ADDOPTS")):
            arguments, text = words(extra) + arguments, f"PYTEST_ADDOPTS={extra} {text}"
        if tool == "pytest" and (plugins := command.env.get("PYTEST_PLUGINS")):
            arguments, text = ["-p", plugins, *arguments], f"PYTEST_PLUGINS={plugins} {text}"
        if tool == "pytest":
            arguments = with_argument_files(arguments, self.read, command.folder)
        if verb in ("check", "report") and tool != "pytest":
            arguments = [word for word in arguments if word != verb]
        conditions = frozenset(command.conditions)
        yield Check(tool, tuple(arguments), text, path, command.folder, command.harmless, conditions)

    def _tasks(
        self, runner: str, arguments: list[str], command: Command, path: str, depth: int
    ) -> Iterator[Check]:
        cut = arguments.index("--") if "--" in arguments else len(arguments)
        valued = _RUNNER_VALUED if runner in ("tox", "nox") else frozenset(("-C", "-f"))
        pairs, operands = flags(arguments[:cut], valued)
        given = dict(pairs)
        command = replace(command, folder=join(command.folder, given.get("-C", "")))
        idle = {"--notest", "--list", "-l", "--help", "--version", "--dry-run", "--install-only"}
        if idle.union(("-n", "-i") if runner == "make" else ()) & given.keys():
            command = replace(command, harmless=f"{runner} is told to run nothing, or to ignore errors")
        chosen = [n for f, v in pairs if f in ("-e", "-s", "--session", "--sessions") for n in tox.names(v)]
        if runner == "tox":
            chosen = chosen or tox.names(command.env.get("TOXENV", command.env.get("TOX_ENV", "")))
        else:
            chosen += [word for word in operands if "=" not in word and not word.isdigit()]
        if (loaded := self.runner(runner, command.folder)) is None:
            if runner in ("tox", "nox") or any("test" in task for task in chosen):
                yield from self._tool("runner", [], command, path, depth)
            return
        file, source = loaded
        known = source.tasks() if isinstance(source, tox.Tox) else source
        if any("$" in word for word in arguments[:cut] + chosen if "/" not in word) or "-m" in given:
            # Chosen at run time, as from a matrix.
            chosen = [*known.default, *(["py"] if runner == "tox" else known.named)]
        elif runner == "tox" and "-f" in given:
            chosen = [env for env in known.named if set(given["-f"].split("-")) <= set(env.split("-"))]
        for task in dict.fromkeys(chosen or known.default):
            steps = (
                source.commands(task)
                if isinstance(source, tox.Tox)
                else known.named.get(task, known.named.get(task.rpartition("-")[0], []))
            )
            for check in self.checks(steps, command, file, depth):
                passed = tuple(arguments[cut + 1 :]) if check.tool == "pytest" else ()
                yield replace(check, arguments=check.arguments + passed, text=" ".join((check.text, *passed)))

    def hooks(self, folder: str, outer: Command, depth: int = 0) -> Iterator[tuple[str, list[Check]]]:
        """Each pre-commit hook, as a command on the files that it is given."""
        document = self.yaml(path := join(folder, PRE_COMMIT))
        for repository in listed(document.get("repos")):
            for hook in map(mapping, listed(mapping(repository).get("hooks"))):
                title = str(hook.get("id"))
                entry = words(hook.get("entry")) or (
                    ["ohx", "verify"] if re.match(r"ohx\b", title) else [title]
                )
                stages = items(hook.get("stages", document.get("default_stages")))
                idle = stages and not any(re.fullmatch(r"(pre-)?(merge-)?(commit|push)", s) for s in stages)
                command = Command(
                    (*entry, *words(hook.get("args"))),
                    {},
                    "it is in no stage before a commit or push" if idle else "",
                )
                filters = tuple(
                    f"--hook-{key}={part[key]}"
                    for part in (document, hook)
                    for key in ("files", "exclude")
                    if part.get(key)
                )
                found = self.checks([command], replace(outer, folder=folder), path, depth + 1)
                yield (
                    title,
                    [
                        replace(
                            c,
                            arguments=c.arguments + filters,
                            text=" ".join((c.text, *filters)).replace("--hook-", ""),
                        )
                        for c in found
                    ],
                )
