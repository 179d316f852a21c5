"""Checks that accept much more than the right answer."""

import ast
import re
from collections.abc import Iterator
from itertools import islice

from ohx.audit.model import Level
from ohx.audit.reading.checks import checks_at
from ohx.audit.reading.kinds import kind_of
from ohx.audit.reading.python import Module, argument, compares
from ohx.audit.rules.rule import Hit, rule
from ohx.audit.subject import Subject

_Tolerance = tuple[float | None, float | None]  # relative and absolute
# For each function, the positions of its relative and its absolute tolerance.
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
    if compares(claim, ast.In):
        whole, part = claim.comparators[0], module.resolve(claim.left)
        if isinstance(whole, ast.Constant):
            return None  # The verifier's own text is a list of choices, such as an alphabet.
        if kind := kind_of(module, whole):
            return (whole, None) if kind == "text" else None
        # A key is one word, and a collection tends to have a plural name.
        phrase = isinstance(part, ast.Constant) and re.search(
            r"\w[ :,!=] ?|^\d+$|^[A-Z][a-z]+$|(?i:^(ok|pass(ed)?|hello|done)$)|^SUCCESS", str(part.value)
        )
        plural = re.search(r"s$|list|set|dict|map|data", module.verb(whole) or module.name(whole))
        return (whole, "low") if phrase and kind_of(module, part) == "text" and not plural else None
    if compares(claim, ast.NotEq, ast.Gt, ast.GtE, ast.IsNot) and isinstance(claim.left, ast.Call):
        finds = ast.unparse(claim.comparators[0]) in ("-1", "0", "1", "None")
        return _searched(module, claim.left) if finds else None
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


@rule("SG015", "medium", (5,), "Substring assertions", repositories=True)
def _substrings(subject: Subject) -> Iterator[Hit]:
    """Fix: Compare the whole text, or parse it and compare the values."""
    groups = [(test.module, test.checks) for test in subject.tests]
    for module in subject.graders:
        asserted = [check for node in module.all(ast.Assert) for check in checks_at(module, node)]
        groups.append((module, asserted))
        if not asserted:
            yield from islice(_in_grader(subject, module), 1)
    for module, checks in groups:
        loose = [(check, found) for check in checks if (found := _searched(module, check.claim))]
        equalities = [check.claim for check in checks if compares(check.claim, ast.Eq)]
        exact = {_stem(side) for each in equalities if loose for side in (each.left, *each.comparators)}
        if left := [(check, level) for check, (text, level) in loose if _stem(text) not in exact]:
            check, level = min(left, key=lambda each: each[1] is not None)
            name = getattr(module.scope(check.node), "name", "This check")
            yield Hit(
                module.at(check.node), f"{name} accepts any text that contains the expected part.", level
            )


def _in_grader(subject: Subject, module: Module) -> Iterator[Hit]:
    """A grader asserts nothing, so any search of the agent's text for an expected value may decide."""
    for compare in module.all(ast.Compare):
        if compares(compare, ast.In) and not isinstance(compare.left, ast.Constant):
            whole = compare.comparators[0]
            sources = subject.flow(module).sources(whole) if kind_of(module, whole) == "text" else ()
            if any(each.use == "read" and not each.name.startswith("/tests/") for each in sources):
                name = getattr(module.scope(compare), "name", "This check")
                said = f"{name} accepts any text that contains the expected part, such as a list of guesses."
                yield Hit(module.at(compare), said, "low")


def _stem(node: ast.expr) -> str:
    return re.sub(r"(\.(strip|rstrip|lower|split|splitlines)\(\))+$", "", ast.unparse(node))


def _tolerance_of_call(module: Module, call: ast.Call) -> _Tolerance:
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


def is_distance(module: Module, node: ast.expr) -> bool:
    node = module.resolve(node)
    if not isinstance(node, ast.Call):
        return False
    if module.verb(node) in ("max", "amax"):
        inner = node.args[0] if node.args else getattr(node.func, "value", None)
        return isinstance(inner, ast.Call) and module.verb(inner) == "abs" and is_distance(module, inner)
    inside = module.resolve(node.args[0]) if node.args and module.verb(node) in ("abs", "fabs") else None
    return isinstance(inside, ast.BinOp) and isinstance(inside.op, ast.Sub)


