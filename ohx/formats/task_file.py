"""A task as a TOML file."""

import re

import msgspec

from ohx.core.errors import SetupError
from ohx.core.tasks import TaskFile
from ohx.formats.settings import nearest
from ohx.formats.text import parse_toml

_PATHS = {
    "acceptance": "Test files, folders or path::test that must pass. Everyone may see them.",
    "hidden": "Folders of tests that only the store keeps.",
    "cases": "Files of black-box cases, JSON Lines or TOML.",
    "replaces": "Locked test files or path::test that need no longer pass as they were locked.",
}


def read_task_file(path: str, content: bytes) -> TaskFile:
    values = parse_toml(path, content)
    for key, value in values.items():
        if key not in TaskFile.__struct_fields__:
            remedy = f"The nearest valid key is `{nearest(key, TaskFile.__struct_fields__)}`."
            raise SetupError("task-broken", f"{path} has the unknown key `{key}`.", remedy)
        if key in _PATHS and isinstance(value, str):
            values[key] = [value]
    try:
        return checked(msgspec.convert(values, TaskFile))
    except msgspec.ValidationError as error:
        cause = str(error).replace("`$.", "`")
        raise SetupError("task-broken", f"{path}: {cause}.", f"Mend {path} and try again.") from error


def checked(task: TaskFile) -> TaskFile:
    if not task.title.strip():
        raise SetupError("task-broken", "The task has no title.", "Give it one.")
    if task.id is not None and not re.fullmatch(r"\w[\w.-]{0,63}", task.id):
        raise SetupError("task-broken", f"`{task.id}` cannot be an id.", "Use letters, digits and hyphens.")
    paths = (*task.acceptance, *task.hidden, *task.cases)
    if not paths:
        remedy = "Name acceptance tests, hidden tests or cases."
        raise SetupError("task-broken", "Nothing says when this task is done.", remedy)
    if any(not path or "\0" in path for path in (*paths, *task.replaces)):
        raise SetupError("task-broken", "The task names an empty or impossible path.", "Correct it.")
    if task.hold_back < 0:
        raise SetupError("task-broken", "The number of cases to hold back is negative.", "Give 0 or more.")
    if task.hold_back and not task.cases:
        raise SetupError("task-broken", "The task has no cases to hold back.", "Name a file of cases.")
    return msgspec.structs.replace(task, title=task.title.strip(), summary=task.summary.strip())


def render_task_file(task: TaskFile) -> str:
    import tomlkit

    document = tomlkit.document()
    document.add(tomlkit.comment("A task. Edit it, then sign it with `ohx contract accept FILE`."))
    document.add(tomlkit.comment("Paths are absolute, or relative to the project's folder."))
    if task.id:
        document.add("id", task.id)
    document.add("title", task.title)
    document.add("summary", task.summary)
    for key, meaning in _PATHS.items():
        document.add(tomlkit.nl()).add(tomlkit.comment(meaning)).add(key, list(getattr(task, key)))
    meaning = "How many of the cases to keep from the author. Their files must lie outside the repository."
    document.add(tomlkit.nl()).add(tomlkit.comment(meaning)).add("hold_back", task.hold_back)
    meaning = "Whether the work may single out the tested inputs, as a list of exceptions does."
    document.add(tomlkit.nl()).add(tomlkit.comment(meaning)).add("special_cases", task.special_cases)
    if task.branch:
        meaning = "The task holds only for the descendants of this branch's commit."
        document.add(tomlkit.nl()).add(tomlkit.comment(meaning)).add("branch", task.branch)
    if task.hidden_digest:
        meaning = "Pins the hidden tests for `ohx gate`. After editing them, write this file again."
        document.add(tomlkit.nl()).add(tomlkit.comment(meaning)).add("hidden_digest", task.hidden_digest)
    return tomlkit.dumps(document)
