"""A change as the pytest suite and Python's checks see it."""

import ast
import functools
from collections.abc import Mapping

from msgspec import Struct, field

from ohx.core.change import Change
from ohx.core.codec import from_plain
from ohx.core.contract import Baseline
from ohx.core.paths import is_below, name
from ohx.core.results import Feature
from ohx.core.tree import LockedFile
from ohx.formats.patterns import unlocks
from ohx.formats.python import parse

PYTEST = "pytest"


class Facts(Struct, frozen=True, kw_only=True):
    """What the probe learned at locking. The contract keeps it as `Baseline.facts`."""

    doctests: dict[str, str] = {}  # test id -> its docstring, for doctests in source files
    scripts: frozenset[str] = frozenset()  # Python files that a plugin runs whole, as tests
    switched_off: tuple[Feature, ...] = ()
    checks: dict[str, dict[str, int]] = {}  # family -> "path:line" -> how often it ran; * marks a loop
    usual_types: dict[str, tuple[str, ...]] = {}  # "path:line" -> the types with a comparison of their own
    # The kind and the detail of each symptom. Stored contracts keep the older name.
    usual_symptoms: frozenset[tuple[str, str]] = field(default=frozenset(), name="usual_signs")
    residue: frozenset[str] = frozenset()  # what the tests left behind for each other: see `probe.residue`
    collecting: dict[str, float] = {}  # test file -> seconds
    preload: tuple[str, ...] = ()  # the source's modules that collection imported
    used: frozenset[str] = frozenset()  # locked files that the baseline imported or read
    instrumented: tuple[str, ...] = ()  # helpers whose checks are counted
    readers: dict[str, tuple[str, ...]] = {}  # locked data file -> the test files that read it; "" for all


class PythonChange(Change):
    """Each file is parsed once. For a task, the signed files count as part of the base."""

    def __init__(self, change: Change, baseline: Baseline, task_files: Mapping[str, LockedFile] = {}) -> None:
        self.contract, self.candidate, self.read = change.contract, change.candidate, change.read
        self.dependencies = change.dependencies
        self.base_files = {**change.base_files, **task_files}
        self.paths = [path for path in change.paths if path not in task_files]
        self.baseline, self.task_files, self.is_task = baseline, task_files, bool(task_files)
        self.facts = from_plain(baseline.facts, Facts)
        self._parse = functools.lru_cache(maxsize=64)(parse)

    def module_before(self, path: str) -> ast.Module | None:
        content = self.before(path)
        return None if content is None else self._parse(content)

    def module_after(self, path: str) -> ast.Module | None:
        content = self.after(path)
        return None if content is None else self._parse(content)

    def is_test_side(self, path: str) -> bool:
        """Whether the contract, not the change, decides what a locked run finds at `path`."""
        if path in self.baseline.locked or name(path) == "conftest.py":
            return True
        if path in self.base_files or self.is_named_source(path):
            return False
        return any(is_below(path, folder) for folder in self.contract.terms.layout.test_folders)

    def is_named_source(self, path: str) -> bool:
        terms = self.contract.terms
        return unlocks(terms.settings.source, terms.layout.folder, path, terms.layout.cautious_patterns)


@functools.lru_cache(maxsize=2)
def python_change(change: Change) -> PythonChange:
    if isinstance(change, PythonChange):
        return change
    return PythonChange(change, change.contract.baselines.get(PYTEST, Baseline()))
