"""Run a revision's tests for a contract, and say which of them cannot be protected."""

import functools
import re
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ohx.core.contract import Unprotected
from ohx.core.errors import SetupError
from ohx.core.progress import Progress as Watcher
from ohx.core.request import Selection, Watch
from ohx.core.results import Result, Run
from ohx.core.settings import Settings
from ohx.lab.bench import Bench, Execution
from ohx.lab.reconcile import strays
from ohx.lab.retry import FIRST_ROUNDS, repeat
from ohx.store.store import Store
from ohx.suites.pytest.events import Facts
from ohx.suites.pytest.sides import likely_test_side
from ohx.suites.pytest.trees import Snapshot

_MAX_REPEATED = 50
_HINTS = (
    (
        r"gaierror|name resolution|[Nn]etwork is unreachable|Connect(ion)?\w*Error|URLError|nodename nor",
        "it needs the network, which the sandbox does not have",
    ),
    (r"Read-only file system|Permission denied", "it needs a file outside the sandbox"),
)


class Baseline(Struct, frozen=True):
    execution: Execution
    run: Run
    facts: Facts
    instrumented: tuple[str, ...]
    unprotected: tuple[Unprotected, ...]
    seconds: float


def take_baseline(
    bench: Bench,
    files: Snapshot,
    store: Store,
    variables: Sequence[str],
    guessed_roots: tuple[str, ...],
    watch: Watcher,
) -> Baseline:
    """`variables` are the names that the caller has set, to explain tests that miss them."""
    config = (bench.layout.pytest_config, files.get(bench.layout.pytest_config or ""))
    warm = _warm_bytecode(bench, store)
    started = time.monotonic()
    progress = functools.partial(watch, "Running the tests")
    test_side, instrumented = likely_test_side(files, bench.layout.folder)
    watching = Watch(
        watching=True, test_side=test_side, instrumented=instrumented, guessed_roots=guessed_roots
    )
    execution = bench.pytest(
        files,
        config,
        [Selection(to_the_end=True)],
        watching,
        progress=progress,
        learn_into=store.cache("bytecode"),
        warm=warm,
    )
    seconds = time.monotonic() - started
    run = execution.runs[0]
    _require_complete(bench, files, run)
    assert execution.facts is not None

    failed = [result for result in run.results if result.outcome == "failed"][:_MAX_REPEATED]
    passes = {}
    if failed:
        watch("Repeating the failures")
        passes = repeat(lambda chosen: bench.pytest(files, config, chosen).runs, failed, FIRST_ROUNDS)
    # The run already has these, so `pass_env` would not help.
    given = {"HOME", "PATH", "TMPDIR", *bench.settings.pass_env, *bench.settings.env}
    variables = [name for name in variables if name not in given]
    unprotected = [Unprotected(r.id, "not collected", _cause(r, variables)) for r in run.collection]
    for result in run.results:
        if result.outcome != "passed":
            reason = "flaky" if any(passes.get(result.id, ())) else result.outcome
            unprotected.append(Unprotected(result.id, reason, _cause(result, variables)))
    if not any(result.outcome == "passed" for result in run.results):
        _refuse_empty(unprotected, execution.output)
    return Baseline(execution, run, execution.facts, instrumented, tuple(unprotected), seconds)


def _warm_bytecode(bench: Bench, store: Store) -> Path | None:
    """pytest itself, compiled once for each environment by a run that has none of the project's code."""
    cache = store.cache("warm") / bench.environment.manifest
    if not any(cache.glob("?" * 64)):
        cache.mkdir(exist_ok=True)
        replace(bench, settings=Settings()).pytest({}, (None, None), [Selection()], learn_into=cache)
    return next(cache.glob("?" * 64), None)


def _require_complete(bench: Bench, files: Snapshot, run: Run) -> None:
    if run.contradictions:
        raise SetupError(
            "baseline-incomplete",
            f"The test run cannot be believed: {run.contradictions[0]}.",
            "Disable the plugin or the test that does this, with `pytest_args` in ohx.toml.",
        )
    if stop := run.interruption:
        where = f" in {stop.test or stop.file}" if stop.test or stop.file else ""
        if stop.by_limit:
            remedy = "Raise that limit in ohx.toml, or fix the test."
        elif where:
            remedy = "Fix that, or deselect the test with `pytest_args` in ohx.toml."
        else:
            remedy = "Fix what pytest reports. It is given your settings, and `pytest_args` from ohx.toml."
        raise SetupError(
            "baseline-incomplete",
            f"The tests did not run to their end{where}: {stop.cause}. Nothing was locked.\n{stop.detail}".rstrip(),
            remedy,
        )
    for module, file in strays(run, bench.layout.import_roots, files).items():
        raise SetupError(
            "wrong-tree",
            f"The tests import `{module}` from {file}, not from the repository.",
            "Install the project in editable mode, or name its folder in `import_paths` in ohx.toml.",
        )


def _refuse_empty(unprotected: Sequence[Unprotected], output: bytes) -> None:
    if not unprotected:
        said = output.decode(errors="replace").strip().rpartition("\n")[2].strip("= ")[:300]
        raise SetupError(
            "no-tests",
            f"pytest collected no tests here. It says: {said}",
            "Add a test (a function `test_...` in a file `test_....py` that git does not ignore), and lock again.",
        )
    examples = "".join(f"\n  {entry.test}: {entry.cause or entry.reason}" for entry in unprotected[:5])
    raise SetupError(
        "no-passing-tests",
        f"No test passes, so there is nothing to protect:{examples}",
        "Install the tests' dependencies in the project's .venv, or set `python` in ohx.toml.",
    )


def _cause(result: Result, variables: Sequence[str]) -> str:
    errors = [line[1:].strip() for line in result.text.splitlines() if line.startswith("E ")]
    summary = (errors or result.text.strip().splitlines() or [""])[0][:200]
    named = [name for name in re.findall(r"\b[A-Z][A-Z0-9_]{2,}\b", result.text) if name in variables]
    if named:
        return f"{summary} (it may need ${named[0]}: add that to `pass_env`)"
    if result.outcome == "failed":
        for pattern, hint in _HINTS:
            if re.search(pattern, result.text):
                return f"{summary} ({hint})"
    return summary
