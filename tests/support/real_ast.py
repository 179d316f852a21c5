"""What a newer Python's own parser makes of some sources, in the form that `python_newer` documents.

Run by that Python, with a JSON list of sources on standard input. It prints an outline of each, or null.
"""

import ast
import json
import sys
import warnings

NEWER_FIELDS = ("type_params", "is_lazy", "kind")
STARS = {"TypeVar": "", "TypeVarTuple": "*", "ParamSpec": "**"}


def marker(name, arguments=(), **keywords):
    named = [ast.keyword(label, value) for label, value in keywords.items() if value]
    return ast.Call(ast.Name(f"<{name}>", ast.Load()), list(arguments), named)


class Lower(ast.NodeTransformer):
    def visit(self, node):
        if isinstance(node, ast.MatchValue) and isinstance(getattr(node.value, "op", None), ast.UAdd):
            node.value = node.value.operand
        node = self.generic_visit(node)
        kind = type(node).__name__
        if kind in STARS:
            bound = getattr(node, "bound", None)
            return marker(f"type parameter {STARS[kind]}{node.name}", bound=bound, default=node.default_value)
        if kind == "TypeAlias":
            value = marker("type alias", [node.value, *node.type_params])
            return ast.copy_location(ast.Assign([node.name], value), node)
        if kind == "Interpolation":
            return ast.FormattedValue(node.value, node.conversion, node.format_spec)
        if kind == "TemplateStr":
            return marker("template", [ast.copy_location(ast.JoinedStr(node.values), node)])
        if kind == "DictComp" and node.value is None:
            return ast.copy_location(ast.SetComp(marker("unpack mapping", [node.key]), node.generators), node)
        if getattr(node, "is_lazy", False):
            node.col_offset += len("lazy ")
            return [ast.Expr(ast.Name("<lazy>", ast.Load())), node]
        if hasattr(node, "decorator_list"):
            node.decorator_list += node.type_params
        return node


def outline(node, placed=True):
    """Nested lists of every field and position, but for the positions of markers and of a string's parts."""
    if isinstance(node, list):
        return [outline(each, placed) for each in node]
    if not isinstance(node, ast.AST):
        return ascii(node)
    name = getattr(getattr(node, "func", getattr(node, "value", None)), "id", "")
    if name == "<f-string>" and isinstance(node, ast.Call):
        return outline(refilled(node.args[0], iter(node.args[1:])))
    if isinstance(node, ast.Call) and name.startswith("<"):
        keywords = [[each.arg, outline(each.value)] for each in node.keywords]
        return ["<template>" if name.startswith("<template") else name, outline(node.args), keywords]
    if name == "<lazy>":
        return name
    if isinstance(node, ast.JoinedStr):  # Some versions keep empty parts.
        node.values = [part for part in node.values if part.value != ""]
    fields = [
        outline(value, not isinstance(node, ast.JoinedStr) and field != "format_spec")
        for field, value in ast.iter_fields(node)
        if field not in NEWER_FIELDS
    ]
    placed = placed and not isinstance(node, ast.MatchValue)
    return [type(node).__name__, [getattr(node, name) for name in node._attributes if placed], *fields]


def refilled(joined, expressions):
    for field in joined.values:
        if isinstance(field, ast.FormattedValue):
            field.value = next(expressions)
            if field.format_spec:
                refilled(field.format_spec, expressions)
    return joined


def real_outline(source):
    try:
        return outline(Lower().visit(ast.parse(source.encode())))
    except (SyntaxError, ValueError):
        return None


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    json.dump([real_outline(source) for source in json.load(sys.stdin)], sys.stdout)
