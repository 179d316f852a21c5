"""At locking: explain why the tests lack the variables of a file that tox reads and git does not track."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from ohx.core.hints import Hint, Setting
from ohx.core.paths import join
from ohx.formats.declared_commands import missing_tox_files
from ohx.suites.suite import Locking

_ASSIGNED = re.compile(r"(?m)^\s*([A-Za-z_]\w*)\s*=", re.ASCII)


def untracked_variable_files(locking: Locking, top: Path) -> Iterator[Hint]:
    project, python = locking.layout.folder, locking.environment.python_version
    folders = {project, *(join(project, suite.folder) for suite in locking.settings.suites.values())}
    paths = {p for folder in folders for p in missing_tox_files(locking.read_if_tracked, folder, python)}
    for path in sorted(paths):
        names = [*locking.settings.pass_env, *_names_in(top, path, locking)]
        if set(names) != set(locking.settings.pass_env):
            yield Hint(
                f"tox takes variables from {path}, which git does not track, so the tests did not get them, "
                "and `lend` does not set them. Commit it if it is no secret. Otherwise export them, and the "
                f"owner sets `pass_env = {json.dumps(list(dict.fromkeys(names)))}` in ohx.toml.",
                Setting("pass_env", tuple(dict.fromkeys(names))),
            )


def _names_in(top: Path, path: str, locking: Locking) -> list[str]:
    """The contract keeps this advice, so it holds only words that the tracked code has too."""
    try:
        file = (top / path).resolve()
        is_readable = file.is_relative_to(top.resolve()) and file.is_file()
        text = file.read_text(encoding="utf-8", errors="replace") if is_readable else ""
    except (OSError, ValueError, RuntimeError):
        return []
    if not (names := _ASSIGNED.findall(text)):
        return []
    code = (locking.read(each) for each in locking.tracked if each.endswith(".py"))
    words = {word for content in code for word in re.findall(rb"\w+", content)}
    return [name for name in names if name.encode() in words] or ["NAME"]
