"""Paths inside a repository: relative, with `/`, and "" for the top."""

import posixpath
from collections.abc import Iterable
from fnmatch import fnmatchcase

_PYTHON_SETTINGS = ("pyproject.toml", "pytest.ini", "pytest.toml", "setup.cfg", "tox.ini")


def join(*parts: str) -> str:
    joined = posixpath.normpath(posixpath.join(*parts))
    return "" if joined == "." else joined


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def name(path: str) -> str:
    return path.rpartition("/")[2]


def ancestors(folder: str) -> list[str]:
    """`folder` itself first, the top last."""
    return [folder, *ancestors(parent(folder))] if folder else [""]


def is_below(path: str, folder: str) -> bool:
    return not folder or path == folder or path.startswith(folder + "/")


def relative(path: str, folder: str) -> str:
    return path[len(folder) + 1 :] if folder else path


def matches(path: str, folder: str, patterns: Iterable[str]) -> bool:
    """Whether a shell pattern such as pytest's `python_files`, or a folder's name, covers `path`."""
    full = (join(folder, pattern) for pattern in patterns)
    return any(fnmatchcase(path, pattern) or is_below(path, pattern) for pattern in full)


def has_python(paths: Iterable[str]) -> bool:
    return any(path.endswith((".py", ".ipynb")) or name(path) in _PYTHON_SETTINGS for path in paths)
