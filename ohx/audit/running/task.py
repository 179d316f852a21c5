"""What a Harbor or Terminal-Bench task says about how it is run."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from ohx.audit.layout import is_uploaded
from ohx.audit.model import AuditTarget
from ohx.audit.running import disk
from ohx.audit.running.results import NotRun
from ohx.core.errors import SetupError
from ohx.core.paths import join
from ohx.formats.dockerfile import expand
from ohx.formats.text import decode, parse_toml, table
from ohx.formats.yaml_text import parse_yaml

_MOST_SECONDS = 600


class HandedOver(Struct, frozen=True):
    """One of Harbor's `artifacts`, which a separate verifier gets from the agent's container."""

    source: str
    exclude: tuple[str, ...] = ()


class Collector(Struct, frozen=True):
    """One of Harbor's `[[verifier.collect]]` commands, which run in the agent's container once it has ended."""

    command: str
    timeout_sec: float = 60


class HarborSection(Struct, frozen=True):
    timeout_sec: float | None = None
    user: str | int | None = None
    env: dict[str, str] = {}
    workdir: str | None = None
    docker_image: str | None = None
    environment_mode: str | None = None
    environment: dict[str, Any] | None = None
    collect: tuple[Collector, ...] = ()

    @property
    def seconds(self) -> float:
        return min(self.timeout_sec or _MOST_SECONDS, _MOST_SECONDS)

    @property
    def variables(self) -> dict[str, str]:
        """Harbor fills in `${NAME}` from the caller's variables. The target gets none of those."""
        return {
            name: expand(value, {}) if value.startswith("${") else value for name, value in self.env.items()
        }


class HarborSettings(Struct, frozen=True):
    agent: HarborSection = HarborSection()
    verifier: HarborSection = HarborSection()
    environment: HarborSection = HarborSection()
    solution: HarborSection = HarborSection()
    artifacts: tuple[str | HandedOver, ...] = ()
    steps: tuple[Any, ...] = ()


class RunnableTask:
    """A task of either kind, in Harbor's terms. Its paths are from `root`. Making one refuses what cannot run here."""

    def __init__(self, target: AuditTarget) -> None:
        self.root, self.harbor = target.root.resolve(), target.kind == "harbor"
        self.context = "environment" if self.harbor else ""  # of the agent's image
        self.solution = "solution/solve.sh" if self.harbor else "solution.sh"
        self.verifier = "tests/test.sh" if self.harbor else "run-tests.sh"
        self.verifier_context: str | None = None  # where the verifier has an environment of its own
        self.settings, self.instruction = self._harbor() if self.harbor else self._terminal_bench()
        self.artifacts = [
            HandedOver(each) if isinstance(each, str) else each for each in self.settings.artifacts
        ]
        present = {f"environment/{name}" for name in _names_in(disk.at(self.root, "environment"))}
        self.uploads = self.harbor and is_uploaded(self.settings.environment.docker_image, present)
        self._refuse_services(self.context)
        self._required(self.verifier)
        if disk.read(self.root, self.solution) is None:
            raise NotRun(f"There is no {self.solution}, so nothing shows that the task can be passed here.")

    def _harbor(self) -> tuple[HarborSettings, str]:
        document = parse_toml("task.toml", self._required("task.toml"))
        try:
            settings = msgspec.convert(document, HarborSettings, strict=False)
        except msgspec.ValidationError as error:
            raise NotRun(f"task.toml cannot be read: {error}.") from error
        if settings.steps:
            raise NotRun("The task has several steps, and ohx runs only tasks of one.")
        own = settings.verifier.environment
        if (settings.verifier.environment_mode or ("shared" if own is None else "separate")) == "separate":
            if own and own.get("docker_image"):
                raise NotRun("The verifier and its tests are in a prebuilt image, which needs Docker.")
            self._refuse_services("tests")
            self.verifier_context = (
                "environment" if disk.read(self.root, "tests/Dockerfile") is None else "tests"
            )
        return settings, decode("instruction.md", disk.content(self.root, "instruction.md"))

    def _terminal_bench(self) -> tuple[HarborSettings, str]:
        document = _yaml("task.yaml", self._required("task.yaml"))
        if (parser := document.get("parser_name") or "pytest") != "pytest":
            raise NotRun(f"The task's results are read by the parser {parser}, and ohx knows only pytest's.")
        if disk.read(self.root, self.solution) is None and disk.read(self.root, "solution.yaml") is not None:
            raise NotRun(
                "The solution is solution.yaml: keystrokes for a terminal, which ohx does not replay."
            )
        settings = HarborSettings(environment=HarborSection(env={"TEST_DIR": "/tests"}))
        return settings, str(document.get("instruction", ""))

    def _required(self, path: str) -> bytes:
        if (content := disk.read(self.root, path)) is None:
            raise NotRun(f"{path} is missing, or is not a plain file of at most {disk.MOST_BYTES >> 20} MiB.")
        return content

    def _refuse_services(self, folder: str) -> None:
        for path in (join(folder, "docker-compose.yaml"), join(folder, "docker-compose.yml")):
            services = table(_yaml(path, disk.content(self.root, path)), "services") or {}
            if others := sorted(services.keys() - {"main", "client"}):
                raise NotRun(f"{path} starts other containers ({', '.join(others)}), which needs Docker.")


def _names_in(folder: Path) -> list[str]:
    return [child.name for child in folder.iterdir()] if disk.is_folder(folder) else []


def _yaml(path: str, content: bytes) -> dict[str, Any]:
    try:
        return parse_yaml(path, content)
    except SetupError:
        # The parser's message quotes the line, which may hold a credential.
        raise NotRun(f"{path} cannot be read as YAML.") from None
