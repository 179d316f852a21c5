"""A change as the pytest suite and Python's checks see it."""

import ast
import functools
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from ohx.core.change import Change
from ohx.core.codec import from_plain
from ohx.core.contract import Agreement, Baseline, Layout
from ohx.core.environment import Environment
from ohx.core.paths import ancestors, is_below, name, parent
from ohx.core.results import Feature
from ohx.core.tree import SYMLINK, LockedFile
from ohx.formats import pytest_config
from ohx.formats.patterns import unlocks
from ohx.formats.python import parse
from ohx.formats.settings import Reader
from ohx.suites.pytest.hiding import LockedModules
from ohx.suites.pytest.renames.followed import Followed

PYTEST = "pytest"
_DEFINED = re.compile(rb"(?m)(?:(?<=def )|(?<=class ))\w+|^\w+(?= *[:=,])")
_BOUND = re.compile(rb"\b\w+(?= *[:=,)])")  # where it may be assigned, or be a parameter
_MEMBER_OR_KEYWORD = re.compile(rb"(?<=[.'\"])\w+|\b\w+(?= *=)")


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
    impact: str = ""  # packed, where quick runs may spare tests
    used: frozenset[str] = frozenset()  # locked files that the baseline imported or read
    instrumented: tuple[str, ...] = ()  # helpers whose checks are counted
    readers: dict[str, tuple[str, ...]] = {}  # locked data file -> the test files that read it; "" for all


class PythonChange(Change):
    """Each file is parsed once. For a task, the signed files count as part of the base.

    Where a project has several suites, the whole change has one baseline with the tests of all. Each of its
    `suites` has that suite's layout, settings and results, and the locked files of all.
    """

    is_hidden = False  # These are a task's hidden tests, so no report may show a value from their runs.
    allows_special_cases = False  # The owner signed that for the task.

    def __init__(self, change: Change, baseline: Baseline, task_files: Mapping[str, LockedFile] = {}) -> None:
        self.contract, self.candidate, self.read = change.contract, change.candidate, change.read
        self.dependencies = change.dependencies
        self.base_files = {**change.base_files, **task_files}
        self.paths = [path for path in change.paths if path not in task_files]
        self.baseline, self.task_files, self.is_task = baseline, task_files, bool(task_files)
        self.facts = from_plain(baseline.facts, Facts)
        self.followed: Followed = change.followed if isinstance(change, PythonChange) else Followed()
        self._whole = change.whole if isinstance(change, PythonChange) else None
        self._parse: Callable[[bytes], ast.Module | None] = (
            self._whole._parse if self._whole else functools.lru_cache(maxsize=64)(parse)
        )

    @property
    def whole(self) -> "PythonChange":
        return self._whole or self

    @property
    def suites(self) -> Sequence["PythonChange"]:
        return self._suites or [self]

    @property
    def suite_name(self) -> str:
        return self.baseline.suite.name if self.baseline.suite else ""

    @functools.cached_property
    def _suites(self) -> list["PythonChange"]:
        found = []
        for baseline in () if self._whole else _python_baselines(self.contract):
            if own := baseline.suite:
                suite = PythonChange(self, replace(baseline, locked=self.baseline.locked))
                terms = replace(self.contract.terms, layout=own.layout, settings=own.settings)
                suite.contract = Agreement(terms, self.contract.inventory)
                found.append(suite)
        return found

    @functools.cached_property
    def used_files(self) -> frozenset[str]:
        return used_files(self.baseline)

    @functools.cached_property
    def test_homes(self) -> frozenset[str]:
        """Each folder with a file below it in which the runner looked for tests."""
        files = (*self.baseline.test_files(), *self.facts.collecting)
        return frozenset(folder for path in files for folder in ancestors(parent(path)))

    @functools.cached_property
    def locked_modules(self) -> LockedModules:
        layouts = (suite.contract.terms.layout for suite in self.whole.suites)
        return LockedModules(self.baseline.locked, self.base_files, self.candidate.files, layouts)

    def before(self, path: str) -> bytes | None:
        """As it was locked, with the change's renames made."""
        if path in self.followed.tests and path not in self.task_files:
            return self.followed.tests[path]
        if path in self.followed.settings:
            return self.followed.settings[path]
        return self.followed.source[path] if path in self.followed.source else super().before(path)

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
        if path in self.base_files:
            return False
        entry = self.candidate.files.get(path)
        if self.locked_modules.are_hidden_by(path, entry is not None and entry.mode == SYMLINK):
            return True
        if self.is_named_source(path):
            return False
        return any(is_below(path, folder) for folder in self.whole.contract.terms.layout.test_folders)

    def is_named_source(self, path: str) -> bool:
        terms = self.whole.contract.terms
        return unlocks(terms.settings.source, terms.layout.folder, path, terms.layout.cautious_patterns)


