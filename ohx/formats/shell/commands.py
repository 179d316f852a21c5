"""One command of a script, and the program behind its wrappers."""

import posixpath
import re
from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct
from tree_sitter import Node

# A program that starts another, with those of its options that take a value.
_UV = "--with -w --from --python -p --with-requirements --with-editable --project --directory --group --extra --index"
_UV += " --index-url --extra-index-url --env-file --package --only-group --constraints -c --exclude-newer --cache-dir"
_WRAPPERS: dict[tuple[str, ...], str] = {
    ("sudo",): "-u -g --user",
    ("env",): "-u -C --unset --chdir",
    ("timeout",): "-s -k --signal --kill-after",
    ("nice",): "-n",
    ("runuser",): "-u -g",
    ("setpriv",): "--reuid --regid",
    ("xvfb-run",): "-s -n",
    ("conda", "run"): "-n -p --name",
    ("coverage", "run"): "--source --rcfile",
    ("pipx", "run"): "--spec",
    **dict.fromkeys([("uvx",), ("uv", "run"), ("uv", "tool", "run")], _UV),
    **dict.fromkeys([("exec",), ("time",), ("nohup",), ("stdbuf",), ("setsid",), ("gosu",)], ""),
    **dict.fromkeys([(tool, "run") for tool in ("poetry", "pdm", "pipenv", "hatch")], ""),
}
SHELLS = {"sh", "bash", "zsh", "dash", "ash", "ksh"}
PYTEST = {"pytest", "py.test"}
_RUNNERS = {*PYTEST, "unittest", "nose2", "tox", "nox", "jest", "mocha", "vitest", "bats", "ctest", "rspec"}
_BUILDERS = {"npm", "npx", "yarn", "pnpm", "go", "cargo", "make", "mvn", "gradle", "gradlew", "dotnet"}


class Python(Struct, frozen=True):
    """How an interpreter is started."""

    flags: str
    mode: str  # "-m", "-c", "-" for standard input, or "file"
    what: str  # the module, the code or the file


class ShellCommand(Struct, eq=False, kw_only=True):
    path: str
    line: int
    words: list[str]  # expanded; what is unknown stays as `$NAME`
    env: dict[str, str]
    folder: str
    nodes: tuple[Node, ...] = ()  # its own, then each call of a function that led to it
    options: frozenset[str] = frozenset()  # what `set` has turned on, such as "e" and "pipefail"
    writes: list[str] = []
    reads: list[str] = []
    stdin: str | None = None
    stdin_line: int = 0
    looped: bool = False
    followed: bool = False  # it is a function or a script, whose own commands come next
    piped: list["ShellCommand"] = []  # those before it in a pipeline
    inputs: set["ShellCommand"] = set()  # whose output or status is in its words, or in files that it names
    guards: set["ShellCommand"] = set()  # whose status decides whether it runs
    # Filled in by `unwrap`:
    program: str = ""
    executable: str = ""
    arguments: list[str] = []
    wrappers: list[list[str]] = []  # each with its own options, and the first word of what it starts
    python: Python | None = None

    def absolute(self, path: str) -> str:
        return path if path.startswith(("$", "~")) else posixpath.normpath(posixpath.join(self.folder, path))

    @property
    def runs_tests(self) -> bool:
        named = any(word in ("test", "check", *_RUNNERS) for word in self.arguments[:3])
        asks = {"--version", "--help", "-V", "--collect-only", "--co"} & set(self.arguments)
        installs = {"install", "i", "add"} & set(self.arguments[:1])
        return not asks and (
            self.program in _RUNNERS or (self.program in _BUILDERS and named and not installs)
        )


def unwrap(command: ShellCommand) -> ShellCommand:
    words = command.words
    while words:
        command.executable = words[0]
        first = posixpath.basename(words[0])
        head = next((key for key in _WRAPPERS if (first, *words[1 : len(key)]) == key), None)
        if head is not None:
            rest = _after_wrapper(command, head, words[len(head) :])
            command.wrappers.append([first, *words[1 : len(words) - len(rest) + 1]])
            words = rest
            if words and words[0].endswith(".py") and first == "uv":
                words = ["python", *words]
        elif re.fullmatch(r"(python|pypy)[\d.]*|\$\{?\w*(PYTHON|PY)(_?BIN|_?EXE)?\b.*", first):
            command.python, words = _python(words[1:])
            if command.python.mode != "-m":
                command.program, command.arguments = "python", words
                break
            words = [command.python.what, *words]
        else:
            command.program = re.sub(r"(?<=^pip)[\d.]+$|(?<=.)(@|==).*", "", first)
            command.arguments = words[1:]
            break
    return command


def _after_wrapper(command: ShellCommand, head: tuple[str, ...], words: list[str]) -> list[str]:
    valued, at = _WRAPPERS[head].split(), 0
    while at < len(words) and (words[at].startswith("-") or re.match(r"\w+=(?!=)", words[at])):
        word, following = words[at], "".join(words[at + 1 : at + 2])
        if not word.startswith("-"):
            name, _, value = word.partition("=")
            command.env = command.env | {name: value}
        elif head == ("env",) and word in ("-i", "--ignore-environment", "-u", "--unset"):
            command.env = {n: v for n, v in command.env.items() if word in valued and n != following}
        elif word in ("-C", "--chdir", "--directory"):
            command.folder = command.absolute(following)
        at += 2 if word in valued else 1
    return words[at + (head[0] in ("timeout", "gosu")) :]


def _python(words: list[str]) -> tuple[Python, list[str]]:
    flags, rest = "", list(words)
    while rest and rest[0].startswith("-") and rest[0] != "-":
        word = rest.pop(0)
        if word in ("--version", "-V", "--help"):
            return Python(flags, "file", ""), []
        if found := re.fullmatch(r"-([a-zA-Z]*?)([mcWX])(.*)", word, re.DOTALL):
            flags += found[1]
            value = found[3] or (rest.pop(0) if rest else "")
            if found[2] in "mc":
                return Python(flags, "-" + found[2], value), rest
        elif not word.startswith("--"):
            flags += word[1:]
    if not rest or rest[0] in ("-", "/dev/stdin"):
        return Python(flags, "-", ""), rest[1:]
    return Python(flags, "file", rest[0]), rest[1:]


def values(words: Sequence[str], *names: str) -> list[str]:
    """The values of an option, whether given as `--name value`, `--name=value` or `-nvalue`."""
    found = []
    for word, following in zip(words, [*words[1:], ""], strict=False):
        for name in names:
            if word == name:
                found.append(following)
            elif word.startswith(name + "=") or (len(name) == 2 and word.startswith(name)):
                found.append(word[len(name) :].removeprefix("="))
    return found


def operands(words: Sequence[str], valued: Collection[str] = ()) -> list[str]:
    pairs = zip(words, ["", *words], strict=False)
    return [word for word, before in pairs if not word.startswith("-") and before not in valued]


def behind(commands: Iterable[ShellCommand], guards: bool = True) -> set[ShellCommand]:
    """Every command that these depend on, however indirectly."""
    found: set[ShellCommand] = set()
    waiting = list(commands)
    while waiting:
        command = waiting.pop()
        new = {*command.inputs, *command.piped, *(command.guards if guards else ())} - found
        found |= new
        waiting += new
    return found
