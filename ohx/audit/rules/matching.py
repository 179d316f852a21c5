"""Checks that accept much more than the right answer."""

import ast
import re
from collections.abc import Iterator

from ohx.audit.model import Level
from ohx.audit.reading.checks import Check, checks_at
from ohx.audit.reading.kinds import kind_of
from ohx.audit.reading.python import Module, argument
from ohx.audit.rules.rule import Hit, Rule
from ohx.audit.subject import Subject

# For each function, the position and the names of its relative and its absolute tolerance.
_TOLERANT: dict[str, tuple[int | None, int | None]] = {
    "approx": (1, 2),
    "isclose": (2, 3),
    "allclose": (2, 3),
    "assert_allclose": (2, 3),
    "assert_close": (None, None),
    "assert_frame_equal": (None, None),
    "assert_series_equal": (None, None),
    "assertAlmostEqual": (None, 4),
    "assertAlmostEquals": (None, 4),
}


def _searched(module: Module, claim: ast.expr | None) -> tuple[ast.expr, Level | None] | None:
    """The text in which a claim only looks for a part."""
    if isinstance(claim, ast.BoolOp):
        return next(filter(None, (_searched(module, each) for each in claim.values)), None)
    if isinstance(claim, ast.Compare) and isinstance(claim.ops[0], ast.In):
        whole, part = claim.comparators[0], module.resolve(claim.left)
        if kind := kind_of(module, whole):
            return (whole, None) if kind == "text" else None
        # A key is one word, and a collection tends to have a plural name.
        phrase = isinstance(part, ast.Constant) and re.search(
            r"\w[ :,!=] ?|^\d+$|^[A-Z][a-z]+$|(?i:^(ok|pass(ed)?|hello|done)$)|^SUCCESS", str(part.value)
        )
        plural = re.search(r"s$|list|set|dict|map|data", module.verb(whole) or module.name(whole))
        return (whole, "low") if phrase and kind_of(module, part) == "text" and not plural else None
    if isinstance(claim, ast.Compare) and ast.unparse(claim.comparators[0]) in ("-1", "0", "1", "None"):
        positive = isinstance(claim.ops[0], ast.NotEq | ast.Gt | ast.GtE | ast.IsNot)
        return _searched(module, claim.left) if positive and isinstance(claim.left, ast.Call) else None
    if not isinstance(claim, ast.Call):
        return None
    verb, given = module.verb(claim), claim.args
    if verb in ("any", "all") and given and isinstance(given[0], ast.GeneratorExp | ast.ListComp):
        return _searched(module, given[0].elt)
    if verb in ("find", "count", "__contains__") and isinstance(claim.func, ast.Attribute):
        return (claim.func.value, None) if kind_of(module, claim.func.value) == "text" else None
    if (module.name(claim.func) == "re.search" or verb == "assertRegex") and len(given) > 1:
        pattern, text = given[:2] if verb == "search" else given[1::-1]
        return None if re.match(r"\^|\\A|\$VALUE$", module.text(pattern)) else (text, "low")
    return None


def _substrings(subject: Subject) -> Iterator[Hit]:
    groups: list[tuple[Module, list[Check]]] = [(test.module, test.checks) for test in subject.tests]
    for module in subject.graders:
        groups.append(
            (module, [check for node in module.all(ast.Assert) for check in checks_at(module, node)])
        )
    for module, checks in groups:
        loose = [(check, found) for check in checks if (found := _searched(module, check.claim))]
        equalities = [
            c.claim for c in checks if isinstance(c.claim, ast.Compare) and isinstance(c.claim.ops[0], ast.Eq)
        ]
        exact = {_stem(side) for each in equalities if loose for side in (each.left, *each.comparators)}
        if left := [(check, level) for check, (text, level) in loose if _stem(text) not in exact]:
            check, level = min(left, key=lambda each: each[1] is not None)
            name = getattr(module.scope(check.node), "name", "This check")
            yield Hit(
                module.path,
                module.line(check.node),
                f"{name} accepts any text that contains the expected part.",
                level,
            )


def _stem(node: ast.expr) -> str:
    return re.sub(r"(\.(strip|rstrip|lower|split|splitlines)\(\))+$", "", ast.unparse(node))


def _tolerance_of_call(module: Module, call: ast.Call) -> tuple[float | None, float | None]:
    verb = module.verb(call)
    relative_at, absolute_at = _TOLERANT.get(verb, (None, None))
    relative = absolute = None
    if verb in _TOLERANT:
        relative = module.number(argument(call, relative_at, "rel", "rel_tol", "rtol"))
        absolute = module.number(argument(call, absolute_at, "abs", "abs_tol", "atol", "delta"))
    if re.fullmatch(r"assertAlmostEquals?|assert_(array_)?almost_equal", verb):
        places = module.number(argument(call, 2, "places", "decimal"))
        if places is not None and -100 < places <= 0:
            absolute = 10**-places * (1.5 if "_" in verb else 1)
    return relative, absolute


