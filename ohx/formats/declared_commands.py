"""The commands that a project's files declare: those of tox, of CI, and of its usual tasks. Nothing is run."""

import contextlib
import re
from collections.abc import Collection, Iterator
from typing import Any

from msgspec.structs import replace

from ohx.core.frameworks import TOP
from ohx.core.paths import join, name, parent
from ohx.formats import tasks, tox
from ohx.formats.settings import Reader
from ohx.formats.shell.steps import Step, read_steps
from ohx.formats.text import Unreadable, decode
from ohx.formats.values import listed, mapping
from ohx.formats.yaml_text import parse_yaml

_TASK_FILES = ("noxfile.py", "GNUmakefile", "makefile", "Makefile", "justfile", "Justfile")
_TEST_TASKS = ("test", "tests", "check")
_GITLAB = ".gitlab-ci.yml"


def may_declare_commands(path: str) -> bool:
    return name(path) in (*tox.NAMES, *_TASK_FILES) or _is_pipeline(path) or path.endswith(".sh")


def _is_pipeline(path: str) -> bool:
    return path == _GITLAB or (parent(path) == ".github/workflows" and path.endswith((".yml", ".yaml")))


def tox_steps(read: Reader, folder: str, python: str) -> list[list[Step]]:
    """The steps of each environment. Those that tox runs by default come first, and of them those for this Python."""
    for path in (join(folder, file) for file in tox.NAMES):
        with contextlib.suppress(Unreadable):
            if (content := read(path)) and (found := tox.parse_tox(path, content)):
                major, minor = python.split(".")[:2]
                ours = {f"py{major}{minor}", f"py{major}.{minor}", f"{major}.{minor}"}
                names = sorted(found.default, key=lambda env: ours.isdisjoint(env.split("-"))) or found.names
                return [_tox_environment(found, env, read) for env in names]
    return []


def missing_tox_files(read: Reader, folder: str, python: str) -> set[str]:
    """The files that `setenv` names with `file|`, and that `read` does not have."""
    asked: set[str] = set()

    def noting(path: str) -> bytes | None:
        asked.add(path)
        return read(path)

    tox_steps(noting, folder, python)
    return {path for path in asked if name(path) not in tox.NAMES and read(path) is None}


def _tox_environment(found: tox.Tox, env: str, read: Reader) -> list[Step]:
    variables, folder = found.variables(env, read), found.folder(env)
    return [replace(step, env=variables, folder=folder) for step in found.steps(env)]


def other_steps(read: Reader, files: Collection[str], folder: str) -> Iterator[list[Step]]:
    """The steps of CI, and then those of the tasks for testing. Each is followed into the shell scripts that it calls."""
    pipelines = sorted(filter(_is_pipeline, files))
    for paths in (pipelines, [path for file in _TASK_FILES if (path := join(folder, file)) in files]):
        steps: list[Step] = []
        for path in paths:
            with contextlib.suppress(Unreadable):
                for step in _steps_in(path, read(path) or b""):
                    steps += [step, *_called_script(step, read, files)]
        yield steps


def _steps_in(path: str, content: bytes) -> Iterator[Step]:
    if path == _GITLAB:
        document = parse_yaml(path, content)
        for job in map(mapping, document.values()):
            script = "\n".join(map(str, (*listed(job.get("before_script")), *listed(job.get("script")))))
            yield from _script(script, path, _variables("variables", document, job), "")
    elif _is_pipeline(path):
        workflow = parse_yaml(path, content)
        for job in map(mapping, mapping(workflow.get("jobs")).values()):
            defaults = [mapping(mapping(part.get("defaults")).get("run")) for part in (workflow, job)]
            for step in map(mapping, listed(job.get("steps"))):
                folder = str((defaults[0] | defaults[1] | step).get("working-directory", ""))
                yield from _script(
                    str(step.get("run", "")), path, _variables("env", workflow, job, step), folder
                )
    else:
        known = (tasks.sessions if path.endswith(".py") else tasks.recipes)(path, content)
        outer = Step(path=path, folder=parent(path))
        yield from (step.within(outer) for task in _TEST_TASKS for step in known.steps(task))


def _variables(key: str, *parts: dict[str, Any]) -> dict[str, str]:
    found = {variable: str(value) for part in parts for variable, value in mapping(part.get(key)).items()}
    workspace = re.compile(r"\$\{\{ *github\.workspace *\}\}|\$\{?CI_PROJECT_DIR\}?")
    return {variable: _without_expressions(workspace.sub(TOP, value)) for variable, value in found.items()}


def _without_expressions(text: str) -> str:
    return re.sub(r"(?s)\$\{\{.{0,500}?\}\}", tasks.UNKNOWN, text)


def _script(text: str, path: str, variables: dict[str, str], folder: str) -> list[Step]:
    # Parsing shell is slow, and most steps are about something else.
    if "test" not in text and ".sh" not in text:
        return []
    steps = read_steps(_without_expressions(text), path, "-e", variables)
    return [step.within(Step(env=variables, folder=folder)) for step in steps]


def _called_script(step: Step, read: Reader, files: Collection[str]) -> list[Step]:
    paths = (join(step.folder, word) for word in step.words[:2] if word.endswith(".sh"))
    path = next((path for path in paths if path in files), None)
    if path is None:
        return []
    return _script(decode(path, read(path) or b""), path, step.env, step.folder)
