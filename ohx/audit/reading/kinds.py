"""Whether a Python value is text or a collection, as far as syntax shows."""

import ast
import re
from typing import Literal

from ohx.audit.reading.python import Module, argument

_TEXT_CALLS = """read read_text read_bytes readline decode strip lstrip rstrip lower upper casefold replace join format
str repr getvalue check_output getoutput dumps sub get_data"""
_COLLECTION_CALLS = """load loads safe_load json split splitlines readlines keys values items list set dict tuple sorted
frozenset listdir glob rglob iterdir findall namelist getnames fetchall dir vars Counter DictReader"""
_COLLECTIONS = (ast.List, ast.Set, ast.Dict, ast.Tuple, ast.ListComp, ast.SetComp, ast.DictComp)
_TEXT_NAME = re.compile(
    r"(?i)(^|_)(std(out|err)|out|err|output|text|contents?|message|msg|log|html|source|body)$"
)


def kind_of(module: Module, node: ast.expr, steps: int = 5) -> Literal["text", "collection", ""]:
    if isinstance(node, ast.JoinedStr) or isinstance(getattr(node, "value", None), str | bytes):
        return "text"
    if isinstance(node, _COLLECTIONS):
        return "collection"
    if not steps:
        return ""
    if isinstance(node, ast.BinOp):
        return kind_of(module, node.left, steps - 1)
    if (verb := module.verb(node)) and verb not in module.functions:
        if verb in _TEXT_CALLS.split():
            return "text"
        return "collection" if verb in _COLLECTION_CALLS.split() else ""
    for each in reversed(module.sources(node)):
        if kind := kind_of(module, each, steps - 1):
            return kind
    name = node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""
    if isinstance(node, ast.Name) and _used_as_mapping(module, node):
        return "collection"
    return "text" if _TEXT_NAME.search(name) or name == "line" else ""


def _used_as_mapping(module: Module, name: ast.Name) -> bool:
    for node in module.within(module.scope(name)):
        if isinstance(node, ast.Subscript | ast.Attribute) and getattr(node.value, "id", "") == name.id:
            key = node.attr if isinstance(node, ast.Attribute) else getattr(node.slice, "value", None)
            if key in ("get", "keys", "items") or (isinstance(node, ast.Subscript) and isinstance(key, str)):
                return True
    return False


def size_of(module: Module, node: ast.expr, steps: int = 4) -> int | None:
    """How many items there are to go through, or None if that cannot be told."""
    node = module.resolve(node)
    if isinstance(node, ast.Dict):
        return len(node.keys) if all(node.keys) else None
    if isinstance(node, ast.List | ast.Tuple | ast.Set):
        return None if any(isinstance(each, ast.Starred) for each in node.elts) else len(node.elts)
    if isinstance(node, ast.ListComp | ast.GeneratorExp) and len(node.generators) == 1 and steps:
        return size_of(module, node.generators[0].iter, steps - 1)
    if not isinstance(node, ast.Call) or not steps:
        return None
    verb, first = module.verb(node), argument(node, 0)
    if verb == "range":
        bounds = [module.number(each) for each in node.args]
        whole = [int(bound) for bound in bounds if bound is not None and abs(bound) < 1e9]
        return len(range(*whole)) if 0 < len(whole) == len(bounds) < 4 and 0 not in whole[2:] else None
    if verb in ("items", "keys", "values") and isinstance(node.func, ast.Attribute):
        return size_of(module, node.func.value, steps - 1)
    wraps = verb in ("enumerate", "zip", "sorted", "list")
    return size_of(module, first, steps - 1) if first and wraps else None
