"""A new or widened handler that neither raises the error nor reports it."""

import ast
import builtins
import re
from collections.abc import Iterator

from msgspec import Struct

from ohx.checks.check import StaticCheck
from ohx.core.findings import Gap, Rule
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.own_tests import own_test_side
from ohx.suites.pytest.probe.syntax import called_name

ERROR_SWALLOWED = Rule("error-swallowed", "note", may_be_a_note=False)
_REPORTS = re.compile(
    r"(?:^|_)(?:log|debug|info|warn|warning|error|exception|critical|exc|print|s?echo|write|exit|abort|fail|(?:re)?raise|report)(?:_|$)"
)
# These end a loop or a task, and are no errors.
_SIGNALS = {"StopIteration", "StopAsyncIteration", "GeneratorExit", "CancelledError"}
_LONGEST = 100


class _Handler(Struct, frozen=True):
    line: int
    caught: frozenset[str]
    guarded: str  # the code whose errors it catches
    reaction: str
    text: str


def swallowed_errors(change: PythonChange) -> Iterator[Gap]:
    paths = [p for p in change.paths if p.endswith(".py") and not change.is_test_side(p)]
    paths = [
        p
        for p in paths
        if re.search(rb"except|suppress", (change.after(p) or b"") + (change.before(p) or b""))
    ]
    tests = set(own_test_side(change)) if paths else set()
    # One list serves all files, so that a handler may move.
    old = [each for path in paths for each in _swallowing(change.module_before(path))]
    new = [(p, each) for p in paths if p not in tests for each in _swallowing(change.module_after(p))]
    for field in ("guarded", "reaction"):
        for path, now in list(new):
            same = (was for was in old if getattr(was, field) == getattr(now, field) and _covers(was, now))
            if was := next(same, None):
                old.remove(was)
                new.remove((path, now))
    for path, now in new:
        text = f"A new or widened handler neither raises nor reports the error: `{now.text}`."
        yield ERROR_SWALLOWED.gap(text, path, now.line)


def _covers(was: _Handler, now: _Handler) -> bool:
    def is_within(name: str, wider: str) -> bool:
        kind, parent = getattr(builtins, name, Exception), getattr(builtins, wider, None)
        return name == wider or (
            isinstance(kind, type) and isinstance(parent, type) and issubclass(kind, parent)
        )

    return all(any(is_within(name, wider) for wider in was.caught) for name in now.caught)


def _swallowing(module: ast.Module | None) -> Iterator[_Handler]:
    for node in ast.walk(module) if module else ():
        try:
            yield from (each for each in _handlers(node) if not each.caught <= _SIGNALS)
        except RecursionError:
            continue


def _handlers(node: ast.AST) -> Iterator[_Handler]:
    if isinstance(node, ast.With):
        for call in (item.context_expr for item in node.items):
            if isinstance(call, ast.Call) and called_name(call) == "suppress":
                text = _in_a_line(f"with {ast.unparse(call)}: {_code(node.body)}")
                yield _Handler(node.lineno, _names(call.args), _code(node.body), "pass", text)
    elif isinstance(node, ast.Try | ast.TryStar):
        imports = any(isinstance(each, ast.Import | ast.ImportFrom) for each in node.body)
        for handler in filter(_is_silent, node.handlers):
            kind = handler.type or ast.Name("BaseException")
            caught = _names(kind.elts if isinstance(kind, ast.Tuple) else [kind])
            if not (imports and caught <= {"ImportError", "ModuleNotFoundError"}):
                text = _in_a_line(ast.unparse(handler))
                yield _Handler(handler.lineno, caught, _code(node.body), _code(handler.body), text)


def _is_silent(handler: ast.ExceptHandler) -> bool:
    """Any use of the error's own name may pass it on."""
    return not any(
        isinstance(node, ast.Raise | ast.Assert)
        or (isinstance(node, ast.Name) and node.id == handler.name)
        or (isinstance(node, ast.Call) and _REPORTS.search(called_name(node)))
        for statement in handler.body
        for node in ast.walk(statement)
    )


def _names(kinds: list[ast.expr]) -> frozenset[str]:
    return frozenset(ast.unparse(kind).rpartition(".")[2] for kind in kinds)


def _code(block: list[ast.stmt]) -> str:
    return "\n".join(map(ast.unparse, block))


def _in_a_line(code: str) -> str:
    text = re.sub(r"\n\s*", "; ", re.sub(r":\n\s*", ": ", code.strip()))
    return text if len(text) <= _LONGEST else text[: _LONGEST - 3] + "..."


CHECK = StaticCheck(ERROR_SWALLOWED, swallowed_errors)
