"""A parameter or a field that the change adds. The locked code ignores it, and so is no reference for it."""

import ast
import functools

from msgspec.structs import replace

from ohx.checks.python.gaming.replay import Answers, Leaf
from ohx.checks.python.gaming.source import WatchedSource
from ohx.suites.pytest.observations import Call


def without_new_inputs(
    call: Call, new: Answers, old: Answers, source: WatchedSource
) -> tuple[Answers, Answers]:
    if call.function not in source.functions.get(call.path, {}):
        return new, old
    locked, _ = source.edited(call.path)[call.function]
    fields = _new_fields(source)

    def is_new(leaf: Leaf) -> bool:
        return bool(fields.intersection(leaf.route[2:])) or bool(
            locked and not _takes(locked.args, call, leaf)
        )

    ignored = [
        leaf.route
        for leaf in old.leaves
        if is_new(leaf) and all(answer == leaf.unequal for answer in leaf.nearby)
    ]
    ours, theirs = (
        replace(side, leaves=[leaf for leaf in side.leaves if leaf.route not in ignored])
        for side in (new, old)
    )
    return ours, theirs


@functools.lru_cache(maxsize=1)
def _new_fields(source: WatchedSource) -> set[str]:
    before = [source.change.module_before(path) for path in source.paths]
    fields = {name for path in source.paths for name in _fields(source.change.module_after(path))}
    return fields - {name for module in before for name in _fields(module) | _attributes(module)}


def _takes(parameters: ast.arguments, call: Call, leaf: Leaf) -> bool:
    """Whether the locked function has the leaf's parameter: by its name or, if it was renamed, by its place."""
    positional = parameters.posonlyargs + parameters.args
    known = {each.arg for each in positional + parameters.kwonlyargs}
    match leaf.route:
        case [0, int() as position, *_]:
            is_known = any(name in known for name in call.parameters[position : position + 1])
            is_renamed = position < len(positional) and positional[position].arg not in call.parameters
            return bool(parameters.vararg) or is_known or is_renamed
        case [1, name, *_]:
            return bool(parameters.kwarg) or name in known
    return True


def _attributes(module: ast.Module | None) -> set[str]:
    return {node.attr for node in (ast.walk(module) if module else ()) if isinstance(node, ast.Attribute)}


def _fields(module: ast.Module | None) -> set[str]:
    if module is None:
        return set()
    names = set()
    for node in ast.walk(module):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            names.add(node.attr)
        elif isinstance(node, ast.ClassDef):
            names |= {getattr(each.target, "id", "") for each in node.body if isinstance(each, ast.AnnAssign)}
    return names
