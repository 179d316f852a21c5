"""Follow commands through wrappers, task runners and scripts to the checks that they run."""

import re
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from ohx.core.paths import is_below, join, name, parent
from ohx.formats import tasks, tox
from ohx.formats.pytest_config import with_argument_files
from ohx.formats.settings import Reader
from ohx.formats.shell.steps import Step, read_steps
from ohx.formats.text import Unreadable, decode
from ohx.formats.values import flags, items, listed, mapping, word_set, words
from ohx.formats.yaml_text import parse_yaml

T = TypeVar("T")
FAMILIES = {
    "pytest": "tests", "unittest": "tests", "runner": "tests", "coverage": "coverage", "ohx": "ohx",
    "ruff": "lint", "flake8": "lint", "pylint": "lint", "bandit": "security", "pre-commit": "hooks",
    "mypy": "types", "pyright": "types", "ty": "types", "pyrefly": "types",
    "vitest": "javascript tests", "jest": "javascript tests", "node --test": "javascript tests",
    "go test": "go tests",
}  # fmt: skip
OTHER_RUNNERS = word_set("vitest jest") | {"node --test", "go test"}
RUNNER_FILES = {
    "tox": tox.NAMES,
    "nox": ("noxfile.py",),
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile", "Justfile", ".justfile"),
    "npm": ("package.json",),
}
PRE_COMMIT = ".pre-commit-config.yaml"
_ALIASES = {
    "py.test": "pytest",
    "basedpyright": "pyright",
    "prek": "pre-commit",
    "ruff-check": "ruff",
    "gmake": "make",
    "pnpm": "npm",
    "yarn": "npm",
    "jest.js": "jest",
    "vitest.mjs": "vitest",
}
_WRAPPER = re.compile(
    r"(python|pypy)[\d.]*t?|py|uvx?|poetry|pdm|pipenv|pipx|hatch|rye|pixi|conda|micromamba|env|time|timeout|exec"
    r"|sudo|nice|xvfb-run|npx|pnpx|bunx|node|c8|nyc|cross-env|dotenv|command|docker|docker-compose|(ba|z|da)?sh|source|\.|\$.*"
)
_INSTALLS = {"install", "add", "sync", "pip", "uninstall", "remove", "upgrade", "build", "pull", "-v"}
_TAKES_A_NAME = word_set("--with --group --only-group --extra --from --spec -w --no-group --source")
_RUNNER_VALUED = word_set("-e -s -f -m -c -C -x -k -t --session --sessions --installpkg --override --python")
_RUNS_NOTHING = word_set("--notest --list -l --help --version --dry-run --install-only")
_VERBS = {"coverage": ("report",), "pre-commit": ("run",), "ohx": ("gate", "verify", "hook", "status", "pr")}
_NPM_VERBS = word_set("run run-script exec dlx")
_NPM_FOLDERS = ("--prefix", "--dir", "-C", "--cwd")
_NPM_VALUED = word_set("--filter -F --workspace").union(_NPM_FOLDERS)
_NPM_WORKSPACES = word_set("--filter -F --workspace --workspaces --recursive -r")
_NPM_OWN = _NPM_VALUED | _NPM_WORKSPACES | {"--if-present"}
_MOST_STEPS, _MOST_CALLS = 20_000, 8


class ToolCall(Struct, frozen=True):
    """One run of a test runner or a checker, with all that its callers impose on it."""

    tool: str
    arguments: tuple[str, ...]
    text: str
    path: str  # where the command is written
    folder: str
    ignored: str
    conditions: frozenset[str]
    variables: tuple[tuple[str, str], ...] = ()  # only if the follower keeps them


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
        elif base == "go" and rest[:1] == ["test"]:
            return "go test", rest[1:], env
        elif base == "gotestsum":
            return "go test", rest[rest.index("--") + 1 :] if "--" in rest else ["./..."], env
        elif base in ("node", "tsx") and "--test" in rest:
            return "node --test", rest, env
        elif base in ("run-s", "run-p", "npm-run-all"):
            return "npm", ["run-all", *(each for each in rest if not each.startswith("-"))], env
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


