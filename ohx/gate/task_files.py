"""Gather the tests and cases that an owner names for a task."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from ohx.core.errors import SetupError
from ohx.core.paths import ancestors, has_python, join, matches, name, parent
from ohx.core.tasks import Case, Cases, TaskFile, TaskTests
from ohx.formats.cases import read_cases
from ohx.formats.python import parse
from ohx.gate.task_runs import git_id
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.ids import spelt, split_path
from ohx.suites.pytest.own_tests import own_test_side
from ohx.suites.pytest.task_names import names_in

MAX_BYTES = 16 * 1024 * 1024
_LEFT_OUT = ("__pycache__", ".pytest_cache", ".git", ".hypothesis", ".mypy_cache", ".ruff_cache", ".venv")


def read_file(path: Path) -> bytes:
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            raise OSError(0, "it is not a file")
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SetupError(
            "task-path", f"{path} cannot be read: {error.strerror}.", "Check the path."
        ) from error
    if len(content) > MAX_BYTES:
        raise SetupError("task-path", f"{path} is larger than {MAX_BYTES >> 20} MiB.", "Leave it out.")
    return content


def inside(path: Path, top: Path) -> str | None:
    real, top = Path(os.path.realpath(path)), top.resolve()
    return join(str(real.relative_to(top))) if real.is_relative_to(top) else None


def located(top: Path, folder: str, text: str) -> Path:
    return top / folder / os.path.expanduser(split_path(text)[0])


def kept_apart(task: TaskFile) -> list[str]:
    """The task's paths that git need not have: those of its hidden tests, and any other that is absolute."""
    others = (text for text in (*task.acceptance, *task.cases) if os.path.isabs(os.path.expanduser(text)))
    return [*task.hidden, *others]


def digest_of(paths: Sequence[Path]) -> str:
    """It goes by names and contents alone, so a copy of these files and folders has the same."""
    digest = hashlib.sha256()
    for number, path in enumerate(paths):
        for file in walk(path) if os.path.isdir(path) else [""]:
            content = read_file(path / file)
            digest.update(b"%d\0%s\0%d\0%s" % (number, os.fsencode(file), len(content), content))
    return digest.hexdigest()


def pinned(task: TaskFile, top: Path, folder: str) -> TaskFile:
    """With the digest by which a gate knows the files that are kept apart."""
    paths = [located(top, folder, text) for text in kept_apart(task)]
    are_here = paths and all(map(os.path.exists, paths))
    return replace(task, hidden_digest=digest_of(paths)) if are_here else task


def gather_tests(change: PythonChange, top: Path, given: Sequence[str], hidden: bool) -> TaskTests:
    """`change` is the working tree. The functions are those that syntax shows; a run may correct them."""
    layout = change.contract.terms.layout
    files = {} if hidden else dict(_supporting(change))
    functions: dict[str, int] = {}
    whole: list[str] = []
    placed: dict[str, bytes] = {}
    for text in given:
        source, wanted = located(top, layout.folder, text), split_path(text)[1]
        found = _as_placed(change, top, source, hidden)
        if clash := next(
            (path for path in found if placed.setdefault(path, found[path]) != found[path]), None
        ):
            cause = f"{text} and an earlier path each have a different {name(clash)}."
            raise SetupError("task-path", cause, "Rename one, or name one folder that holds both.")
        is_folder = os.path.isdir(source)
        modules = [
            path
            for path in found
            if path.endswith(".py")
            and (matches(name(path), "", layout.test_patterns) if is_folder else name(path) == source.name)
        ]
        named = [
            spelt(path, test)
            for path in modules
            for test in _test_names(path, found[path])
            if not wanted or spelt(test, "").startswith(spelt(wanted, ""))
        ]
        if not named and not has_python(found):
            cause = f"{text} holds no test in Python, and the contract has no suite of another runner."
            remedy = (
                "Lock that suite first, with `ohx accept`, or give the task black-box cases with --cases."
            )
            raise SetupError("task-no-tests", cause, remedy)
        if not named:
            remedy = "Name a file of pytest tests, a folder of them, or path::test without a [case]."
            raise SetupError("task-no-tests", f"{text} holds no test.", remedy)
        files |= found
        functions |= dict.fromkeys(named, 1)
        whole += [] if wanted else modules
    if sum(map(len, files.values())) > MAX_BYTES:
        raise SetupError("task-path", f"These tests exceed {MAX_BYTES >> 20} MiB.", "Leave out large files.")
    return TaskTests(
        {path: content.decode("latin-1") for path, content in files.items()},
        functions,
        whole=tuple(dict.fromkeys(whole)),
        given=tuple(given) if hidden else (),
    )


