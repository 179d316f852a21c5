"""Reads the templates, and writes hooks from them."""

import os
import re
import shlex
import stat
import sys
from pathlib import Path

import ohx
from ohx.core.errors import SetupError
from ohx.gate.context import Context
from ohx.git.repository import Repository
from ohx.store import disk


def template(name: str) -> str:
    return shipped_file("hooks", "hooks", name)


def shipped_file(package: str, folder: str, name: str) -> str:
    """Read a file of the checkout's `folder`, which the wheel carries as `templates` in `package`."""
    root = Path(ohx.__file__).parent
    copy = root / package / "templates"
    return ((copy if copy.is_dir() else root.parent / folder) / name).read_text(encoding="utf-8")


def fill(script: str, name: str, context: Context) -> str:
    """Full paths, since an editor, an agent and an SSH server each start hooks with variables of their own."""
    values = {"PYTHON": sys.executable, "NAME": name, "STORE": str(context.store.home)}
    return re.sub(r"@(PYTHON|NAME|STORE)@", lambda match: shlex.quote(values[match[1]]), script)


def require_ohx_outside(top: Path) -> None:
    for folder in (Path(sys.executable).parent, Path(ohx.__file__).parent):
        if folder.resolve().is_relative_to(top):
            raise SetupError(
                "ohx-inside-repository",
                f"This ohx runs from {folder}, inside the repository, where a change could replace it.",
                "Install ohx elsewhere, as with `uv tool install`, and run that one.",
            )


def exclude(git: Repository, path: Path, *, wanted: bool) -> None:
    """Otherwise locking would take in the untracked file, and then block every commit for lacking it."""
    file = (git.common_dir / "info" / "exclude").resolve()
    pattern = re.sub(r"[^\w./-]", "?", path.relative_to(git.top).as_posix())
    # Worktrees share the file, so each has an entry of its own.
    entry = os.fsencode(f"\n# ohx hook install, for {git.git_dir.name!r}\n/{pattern}\n")
    text = disk.read(file) or b""
    if (entry in text) != wanted:
        mode = stat.S_IMODE(file.stat().st_mode) if file.exists() else 0o644
        replace_file(file, text + entry if wanted else text.replace(entry, b""), mode)


def replace_file(path: Path, content: bytes, mode: int, *, keep_as: Path | None = None) -> None:
    """Whole or not at all, and never through a link. Git ignores a hook until it has its mode.

    The file that is there moves to `keep_as`, but only once the new one has found room.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = disk.scratch_name(path.parent)
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)
        draft.chmod(mode)
        if keep_as is not None:
            path.replace(keep_as)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
