"""Which statements differ between two versions of a module. Comments, docstrings and layout are no difference."""

import ast
import copy
import functools
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest

from msgspec import Struct

from ohx.checks.python.edits.normal import Function
from ohx.suites.pytest.imports import names_imported_by

Definition = Function | ast.ClassDef
Import = ast.Import | ast.ImportFrom
_BLOCK_FIELDS = ("body", "orelse", "finalbody", "handlers", "cases")


class Statement(Struct, frozen=True):
    node: ast.stmt
    parents: tuple[ast.stmt, ...] = ()  # the outermost comes first

    @property
    def function(self) -> Function | None:
        """Return the outermost function around it. Without one, it runs when its module is imported."""
        return next((parent for parent in self.parents if isinstance(parent, Function)), None)

    @property
    def lines(self) -> range:
        """Return its own lines, without those of the blocks inside it."""
        first = self.node.lineno
        return range(first, (first if blocks(self.node) else self.node.end_lineno or first) + 1)


class Edit(Struct, frozen=True):
    """A statement that was added, changed or removed."""

    old: Statement | None
    new: Statement | None
    place: Statement | None = None  # for a removed one: a statement that runs where it would have


def edits(old: ast.Module, new: ast.Module) -> Iterator[Edit]:
    return _compare(old.body, new.body, ())


def statements(block: Sequence[ast.stmt], parents: tuple[ast.stmt, ...] = ()) -> Iterator[Statement]:
    for node in _significant(block):
        yield Statement(node, parents)
        for inner in blocks(node).values():
            yield from statements(inner, (*parents, node))