@functools.lru_cache(maxsize=2)
def python_change(change: Change) -> PythonChange:
    if isinstance(change, PythonChange):
        return change
    plain = _whole_change(change)
    if not _may_have_renames(plain):
        return plain
    from ohx.suites.pytest.renames.follow import follow

    if (found := follow(plain)) is None:
        return plain
    contract, followed = found
    renamed = _whole_change(Change(contract, change.candidate, change.read))
    renamed.followed, renamed.dependencies = followed, change.dependencies
    # A test that the change left as it was now differs from the locked one, so it must run too.
    renamed.paths = sorted({*change.paths, *followed.tests})
    return renamed


def _whole_change(change: Change) -> PythonChange:
    baselines = _python_baselines(change.contract) or [Baseline()]
    return PythonChange(change, _joined(baselines) if baselines[0].suite else baselines[0])


def _may_have_renames(change: PythonChange) -> bool:
    """Whether a source file is gone, or tests changed and the source lost a name. This parses nothing."""
    edited = [path for path in change.paths if path in change.base_files]
    source = [path for path in edited if path.endswith(".py") and not change.is_test_side(path)]
    if any(path not in change.candidate.files for path in source):
        return True
    tested = change.baseline.locked.union(change.baseline.test_files() if source else ())
    tests = [path for path in edited if path in tested]

    def lost(pattern: re.Pattern[bytes], paths: Sequence[str]) -> set[bytes]:
        def count(content: bytes | None) -> Counter[bytes]:
            return Counter(pattern.findall(content or b""))

        return {word for path in paths for word in count(change.before(path)) - count(change.after(path))}

    if not (source and tests):
        return False
    return bool(lost(_DEFINED, source) or lost(_BOUND, source) & lost(_MEMBER_OR_KEYWORD, tests))


def suite_key(name: str) -> str:
    """Under which a contract keeps the baseline of the suite with this name."""
    return f"{PYTEST}:{name}" if name else PYTEST


def used_files(baseline: Baseline) -> frozenset[str]:
    """The files in which the runner looked for tests, and the locked ones that the tests imported or read."""
    facts = from_plain(baseline.facts, Facts)
    return facts.used.union(baseline.test_files(), facts.collecting)


def with_shared_files(baseline: Baseline, used: Collection[str]) -> Baseline:
    """Note that the suite used these files, which another may have locked."""
    return replace(baseline, facts=baseline.facts | {"used": sorted({*baseline.facts["used"], *used})})


def find_config(read: Reader, layout: Layout, environment: Environment) -> tuple[str | None, dict[str, Any]]:
    """The file from which a suite's pytest takes its settings, and those settings."""
    start = layout.folder if layout.config_start is None else layout.config_start
    if (content := read(start)) is None:
        return pytest_config.find(read, start, environment.pytest_version or "9")
    # pytest reads a file of any other name by its ending.
    like = {"toml": "pyproject.toml", "cfg": "setup.cfg"}.get(start.rpartition(".")[2], "pytest.ini")
    return start, pytest_config.options(start if name(start) in pytest_config.NAMES else like, content) or {}


def _python_baselines(contract: Agreement) -> list[Baseline]:
    return [each for key, each in contract.baselines.items() if key.partition(":")[0] == PYTEST]


def _joined(baselines: Sequence[Baseline]) -> Baseline:
    return Baseline(
        locked=frozenset().union(*(each.locked for each in baselines)),
        results=tuple(result for each in baselines for result in each.results),
        collection=tuple(result for each in baselines for result in each.collection),
        unprotected=tuple(entry for each in baselines for entry in each.unprotected),
        inspections=frozenset().union(*(each.inspections for each in baselines)),
        seconds=sum(each.seconds for each in baselines),
        facts=functools.reduce(_both, (each.facts for each in baselines)),
    )


def _both(one: Any, other: Any) -> Any:
    """Join two suites' facts, as the contract stores them."""
    if isinstance(one, dict):
        return other | {
            key: _both(value, other[key]) if key in other else value for key, value in one.items()
        }
    return [*one, *other] if isinstance(one, list | tuple) else one
