"""What a Harbor or Terminal-Bench task says about how it is run."""

import posixpath
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from ohx.audit.model import Target
from ohx.audit.running import disk
from ohx.audit.running.dockerfile import expand
from ohx.audit.running.results import NotRun
from ohx.core.errors import SetupError
from ohx.formats.text import parse_toml, table
from ohx.formats.yaml_text import parse_yaml

_COMPOSE = ("docker-compose.yaml", "docker-compose.yml")


class Task(Struct, frozen=True, kw_only=True):
    """Relative paths are from `root`."""

    root: Path
    harbor: bool
    instruction: str
    context: str  # of the agent's image
    solution: str  # the script
    verifier: str  # likewise
    verifier_context: str | None = None  # where the verifier has an environment of its own
    artifacts: tuple["Artifact", ...] = ()
    prebuilt: bool = False
    user: str | None = None
    workdir: str | None = None
    variables: Mapping[str, str] = {}
    solution_variables: Mapping[str, str] = {}
    verifier_variables: Mapping[str, str] = {}
    agent_seconds: float = 600
    verifier_seconds: float = 600

    def solution_files(self) -> list[str]:
        return list(disk.files_in(self.root, "solution")) if self.harbor else [self.solution]


class Artifact(Struct, frozen=True):
    source: str
    exclude: tuple[str, ...] = ()


class _Section(Struct, frozen=True):
    timeout_sec: float | None = None
    user: str | int | None = None
    env: dict[str, str] = {}
    workdir: str | None = None
    docker_image: str | None = None
    environment_mode: str | None = None
    environment: dict[str, Any] | None = None


class _Harbor(Struct, frozen=True):
    agent: _Section = field(default_factory=_Section)
    verifier: _Section = field(default_factory=_Section)
    environment: _Section = field(default_factory=_Section)
    solution: _Section = field(default_factory=_Section)
    artifacts: tuple[str | Artifact, ...] = ()
    steps: tuple[Any, ...] = ()


def read_task(target: Target) -> Task:
    root = target.root.resolve()
    task = _harbor(root) if target.kind == "harbor" else _terminal_bench(root)
    _required(root, task.verifier)
    if disk.read(root, task.solution) is None:
        raise NotRun(f"There is no {task.solution}, so nothing shows that the task can be passed here.")
    return task


def _harbor(root: Path) -> Task:
    try:
        said = msgspec.convert(parse_toml("task.toml", _required(root, "task.toml")), _Harbor, strict=False)
    except msgspec.ValidationError as error:
        raise NotRun(f"task.toml cannot be read: {error}.") from error
    if said.steps:
        raise NotRun("The task has several steps, and ohx runs only tasks of one.")
    _services(root, "environment")
    verifier, context = said.verifier, None
    mode = verifier.environment_mode or ("shared" if verifier.environment is None else "separate")
    if mode == "separate":
        if (verifier.environment or {}).get("docker_image"):
            raise NotRun("The verifier and its tests are in a prebuilt image, which needs Docker.")
        _services(root, "tests")
        context = "environment" if disk.read(root, "tests/Dockerfile") is None else "tests"
    return Task(
        root=root,
        harbor=True,
        instruction=(disk.read(root, "instruction.md") or b"").decode(errors="replace"),
        context="environment",
        solution="solution/solve.sh",
        verifier="tests/test.sh",
        verifier_context=context,
        artifacts=tuple(Artifact(each) if isinstance(each, str) else each for each in said.artifacts),
        prebuilt=said.environment.docker_image is not None,
        user=None if said.agent.user is None else str(said.agent.user),
        workdir=said.environment.workdir,
        variables=_without_the_host(said.environment.env),
        solution_variables=_without_the_host(said.solution.env),
        verifier_variables=_without_the_host(verifier.env),
        agent_seconds=min(said.agent.timeout_sec or 600, 600),
        verifier_seconds=min(verifier.timeout_sec or 600, 600),
    )


def _terminal_bench(root: Path) -> Task:
    said = _yaml("task.yaml", _required(root, "task.yaml"))
    if (parser := said.get("parser_name") or "pytest") != "pytest":
        raise NotRun(f"The task's results are read by the parser {parser}, and ohx knows only pytest's.")
    if disk.read(root, "solution.sh") is None and disk.read(root, "solution.yaml") is not None:
        raise NotRun("The solution is solution.yaml: keystrokes for a terminal, which ohx does not replay.")
    _services(root, "")
    return Task(
        root=root,
        harbor=False,
        instruction=str(said.get("instruction", "")),
        context="",
        solution="solution.sh",
        verifier="run-tests.sh",
        variables={"TEST_DIR": "/tests"},
    )


def _required(root: Path, path: str) -> bytes:
    content = disk.read(root, path)
    if content is None:
        raise NotRun(f"{path} is missing, or is not a plain file of at most {disk.MOST_BYTES >> 20} MiB.")
    return content


def _services(root: Path, folder: str) -> None:
    for path in (posixpath.join(folder, name) for name in _COMPOSE):
        services = table(_yaml(path, disk.read(root, path) or b""), "services") or {}
        if others := sorted(services.keys() - {"main", "client"}):
            raise NotRun(f"{path} starts other containers ({', '.join(others)}), which needs Docker.")


def _without_the_host(variables: Mapping[str, str]) -> dict[str, str]:
    """Harbor fills in `${NAME}` from the caller's variables. The target gets none of those."""
    return {name: expand(value, {}) if value.startswith("${") else value for name, value in variables.items()}


def _yaml(path: str, content: bytes) -> Any:
    try:
        return parse_yaml(path, content)
    except SetupError:
        # The parser's message quotes the line, which may hold a credential.
        raise NotRun(f"{path} cannot be read as YAML.") from None