def blocks(node: ast.stmt) -> dict[str, list[ast.stmt]]:
    """Return the blocks inside a statement, each under a label that says when it runs."""
    found = {field: getattr(node, field, []) for field in ("body", "orelse", "finalbody")}
    for branch in (*getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        found.setdefault(ast.dump(header(branch)), []).extend(branch.body)
    return {label: block for label, block in found.items() if block}


def header(node: ast.AST) -> ast.AST:
    """Return a copy without the statements inside it, and without annotations that nothing reads."""
    bare = copy.copy(node)
    for field in _BLOCK_FIELDS:
        if hasattr(node, field):
            branches = (each for each in getattr(node, field) if not isinstance(each, ast.stmt))
            setattr(bare, field, [header(branch) for branch in branches])
    # A decorator may read annotations, as web frameworks do.
    if isinstance(bare, Function) and not bare.decorator_list:
        bare.returns, bare.args = None, copy.deepcopy(bare.args)
        for argument in ast.walk(bare.args):
            if isinstance(argument, ast.arg):
                argument.annotation = None
    return bare


def names_affected(node: ast.stmt) -> set[str]:
    """Return the names that a statement binds, or whose values it is likely to alter."""
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return {node.name}
        case ast.Import() | ast.ImportFrom():
            return {(alias.asname or alias.name).partition(".")[0] for alias in node.names}
        case ast.Assign(targets) | ast.Delete(targets):
            return {name for target in targets for name in _roots(target)}
        case ast.AnnAssign(target) | ast.AugAssign(target):
            return _roots(target)
        case ast.Expr(ast.Call(ast.Name(), arguments)):
            return {name for argument in arguments for name in _roots(argument)}
        case ast.Expr(value):
            return _roots(value)
    return {name for block in blocks(node).values() for inner in block for name in names_affected(inner)}


def is_used_only_by_name(statement: Statement, module: ast.Module) -> bool:
    """A framework can find a function by its decorator, and a class or a method by the class's base."""
    node, classes = statement.node, [each for each in statement.parents if isinstance(each, ast.ClassDef)]
    if statement.function or any(name.endswith("__") for name in names_affected(node)):
        return False
    if isinstance(node, ast.Assign | ast.AnnAssign):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        calls = any(isinstance(inner, ast.Call) for inner in ast.walk(node))
        return not classes and not calls and all(isinstance(target, ast.Name) for target in targets)
    if not isinstance(node, Definition) or any(each.bases for each in classes):
        return False
    hooks = [*node.decorator_list, *getattr(node, "bases", ())]
    hooks += [keyword.value for keyword in getattr(node, "keywords", ())]
    return _names_beyond_python(module).isdisjoint(name for hook in hooks for name in _roots(hook))


@functools.lru_cache(maxsize=8)
def _names_beyond_python(module: ast.Module) -> set[str]:
    """Return the module's names that are neither built in nor from the standard library."""

    def is_standard(node: ast.stmt) -> bool:
        packages = {dotted.partition(".")[0] for dotted in names_imported_by(node)}
        return bool(packages) and packages <= sys.stdlib_module_names

    return {
        name for node in _significant(module.body) if not is_standard(node) for name in names_affected(node)
    }


def _roots(node: ast.expr) -> set[str]:
    """Return `a` for `a.b[c]()`, and the root of each item of a tuple."""
    match node:
        case ast.Name(name):
            return {name}
        case ast.Attribute(inner) | ast.Subscript(inner) | ast.Starred(inner) | ast.Call(inner):
            return _roots(inner)
        case ast.Tuple(items) | ast.List(items):
            return {name for item in items for name in _roots(item)}
    return set()


def _significant(block: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """Leave out docstrings, and split each import into one for each name."""
    for node in block:
        match node:
            case ast.Expr(ast.Constant(str())):
                pass
            case ast.Import() | ast.ImportFrom():
                for alias in node.names:
                    single = copy.copy(node)
                    single.names = [alias]
                    yield single
            case _:
                yield node


def _compare(
    old: Sequence[ast.stmt], new: Sequence[ast.stmt], parents: tuple[ast.stmt, ...]
) -> Iterator[Edit]:
    before, after = list(_significant(old)), list(_significant(new))
    for was, now, position in _pairs(before, after):
        if was and now:
            yield from _compare_statements(Statement(was, parents), Statement(now, parents))
        elif now:
            yield from (Edit(None, each) for each in statements([now], parents))
        elif was and not _does_nothing(was):
            yield Edit(Statement(was, parents), None, _in_place_of(position, after, parents))


def _in_place_of(position: int, block: Sequence[ast.stmt], parents: tuple[ast.stmt, ...]) -> Statement | None:
    """The end of a block is reached from its last statement, unless that can leave in another way."""
    if position < len(block):
        return Statement(block[position], parents)
    if block and not blocks(block[-1]):
        return Statement(block[-1], parents)
    return None


def _compare_statements(old: Statement, new: Statement) -> Iterator[Edit]:
    if _key(old.node) != _key(new.node):
        yield Edit(old, new)
    before, after = blocks(old.node), blocks(new.node)
    for label in before | after:
        yield from _compare(before.get(label, []), after.get(label, []), (*new.parents, new.node))


def _pairs(
    before: Sequence[ast.stmt], after: Sequence[ast.stmt]
) -> Iterator[tuple[ast.stmt | None, ast.stmt | None, int]]:
    """Pair the statements of two blocks, and say where in the new block each pair stands.

    Definitions and imports are paired wherever they stand, since tools sort them.
    """
    named_before, named_after = _by_name(before), _by_name(after)
    moved = [(named_before[key], named_after[key]) for key in named_before if key in named_after]
    yield from ((was, now, 0) for was, now in moved)
    paired = {node for pair in moved for node in pair}
    old, new = ([node for node in block if node not in paired] for block in (before, after))
    positions = [at for at, node in enumerate(after) if node not in paired] + [len(after)]
    matcher = SequenceMatcher(None, list(map(_key, old)), list(map(_key, new)), autojunk=False)
    for _, start, end, new_start, new_end in matcher.get_opcodes():
        position = positions[new_start]
        for was, now in zip_longest(old[start:end], new[new_start:new_end]):
            if (
                type(was) is type(now)
                and (blocks(was) or names_affected(was) == names_affected(now))
                and not (isinstance(was, Definition))
            ):
                yield was, now, position
            else:
                yield was, None, position
                yield None, now, position


def _by_name(block: Sequence[ast.stmt]) -> dict[tuple[str, int], ast.stmt]:
    """A name can be defined twice, as a property and its setter are, so the key also counts."""
    seen, found = Counter[str](), dict[tuple[str, int], ast.stmt]()
    for node in block:
        if isinstance(node, Definition | Import):
            name = node.name if isinstance(node, Definition) else _key(node)
            seen[name] += 1
            found[name, seen[name]] = node
    return found


def _key(node: ast.stmt) -> str:
    return ast.dump(header(node))


def _does_nothing(node: ast.stmt) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
