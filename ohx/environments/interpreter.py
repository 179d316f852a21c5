"""Choose an interpreter, and find what it needs, without running it."""

import os
import sys
from collections.abc import Collection
from pathlib import Path

from msgspec import Struct

from ohx.core.errors import SetupError
from ohx.core.settings import Settings
from ohx.environments.cache import cached

_MAX_LINKS = 16


class Interpreter(Struct, frozen=True):
    python: Path
    origin: str


def named_interpreter(settings: Settings, project: Path, top: Path) -> Path | None:
    if not settings.python:
        return None
    python = Path(os.path.normpath(project / os.path.expanduser(settings.python)))
    python = python / "bin" / "python" if python.is_dir() else python
    if not python.is_file():
        raise SetupError(
            "python-missing",
            f"The settings name the interpreter {python}, which does not exist.",
            "Set `python` to the path of the interpreter that runs your tests.",
        )
    # uv runs the interpreter that it is given, outside the sandbox.
    if settings.environment == "uv" and python.is_relative_to(top):
        raise SetupError(
            "settings-bad-value",
            f'With environment = "uv", `python` cannot lie in the repository, as {python} does.',
            "Name an installed interpreter, or leave `python` out.",
        )
    return python


def chosen_interpreter(
    settings: Settings, project: Path, top: Path, foreign: Collection[str] = ()
) -> Interpreter | None:
    """The one that the settings, the project's own venv or $VIRTUAL_ENV name, in that order.

    `foreign` are the files of the working tree that a candidate wrote. A venv with any of them is passed over.
    """
    if python := named_interpreter(settings, project, top):
        return Interpreter(python, "the `python` setting")
    folders = [folder for folder in (project, *project.parents) if folder.is_relative_to(top)]
    places = [(folder / name, f"the project's {name}") for folder in folders for name in (".venv", "venv")]
    if active := os.environ.get("VIRTUAL_ENV"):
        places.append((Path(active).absolute(), "$VIRTUAL_ENV"))
    for root, origin in places:
        if written_in(root, top, foreign):
            continue
        if (root / "bin" / "python").is_file():
            return Interpreter(root / "bin" / "python", origin)
        if (root / "pyvenv.cfg").is_file():
            raise SetupError(
                "python-missing",
                f"The virtual environment {root} has lost its interpreter.",
                "Create it again, and install the tests' dependencies in it.",
            )
    return None


def written_in(place: Path, top: Path, foreign: Collection[str]) -> str | None:
    """One of `foreign` that lies in `place`, or is a link on the way to it."""
    # Some file systems ignore case.
    ways = (Path(os.path.realpath(step)) / place.relative_to(step) for step in (place, *place.parents))
    spellings = {f"{way}/".casefold() for way in ways}
    for path in foreign:
        file = f"{top / path}/".casefold()
        if any(file.startswith(spelling) or spelling.startswith(file) for spelling in spellings):
            return path
    return None


def own_interpreter() -> Interpreter:
    return Interpreter(Path(sys.executable), "ohx's own interpreter")


def bare_interpreter(cache: Path) -> Interpreter:
    """For a project with no Python. It has no package, so upgrading ohx does not change it."""
    import venv

    root = cached(cache, sys.base_prefix, lambda folder: venv.create(folder, symlinks=True))
    return Interpreter(root / "bin" / "python", "ohx's own interpreter")


def root_of(python: Path) -> Path:
    """The virtual environment, or else the installation."""
    venv = python.parent.parent
    return venv if (venv / "pyvenv.cfg").is_file() else python.resolve().parent.parent


def needed_paths(python: Path) -> list[Path]:
    """What must be readable for `python` to start: its venv, its installation and the links between."""
    installation = python.resolve().parent.parent
    needed = [root_of(python), installation]
    hop = python
    for _ in range(_MAX_LINKS):
        prefix = hop.parent.parent
        if not any(hop.is_relative_to(path) for path in needed):
            needed.append(prefix if prefix.resolve() == installation else hop)
        if not hop.is_symlink():
            break
        hop = Path(os.path.normpath(hop.parent / os.readlink(hop)))
    # An installation right in the home folder must not open the rest of it.
    shared = (Path.home(), Path.home() / ".local", Path("/"))
    narrowed = [[path / "bin", path / "lib"] if path in shared else [path] for path in needed]
    return list(dict.fromkeys(path for paths in narrowed for path in paths))
