"""The list of runners. Each is asked for its tests at locking."""

import importlib
from collections.abc import Callable, Collection
from typing import Protocol

from msgspec import Struct

from ohx.core.change import Change
from ohx.core.errors import Untrusted
from ohx.core.paths import has_python
from ohx.suites.pytest.change import PYTEST
from ohx.suites.pytest.runner import PytestRunner
from ohx.suites.sighted import Finder, Surveyor
from ohx.suites.suite import Runner, Suite


class ListedRunner(Runner, Finder, Surveyor, Protocol):
    pass


class Listed(Struct, frozen=True):
    """A runner that is imported only for a project that may use it."""

    signs: tuple[str, ...]  # with no file whose path ends in one of these, a project has no such tests
    load: Callable[[], ListedRunner]
    endings: tuple[str, ...] = ()  # of any other new file that could be the first test of a suite
    built_together: tuple[
        str, ...
    ] = ()  # files with these endings are loaded with the others of their folder


def _in(module: str, name: str) -> Callable[[], ListedRunner]:
    def load() -> ListedRunner:
        runner: ListedRunner = getattr(importlib.import_module(module), name)
        return runner

    return load


_NODE = ("package.json", ".test.js", ".test.mjs", ".test.cjs")
_SCRIPTS = (".js", ".jsx", ".cjs", ".mjs", ".ts", ".tsx", ".cts", ".mts")
# Those beside pytest, whose suites `gate/found_suites.py` searches for.
RUNNERS: dict[str, Listed] = {
    "vitest": Listed(_NODE, _in("ohx.suites.node.runner", "VITEST"), _SCRIPTS),
    "jest": Listed(_NODE, _in("ohx.suites.node.runner", "JEST"), _SCRIPTS),
    "node": Listed(_NODE, _in("ohx.suites.node.runner", "NODE_TEST"), _SCRIPTS),
    "go": Listed(("_test.go",), _in("ohx.suites.go.runner", "GO"), ("go.mod",), (".go",)),
}


def runners_for(paths: Collection[str]) -> dict[str, ListedRunner]:
    return {name: each.load() for name, each in RUNNERS.items() if any(p.endswith(each.signs) for p in paths)}


def finders_for(change: Change) -> list[Finder]:
    """The runners to which the change may have given a suite."""
    added, files = change.added(), change.candidate.files
    found: list[Finder] = [
        each.load()
        for each in RUNNERS.values()
        if any(p.endswith(each.signs) for p in change.paths)
        or (any(p.endswith(each.endings) for p in added) and any(p.endswith(each.signs) for p in files))
    ]
    # Where pytest has a suite, the main one takes the tests that a change adds outside the others.
    is_new = PYTEST not in map(runner_name, change.contract.baselines) and has_python(added)
    return [*found, PytestRunner()] if is_new else found


def runner_name(key: str) -> str:
    return key.partition(":")[0]


def locked_suites(change: Change) -> list[Suite]:
    names, baselines = [PYTEST, *RUNNERS], change.contract.baselines
    for name in set(map(runner_name, baselines)).difference(names):
        cause = f"The contract has tests for `{name}`, which this ohx cannot run."
        raise Untrusted("runner-unknown", cause, "Upgrade ohx.")
    suites = (
        PytestRunner().open(change, baseline)
        if runner_name(key) == PYTEST
        else RUNNERS[runner_name(key)].load().open(change, key, baseline)
        for key, baseline in baselines.items()
    )
    # A main suite with no test is kept for the tests that a change adds outside the other suites.
    found = [suite for suite in suites if suite.baseline.test_files() or suite.edited_files() != frozenset()]
    return sorted(found, key=lambda suite: names.index(runner_name(suite.name)))
