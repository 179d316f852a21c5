"""Which repositories and tasks lie at a path."""

import os
from pathlib import Path

from ohx.audit.model import AuditTarget
from ohx.audit.reading.files import is_test_module, walk
from ohx.core.errors import SetupError

_TERMINAL_BENCH_FILES = {"run-tests.sh", "solution.sh", "solution.yaml", "tests"}
_PROJECT_FILES = {"pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini"}


def find_targets(path: Path) -> list[AuditTarget]:
    """The tasks at or below `path`, and `path` itself as a repository if it has no task, or tests of its own."""
    try:
        root = path.resolve(strict=True)
        os.listdir(root)
    except (OSError, RuntimeError) as error:
        cause = f"{path} cannot be audited: {getattr(error, 'strerror', None) or 'it is a loop of links'}."
        remedy = "Give the folder of a repository, of a task, or of several tasks."
        raise SetupError("audit-no-folder", cause, remedy) from error
    tasks, own_tests, project = [], False, False
    unlisted: list[str] = []
    for folder, folders, files in walk(root, unlisted.append):
        names = {*folders, *files}
        project = project or (not folder and bool(names & _PROJECT_FILES))
        if task := _task(root, folder, names):
            tasks.append(task)
            folders.clear()
        else:
            own_tests = own_tests or any(map(is_test_module, files))
    repository = [AuditTarget("repository", root, "")] if not tasks or (project and own_tests) else []
    if not repository:  # Any of these may be a task, so each is a target, whose audit says what is wrong.
        tasks += [AuditTarget("repository", root / folder, folder) for folder in unlisted]
    return repository + sorted(tasks, key=lambda task: task.name)


def _task(root: Path, folder: str, names: set[str]) -> AuditTarget | None:
    # A task that has lost its settings is a broken task, not a repository.
    if "task.toml" in names or ("instruction.md" in names and "environment" in names):
        return AuditTarget("harbor", root / folder, folder)
    # Other tools have a task.yaml too.
    if names & {"task.yaml", "task.yml"} and names & _TERMINAL_BENCH_FILES:
        return AuditTarget("terminal-bench", root / folder, folder)
    return None
