"""Put the instrumentation between the files and the interpreter."""

from __future__ import annotations

import ast
import contextlib
import importlib
import importlib.util
import marshal
import sys
import time
from importlib.machinery import SourceFileLoader
from typing import Any

from .fact_syntax import RecordFacts
from .instrument_decisions import ShowDecisions
from .instrument_source import WatchSource, mark_executed
from .instrument_tests import MarkChecks, ShowComparisons
from .marks import mark_functions
from .symptoms import Symptoms

compiling = [0.0]  # seconds so far, which a run with bytecode does not spend
_FRAMES_FOR_A_TREE = (
    4000  # A long chain of `elif`s that Python compiles must not fail for being instrumented.
)


def _timed(work: Any) -> Any:
    clock = time.monotonic

    def timed(*arguments: Any, **options: Any) -> Any:
        started = clock()
        try:
            return work(*arguments, **options)
        finally:
            compiling[0] += clock() - started

    return timed


def _for_trials(module: Any, path: str, source: bytes, plan: dict[str, Any], symptoms: Symptoms) -> Any:
    from .instrument_trials import OpenTests

    if path not in symptoms.changed:
        return OpenTests(path, module).visit(module) if path in symptoms.test_side else module
    if lines := symptoms.changed[path]:
        ShowDecisions(path, lines).visit(module)
        mark_executed(module, path, lines)
    return WatchSource(path, set(), plan["recorded"].get(path, []), source).visit(module)


def instrument(plan: dict[str, Any], symptoms: Symptoms) -> None:
    helpers, detailed, varied = set(plan["instrumented"]), plan["detailed"], plan["variation"]
    marking = plan["impact"] is not None
    rewrite: Any = importlib.import_module("_pytest.assertion.rewrite")
    rewrite_asserts, get_code = rewrite.rewrite_asserts, SourceFileLoader.get_code
    # A pytest that a test starts must not find this bytecode, nor a later probe an earlier one's.
    mode = "-measured" if plan["measured"] else "-detailed" if detailed else "-varied" if varied else ""
    rewrite.PYC_TAIL = f".{plan['probe']}{mode}{rewrite.PYC_TAIL}"

    def transform(module: Any, path: str, source: bytes, explain: Any) -> Any:
        if varied:
            return ast.fix_missing_locations(_for_trials(module, path, source, plan, symptoms))
        if path in symptoms.changed:
            mark_executed(module, path, symptoms.changed[path])
            WatchSource(path, symptoms.changed[path], plan["recorded"].get(path, []), source).visit(module)
            explain()
            return module
        if plan["measured"] and path in symptoms.test_side:
            from .operand_syntax import OpenOperands

            return ast.fix_missing_locations(OpenOperands(path).visit(module))
        if detailed and path in symptoms.test_side:
            return ast.fix_missing_locations(RecordFacts(path).visit(module))
        MarkChecks(path).visit(module)
        ast.fix_missing_locations(module)
        explain()
        return ShowComparisons(path).visit(module)  # pytest leaves positions open that must stay so.

    def rewrite_and_instrument(
        module: ast.Module, source: bytes, file: str | None = None, *rest: Any
    ) -> None:
        path = symptoms.path_of(file or "")
        if path is None:
            rewrite_asserts(module, source, file, *rest)
        else:
            transform(module, path, source, lambda: rewrite_asserts(module, source, file, *rest))
            if marking:
                mark_functions(module, path)

    def get_instrumented_code(loader: Any, name: str) -> Any:
        path = symptoms.path_of(loader.path)
        if path is not None and (path in helpers or path in symptoms.changed):
            # Never cached: a child process imports the same file without the probe.
            return compiled(loader, path, instrumented=True)
        if path is None or not marking or type(loader) is not SourceFileLoader:
            return get_code(loader, name)
        if plan["learn"]:
            get_code(loader, name)  # Other runs take this from the cache.
        # The lab offers cached bytecode only for a file that is as it was at locking.
        cache = importlib.util.cache_from_source(loader.path, optimization="marked")
        if not plan["learn"]:
            with contextlib.suppress(OSError, EOFError, ValueError):
                return marshal.loads(loader.get_data(cache))
        code = compiled(loader, path, instrumented=False)
        if plan["learn"]:
            loader.set_data(cache, marshal.dumps(code))
        return code

    def compiled(loader: Any, path: str, instrumented: bool) -> Any:
        source = loader.get_data(loader.path)
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _FRAMES_FOR_A_TREE)
        try:
            module: Any = compile(source, loader.path, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
            if instrumented:
                module = transform(module, path, source, lambda: None)
            if marking:
                mark_functions(module, path)
            return compile(module, loader.path, "exec", dont_inherit=True)
        finally:
            sys.setrecursionlimit(limit)

    if plan["learn"]:
        rewrite._rewrite_test, get_instrumented_code = (
            _timed(rewrite._rewrite_test),
            _timed(get_instrumented_code),
        )
    rewrite.rewrite_asserts = rewrite_and_instrument
    SourceFileLoader.get_code = get_instrumented_code  # type: ignore[method-assign, assignment]
