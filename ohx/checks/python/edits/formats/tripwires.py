"""Code that is planted around new code, to learn by running whether the locked checks after it can still fail."""

import ast
from collections.abc import Collection, Sequence
from types import MappingProxyType

from msgspec import Struct

# A built-in type's method only reads if the type's immutable form has it too.
_IMMUTABLE_FORMS = {list: tuple, set: frozenset, dict: MappingProxyType} | {
    t: t for t in (str, bytes, tuple, frozenset)
}

# A call or a `raise` may stand under a condition that holds only once the source is wrong, so each is forced.
# Only an exit with status 0, or a skip, gets out of this loop.
_FORCE = """\
import unittest as ohx_unittest
for ohx_step in {steps!a}:
    try:
        exec(ohx_step)
    except SystemExit as ohx_exit:
        if not ohx_exit.code:
            raise
    except ohx_unittest.SkipTest:
        raise
    except Exception:
        pass
"""
TRIP = """exec("if locals().get('ohx_armed', True): raise AssertionError")"""


class Insertion(Struct, frozen=True):
    """New code that stands between the same two locked cells."""

    cells: list[int]
    later: dict[int, int]  # each locked cell after it -> that cell in the new version
    arm: str  # one line to run after the new code; `TRIP` then fails, unless the new code is at fault


def reading_types(call: ast.Call) -> list[str]:
    """The built-in types for which a call such as `rows.count(42)` only reads its object."""
    match call:
        case ast.Call(ast.Attribute(ast.Name(), method), arguments, []) if not method.startswith("_"):
            if all(isinstance(argument, ast.Constant) for argument in arguments):
                return [
                    kind.__name__
                    for kind, immutable in _IMMUTABLE_FORMS.items()
                    if hasattr(immutable, method)
                ]
    return []


def arming(added: Sequence[ast.stmt], shared: Collection[str]) -> str:
    """`shared` are the variables that later checks use. The new code may call them only to read them."""
    nodes = [node for statement in added for node in ast.walk(statement)]
    steps = [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    forced = [ast.unparse(n) for n in (*steps, *(n for n in nodes if isinstance(n, ast.Call | ast.Raise)))]
    conditions = [
        f"type(locals().get({name!a})) in [{', '.join(types)}]"
        for call in nodes
        if isinstance(call, ast.Call) and (types := reading_types(call))
        if (name := ast.unparse(call.func).partition(".")[0]) in shared
    ]
    return f"ohx_armed = all([{', '.join(conditions)}]); exec({_FORCE.format(steps=forced)!a})"