class Follower:
    """Reads one side of a change, and notes each file that it cannot read."""

    keeps_variables = False  # Two calls that differ only in those are one check.

    def __init__(self, read: Reader, paths: Collection[str]) -> None:
        self.read, self.paths = read, paths
        self.unreadable: dict[str, str] = {}  # path -> cause
        self.scripts: set[str] = set()
        self._loaded: dict[tuple[str, object], Any] = {}
        self._left = _MOST_STEPS

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except Unreadable as error:
            self.unreadable[error.path] = error.cause

    def load(self, path: str, parse: Callable[[str, bytes], T]) -> T | None:
        if (path, parse) not in self._loaded and (content := self.read(path)) is not None:
            self._loaded[path, parse] = None
            with self.reading():
                self._loaded[path, parse] = parse(path, content)
        return self._loaded.get((path, parse))

    def yaml(self, path: str) -> dict[str, Any]:
        return self.load(path, parse_yaml) or {}

    def runner(self, runner: str, folder: str) -> tuple[str, tasks.Tasks] | None:
        parse = {"tox": tox.environments, "nox": tasks.sessions, "npm": tasks.scripts}.get(
            runner, tasks.recipes
        )
        paths = (join(folder, file) for file in RUNNER_FILES[runner])
        return next(((path, found) for path in paths if (found := self.load(path, parse))), None)

    def spend(self, path: str) -> None:
        """Count work, since tasks can call each other without end."""
        self._left -= 1
        if self._left < 0:
            raise Unreadable(path, f"it leads past the {_MOST_STEPS:,} commands that ohx follows")

    def follow(self, steps: Iterable[Step], outer: Step, depth: int = 0) -> Iterator[ToolCall]:
        if depth >= _MOST_CALLS:
            return
        for step in steps:
            program, arguments, env = _program(step.words)
            step = replace(step, env=step.env | env).within(outer)
            self.spend(step.path)
            if program == "npm":
                yield from self._scripts(arguments, step, depth + 1)
            elif program in RUNNER_FILES:
                yield from self._tasks(program, arguments, step, depth + 1)
            elif program == "sh":
                yield from self.follow(read_steps("".join(arguments), step.path), step, depth + 1)
            elif program in FAMILIES:
                yield from self._tool(program, arguments, step, depth + 1)
            elif program:
                yield from self.follow(self.script(join(step.folder, program), arguments), step, depth + 1)

    def script(self, path: str, arguments: Sequence[str] = ()) -> Iterator[Step]:
        content = self.read(path) or b""
        first = content.partition(b"\n")[0]
        if (first.startswith(b"#!") and b"sh" not in first) or not (text := self.load(path, decode)):
            return
        self.scripts.add(path)
        options = text.partition("\n")[0] if text.startswith("#!") else ""
        text = re.sub(r'"\$\{?[@*]\}?"|\$\{?[@*]\}?', lambda _: shlex.join(arguments) or '""', text)
        positional = {str(place): word for place, word in enumerate(arguments, 1)}
        # A script's `cd` mostly leads to the project's folder, by a way that reading cannot tell.
        yield from (replace(step, folder="") for step in read_steps(text, path, options, positional))

    def _tool(self, tool: str, arguments: list[str], step: Step, depth: int) -> Iterator[ToolCall]:
        verb = next((word for word in arguments if not word.startswith("-")), "")
        if verb not in _VERBS.get(tool, (verb,)) or (tool, verb) == ("ruff", "format"):
            return
        if (tool, verb) == ("ohx", "hook") and "run" not in arguments:
            return
        text = " ".join(step.words)
        if tool == "pre-commit":
            only = flags(arguments, word_set("--hook-stage --from-ref --to-ref --color"))[1][1:2]
            for hook, found in self.hooks(step, depth):
                if hook not in items(step.env.get("SKIP")) and only in ([], [hook]):
                    yield from found
            arguments = []
        elif tool == "pytest":
            if extra := step.env.get("PYTEST_ADDOPTS"):
                arguments, text = words(extra) + arguments, f"PYTEST_ADDOPTS={extra} {text}"
            if plugins := step.env.get("PYTEST_PLUGINS"):
                arguments, text = ["-p", plugins, *arguments], f"PYTEST_PLUGINS={plugins} {text}"
            arguments = with_argument_files(arguments, self.read, step.folder)
        elif tool == "go test" and (extra := step.env.get("GOFLAGS")):
            arguments, text = words(extra) + arguments, f"GOFLAGS={extra} {text}"
        elif verb in ("check", "report"):
            arguments = [word for word in arguments if word != verb]
        conditions = frozenset(step.conditions)
        variables = tuple(step.env.items()) if self.keeps_variables else ()
        yield ToolCall(
            tool, tuple(arguments), text, step.path, step.folder, step.ignored, conditions, variables
        )

    def _tasks(self, runner: str, arguments: list[str], step: Step, depth: int) -> Iterator[ToolCall]:
        cut = arguments.index("--") if "--" in arguments else len(arguments)
        pairs, operands = flags(
            arguments[:cut], _RUNNER_VALUED if runner in ("tox", "nox") else word_set("-C -f")
        )
        given = dict(pairs)
        step = replace(step, folder=join(step.folder, given.get("-C", "")))
        if given.keys() & _RUNS_NOTHING or (runner == "make" and given.keys() & {"-n", "-i"}):
            step = replace(step, ignored=f"{runner} is told to run nothing, or to ignore errors")
        named = " ".join(value for flag, value in pairs if flag in ("-e", "-s", "--session", "--sessions"))
        if runner == "tox":
            chosen = tox.env_names(step.path, named or step.env.get("TOXENV", step.env.get("TOX_ENV", "")))
        else:
            chosen = items(named) + [word for word in operands if "=" not in word and not word.isdigit()]
        if (loaded := self.runner(runner, step.folder)) is None:
            if runner in ("tox", "nox") or any("test" in task for task in chosen):
                yield from self._tool("runner", [], step, depth)
            return
        known = loaded[1]
        if any("$" in word for word in arguments[:cut] + chosen if "/" not in word) or "-m" in given:
            # The task is chosen at run time, as from a matrix.
            chosen = [*known.default, *(["py"] if runner == "tox" else known.names)]
        elif runner == "tox" and "-f" in given:
            chosen = [env for env in known.names if set(given["-f"].split("-")) <= set(env.split("-"))]
        for task in dict.fromkeys(chosen or known.default):
            for found in self.follow(known.steps(task), step, depth):
                yield _extended(found, arguments[cut + 1 :]) if found.tool == "pytest" else found

    def _scripts(self, arguments: list[str], step: Step, depth: int) -> Iterator[ToolCall]:
        """npm, pnpm and Yarn run a script of package.json, or else a package's program."""
        at = 0
        while at < len(arguments) and (arguments[at].startswith("-") or arguments[at] in _NPM_VERBS):
            at += 2 if arguments[at] in _NPM_VALUED else 1
        own = arguments[: arguments.index("--")] if "--" in arguments else arguments
        given = dict(flags(own, _NPM_VALUED)[0])
        folder = next((given[flag] for flag in _NPM_FOLDERS if flag in given), "")
        step = replace(step, folder=join(step.folder, folder))
        title, *rest = arguments[at:] or [""]
        title = "test" if title == "t" else title
        folders = [step.folder]
        if given.keys() & _NPM_WORKSPACES:
            below = (parent(path) for path in self.paths if name(path) == "package.json")
            folders = sorted(each for each in below if is_below(each, step.folder) and each != step.folder)
            if only := given.get("--filter") or given.get("--workspace") or given.get("-F"):
                folders = [each for each in folders if name(each) == name(only)] or folders
        # What follows `--` goes to the script, and with pnpm and Yarn so does all after its name.
        passed = rest[rest.index("--") + 1 :] if "--" in rest else [] if given.keys() & _NPM_OWN else rest
        for folder in folders:
            loaded, inner = self.runner("npm", folder), replace(step, folder=folder)
            if title == "run-all" and loaded:
                for each in (
                    each for each in loaded[1].names if any(fnmatchcase(each, word) for word in rest)
                ):
                    yield from self.follow(loaded[1].steps(each), inner, depth)
            elif loaded and title in loaded[1].names and "exec" not in arguments[:at]:
                steps = loaded[1].steps(title)
                steps[-1:] = [replace(last, words=(*last.words, *passed)) for last in steps[-1:]]
                yield from self.follow(steps, inner, depth)
            elif title in ("vitest", "jest", "node", "c8"):
                yield from self.follow([Step((title, *rest), step.path)], inner, depth)

    def hooks(self, outer: Step, depth: int = 0) -> Iterator[tuple[str, Iterator[ToolCall]]]:
        """Yield each pre-commit hook, as a command on the files that it is given."""
        document = self.yaml(path := join(outer.folder, PRE_COMMIT))
        for repository in listed(document.get("repos")):
            for hook in map(mapping, listed(mapping(repository).get("hooks"))):
                yield str(hook.get("id")), self._hook(document, hook, replace(outer, path=path), depth + 1)

    def _hook(
        self, document: dict[str, Any], hook: dict[str, Any], outer: Step, depth: int
    ) -> Iterator[ToolCall]:
        title = str(hook.get("id"))
        entry = words(hook.get("entry")) or (["ohx", "verify"] if re.match(r"ohx\b", title) else [title])
        step = Step((*entry, *words(hook.get("args"))))
        stages = items(hook.get("stages", document.get("default_stages")))
        if stages and not any(re.fullmatch(r"(pre-)?(merge-)?(commit|push)", stage) for stage in stages):
            step = replace(step, ignored="it is in no stage before a commit or push")
        keys = ("files", "exclude")
        filters = [f"--hook-{key}={part[key]}" for part in (document, hook) for key in keys if part.get(key)]
        yield from (_extended(found, filters) for found in self.follow([step], outer, depth))


def _extended(found: ToolCall, arguments: list[str]) -> ToolCall:
    text = " ".join((found.text, *(word.removeprefix("--hook-") for word in arguments)))
    return replace(found, arguments=(*found.arguments, *arguments), text=text)