def _as_placed(change: PythonChange, top: Path, source: Path, hidden: bool) -> dict[str, bytes]:
    """The files of one path, by where they lie in a run."""
    is_folder = os.path.isdir(source)
    base, paths = (source, list(walk(source))) if is_folder else (source.parent, [source.name])
    place = None if hidden else inside(base, top)
    if place is None:
        found = {path: read_file(base / path) for path in paths}
        place = _place_for(change, found, hidden)
        return {join(place, path): content for path, content in found.items()}
    paths = [join(place, path) for path in paths]
    paths = _without_source(change, paths) if is_folder else paths
    above = (join(folder, "conftest.py") for folder in ancestors(place))
    found = {path: content for path in above if path in change.paths and (content := change.after(path))}
    return found | {path: read_file(top / path) for path in paths}


def _without_source(change: PythonChange, paths: Sequence[str]) -> list[str]:
    """A signed copy of the source would be tested in place of the change's."""
    layout = change.contract.terms.layout
    tests = {p for p in paths if change.is_test_side(p) or matches(name(p), "", layout.test_patterns)}
    mixed = any(path.endswith(".py") and path in change.base_files for path in set(paths) - tests)
    return [path for path in paths if path in tests or not (mixed or change.is_named_source(path))]


def gather_cases(top: Path, folder: str, given: Sequence[str]) -> Cases:
    cases: list[Case] = []
    ids: list[str] = []
    paths: list[str] = []
    for text in given:
        content = read_file(source := top / folder / os.path.expanduser(text))
        cases += read_cases(text, content)
        ids += [git_id(content), git_id(content.replace(b"\r\n", b"\n"))]
        paths += filter(None, [inside(source, top)])
    seen = Counter[str]()
    for position, case in enumerate(cases):
        # Reports and the log tell cases apart by name.
        seen[case.name] += 1
        if seen[case.name] > 1:
            cases[position] = replace(case, name=f"{case.name} #{seen[case.name]}")
    return Cases(tuple(cases), tuple(dict.fromkeys(ids)), tuple(paths))


def _supporting(change: PythonChange) -> Iterator[tuple[str, bytes]]:
    """Fixtures, helpers and data that were written since locking."""
    patterns, test_side = change.contract.terms.layout.test_patterns, set(own_test_side(change))
    for path in change.paths:
        serves = path in test_side and not matches(name(path), "", patterns)
        if serves and (content := change.after(path)) is not None:
            yield path, content


def _place_for(change: PythonChange, files: dict[str, bytes], hidden: bool) -> str:
    """Beside most of the locked tests, so that the project's fixtures apply."""
    locked = change.baseline.locked
    folders = Counter(parent(test.file) for test in change.baseline.results if test.file in locked)
    # At the commit that added a claimed task, other files may have held the tests.
    patterns = change.contract.terms.layout.test_patterns
    folders = folders or Counter(parent(path) for path in sorted(locked) if matches(name(path), "", patterns))
    folder = folders.most_common(1)[0][0] if folders else change.contract.terms.layout.folder
    if join(folder, "__init__.py") in change.base_files and not files.get("__init__.py", b"").strip():
        files.pop("__init__.py", None)
    # In a run of its own, a hidden test module may take a locked one's place.
    free = change.contract.terms.layout.test_patterns if hidden else ()
    taken = (path for path in files if join(folder, path) in change.base_files)
    if "conftest.py" not in files and all(matches(name(path), "", free) for path in taken):
        return folder
    # A package, so that its conftest and modules do not take the names of the project's.
    files.setdefault("__init__.py", b"")
    return join(folder, "ohx_task")


def walk(top: Path) -> Iterator[str]:
    for current, folders, names in os.walk(top):
        folders[:] = sorted(folder for folder in folders if folder not in _LEFT_OUT)
        yield from (os.path.relpath(os.path.join(current, file), top) for file in sorted(names))


def _test_names(path: str, content: bytes) -> list[str]:
    module = parse(content)
    if module is None:
        raise SetupError("task-no-tests", f"{name(path)} is not valid Python.", "Mend it, and try again.")
    return names_in(module)
