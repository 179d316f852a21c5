"""Git-ignored files that the tests import, such as `_version.py`, compiled extensions and egg-info."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path

from ohx.core.environment import NATIVE
from ohx.core.errors import SetupError, Untrusted
from ohx.core.paths import name, parent, relative

MAX_BYTES = 256 * 1024 * 1024
_CODE = (".py", *NATIVE)
_NEVER = re.compile(r"\..*|__pycache__|node_modules|conftest\.py|test_.*\.py|.*_test\.py|.*\.py[co]")
_LITERAL = re.compile(rb"'[^'\\\n]*'|\"[^\"\\\n]*\"|\b\d+\b|\bNone\b")
Lister = Callable[[str, Callable[[str], bool]], list[str]]


def find_generated(
    top: Path, roots: Iterable[str], own_names: Collection[str], ignored: Lister
) -> dict[str, bytes]:
    """Everything that a baseline run might need. `used` narrows it down afterwards."""
    found: dict[str, bytes] = {}
    total = 0
    for root in (root for root in roots if (top / root).is_dir()):

        def skip(folder: str, root: str = root) -> bool:
            first = relative(folder, root).partition("/")[0]
            if _NEVER.fullmatch(name(folder)) or (top / folder / "pyvenv.cfg").exists():
                return True
            package = (top / root / first / "__init__.py").exists()
            return not (first in own_names or package or first.endswith(".egg-info"))

        for path in ignored(root, skip):
            file = top / path
            wanted = parent(path) != root or path.endswith(_CODE)
            if path in found or not wanted or _NEVER.fullmatch(name(path)) or file.is_symlink():
                continue
            if file.is_file() and (size := file.stat().st_size) + total <= MAX_BYTES:
                found[path], total = file.read_bytes(), total + size
            elif path.endswith(_CODE):
                raise SetupError(
                    "generated-too-large",
                    f"With {path}, the git-ignored modules of the project pass {MAX_BYTES >> 20} MiB.",
                    "Delete those that the tests do not need, or make them with a `build` setting.",
                )
    return found


def used(paths: Iterable[str], roots: Collection[str], touched: Collection[str]) -> list[str]:
    """Modules of a package stay even when untouched, since a child process may import them."""
    return [
        path
        for path in paths
        if path in touched or ".egg-info/" in path or (path.endswith(_CODE) and parent(path) not in roots)
    ]


def confirm_generated(top: Path, locked: Mapping[str, Callable[[], bytes]], tracked: Collection[str]) -> None:
    """Runs use the signed copies, so an absent file is fine. A different one means that they are out of date."""
    changed = []
    for path, read in locked.items():
        file = top / path
        if path.endswith(_CODE) and path not in tracked and file.is_file():
            too_large = file.stat().st_size > MAX_BYTES
            if too_large or _without_literals(path, file.read_bytes()) != _without_literals(path, read()):
                changed.append(path)
    if changed:
        raise Untrusted(
            "environment-changed",
            f"Git-ignored files that the tests import changed after locking: {', '.join(changed[:8])}.",
            "If the owner rebuilt them, `ohx accept` locks the new ones. "
            "With a `build` command in ohx.toml they are rebuilt for every run instead.",
        )


def _without_literals(path: str, content: bytes) -> bytes:
    """A version file is rewritten at each install, with other literals."""
    if "version" not in name(path):
        return content
    return re.sub(rb"\?(, \?)+", b"?", _LITERAL.sub(b"?", content))
