"""For a hook, which needs only the verdict: try the likeliest tests first, and stop at a failure that holds."""

import contextlib
import re
import threading
from collections.abc import Callable, Collection, Iterator

from msgspec import Struct
from msgspec.structs import replace

from ohx.core.paths import name
from ohx.core.request import Selection
from ohx.core.results import Result
from ohx.gate.runs import Runs
from ohx.git.diff import changed_lines
from ohx.lab.bench import Execution
from ohx.lab.retry import FIRST_ROUNDS
from ohx.suites.pytest.source import SourceChange, functions, span

# Below this, the whole suite answers as soon as a second opinion would.
LEAST_SECONDS = 2.0
_SHARE, _MOST_FILES = 0.1, 4
Executions = dict[str, Execution]


class Broken(Struct, frozen=True):
    test: Result
    execution: Execution  # of that test alone


def until_a_failure(
    source: SourceChange, runs: Runs, edited: Collection[str], jobs: int, everything: Callable[[], Executions]
) -> Executions | Broken:
    """What `everything` gives, unless a test first proves broken. One in an `edited` file might be approved."""
    contract = source.change.contract
    protected = {test.id for test in contract.protected() if test.file not in edited}
    failures: list[Result] = []
    woken = threading.Event()

    def notice(result: Result) -> None:
        if result.outcome == "failed" and result.id in protected and not failures:
            failures.append(result)
            woken.set()

    runs.bench.observers.append(notice)
    likely = _likeliest(source, protected)
    with contextlib.ExitStack() as stack:
        stack.callback(runs.bench.stop.clear)
        pool = stack.enter_context(runs.bench.pool(2))
        try:
            scout = pool.submit(runs.locked, [likely]) if likely else None
            if scout and jobs == 1:
                scout.add_done_callback(lambda _: woken.set())
                woken.wait()
            if not failures:
                woken.clear()
                whole = pool.submit(everything)
                whole.add_done_callback(lambda _: woken.set())
                woken.wait()
                if not failures:
                    return whole.result()
        finally:
            runs.bench.stop.set()
            runs.bench.observers.clear()
        # Meanwhile the stopped runs are cleared away.
        failed, alone = _repeated(runs.restarted(), failures[0])
    if failed == FIRST_ROUNDS:
        return Broken(failures[0], alone)
    # One that fails only sometimes gains nothing by this second try.
    return _with_failure(everything(), failures[0]) if failed else everything()


def _with_failure(executions: Executions, failure: Result) -> Executions:
    run = executions["locked"].runs[0]
    results = tuple(failure if result.id == failure.id else result for result in run.results)
    return executions | {"locked": replace(executions["locked"], runs=[replace(run, results=results)])}


def _repeated(runs: Runs, test: Result) -> tuple[int, Execution]:
    """How often it fails alone. That counts only if it passes alone on the locked commit every time."""
    alone = Selection(files=(test.file,), tests=(test.parent,))

    def rounds(run: Callable[[list[Selection]], Execution]) -> Execution:
        forked = run([replace(alone, rounds=FIRST_ROUNDS)])
        return forked if forked.runs[-1].began else run([alone] * FIRST_ROUNDS)

    with runs.bench.pool(1) as pool:
        control = pool.submit(rounds, runs.control)
        again, before = rounds(runs.locked), control.result()

    def outcomes(execution: Execution) -> list[str]:
        return [result.outcome for run in execution.runs for result in run.results if result.id == test.id]

    return outcomes(again).count("failed") if outcomes(before) == ["passed"] * FIRST_ROUNDS else 0, again


def _likeliest(source: SourceChange, protected: Collection[str]) -> Selection | None:
    """By the names of what changed. A wrong guess costs only time."""
    change = source.change
    weights: dict[str, float] = {}
    for path in source.paths:
        for word, weight in _names(source, path):
            weights[word] = max(weight, weights.get(word, 0))
    if not weights:
        return None
    tests = [
        test for test in change.contract.suite.baseline if test.id in protected and test.id == test.parent
    ]
    scores: dict[str, float] = {}
    for file in {test.file for test in tests if test.file.endswith(".py")}:
        for block in re.split(rb"\n(?=(?:async )?def |class )", change.before(file) or b""):
            words = re.findall(r"\w+", block.decode(errors="replace"))
            if found := weights.keys() & set(words):
                scores[f"{file}::{words[2 if words[0] == 'async' else 1]}"] = sum(
                    weights[word] for word in found
                )
    stems = {name(path).removesuffix(".py").strip("_") for path in source.paths}

    def score(test: Result) -> float:
        top = test.id.partition("[")[0].partition("::")[2].partition("::")[0]
        in_name = sum(w for word, w in weights.items() if word.strip("_").lower() in test.family.lower())
        return (
            scores.get(f"{test.file}::{top}", 0)
            + in_name
            + 0.2 * any(stem in name(test.file) for stem in stems)
        )

    room, chosen, files = _SHARE * sum(test.seconds for test in tests), list[str](), dict[str, None]()
    for value, test in sorted(
        ((score(test), test) for test in tests), key=lambda pair: (-pair[0], pair[1].seconds)
    ):
        if (
            value
            and (test.seconds <= room or not chosen)
            and (test.file in files or len(files) < _MOST_FILES)
        ):
            room, files[test.file] = room - test.seconds, None
            chosen.append(test.id)
    return Selection(files=tuple(files), tests=tuple(chosen), as_listed=True) if chosen else None


def _names(source: SourceChange, path: str) -> Iterator[tuple[str, float]]:
    """Of the changed functions and their classes; then of those in the module that use them."""
    lines = changed_lines(source.change.before(path) or b"", source.change.after(path) or b"")
    changed = {*lines[1], *lines[0]} if not lines[1] else lines[1]
    defined = functions(source.change.module_after(path))
    text = (source.change.after(path) or b"").decode(errors="replace").split("\n")
    direct = [full for full, node in defined.items() if not set(changed).isdisjoint(span(node))]
    for full in direct:
        *classes, function = full.split(".")
        yield from ((word, 1.0) for word in classes)
        if not function.startswith("__"):
            yield function, 3.0
        used = re.compile(
            rf"\b{re.escape(classes[-1] if classes and function.startswith('__') else function)}\b"
        )
        for other, node in defined.items():
            if other != full and any(map(used.search, text[node.body[0].lineno - 1 : node.end_lineno])):
                yield from ((word, 0.5) for word in other.split(".") if not word.startswith("__"))
