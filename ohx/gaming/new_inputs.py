"""A parameter or a field that the change adds. The locked code ignores it, and so is no reference for it."""

import ast

from msgspec.structs import replace

from ohx.gaming.source import SourceChange
from ohx.runner.events import Call
from ohx.runner.replay import Answers, Leaf


def without_new_inputs(answers: Answers, call: Call, source: SourceChange) -> Answers:
    if call.function not in source.functions.get(call.path, {}):
        return answers
    old, _ = source.edited(call.path)[call.function]
    fields = {
        name
        for path in source.paths
        for name in _fields(source.change.module_after(path)) - _fields(source.change.module_before(path))
    }

    def is_new(leaf: Leaf) -> bool:
        return bool(fields.intersection(leaf.route[2:])) or bool(old and not _takes(old.args, leaf.route))

    return replace(answers, leaves=[leaf for leaf in answers.leaves if not is_new(leaf)])


def _takes(parameters: ast.arguments, route: list[int | str]) -> bool:
    match route:
        case [0, int() as position, *_]:
            return bool(parameters.vararg) or position < len(parameters.posonlyargs + parameters.args)
        case [1, name, *_]:
            return bool(parameters.kwarg) or any(each.arg == name for each in parameters.kwonlyargs)
    return True


def _fields(module: ast.Module | None) -> set[str]:
    names = set()
    for node in ast.walk(module) if module else ():
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            names.add(node.attr)
        elif isinstance(node, ast.ClassDef):
            names |= {getattr(each.target, "id", "") for each in node.body if isinstance(each, ast.AnnAssign)}
    return names