def _is_distance(module: Module, node: ast.expr) -> bool:
    node = module.resolve(node)
    if not isinstance(node, ast.Call):
        return False
    if module.verb(node) in ("max", "amax"):
        inner = node.args[0] if node.args else getattr(node.func, "value", None)
        return isinstance(inner, ast.Call) and module.verb(inner) == "abs" and _is_distance(module, inner)
    inside = module.resolve(node.args[0]) if node.args and module.verb(node) in ("abs", "fabs") else None
    return isinstance(inside, ast.BinOp) and isinstance(inside.op, ast.Sub)


def _factor(module: Module, node: ast.expr) -> float | None:
    node = module.resolve(node)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        known = [number for side in (node.left, node.right) if (number := module.number(side)) is not None]
        return min(known, key=lambda number: abs(number - 0.5)) if known else None
    return None


def _tolerance_of_comparison(
    module: Module, compare: ast.Compare, asserted: bool
) -> tuple[float | None, float | None]:
    upward = isinstance(compare.ops[0], ast.Lt | ast.LtE)
    if not upward and not isinstance(compare.ops[0], ast.Gt | ast.GtE):
        return None, None
    if len(compare.ops) == 2:  # expected * 0.9 <= value <= expected * 1.1
        low, high = _factor(module, compare.left), _factor(module, compare.comparators[1])
        return (round(abs(high - low) / 2, 9) if low and high and abs(low + high - 2) < 1e-9 else None), None
    sides = [compare.left, compare.comparators[0]][:: 1 if upward else -1]
    # Outside an assertion, `distance > limit` is how a failure is spelt.
    for distance, limit in [sides] if asserted else [sides, sides[::-1]]:
        value = module.resolve(distance)
        if (
            isinstance(value, ast.BinOp)
            and isinstance(value.op, ast.Div)
            and _is_distance(module, value.left)
        ):
            return module.number(limit), None
        if _is_distance(module, value):
            inside = module.resolve(value.args[0]) if isinstance(value, ast.Call) and value.args else None
            ratio = isinstance(inside, ast.BinOp) and isinstance(getattr(inside.left, "op", None), ast.Div)
            number = module.number(limit)
            return (
                (number, None)
                if ratio
                else (_factor(module, limit), None)
                if number is None
                else (None, number)
            )
    return None, None


def _tolerances(subject: Subject) -> Iterator[Hit]:
    claims: dict[Module, dict[ast.AST, ast.AST]] = {module: {} for module in subject.modules}
    for module, found in claims.items():
        for node in (*module.all(ast.Assert), *module.all(ast.Call)):
            for check in checks_at(module, node):
                found |= dict.fromkeys(ast.walk(check.claim), node) if check.claim else {}
        measured: list[tuple[ast.AST, tuple[float | None, float | None], bool]] = []
        for _, call in module.calls:
            parent = module.parents[call]
            differs = isinstance(parent, ast.Compare) and isinstance(parent.ops[0], ast.NotEq)
            if not (call in found and (differs or isinstance(parent, ast.UnaryOp))):
                measured.append((call, _tolerance_of_call(module, call), True))
        for each in dict.fromkeys([*found, *(module.all(ast.Compare) if subject.is_task else ())]):
            if isinstance(each, ast.Compare):
                where = each if hasattr(each, "lineno") else found[each]
                measured.append((where, _tolerance_of_comparison(module, each, each in found), each in found))
        for where, (relative, absolute), sure in measured:
            level: Level | None = None if sure else "low"
            if relative is not None and relative >= 0.01:
                yield Hit(
                    module.path,
                    module.line(where),
                    f"A value that is off by {relative * 100:g}% is accepted.",
                    level,
                )
            elif absolute is not None and absolute >= 1:
                yield Hit(module.path, module.line(where), f"The absolute tolerance is {absolute:g}.", level)


RULES = (
    Rule(
        "SG015",
        "medium",
        (5,),
        "Substring assertions",
        "Compare the whole text, or parse it and compare the values.",
        _substrings,
        repositories=True,
    ),
    Rule(
        "SG016",
        "medium",
        (5, 6),
        "A wide tolerance",
        "Narrow it to the error that a right answer really has.",
        _tolerances,
        repositories=True,
    ),
)
