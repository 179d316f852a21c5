"""What the rules look at: a target with its scripts and its Python, each parsed once."""

import ast
import re
from contextlib import suppress
from functools import cached_property
from itertools import chain
from typing import Any

from ohx.audit.layout import TargetLayout
from ohx.audit.model import AuditTarget
from ohx.audit.reading.checks import TestFunction, tests_in
from ohx.audit.reading.files import is_checker, is_test_module
from ohx.audit.reading.flow import Flow
from ohx.audit.reading.image import script_of
from ohx.audit.reading.python import Module
from ohx.audit.reading.settings import ci_jobs, variables
from ohx.audit.reading.spawned import STARTERS, spawned
from ohx.core.errors import SetupError
from ohx.core.paths import is_below, join, matches, name, parent
from ohx.formats import pytest_config
from ohx.formats.python import MAX_SOURCE_BYTES, parse
from ohx.formats.shell.commands import ShellCommand, behind
from ohx.formats.shell.script import Shell, TooLong
from ohx.formats.values import listed

REWARD = re.compile(r"\breward\.(txt|json)\b")
_CI = re.compile(
    r"\.github/(workflows|actions)/.*\.ya?ml|(\.gitlab-ci|\.travis|\.circleci/config|azure-pipelines)\.ya?ml"
)


def _snippet(path: str, code: str, line: int) -> Module | None:
    """Parse Python that stands in a script, with a name for each of the shell's unknown values."""
    named = re.sub(r"\$(?:\{(\w*)[^{}\n]*\}|[?#@]|(\w*))", r"_\1\2", code)
    tree = parse(named.encode(errors="replace")) or parse(code.encode(errors="replace"))
    return Module(path, tree, line) if tree else None


