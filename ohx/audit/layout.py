"""A target's files, settings and containers."""

import re
from collections.abc import Collection
from functools import cached_property
from typing import Any

from msgspec import Struct

from ohx.audit.model import AuditTarget, FileLine
from ohx.audit.reading.files import TargetFiles
from ohx.audit.reading.image import Origin, StaticImage
from ohx.audit.reading.mentions import Mentions
from ohx.audit.reading.settings import document, variables
from ohx.core.paths import join, name, parent, relative
from ohx.formats.dockerfile import Instruction, Stage
from ohx.formats.shell.commands import ShellCommand
from ohx.formats.shell.script import TooLong
from ohx.formats.text import table
from ohx.formats.values import listed

_DOCKERFILE = re.compile(r"(?i)(.+\.)?(docker|container)file|(docker|container)file\.(?!.*ignore$|md$|py$).+")
_COMPOSE = re.compile(r"(docker-)?compose([.-][\w.-]+)?\.ya?ml")
_CHOICES = {"network_mode": ("public", "no-network", "allowlist"), "environment_mode": ("shared", "separate")}


class ComposeService(Struct, frozen=True):
    path: str = ""  # of its compose file
    name: str = ""
    settings: dict[str, Any] = {}

    @property
    def volumes(self) -> list[list[str]]:
        """List the volumes in compose's short form: the source, the target and any options."""
        return [
            [str(each.get("source")), str(each.get("target")), "ro" if each.get("read_only") else "rw"]
            if isinstance(each, dict)
            else str(each).split(":")
            for each in listed(self.settings.get("volumes"))
        ]


def is_root(user: str) -> bool:
    """A container that names no user runs as root."""
    return user.partition(":")[0] in ("", "root", "0")


def is_uploaded(prebuilt: object, paths: Collection[str]) -> bool:
    """With a prebuilt image and nothing to build, Harbor uploads all of environment/ to the working folder."""
    builds = any(f"environment/{each}" in paths for each in ("Dockerfile", "docker-compose.yaml"))
    return bool(prebuilt) and not builds


