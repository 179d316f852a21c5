"""Find the settings of a tool that are in force, before and after a change."""

from collections.abc import Callable, Iterable, Iterator

from ohx.checks.settings.common import Found, Loosening, argument_files, touched
from ohx.core.paths import is_below, parent
from ohx.formats import checkers, pytest_config
from ohx.formats.settings import Reader
from ohx.formats.text import Unreadable
from ohx.formats.values import number, words
from ohx.suites.pytest.change import PythonChange

Compare = Callable[[PythonChange, str, Found, Found], Iterable[Loosening]]  # It is also given the folder.


def _find(change: PythonChange, read: Reader, tool: str, folder: str) -> Found:
    if tool != "pytest":
        return checkers.find(read, tool, folder) if tool in checkers.FILES else (None, {})
    terms = change.contract.terms
    path, options = pytest_config.find(read, folder, terms.environment.pytest_version)
    written = words(options.get("addopts"))
    arguments = pytest_config.with_argument_files(written, read, terms.layout.folder)
    return path, options if arguments == written else options | {"addopts": arguments}


def settings_of(change: PythonChange, read: Reader, tool: str) -> Found:
    """Unreadable settings are empty here, since the tool's own rule reports them."""
    try:
        return _find(change, read, tool, change.contract.terms.layout.folder)
    except Unreadable:
        return None, {}


def _extended_files(change: PythonChange, tool: str) -> list[str]:
    """Changed files from which the tool's settings inherit."""
    edited = [path for path in change.paths if path.endswith((".toml", ".json"))]
    seen = set()

    def read(path: str) -> bytes | None:
        seen.add(path)
        return change.before(path)

    if edited:
        settings_of(change, read, tool)
    return [path for path in edited if path in seen]


def settings_losses(
    change: PythonChange, tool: str, compare: Compare, governed: Iterable[str] = ()
) -> list[tuple[str, Loosening]]:
    """Return each loss with the file to blame. Nested settings count if a `governed` file lies below them."""
    top = change.contract.terms.layout.folder
    paths = touched(change, pytest_config.NAMES if tool == "pytest" else checkers.FILES[tool])
    nested = {parent(path) for path in paths if is_below(path, top)}
    if tool == "pytest":
        paths += argument_files(change)
    elif tool in ("ruff", "pyright"):
        paths += _extended_files(change, tool)
    if not paths:
        return []
    folders = {top} | {folder for file in governed for folder in nested if is_below(file, folder)}
    found = (pair for folder in sorted(folders) for pair in _losses_in(change, tool, compare, folder, paths))
    return list(dict.fromkeys(found))


def _losses_in(
    change: PythonChange, tool: str, compare: Compare, folder: str, paths: list[str]
) -> Iterator[tuple[str, Loosening]]:
    try:
        old = _find(change, change.before, tool, folder)
    except Unreadable:
        old = None  # Mending the file is free.
    try:
        new = _find(change, change.after, tool, folder)
    except Unreadable as error:
        if error.path in change.paths or (old and old[1]):
            yield error.path if error.path in change.paths else paths[0], Loosening(error.cause)
        return
    if old and old != new:
        blamed = next((path for path in (new[0], old[0]) if path in paths), None) or new[0] or paths[0]
        yield from ((blamed, loss) for loss in compare(change, folder, old, new))


def coverage_floors(change: PythonChange) -> tuple[float, float]:
    old, new = (settings_of(change, read, "coverage")[1] for read in (change.before, change.after))
    return number(old.get("fail_under")), number(new.get("fail_under"))
