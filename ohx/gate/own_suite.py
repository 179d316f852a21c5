"""Which runs a change gets beside the locked one, so that no verdict is greener than the project's own pytest."""

import functools
from collections.abc import Callable, Collection
from typing import Any

from ohx.checks.python.gaming.check import WatchedRun
from ohx.core.change import Change
from ohx.core.progress import Progress as Watcher
from ohx.core.results import Feature, Run
from ohx.gate.options import Options
from ohx.gate.runs import Runs
from ohx.lab.bench import Execution
from ohx.suites.pytest.own_tests import touches_settings


def execute(
    runs: Runs,
    watched: WatchedRun,
    carried: Execution | None,
    touches_tests: bool,
    options: Options,
    watch: Watcher,
    may_stop: bool = False,
) -> dict[str, Execution]:
    """The runs by name: `locked` always, `own` for the change's whole suite, `plain` for that with nothing off."""
    change = watched.source.change

    def locked() -> Execution:
        progress = functools.partial(watch, "Running the locked tests")
        return carried or watched.run(progress, options.jobs, may_stop, options.may_split)

    def own() -> Execution:
        watching: dict[str, Any] = {"watching": True, "changed": watched.product_lines(), "by_test": True}
        return runs.own_whole(functools.partial(watch, "Running the change's own tests"), **watching)

    def needs_plain(switched_off: Collection[Feature], tests_differ: bool) -> bool:
        # Coverage counts code that no test imports, so it can fall though the locked run was spared.
        code_differs = not carried or any(path.endswith(".py") for path in change.paths)
        if "coverage-floor" in switched_off and (code_differs or tests_differ):
            return True
        if options.decides_merge and switched_off:
            return True
        if "workers" in switched_off and tests_differ:
            return True
        return touches_settings(change) or runs.leaves_files_out()

    beside: dict[str, Callable[[], Execution]] = {"own": own} if touches_tests else {}
    if change.paths and needs_plain(change.contract.suite.switched_off, touches_tests):
        beside["plain"] = runs.plain
    done = _side_by_side(runs, locked, beside, options.jobs)

    # The runs so far may have shown that more is needed.
    if "own" not in done and done["locked"].runs[0].held_back:
        done["own"] = own()
    last = done.get("own", done["locked"]).runs[0]
    undecided = "plain" not in done and change.paths and not last.interruption
    switched_off = {*done["locked"].runs[0].switched_off, *last.switched_off}
    if undecided and needs_plain(switched_off, "own" in done or _ids_differ(change, last)):
        watch("Running the tests with the project's own settings")
        done["plain"] = runs.plain()
    return done


def _side_by_side(
    runs: Runs, locked: Callable[[], Execution], others: dict[str, Callable[[], Execution]], jobs: int
) -> dict[str, Execution]:
    # Elsewhere the runs share the machine's ports, and the same test would meet itself there.
    if jobs == 1 or not others or runs.bench.sandbox.name != "bubblewrap":
        return {"locked": locked()} | {name: run() for name, run in others.items()}
    with runs.bench.pool(min(len(others), jobs - 1)) as pool:
        started = {name: pool.submit(run) for name, run in others.items()}
        return {"locked": locked()} | {name: future.result() for name, future in started.items()}


def _ids_differ(change: Change, run: Run) -> bool:
    """Workers must all collect the same ids, which those that vary from run to run are not."""
    return [test.id for test in run.results] != [test.id for test in change.contract.suite.baseline]
