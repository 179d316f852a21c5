"""Gather a task's tests for another runner than pytest, and find the suite and the folder that they belong to."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ohx.core.change import Change
from ohx.core.errors import SetupError
from ohx.core.paths import has_python, join, name, parent
from ohx.core.tasks import TaskTests
from ohx.gate.task_files import MAX_BYTES, inside, located, read_file, walk
from ohx.suites.pytest.ids import split_path
from ohx.suites.runners import RUNNERS, locked_suites, runner_name
from ohx.suites.suite import Suite


def gather_other_tests(change: Change, top: Path, given: Sequence[str], hidden: bool) -> TaskTests | None:
    """None if these are Python's."""
    suites = [suite for suite in locked_suites(change) if runner_name(suite.name) in RUNNERS]
    sources = [located(top, change.contract.terms.layout.folder, text) for text in given]
    listed = {source: list(walk(source)) if source.is_dir() else [source.name] for source in sources}
    if not suites or all(map(has_python, listed.values())):
        return None
    if any(map(has_python, listed.values())) or any(split_path(text)[1] for text in given):
        cause = "Only pytest's tests can be named one by one, or be given together with Python files."
        raise SetupError("task-path", cause, "Name whole files or folders of one suite.")
    files: dict[str, Path] = {}
    for source, paths in listed.items():
        base = source if source.is_dir() else source.parent
        place = inside(base, top)
        place = _place_for(change, suites, paths) if place is None or hidden else place
        files |= {join(place, path): base / path for path in paths}
    # A signed copy of the source would be tested in place of the change's.
    owner = max(suites, key=lambda suite: sum(map(suite.is_test_side, files)))
    if rest := [p for p in files if not owner.is_test_side(p) and any(s.is_test_side(p) for s in suites)]:
        cause = f"{rest[0]} is not of the suite {owner.name}, and a task's tests must all be of one."
        raise SetupError("task-path", cause, "Make a task for each suite.")
    contents = {path: read_file(source) for path, source in files.items() if owner.is_test_side(path)}
    if not contents:
        cause = f"{', '.join(given)} holds no file that a locked suite would take for a test."
        raise SetupError("task-no-tests", cause, "Name and place it like the project's other tests.")
    if sum(map(len, contents.values())) > MAX_BYTES:
        raise SetupError("task-path", f"These tests exceed {MAX_BYTES >> 20} MiB.", "Leave out large files.")
    return TaskTests(
        {path: content.decode("latin-1") for path, content in contents.items()},
        {},
        whole=tuple(contents),
        given=tuple(given) if hidden else (),
        suite=owner.name,
    )


def _place_for(change: Change, suites: Sequence[Suite], paths: Sequence[str]) -> str:
    """A folder that mirrors the project lies over it. Other files go beside their namesakes, or beside most tests."""
    project, folders = change.contract.terms.layout.folder, set(map(parent, change.candidate.files))
    if all(parent(path) and join(project, parent(path)) in folders for path in paths):
        return project
    stems = {_stem(path) for path in paths}
    namesakes = Counter(parent(path) for path in change.candidate.files if _stem(path) in stems)
    tested = Counter(parent(result.file) for suite in suites for result in suite.baseline.results)
    for folder, _ in (*namesakes.most_common(), *tested.most_common()):
        if any(suite.is_test_side(join(folder, path)) for suite in suites for path in paths):
            return folder
    return project


def _stem(path: str) -> str:
    return re.split(r"\.|_test\.", name(path))[0]
