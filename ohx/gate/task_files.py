"""Gather the tests and cases that an owner names for a task."""

import ast
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from ohx.config.cases import read_cases
from ohx.gate.task_runs import git_id
from ohx.model.contract import Contract
from ohx.model.errors import SetupError
from ohx.model.paths import ancestors, join, matches, name, parent
from ohx.model.syntax import parse
from ohx.model.tasks import Case, Cases, TaskTests
from ohx.rules.change import Change

MAX_BYTES = 16 * 1024 * 1024
_LEFT_OUT = ("__pycache__", ".pytest_cache", ".git", ".hypothesis", ".mypy_cache", ".ruff_cache", ".venv")


def read_file(path: Path) -> bytes:
    try:
        if path.exists() and not path.is_file():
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
    real, top = path.resolve(), top.resolve()
    return join(str(real.relative_to(top))) if real.is_relative_to(top) else None


def gather_tests(change: Change, top: Path, given: Sequence[str], hidden: bool) -> TaskTests:
    """`change` is the working tree. The functions are those that syntax shows; a run may correct them."""
    contract, layout = change.contract, change.contract.terms.layout
    files = {} if hidden else dict(_supporting(change))
    functions: dict[str, int] = {}
    for text in given:
        spelt, _, wanted = text.partition("::")
        source = top / layout.folder / os.path.expanduser(spelt)
        found = {path: read_file(source / path) for path in _walk(source)} if source.is_dir() else {}
        base = source if source.is_dir() else source.parent
        found = found if source.is_dir() else {source.name: read_file(source)}
        place = None if hidden else inside(base, top)
        if place is None:
            place = _place_for(contract, found)
        else:
            above = (join(folder, "conftest.py") for folder in ancestors(place))
            files |= {
                path: content for path in above if path in change.paths and (content := change.after(path))
            }
        before = len(functions)
        for path, content in found.items():
            files[path := join(place, path)] = content
            if path.endswith(".py") and (
                not source.is_dir() or matches(name(path), "", layout.test_patterns)
            ):
                names = (
                    n for n in _test_names(path, content) if f"{n}::".startswith(f"{wanted}::" * bool(wanted))
                )
                functions |= {f"{path}::{test}": 1 for test in names}
        if len(functions) == before and not any(text.endswith(known) for known in functions):
            remedy = "Name a file of pytest tests, a folder of them, or path::test without a [case]."
            raise SetupError("task-no-tests", f"{text} holds no test.", remedy)
    if sum(map(len, files.values())) > MAX_BYTES:
        raise SetupError("task-path", f"These tests exceed {MAX_BYTES >> 20} MiB.", "Leave out large files.")
    return TaskTests({path: content.decode("latin-1") for path, content in files.items()}, functions)


def gather_cases(top: Path, folder: str, given: Sequence[str]) -> Cases:
    cases: list[Case] = []
    ids: list[str] = []
    paths: list[str] = []
    for text in given:
        content = read_file(source := top / folder / os.path.expanduser(text))
        cases += read_cases(text, content)
        ids += [git_id(content), git_id(content.replace(b"\r\n", b"\n"))]
        paths += filter(None, [inside(source, top)])
    return Cases(tuple(cases), tuple(dict.fromkeys(ids)), tuple(paths))


def _supporting(change: Change) -> Iterator[tuple[str, bytes]]:
    """Fixtures, helpers and data that were written since locking."""
    patterns = change.contract.terms.layout.test_patterns
    for path in change.paths:
        serves = change.contract.is_test_side(path) and not matches(name(path), "", patterns)
        if serves and (content := change.after(path)) is not None:
            yield path, content


def _place_for(contract: Contract, files: dict[str, bytes]) -> str:
    """Beside most of the locked tests, so that the project's fixtures apply."""
    locked = contract.suite.locked
    folders = Counter(parent(test.file) for test in contract.suite.baseline if test.file in locked)
    folder = folders.most_common(1)[0][0] if folders else contract.terms.layout.folder
    if not any(join(folder, path) in contract.suite.files or path == "conftest.py" for path in files):
        return folder
    # A package, so that its conftest and modules do not take the names of the project's.
    files.setdefault("__init__.py", b"")
    return join(folder, "ohx_task")


def _walk(top: Path) -> Iterator[str]:
    for current, folders, names in os.walk(top):
        folders[:] = sorted(folder for folder in folders if folder not in _LEFT_OUT)
        yield from (os.path.relpath(os.path.join(current, file), top) for file in sorted(names))


def _test_names(path: str, content: bytes) -> Iterator[str]:
    module = parse(content)
    if module is None:
        raise SetupError("task-no-tests", f"{name(path)} is not valid Python.", "Mend it, and try again.")

    def within(body: list[ast.stmt], prefix: str) -> Iterator[str]:
        for node in body:
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                if node.name.startswith("test") and not any(
                    "fixture" in ast.unparse(d) for d in node.decorator_list
                ):
                    yield prefix + node.name
            elif isinstance(node, ast.ClassDef) and (
                node.name.startswith("Test")
                or any(ast.unparse(base).endswith("TestCase") for base in node.bases)
            ):
                yield from within(node.body, f"{prefix}{node.name}::")

    return within(module.body, "")
