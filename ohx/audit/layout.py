"""A target's files, settings and containers."""

import re
from functools import cached_property
from typing import Any

from ohx.audit.model import Target
from ohx.audit.reading.files import Files
from ohx.audit.reading.image import Image, Stage
from ohx.audit.reading.settings import document, listed, variables
from ohx.core.paths import join, name, parent
from ohx.formats.shell.script import TooLong
from ohx.formats.text import table

_DOCKERFILE = re.compile(r"(?i)(.+\.)?(docker|container)file|(docker|container)file\.(?!.*ignore$|md$|py$).+")
_COMPOSE = re.compile(r"(docker-)?compose([.-][\w.-]+)?\.ya?ml")
_CHOICES = {"network_mode": ("public", "no-network", "allowlist"), "environment_mode": ("shared", "separate")}
Service = tuple[str, str, dict[str, Any]]  # its file, its name and its settings


class Layout:
    def __init__(self, target: Target, without: frozenset[str] = frozenset()) -> None:
        self.kind, self.is_task = target.kind, target.kind != "repository"
        self.files = Files(target.root, without)
        harbor = self.kind == "harbor"
        self.settings_path = (
            "task.toml" if harbor else "task.yml" if "task.yml" in self.files else "task.yaml"
        )
        self.context = "environment" if harbor else ""

    @cached_property
    def settings(self) -> dict[str, Any] | None:
        """None where they cannot be read, so that no rule takes a default for granted."""
        if self.is_task and self.settings_path not in self.files:
            self.files.complain(self.settings_path, "is missing")
        found = document(self.files, self.settings_path) if self.is_task else None
        for section in ("agent", "verifier", "environment"):
            for key, allowed in _CHOICES.items():
                if (table(found, section) or {}).get(key, allowed[0]) not in allowed:
                    self.files.complain(
                        self.settings_path, f"has a `{key}` that is none of {', '.join(allowed)}"
                    )
        return found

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
