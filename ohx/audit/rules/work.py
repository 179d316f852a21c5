"""What a task asks the agent to make, and what its verifier does with that."""

import ast
import re
import sys
from functools import cached_property, lru_cache

from ohx.audit.model import FileLine
from ohx.audit.reading.checks import Assertion
from ohx.audit.reading.flow import INTERPRETER, Source
from ohx.audit.reading.image import script_of
from ohx.audit.reading.python import Module
from ohx.audit.reading.spawned import STARTERS
from ohx.audit.rules.execution import is_agents, verifiers_own
from ohx.audit.rules.inputs import changed_by, is_among, is_generated, is_given
from ohx.audit.rules.reward import is_submission
from ohx.audit.subject import Subject
from ohx.core.paths import is_below, name
from ohx.formats.shell.commands import ShellCommand

PROGRAM = re.compile(r".*\.(py|sh|bash|js|ts|mjs|rb|pl|c|cc|cpp|go|rs|java|R|lua|php)")
_LARGEST_TEXT, _MOST_TEXTS = 1 << 18, 200
_CLIENTS = {"requests", "httpx", "socket", "urllib", "http", "aiohttp", "grpc", "websockets", "playwright"}
_STARTING = re.compile(r"(pexpect|pty|ctypes|asyncio|nbconvert|docker|paramiko)\.|os\.(exec|spawn)")
_BUILDERS = {"make", "cmake", "npm", "npx", "cargo", "go", "mvn", "gradle", "dotnet", "docker", "ssh", "R"}


def spells(text: str, word: str) -> bool:
    return word in text and bool(re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", text))


class Work:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._made: dict[str, bool] = {}

    def _text_of(self, role: str) -> str:
        """Join the smaller regular files of a role. Data sets and links hold no names of the task's own."""
        files = self._subject.files
        paths = [path for path in files.paths if self._subject.role(path) == role]
        small = [path for path in paths if 0 < files.size(path) <= _LARGEST_TEXT]
        return "\n".join([*paths, *map(files.source, small[:_MOST_TEXTS])])

    @cached_property
    def verifier_text(self) -> str:
        return self._text_of("tests")

    @cached_property
    def solution_text(self) -> str:
        return self._text_of("solution")

    @cached_property
    def told(self) -> str:
        """Hold, in lower case, all that the agent may learn a name from: the instruction and its image's files."""
        return f"{self._subject.instruction}\n{self._text_of('')}".lower()

    @cached_property
    def solved(self) -> set[str]:
        """Name the files that the reference solution writes."""
        flows = self._subject.solution_flows
        return {*changed_by(self._subject.solution_commands), *(p for flow in flows for p in flow.written())}

    @cached_property
    def own(self) -> set[str]:
        """Name the files that the verifier writes."""
        return verifiers_own(self._subject)

    def is_made(self, path: str) -> bool:
        """Say whether a file is the agent's to make, as opposed to the image's or the verifier's."""
        if path not in self._made:
            self._made[path] = self._is_made(path)
        return self._made[path]

    def _is_made(self, path: str) -> bool:
        subject = self._subject
        if not is_agents(subject, path) or is_among(path, self.own) or is_below(subject.workdir, path):
            return False
        given = any(is_below(each, path) for each in subject.agent_files)
        given = given or is_given(subject, path) or is_generated(subject, path)
        return path in self.solved or not given

    def sources(self, module: Module, node: ast.AST) -> frozenset[Source]:
        return self._subject.flow(module).sources(node)

    def made_in(self, module: Module, node: ast.AST, *uses: str) -> set[str]:
        """Name the agent's files that a value comes from, by one of these uses."""
        return {e.name for e in self.sources(module, node) if e.use in uses and self.is_made(e.name)}

    @cached_property
    def checks(self) -> list[tuple[Module, Assertion]]:
        """List the tests' checks, and a grader's comparisons."""
        found = {(test.module, check): None for test in self._subject.tests for check in test.checks}
        graders = self._subject.graders
        return [*found, *((m, Assertion(each, each)) for m in graders for each in m.all(ast.Compare))]

    @cached_property
    def starts(self) -> dict[FileLine, tuple[Module, ast.Call]]:
        """Find the call behind each command that the verifier's Python starts."""
        modules = self._subject.modules
        return {m.at(call): (m, call) for m in modules for each, call in m.calls if STARTERS.fullmatch(each)}

    def start_of(self, command: ShellCommand) -> tuple[Module, ast.Call] | None:
        return self.starts.get(FileLine(command.path, command.line))

    @cached_property
    def runs(self) -> list[tuple[ShellCommand, str]]:
        """List each run of a program that the agent writes, with its path."""
        commands = [each for each in self._subject.commands if is_submission(each) and not each.runs_tests]
        paths = [each.absolute(script_of(each)) for each in commands]
        return [
            (command, path)
            for command, path in zip(commands, paths, strict=True)
            if self.is_made(path) and spells(self._subject.instruction, name(path))
        ]

    @cached_property
    def imported(self) -> set[str]:
        modules = self._subject.modules
        return {part for module in modules for each, _ in module.imported for part in each.split(".")}

    @property
    def connects(self) -> bool:
        """Say whether the verifier may talk to a program that is already running."""
        return bool(self.imported & _CLIENTS) or any(
            each.program in ("curl", "nc") and self.start_of(each) for each in self._subject.commands
        )

    @property
    def loads(self) -> bool:
        """Say whether the verifier may take the agent's code into its own process."""
        modules = self._subject.modules
        calls = {each for module in modules for each, _ in module.calls}
        hints = {"exec", "__import__", "sys.path.insert", "sys.path.append"}
        candidates = self._subject.candidate_names - sys.stdlib_module_names
        tops = {each.partition(".")[0] for module in modules for each, _ in module.imported}
        return bool(calls & hints or tops & {*candidates, "importlib", "runpy"})

    @cached_property
    def may_run(self) -> bool:
        """Say whether the verifier may run any code of the agent's. Where it starts only tools, it does not."""
        subject = self._subject
        called = {
            each for module in subject.modules for each, _ in module.calls if not STARTERS.fullmatch(each)
        }
        if not self.checks or self.connects or self.loads or any(map(_STARTING.match, called)):
            return True
        started = [each for each in subject.commands if self.start_of(each)]
        if len({(each.path, each.line) for each in started}) < len(self.starts):
            return True
        scripted = (each for each in subject.script_commands if not each.followed)
        return any(is_submission(each) or each.program in _BUILDERS for each in scripted) or not all(
            map(self._is_mere_tool, started)
        )

    def _is_mere_tool(self, command: ShellCommand) -> bool:
        if command.runs_tests or "$" in command.program or is_submission(command):
            return False
        installed = f"bin/{command.program}" in self._subject.instruction + self.solution_text
        handed = any(PROGRAM.fullmatch(word) for word in command.arguments)
        return not (
            installed or handed or command.program in _BUILDERS or INTERPRETER.fullmatch(command.program)
        )


@lru_cache(maxsize=1)
def work_of(subject: Subject) -> Work:
    return Work(subject)