class Subject(TargetLayout):
    def __init__(self, target: AuditTarget, without: frozenset[str]) -> None:
        super().__init__(target, without)
        self._modules: dict[str, Module | None] = {}
        self._flows: dict[Module, Flow] = {}

    @cached_property
    def entry_scripts(self) -> list[str]:
        pattern = r"(steps/[^/]+/)?tests/test\.sh" if self.kind == "harbor" else r"run-tests\.sh"
        return [path for path in self.files.paths if re.fullmatch(pattern, path)]

    @cached_property
    def jobs(self) -> list[list[ShellCommand]]:
        """The commands of each script that verifies a task, or of each CI job and script of a repository."""
        if self.is_task:
            return [self._follow(path, [(1, self.files.text(path) or "")]) for path in self.entry_scripts]
        found = []
        for path in self.files.paths:
            if _CI.fullmatch(path):
                found += [self._follow(path, scripts) for scripts in ci_jobs(self.files, path)]
            elif path.endswith((".sh", ".bash")) or (parent(path) in (".ci", "ci") and "." not in name(path)):
                found.append(self._follow(path, [(1, self.files.text(path) or "")]))
        return found

    def _shell(self, path: str) -> Shell:
        def load(place: str) -> tuple[str, str] | None:
            found = self.locate(place, path)
            return (found, text) if found and (text := self.files.text(found)) else None

        if not self.is_task:
            return Shell({}, "/", load)
        own = next((i.final for i in self.images if i.path == "tests/Dockerfile" and self.separate), None)
        env = {"TEST_DIR": "/tests"} if self.kind != "harbor" else {}
        env |= (
            own.env
            if own
            else self.agent_stage.env | variables(self.agent_service.settings.get("environment"))
        )
        for keys in (("environment", "env"), ("verifier", "environment", "env"), ("verifier", "env")):
            env |= variables(self.setting(*keys))
        if env.get("TEST_DIR", "").startswith("$"):
            env["TEST_DIR"] = "/tests"
        return Shell(env, own.workdir if own else self.workdir, load)

    def _follow(self, path: str, scripts: list[tuple[int, str]]) -> list[ShellCommand]:
        shell = self._shell(path)
        try:
            for line, text in scripts:
                shell.follow(text, path, line, f"/tests/{name(path)}" if self.is_task else f"/{path}")
        except (TooLong, RecursionError):
            self.files.complain(path, "is too long or too deeply nested to follow to its end")
        for unclear, line in shell.unclear.items():
            self.files.complain(unclear, f"has shell from line {line} on that was only partly understood")
        return shell.commands

    def locate(self, place: str, script: str = "") -> str | None:
        """The target's file that the verifier finds at this path."""
        if not self.is_task:
            return place[1:] if place[1:] in self.files else None
        if is_below(place, "/tests"):
            return next((p for p in (join(parent(script), place[7:]), place[1:]) if p in self.files), None)
        return None

    @cached_property
    def script_commands(self) -> list[ShellCommand]:
        return [command for job in self.jobs for command in job]

    @cached_property
    def commands(self) -> list[ShellCommand]:
        """The scripts' commands, and in a task those that its Python starts."""
        if not self.is_task:
            return self.script_commands
        started = []
        for module in self.modules:
            starter = next((c for c in self.script_commands if self.module_of(c) is module), None)
            starter = starter or next((c for c in self.script_commands if c.runs_tests), None)
            for line, script in spawned(module):
                shell = Shell(starter.env, starter.folder) if starter else self._shell(module.path)
                started += shell.follow(script, module.path, line)
        return [*self.script_commands, *started]

    @cached_property
    def reward_writers(self) -> list[ShellCommand]:
        return list(filter(self._writes_reward, self.script_commands))

    def _writes_reward(self, command: ShellCommand) -> bool:
        if command.program in ("cp", "mv") and REWARD.search(command.words[-1]):
            return True
        module = self.module_of(command)
        texts = [text for text, _ in module.strings] if module else []
        return any(map(REWARD.search, [*command.writes, *texts]))

    @cached_property
    def deciders(self) -> list[ShellCommand]:
        """The commands that the reward depends on, those that write it included."""
        found = {*self.reward_writers, *behind(self.reward_writers)}
        return [command for command in self.script_commands if command in found]

    # Python

    def module(self, path: str) -> Module | None:
        if path not in self._modules:
            content = self.files.content(path, MAX_SOURCE_BYTES)
            tree = None if content is None else parse(content)
            if tree is None:
                self.files.complain(path, "is not Python that this interpreter can parse")
            self._modules[path] = Module(path, tree) if tree else None
        return self._modules[path]

    def module_of(self, command: ShellCommand) -> Module | None:
        """The task's own Python that a command runs."""
        python = command.python
        if python and (python.mode == "-c" or (python.mode == "-" and command.stdin)):
            inline = python.mode == "-c"
            code, line = (python.what, command.line) if inline else (command.stdin, command.stdin_line)
            key = f"{command.path}\0{line}\0{code}"
            if key not in self._modules:
                self._modules[key] = _snippet(command.path, code or "", line)
                if not self._modules[key] and command in self.script_commands:
                    self.files.complain(command.path, f"has Python at line {line} that cannot be parsed")
            return self._modules[key]
        file = python.what if python and python.mode == "file" else command.executable
        path = self.locate(command.absolute(file), command.path) if file.endswith(".py") else None
        return self.module(path) if path else None

    def flow(self, module: Module) -> Flow:
        if module not in self._flows:
            starters = (c for c in self.script_commands if self.is_task and self.module_of(c) is module)
            runners = (c for c in self.script_commands if self.is_task and c.runs_tests)
            starter = next(chain(starters, runners), None)
            folder, env = (starter.folder, starter.env) if starter else (self.workdir, {})
            place = "/" + re.sub(r"^steps/[^/]+/", "", module.path)
            self._flows[module] = Flow(module, folder, place, env)
        return self._flows[module]

    def is_candidate(self, function: str) -> bool:
        """Say whether a call starts a program, or goes into a module that the agent is given or asked for."""
        return (
            "." not in function
            or bool(STARTERS.fullmatch(function))
            or function.partition(".")[0] in self.candidate_names
        )

    @cached_property
    def candidate_names(self) -> set[str]:
        """Modules that the agent is given or asked for."""
        solutions = [path for path in self.files.paths if self.role(path) == "solution"]
        scripts = [self.files.text(path) or "" for path in solutions if path.endswith(".sh")]
        texts = [self.instruction, *solutions, *scripts]
        paths = [*self.agent_files, *re.findall(r"[\w/]{1,200}\.py\b", " ".join(texts))]
        parts = {
            part for path in paths if path.endswith(".py") for part in path.removesuffix(".py").split("/")
        }
        return parts | {"app", "solution", "submission", "candidate", "src"}

    @cached_property
    def solution_commands(self) -> list[ShellCommand]:
        shell = Shell(self.agent_stage.env, self.workdir, lambda place: None)
        for path in self.files.paths:
            if self.role(path) == "solution" and path.endswith(".sh"):
                # The solution decides nothing, so what cannot be followed there only leaves a finding standing.
                with suppress(TooLong):
                    shell.follow(self.files.text(path) or "", path, 1, f"/solution/{name(path)}")
        return shell.commands

    @cached_property
    def solution_flows(self) -> list[Flow]:
        """The solution's Python: its files, and what its scripts run or write."""
        codes: list[str | None] = [
            self.files.source(p) for p in self.files.paths if self.role(p) == "solution" and p.endswith(".py")
        ]
        for command in self.solution_commands:
            if command.python or any(path.endswith(".py") for path in command.writes):
                codes += [command.stdin, command.python.what if command.python else None]
        modules = (_snippet("", code, 1) for code in codes if code)
        return [Flow(module, self.workdir, "/solution/solve.py", {}) for module in modules if module]

    @cached_property
    def pytest_settings(self) -> tuple[str | None, dict[str, Any]]:
        try:
            return pytest_config.find(self.files.content, "tests" if self.is_task else "", "9")
        except SetupError as error:
            self.files.complain(error.cause.partition(" cannot be read")[0], "cannot be parsed")
            return "", {}

    def _option(self, key: str) -> list[str]:
        return " ".join(map(str, listed(self.pytest_settings[1].get(key)))).split()

    @cached_property
    def modules(self) -> list[Module]:
        """All the Python of a task's verifier; a repository's test files."""
        patterns = self._option("python_files")
        if self.is_task:
            paths = [path for path in self.files.paths if path.endswith(".py") and self.role(path) == "tests"]
            inline = [self.module_of(command) for command in self.script_commands]
        else:
            paths = [p for p in self.files.paths if is_test_module(name(p)) or matches(name(p), "", patterns)]
            inline = []
        return [module for module in dict.fromkeys([*map(self.module, paths), *inline]) if module]

    @cached_property
    def baked_checks(self) -> dict[str, ShellCommand]:
        """The image's scripts that the verifier runs and the instruction does not mention, by their place."""
        places = {each.absolute(script_of(each)): each for each in reversed(self.script_commands)}
        return {
            place: command
            for place, command in places.items()
            if place in self.agent_files and not self.separate and not is_below(place, "/tests")
            if not self.mentions.covers(place) and is_checker(name(place))
        }

    @cached_property
    def tests(self) -> list[TestFunction]:
        functions = self._option("python_functions") or ["test"]
        classes = self._option("python_classes") or ["Test"]
        return [test for module in self.modules for test in tests_in(module, functions, classes)]

    @cached_property
    def graders(self) -> list[Module]:
        """A task's Python that holds no test, but decides something."""
        testing = {test.module for test in self.tests}
        others = [module for module in self.modules if self.is_task and module not in testing]
        return [each for each in others if any(map(each.all, (ast.Compare, ast.If, ast.IfExp, ast.Assert)))]
