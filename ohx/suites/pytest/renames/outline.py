"""What a module defines and imports."""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from ohx.suites.pytest.renames.names import Definition, Dotted, Namespace

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
WORD = re.compile(r"\w+")


class Outline:
    def __init__(self, path: str, module: ast.Module, namespace: Namespace) -> None:
        self.path, self.module = path, module
        self.definitions = {each.name: each for each in _definitions(path, module.body, ())}
        # What each imported name stands for. That is None if it comes from outside the project.
        self.imports: dict[str, Dotted | None] = {}
        self.stars: list[Dotted] = []
        self.uses: set[str] | None = None  # the names that it reads, once somebody has asked
        for node in _statements(module.body):
            if isinstance(node, ast.Import | ast.ImportFrom):
                self.imports |= dict(bound_by(node, path, namespace))
        for node in _statements(module.body):
            if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
                self.stars += filter(None, [namespace.origin(node, path)])

    def binds(self, name: str) -> bool:
        return name in self.definitions or name in self.imports


def bound_by(
    node: ast.Import | ast.ImportFrom, path: str, namespace: Namespace
) -> Iterator[tuple[str, Dotted | None]]:
    for alias in node.names:
        if isinstance(node, ast.Import):
            name = alias.name if alias.asname else alias.name.partition(".")[0]
            yield alias.asname or name, namespace.absolute(name)
        elif alias.name != "*":
            origin = namespace.origin(node, path)
            yield alias.asname or alias.name, None if origin is None else (*origin, alias.name)


def members_of(owner: Definition) -> dict[str, Definition]:
    """What a class defines in its body, and what its methods assign to `self`."""
    if not isinstance(owner.node, ast.ClassDef):
        return {}
    assigned = {
        target.attr: Definition(owner.path, (*owner.names, target.attr), node)
        for node in reversed(list(ast.walk(owner.node)))
        if isinstance(node, ast.Assign | ast.AnnAssign)
        for target in _targets(node)
        if isinstance(target, ast.Attribute) and getattr(target.value, "id", "") == "self"
    }
    return assigned | {each.name: each for each in _definitions(owner.path, owner.node.body, owner.names)}


def defines_member(module: ast.Module, name: str) -> bool:
    """Whether any class in it has such a member, or any object is given such an attribute."""
    for node in ast.walk(module):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and node.attr == name:
            return True
        if isinstance(node, ast.ClassDef) and any(d.name == name for d in _definitions("", node.body, ())):
            return True
    return False


def words_in(node: ast.AST) -> Counter[str]:
    """The names, the constants and the kinds of node in it, which stay much the same when code moves."""
    found = Counter[str]()
    for each in ast.walk(node):
        if isinstance(each, ast.Constant):
            found["=" + (hex(each.value) if isinstance(each.value, int) else repr(each.value))] += 1
        elif not isinstance(each, ast.expr_context | ast.arguments | ast.Module):
            named = (getattr(each, field, None) for field in ("id", "attr", "arg", "name"))
            found[next(filter(None, named), f"<{type(each).__name__}>")] += 1
    return found


def likeness(one: Counter[str], other: Counter[str]) -> float:
    """From 0 to 1."""
    return (one & other).total() / (one | other).total() if one or other else 1.0


def _definitions(path: str, body: Iterable[ast.stmt], within: Dotted) -> Iterator[Definition]:
    for node in _statements(body):
        if isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            yield Definition(path, (*within, node.name), node)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            names = (target.id for target in _targets(node) if isinstance(target, ast.Name))
            yield from (Definition(path, (*within, name), node) for name in names)


def _targets(node: ast.Assign | ast.AnnAssign) -> list[ast.expr]:
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    return [each for target in targets for each in getattr(target, "elts", [target])]


def _statements(body: Iterable[ast.AST]) -> Iterator[ast.stmt]:
    """Those of one scope, also where they stand under `if` or `try`."""
    for node in body:
        if isinstance(node, ast.stmt):
            yield node
        if isinstance(node, ast.If | ast.Try | ast.With | ast.ExceptHandler):
            yield from _statements(ast.iter_child_nodes(node))
