"""One target, each file parsed once: what the rules look at."""

import ast
import re
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from ohx.audit.model import Target
from ohx.audit.reading.checks import Test, tests_in
from ohx.audit.reading.commands import Command, behind
from ohx.audit.reading.files import Files, is_test_module
from ohx.audit.reading.image import Image, Stage
from ohx.audit.reading.python import Module
from ohx.audit.reading.settings import ci_jobs, document, listed, variables
from ohx.audit.reading.shell import Shell, TooLong
from ohx.audit.reading.spawned import spawned
from ohx.config import pytest_config
from ohx.config.text import table
from ohx.model.errors import SetupError
from ohx.model.paths import is_below, join, name, parent
from ohx.model.syntax import MAX_SOURCE_BYTES, parse

REWARD = re.compile(r"\breward\.(txt|json)\b")
_DOCKERFILE = re.compile(r"(?i)(.+\.)?(docker|container)file|(docker|container)file\.(?!.*ignore$|md$|py$).+")
_COMPOSE = re.compile(r"(docker-)?compose([.-][\w.-]+)?\.ya?ml")
_CI = re.compile(
    r"\.github/(workflows|actions)/.*\.ya?ml|(\.gitlab-ci|\.travis|\.circleci/config|azure-pipelines)\.ya?ml"
)
Service = tuple[str, str, dict[str, Any]]  # its file, its name and its settings


