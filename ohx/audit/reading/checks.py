"""The tests of a Python file, and the checks that each makes."""

import ast
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct

from ohx.audit.reading.python import AnyFunction, Module, argument, compares

_COMPARISONS: dict[str, type[ast.cmpop]] = {
    "assertEqual": ast.Eq,
    "assertEquals": ast.Eq,
    "assertNotEqual": ast.NotEq,
    "assertIn": ast.In,
    "assertNotIn": ast.NotIn,
    "assertIs": ast.Is,
    "assertIsNot": ast.IsNot,
    "assertLess": ast.Lt,
    "assertLessEqual": ast.LtE,
    "assertGreater": ast.Gt,
    "assertGreaterEqual": ast.GtE,
}
_CHECKER = re.compile(
    r"_*(assert|check|verify|expect|validate|ensure|compare|require|fnmatch_lines|match_lines).*"
    r"|raises|warns|deprecated_call|RaisesGroup|raise_for_status"
)


class Assertion(Struct, frozen=True):
    """`claim` is what must hold, spelt as for `assert`. None stands for a check that is not understood."""

    node: ast.AST
    claim: ast.expr | None


class TestFunction(Struct, frozen=True):
    module: Module
    function: AnyFunction
    checks: list[Assertion]  # those of the helpers and fixtures in its file too


def tests_in(module: Module, functions: Sequence[str], classes: Sequence[str]) -> list[TestFunction]:
    found = []
    for function in module.definitions:
        owner = module.parents[function]
        marks = {
            module.verb(each) or module.name(each).rpartition(".")[2] for each in function.decorator_list
        }
        if module.scope(function) is not module.tree or marks & {"fixture", "skip"}:
            continue
        collected = not isinstance(owner, ast.ClassDef) or owner.bases or _named(owner.name, classes)
        if collected and _named(function.name, functions):
            found.append(TestFunction(module, function, list(_checks(module, function, {function}))))
    return found


def _named(name: str, patterns: Sequence[str]) -> bool:
    return any(name.startswith(pattern) or fnmatchcase(name, pattern) for pattern in patterns)


def _checks(module: Module, function: AnyFunction, seen: set[ast.AST]) -> Iterator[Assertion]:
    for node in module.within(function):
        name = node.arg if isinstance(node, ast.arg) else module.verb(node)
        helper = module.functions.get(name)
        if helper and helper not in seen and len(seen) < 50:
            seen.add(helper)
            yield from _checks(module, helper, seen)
        elif not helper:
            yield from checks_at(module, node)


def checks_at(module: Module, node: ast.AST) -> Iterator[Assertion]:
    if isinstance(node, ast.Assert):
        yield from _split(module, node, node.test)
    elif isinstance(node, ast.Raise) and not isinstance(module.parents[node], AnyFunction):
        yield Assertion(node, _unless(module, node))
    elif isinstance(node, ast.Call):
        verb, given = module.verb(node), node.args
        if verb in _COMPARISONS and len(given) > 1:
            yield from _split(module, node, ast.Compare(given[0], [_COMPARISONS[verb]()], [given[1]]))
        elif verb == "assertTrue" and given:
            yield from _split(module, node, given[0])
        elif verb == "assertIsNotNone" and given:
            yield Assertion(node, ast.Compare(given[0], [ast.IsNot()], [ast.Constant(None)]))
        elif verb in ("assertIsInstance", "assertRegex"):
            yield Assertion(node, node)
        elif verb == "fail":
            yield Assertion(node, _unless(module, module.parents[node]))
        elif _CHECKER.fullmatch(verb) or argument(node, None, "check"):
            yield Assertion(node, None)


def _unless(module: Module, statement: ast.AST) -> ast.expr | None:
    """The claim of `if not claim: fail`."""
    branch = module.parents[statement]
    test = branch.test if isinstance(branch, ast.If) and statement in branch.body else None
    if compares(test, ast.NotIn):
        return ast.Compare(test.left, [ast.In()], test.comparators[:1])
    return test.operand if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not) else None


def _split(module: Module, node: ast.AST, claim: ast.expr) -> Iterator[Assertion]:
    if isinstance(claim, ast.BoolOp) and isinstance(claim.op, ast.And):
        for part in claim.values:
            yield from _split(module, node, part)
    elif not _always_holds(claim) and not _swallowed(module, node):
        yield Assertion(node, claim)


def _always_holds(claim: ast.expr) -> bool:
    if isinstance(claim, ast.BoolOp):
        return isinstance(claim.op, ast.Or) and any(map(_always_holds, claim.values))
    if compares(claim, ast.Eq) and len(claim.ops) == 1 and isinstance(claim.left, ast.Constant | ast.Name):
        return ast.dump(claim.left) == ast.dump(claim.comparators[0])
    if isinstance(claim, ast.Constant):
        return bool(claim.value)
    return isinstance(claim, ast.Tuple) and bool(claim.elts)


def _swallowed(module: Module, node: ast.AST) -> bool:
    parent = module.parents.get(node)
    handlers = parent.handlers if isinstance(parent, ast.Try) and node in parent.body else []
    return any(
        (not each.type or module.name(each.type) in ("Exception", "BaseException", "AssertionError"))
        and all(isinstance(statement, ast.Pass) for statement in each.body)
        for each in handlers
    )