class TargetLayout:
    def __init__(self, target: AuditTarget, without: frozenset[str]) -> None:
        """`without` names the folders below the target that are audited by themselves."""
        self.kind, self.is_task = target.kind, target.kind != "repository"
        self.files = TargetFiles(target.root, without)
        self.context = "environment" if self.kind == "harbor" else ""
        yaml = "task.yml" if "task.yml" in self.files else "task.yaml"
        self.settings_path = "task.toml" if self.kind == "harbor" else yaml
        for folder in ("environment", "tests", "steps") if self.is_task else ():
            if folder in self.files:
                self.files.complain(folder, "is a link or a file, so the folder was not read")

    @cached_property
    def settings(self) -> dict[str, Any] | None:
        """The settings are None where they cannot be read, so that no rule takes a default for granted."""
        if self.is_task and self.settings_path not in self.files:
            self.files.complain(self.settings_path, "is missing")
        found = document(self.files, self.settings_path) if self.is_task else None
        for section in ("agent", "verifier", "environment"):
            for key, allowed in _CHOICES.items():
                if (table(found, section) or {}).get(key, allowed[0]) not in allowed:
                    choices = ", ".join(allowed)
                    self.files.complain(self.settings_path, f"has a `{key}` that is none of {choices}")
        return found

    def setting(self, *keys: str) -> Any:
        return (table(self.settings, *keys[:-1]) or {}).get(keys[-1])

    def at_setting(self, *keys: str) -> FileLine:
        return self.files.at(self.settings_path, *keys)

    def at_service(self, service: ComposeService, *keys: str) -> FileLine:
        return self.files.at(service.path, service.name, *keys)

    @cached_property
    def instruction(self) -> str:
        texts = [self.files.text(path) or "" for path in self.files.paths if name(path) == "instruction.md"]
        return " ".join([*texts, str(self.setting("instruction") or self.setting("descriptions") or "")])

    def at_instruction(self, words: str) -> FileLine:
        """Find where the instruction says these words, or else where it starts."""
        paths = [*(path for path in self.files.paths if name(path) == "instruction.md"), self.settings_path]
        for path in paths:
            before, found, _ = (self.files.text(path) or "").partition(words)
            if found:
                return FileLine(path, before.count("\n") + 1)
        return FileLine(paths[0])

    @cached_property
    def mentions(self) -> Mentions:
        return Mentions(self.instruction, self.workdir)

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
    def services(self) -> list[ComposeService]:
        return [
            ComposeService(path, key, service)
            for path in self.files.paths
            if _COMPOSE.fullmatch(name(path)) and self.is_set_up(path)
            for key, service in (table(document(self.files, path), "services") or {}).items()
            if isinstance(service, dict)
        ]

    def is_set_up(self, path: str) -> bool:
        """Deep in a task, such a file is the agent's material and builds nothing."""
        return not self.is_task or parent(path) in ("", self.context, "tests")

    @cached_property
    def agent_service(self) -> ComposeService:
        own = [each for each in self.services if not self.role(each.path)]
        named = [each for each in own if each.name in ("main", "client")]
        return next(iter(named if named or self.kind == "harbor" else own), ComposeService())

    @cached_property
    def agent_image(self) -> StaticImage | None:
        if not self.is_task:
            return None
        return self._built(self.agent_service) or self._image(join(self.context, "Dockerfile"), self.context)

    @property
    def agent_stage(self) -> Stage:
        return self.agent_image.final if self.agent_image else Stage()

    @property
    def agent_files(self) -> dict[str, Origin]:
        return self.agent_image.contents.get(self.agent_stage, {}) if self.agent_image else self._uploaded

    @cached_property
    def _uploaded(self) -> dict[str, Origin]:
        if self.kind != "harbor" or not is_uploaded(
            self.setting("environment", "docker_image"), self.files.paths
        ):
            return {}
        where = self.at_setting("environment", "docker_image")
        return {
            join(self.workdir, relative(path, self.context)): Origin(where.path, where.line, path)
            for path in self.files.below(self.context)
        }

    @property
    def agent_build(self) -> list[ShellCommand]:
        return self.agent_image.commands.get(self.agent_stage, []) if self.agent_image else []

    @property
    def build_scripts(self) -> dict[str, Origin]:
        return self.agent_image.scripts if self.agent_image else {}

    @cached_property
    def images(self) -> list[StaticImage]:
        others = (self._built(each) for each in self.services if each is not self.agent_service)
        by_path = {image.path: image for image in reversed([self.agent_image, *others]) if image}
        for path in self.files.paths:
            wanted = _DOCKERFILE.fullmatch(name(path)) and self.is_set_up(path) and path not in by_path
            if wanted and (image := self._image(path, parent(path))):
                by_path[path] = image
        return list(by_path.values())

    @property
    def build_commands(self) -> list[ShellCommand]:
        return [each for image in self.images for commands in image.commands.values() for each in commands]

    @property
    def build_steps(self) -> list[Instruction]:
        return [step for image in self.images for step in image.instructions]

    def _built(self, service: ComposeService) -> StaticImage | None:
        if not (build := service.settings.get("build")):
            return None
        build = build if isinstance(build, dict) else {"context": build}
        context = join(parent(service.path), re.sub(r"^\$.*", ".", str(build.get("context", "."))))
        dockerfile = join(context, str(build.get("dockerfile", "Dockerfile")))
        return self._image(dockerfile, context, build.get("args"), str(build.get("target", "")))

    def _image(self, path: str, context: str, args: object = None, stage: str = "") -> StaticImage | None:
        if self.files.text(path) is None:
            return None
        try:
            return StaticImage(self.files, path, context, variables(args), stage)
        except (TooLong, RecursionError):
            self.files.complain(path, "is too long or too deeply nested to follow")
            return None

    @cached_property
    def agent_is_root(self) -> bool:
        given, built = self.setting("agent", "user"), self.agent_stage.user
        return is_root(str(given if given is not None else self.agent_service.settings.get("user") or built))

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
        given = self.setting("environment", "workdir") or self.agent_service.settings.get("working_dir")
        return str(given or self.agent_stage.workdir)
