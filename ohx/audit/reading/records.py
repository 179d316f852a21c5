"""The keys of records, such as JSON objects and table rows, that Python code asks for and reads."""

import ast
from collections.abc import Iterator

from ohx.audit.reading.flow import Flow
from ohx.audit.reading.kinds import kind_of
from ohx.audit.reading.python import Module, compares

_PARSERS = {"load", "loads", "safe_load", "json"}
_HEADINGS = ("columns", "fieldnames")


def key_reads(flow: Flow) -> Iterator[tuple[str, ast.expr]]:
    """Yield each key that is looked up, with the look-up."""
    module = flow.module
    for each in module.all(ast.Subscript):
        yield from ((key, each) for key in flow.spellings(each.slice) if isinstance(each.ctx, ast.Load))
    for _, call in module.calls:
        if module.verb(call) == "get" and call.args:
            yield from ((key, call) for key in flow.spellings(call.args[0]))


def parsed_numbers(module: Module) -> Iterator[tuple[str, ast.expr]]:
    """Yield each number that is read from a text, under the name of its variable."""
    for each in module.all(ast.Assign):
        if isinstance(target := each.targets[0], ast.Name) and module.verb(each.value) in ("int", "float"):
            yield target.id, each.value


def required_keys(flow: Flow) -> Iterator[tuple[ast.expr, list[str], ast.expr]]:
    """Yield each place that asks whether a record has some keys, with those keys and the record."""
    module = flow.module
    pairs: list[tuple[ast.expr, ast.expr, ast.expr]] = []
    for compare in module.all(ast.Compare):
        other = compare.comparators[0]
        if not compares(compare, ast.In, ast.NotIn):
            pairs += [(compare, compare.left, other), (compare, other, compare.left)]
        elif _is_record(module, other) and not _is_optional(module, compare):
            yield compare, flow.spellings(compare.left), other
    pairs += [(each, each.left, each.right) for each in module.all(ast.BinOp) if isinstance(each.op, ast.Sub)]
    for _, call in module.calls:
        if module.verb(call) == "issubset" and isinstance(call.func, ast.Attribute) and call.args:
            pairs.append((call, call.func.value, call.args[0]))
    for node, listed, holder in pairs:
        keys, record = _unwrapped(module, listed), _unwrapped(module, holder)
        is_key_list = record is not module.resolve(holder) or getattr(record, "attr", "") in _HEADINGS
        keys = module.resolve(keys)
        if isinstance(keys, ast.List | ast.Set | ast.Tuple) and is_key_list and _is_record(module, record):
            yield node, [text for each in keys.elts for text in flow.spellings(each)], record


def _is_optional(module: Module, compare: ast.Compare) -> bool:
    return compares(compare, ast.In) and isinstance(module.parents[compare], ast.If | ast.IfExp)


def _unwrapped(module: Module, node: ast.expr) -> ast.expr:
    """See through `set(...)`, `.keys()` and their like."""
    inner = module.resolve(node)
    while isinstance(inner, ast.Call):
        if module.verb(inner) in ("set", "list", "sorted") and inner.args:
            inner = inner.args[0]
        elif module.verb(inner) in ("keys", "tolist") and isinstance(inner.func, ast.Attribute):
            inner = inner.func.value
        else:
            break
    return inner


def _is_record(module: Module, holder: ast.expr) -> bool:
    """To be among a list's items is a value. To be among a record's keys is not."""
    if getattr(holder, "attr", "") in _HEADINGS or module.verb(module.resolve(holder)) in _PARSERS:
        return True
    if kind_of(module, holder) == "text":
        return False
    keyed = (each for each in module.within(module.scope(holder)) if isinstance(each, ast.Subscript))
    if any(ast.dump(e.value) == ast.dump(holder) and kind_of(module, e.slice) == "text" for e in keyed):
        return True
    return isinstance(module.resolve(holder), ast.Starred) and bool(_PARSERS & module.words(holder))


def used_whole(module: Module) -> set[str]:
    """Name the records that are compared, or gone through, without a key."""
    equalities = (each for each in module.all(ast.Compare) if compares(each, ast.Eq, ast.NotEq))
    whole = [side for each in equalities for side in (each.left, *each.comparators)]
    whole += [each.value for each in module.all(ast.Attribute) if each.attr in ("items", "values", "equals")]
    whole += [arg for name, call in module.calls if "equal" in name.lower() for arg in call.args]
    for each in module.all(ast.Subscript):
        # A key that comes from no written list may be any key.
        if isinstance(each.slice, ast.Name) and not any(
            isinstance(node, ast.List | ast.Set | ast.Dict | ast.Constant)
            for node in module.reach(each.slice)
        ):
            whole.append(each.value)
    return {each.id for each in whole if isinstance(each, ast.Name)}
