"""The list of runners. Each is asked for its tests at locking."""

import importlib
from collections.abc import Callable, Collection

from msgspec import Struct

from ohx.core.change import Change
from ohx.core.errors import Untrusted
from ohx.suites.pytest.change import PYTEST
from ohx.suites.pytest.runner import PytestRunner
from ohx.suites.suite import Runner, Suite


class Listed(Struct, frozen=True):
    """A runner that is imported only for a project that may use it."""

    signs: tuple[str, ...]  # with no file whose path ends in one of these, a project has no such tests
    load: Callable[[], Runner]


def _in(module: str, name: str) -> Callable[[], Runner]:
    def load() -> Runner:
        runner: Runner = getattr(importlib.import_module(module), name)
        return runner

    return load


_NODE = ("package.json", ".test.js", ".test.mjs", ".test.cjs")
# Those beside pytest, whose suites `gate/found_suites.py` searches for.
RUNNERS: dict[str, Listed] = {
    "vitest": Listed(_NODE, _in("ohx.suites.node.runner", "VITEST")),
    "jest": Listed(_NODE, _in("ohx.suites.node.runner", "JEST")),
    "node": Listed(_NODE, _in("ohx.suites.node.runner", "NODE_TEST")),
    "go": Listed(("_test.go",), _in("ohx.suites.go.runner", "GO")),
}


def runners_for(paths: Collection[str]) -> dict[str, Runner]:
    return {name: each.load() for name, each in RUNNERS.items() if any(p.endswith(each.signs) for p in paths)}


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