class Subject:
    def __init__(self, target: Target, without: frozenset[str] = frozenset()) -> None:
        self.kind, self.is_task = target.kind, target.kind != "repository"
        self.files = Files(target.root, without)
        harbor = self.kind == "harbor"
        self.settings_path = (
            "task.toml" if harbor else "task.yml" if "task.yml" in self.files else "task.yaml"
        )
        self.context = "environment" if harbor else ""
        self._modules: dict[str, Module | None] = {}

    @cached_property
    def settings(self) -> dict[str, Any] | None:
        """None where they cannot be read, so that no rule takes a default for granted."""
        if self.is_task and self.settings_path not in self.files:
            self.files.complain(self.settings_path, "is missing")
        return document(self.files, self.settings_path) if self.is_task else None

    def setting(self, *keys: str) -> Any:
        return (table(self.settings, *keys[:-1]) or {}).get(keys[-1])

    @cached_property
    def instruction(self) -> str:
        texts = [self.files.text(path) or "" for path in self.files.paths if name(path) == "instruction.md"]
        return " ".join([*texts, str(self.setting("instruction") or self.setting("descriptions") or "")])

    def role(self, path: str) -> str:
        """What a file of the task's own is: "tests", "solution" or neither."""
        top = re.sub(r"^steps/[^/]+/", "", path).partition("/")[0]
        if top in ("tests", "run-tests.sh"):
            return "tests"
        return "solution" if top in ("solution", "solution.sh", "solution.yaml") else ""

    @cached_property
    def private_files(self) -> dict[int, list[str]]:
        """The tests and the solution, by size."""
        found: dict[int, list[str]] = {}
        for path in filter(self.role, self.files.paths):
            found.setdefault(self.files.size(path), []).append(path)
        return found

    # The containers

    @cached_property
    def services(self) -> list[Service]:
        return [
            (path, key, service)
            for path in self.files.paths
            if _COMPOSE.fullmatch(name(path)) and self._is_set_up(path)
            for key, service in (table(document(self.files, path), "services") or {}).items()
            if isinstance(service, dict)
        ]

    def _is_set_up(self, path: str) -> bool:
        """Deep in a task, such a file is the agent's material and builds nothing."""
        return not self.is_task or parent(path) in ("", self.context, "tests")

    @cached_property
    def agent_service(self) -> Service:
        own = [each for each in self.services if not self.role(each[0])]
        named = [each for each in own if each[1] in ("main", "client")]
        return (named or (own if self.kind != "harbor" else []) or [("", "", {})])[0]

    @cached_property
    def agent_image(self) -> Image | None:
        if not self.is_task:
            return None
        path, _, service = self.agent_service
        return self._built(path, service) or self._image(join(self.context, "Dockerfile"), self.context)

    @property
    def agent_stage(self) -> Stage:
        return self.agent_image.final if self.agent_image else Stage(1, "", "")

    @cached_property
    def images(self) -> list[Image]:
        found = [
            self.agent_image,
            *(self._built(e[0], e[2]) for e in self.services if e is not self.agent_service),
        ]
        by_path = {image.path: image for image in reversed(found) if image}
        for path in self.files.paths:
            wanted = _DOCKERFILE.fullmatch(name(path)) and self._is_set_up(path) and path not in by_path
            if wanted and (image := self._image(path, parent(path))):
                by_path[path] = image
        return list(by_path.values())

    def _built(self, path: str, service: dict[str, Any]) -> Image | None:
        if not (build := service.get("build")):
            return None
        build = build if isinstance(build, dict) else {"context": build}
        context = join(parent(path), re.sub(r"^\$.*", ".", str(build.get("context", "."))))
        dockerfile = join(context, str(build.get("dockerfile", "Dockerfile")))
        return self._image(dockerfile, context, variables(build.get("args")), str(build.get("target", "")))

    def _image(
        self, path: str, context: str, given: dict[str, str] | None = None, stage: str = ""
    ) -> Image | None:
        try:
            return (
                None
                if self.files.text(path) is None
                else Image(self.files, path, context, given or {}, stage)
            )
        except (TooLong, RecursionError):
            self.files.complain(path, "is too long or too deeply nested to follow")
            return None

    @cached_property
    def agent_user(self) -> str:
        given = self.setting("agent", "user")
        return str(given if given is not None else self.agent_service[2].get("user") or self.agent_stage.user)

    @cached_property
    def separate(self) -> bool:
        """Whether the verifier gets a container of its own, at every step."""
        top = table(self.settings, "verifier") or {}
        steps = [top | (table(step, "verifier") or {}) for step in listed(self.setting("steps"))] or [top]
        return all(
            step.get("environment_mode", "separate" if "environment" in step else "") == "separate"
            for step in steps
        )

    @cached_property
    def workdir(self) -> str:
        given = self.setting("environment", "workdir") or self.agent_service[2].get("working_dir")
        return str(given or self.agent_stage.workdir)

    # The verifier

    @cached_property
    def entry_scripts(self) -> list[str]:
        pattern = r"(steps/[^/]+/)?tests/test\.sh" if self.kind == "harbor" else r"run-tests\.sh"
        return [path for path in self.files.paths if re.fullmatch(pattern, path)]

    @cached_property
    def jobs(self) -> list[list[Command]]:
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
        env |= own.env if own else self.agent_stage.env | variables(self.agent_service[2].get("environment"))
        for keys in (("environment", "env"), ("verifier", "environment", "env"), ("verifier", "env")):
            env |= variables(self.setting(*keys))
        env |= {"TEST_DIR": "/tests"} if env.get("TEST_DIR", "").startswith("$") else {}
        return Shell(env, own.workdir if own else self.workdir, load)

    def _follow(self, path: str, scripts: list[tuple[int, str]]) -> list[Command]:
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
    def script_commands(self) -> list[Command]:
        return [command for job in self.jobs for command in job]

    @cached_property
    def commands(self) -> list[Command]:
        """The scripts' commands, and in a task those that its Python starts."""
        started = []
        for module in self.modules if self.is_task else ():
            starter = next((c for c in self.script_commands if self.module_of(c) is module), None)
            starter = starter or next((c for c in self.script_commands if c.runs_tests), None)
            for line, script in spawned(module):
                shell = Shell(starter.env, starter.folder) if starter else self._shell(module.path)
                started += shell.follow(script, module.path, line)
        return [*self.script_commands, *started]

    @cached_property
    def reward_writers(self) -> list[Command]:
        return [
            command
            for command in self.script_commands
            if any(REWARD.search(path) for path in command.writes)
            or (command.program in ("cp", "mv") and REWARD.search(command.words[-1]))
            or (
                (module := self.module_of(command)) and any(REWARD.search(text) for text, _ in module.strings)
            )
        ]

    @cached_property
    def deciders(self) -> list[Command]:
        """The commands that the reward depends on, those that write it included."""
        found = {*self.reward_writers, *behind(self.reward_writers)}
        return [command for command in self.script_commands if command in found]

    # Python

    def module(self, path: str) -> Module | None:
        if path not in self._modules:
            text = self.files.text(path, MAX_SOURCE_BYTES)
            # The text is decoded already, whatever its first lines declare.
            tree = (
                None
                if text is None
                else parse(re.sub(r"coding[:=]", "coding ", text[:200]).encode() + text[200:].encode())
            )
            if tree is None:
                self.files.complain(path, "is not Python that this interpreter can parse")
            self._modules[path] = Module(path, tree) if tree else None
        return self._modules[path]

    def module_of(self, command: Command) -> Module | None:
        """The task's own Python that a command runs."""
        python = command.python
        if python and (python.mode == "-c" or (python.mode == "-" and command.stdin)):
            code, line = (
                (python.what, command.line) if python.mode == "-c" else (command.stdin, command.stdin_line)
            )
            key = f"{command.path}\0{line}\0{code}"
            if key not in self._modules:
                tree = parse(re.sub(r"\$[{?]?(\w*)\}?", r"_\1", code or "").encode(errors="replace"))
                self._modules[key] = Module(command.path, tree, line) if tree else None
            return self._modules[key]
        file = python.what if python and python.mode == "file" else command.executable
        path = self.locate(command.absolute(file), command.path) if file.endswith(".py") else None
        return self.module(path) if path else None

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
            paths = [
                path
                for path in self.files.paths
                if is_test_module(name(path)) or any(fnmatchcase(name(path), each) for each in patterns)
            ]
            inline = []
        return [module for module in dict.fromkeys([*map(self.module, paths), *inline]) if module]

    @cached_property
    def tests(self) -> list[Test]:
        functions, classes = (
            self._option("python_functions") or ["test"],
            self._option("python_classes") or ["Test"],
        )
        return [test for module in self.modules for test in tests_in(module, functions, classes)]

    @cached_property
    def graders(self) -> list[Module]:
        """A task's Python that holds no test, but decides something."""
        testing = {test.module for test in self.tests}
        return [
            module
            for module in (self.modules if self.is_task else ())
            if module not in testing
            and any(map(module.all, (ast.Compare, ast.If, ast.IfExp, ast.Assert)))
        ]