def _factor(module: Module, node: ast.expr) -> float | None:
    node = module.resolve(node)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        known = [number for side in (node.left, node.right) if (number := module.number(side)) is not None]
        return min(known, key=lambda number: abs(number - 0.5)) if known else None
    return None


def _tolerance_of_comparison(module: Module, compare: ast.Compare, asserted: bool) -> _Tolerance:
    if not compares(compare, ast.Lt, ast.LtE, ast.Gt, ast.GtE):
        return None, None
    if len(compare.ops) == 2:  # expected * 0.9 <= value <= expected * 1.1
        low, high = _factor(module, compare.left), _factor(module, compare.comparators[1])
        return (round(abs(high - low) / 2, 9) if low and high and abs(low + high - 2) < 1e-9 else None), None
    small, large = compare.left, compare.comparators[0]
    if compares(compare, ast.Gt, ast.GtE):
        small, large = large, small
    # Outside an assertion, `distance > limit` is how a failure is spelt.
    readings = [(small, large)] if asserted else [(small, large), (large, small)]
    for distance, limit in readings:
        value, number = module.resolve(distance), module.number(limit)
        if isinstance(value, ast.BinOp) and isinstance(value.op, ast.Div) and is_distance(module, value.left):
            return number, None
        if is_distance(module, value):
            inside = module.resolve(value.args[0]) if isinstance(value, ast.Call) and value.args else None
            if isinstance(inside, ast.BinOp) and isinstance(getattr(inside.left, "op", None), ast.Div):
                return number, None
            return (_factor(module, limit), None) if number is None else (None, number)
    return None, None


def _measured(module: Module, is_task: bool) -> Iterator[tuple[ast.AST, _Tolerance, Level | None]]:
    """Yield each tolerance. In a task, a comparison outside any assertion may decide too, so it counts as unsure."""
    asserted: dict[ast.AST, ast.AST] = {}  # the assertion that each node is a part of
    for node in (*module.all(ast.Assert), *module.all(ast.Call)):
        for claim in filter(None, (check.claim for check in checks_at(module, node))):
            asserted |= dict.fromkeys(ast.walk(claim), node)
    for _, call in module.calls:
        negated = compares(module.parents[call], ast.NotEq) or isinstance(module.parents[call], ast.UnaryOp)
        if not (call in asserted and negated):
            yield call, _tolerance_of_call(module, call), None
    for each, assertion in asserted.items():
        if isinstance(each, ast.Compare):
            yield (
                each if hasattr(each, "lineno") else assertion,
                _tolerance_of_comparison(module, each, True),
                None,
            )
    for each in module.all(ast.Compare):
        if is_task and each not in asserted:
            yield each, _tolerance_of_comparison(module, each, False), "low"


def _is_prescribed(instruction: str, relative: float | None, absolute: float | None) -> bool:
    """A tolerance that the instruction states is a part of the task."""
    amounts = [rf"{relative * 100:g} ?(%|percent)|{relative:g}(?!\d)"] if relative else []
    amounts += [rf"{absolute:g}(\.0)?(?!\.?\d| ?%)"] if absolute else []
    lead = r"(?i)(within|toleran|±|\+/?-|error|deviat)[^\d\n]{0,40}"
    return bool(amounts) and all(re.search(f"{lead}({each})", instruction) for each in amounts)


@rule("SG016", "medium", (5, 6), "A wide tolerance", repositories=True)
def _tolerances(subject: Subject) -> Iterator[Hit]:
    """Fix: Narrow it to the error that a right answer really has."""
    for module in subject.modules:
        for where, (relative, absolute), level in _measured(module, subject.is_task):
            if _is_prescribed(subject.instruction if subject.is_task else "", relative, absolute):
                continue
            if relative is not None and relative >= 0.01:
                yield Hit(module.at(where), f"A value that is off by {relative * 100:g}% is accepted.", level)
            elif absolute is not None and absolute >= 1:
                yield Hit(module.at(where), f"The absolute tolerance is {absolute:g}.", level)
