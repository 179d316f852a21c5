"""Which statements are assertions, and when one accepts no more than another."""

import operator
from collections.abc import Callable

from msgspec import Struct

from ohx.formats.syntax.code import Code, number_of
from ohx.formats.values import word_set

LIBRARIES = word_set("expect assert require")
_ALIASES = {
    "toThrowError": "toThrow",
    "toBeCalled": "toHaveBeenCalled",
    "toBeCalledWith": "toHaveBeenCalledWith",
    "toBeCalledTimes": "toHaveBeenCalledTimes",
}
_CONSTANTS = {"toBeNull": Code("null", "null"), "toBeUndefined": Code("name", "undefined")}
# With the same arguments, each is implied by those after it.
_LADDERS = (
    ("toMatchObject", "toEqual", "toStrictEqual", "toBe"),
    ("toContainEqual", "toContain"),
    ("toHaveBeenCalledWith", "toHaveBeenLastCalledWith", "toHaveBeenCalledExactlyOnceWith"),
    ("toBeGreaterThanOrEqual", "toBeGreaterThan"),
    ("toBeLessThanOrEqual", "toBeLessThan"),
    ("deepEqual", "deepStrictEqual", "strictEqual"),
    ("equal", "strictEqual"),
    ("EqualValues", "Equal", "Exactly"),
)
_CALLED = word_set("toHaveBeenCalledOnce toHaveBeenCalledWith toHaveBeenLastCalledWith")
# Each is implied by these, whatever further arguments they have.
_IMPLIED_BY = {
    "toThrow": word_set("toThrow toThrowErrorMatchingInlineSnapshot"),
    "toHaveProperty": word_set("toHaveProperty"),
    "toHaveBeenCalled": _CALLED,
    "toBeDefined": word_set("toBeTruthy toHaveLength toHaveProperty toMatch toMatchObject toBeGreaterThan"),
    "throws": word_set("throws"),
    "rejects": word_set("rejects"),
    "Error": word_set("ErrorContains EqualError ErrorAs"),
}
_EQUALS = word_set("toBe toEqual toStrictEqual")
_BOUNDS: dict[str, Callable[[float, float], bool]] = {
    "toBeGreaterThan": operator.gt,
    "toBeGreaterThanOrEqual": operator.ge,
    "toBeLessThan": operator.lt,
    "toBeLessThanOrEqual": operator.le,
}
_PRIMITIVES = word_set("string number true false null")


class Assertion(Struct, frozen=True):
    subject: tuple[Code, ...]  # the library, with all that comes before the matcher
    matcher: str
    arguments: tuple[Code, ...]
    negated: bool = False
    awaited: bool = False

    @property
    def inputs(self) -> tuple[Code, ...]:
        return (*self.subject[1:], *self.arguments)


def assertion(statement: Code) -> Assertion | None:
    awaited = statement.kind == "await"
    call = statement.kids[0] if awaited else statement
    if call.kind != "call":
        return None
    callee, arguments = call.kids[0], call.kids[1:]
    library, _, matcher = callee.dotted.rpartition(".") if callee.dotted != "assert" else ("assert", "", "ok")
    if library in ("assert", "require", "t.assert") or callee.dotted in (
        "expect.assertions",
        "expect.hasAssertions",
    ):
        # testify's `require` stops the test where its `assert` goes on, and both fail it.
        return Assertion(
            (Code("library", library.replace("require", "assert")),), matcher, arguments, False, awaited
        )
    chain = []
    while callee.kind == "member":
        chain.append(callee.value)
        callee = callee.kids[0]
    if not chain or callee.callee not in ("expect", "expect.soft") or len(callee.kids) < 2:
        return None
    matcher = _ALIASES.get(chain[0], chain[0])
    if matcher in _CONSTANTS:
        matcher, arguments = "toBe", (_CONSTANTS[matcher],)
    path = Code("library", " ".join(word for word in chain[1:] if word != "not"))
    subject = (path, callee.kids[1], *(message for message in callee.kids[2:] if message.kind != "string"))
    return Assertion(subject, matcher, arguments, "not" in chain, awaited)


def inputs_of_check(statement: Code) -> tuple[Code, ...] | None:
    """What an assertion evaluates, or None if the statement is none. In Go it may be an `if` that only fails."""
    if statement.kind == "if" and {each.kind for each in statement.kids[-1].kids} == {"fail"}:
        return None if any(each.kind == "block" for each in statement.kids[:-1]) else statement.kids[:-1]
    found = assertion(statement)
    return found.inputs if found else None


def is_as_tight(old: Code, new: Code) -> bool:
    if old.kind == new.kind == "if" and inputs_of_check(old) and inputs_of_check(new):
        is_same = old.kids[:-2] == new.kids[:-2] and old.kids[-1] == new.kids[-1]
        return is_same and _fails_as_often(old.kids[-2], new.kids[-2])
    was, now = assertion(old), assertion(new)
    if not was or not now or was.subject != now.subject or was.awaited > now.awaited:
        return False
    if was.negated and now.negated:
        return _implies(was, now)
    if was.negated:
        refused, value = _value(was), _value(now)
        return bool(refused and value and _is_primitive(refused) and _is_literal(value) and refused != value)
    return not now.negated and _implies(now, was)


def _value(check: Assertion) -> Code | None:
    return check.arguments[0] if check.matcher in _EQUALS and len(check.arguments) == 1 else None


def _is_primitive(value: Code) -> bool:
    return value.kind in _PRIMITIVES or value.dotted == "undefined" or number_of(value) is not None


def _is_literal(value: Code) -> bool:
    return value.dotted != "undefined" and (_is_primitive(value) or value.kind in ("list", "object"))


def _implies(strong: Assertion, weak: Assertion) -> bool:
    given, needed = strong.arguments, weak.arguments
    if given == needed and (
        strong.matcher == weak.matcher
        or any(
            strong.matcher in each[each.index(weak.matcher) :] for each in _LADDERS if weak.matcher in each
        )
    ):
        return True
    if strong.matcher in _IMPLIED_BY.get(weak.matcher, ()) and given[: len(needed)] == needed:
        return True
    if (value := _value(strong)) and _satisfies(value, weak):
        return True
    now, was = (number_of(each[-1]) if each else None for each in (given, needed))
    if (strong.matcher, weak.matcher) == ("toHaveBeenCalledTimes", "toHaveBeenCalled"):
        return bool(now)
    if strong.matcher != weak.matcher:
        return False
    if weak.matcher == "toBeCloseTo" and given[:1] == needed[:1]:
        now, was = (number_of(each[1]) if each[1:] else 2 for each in (given, needed))
    elif given[:-1] != needed[:-1]:
        return False
    if now is None or was is None:
        return False
    if weak.matcher in ("toBeCloseTo", "toBeGreaterThan", "toBeGreaterThanOrEqual", "assertions"):
        return now >= was
    return weak.matcher in ("toBeLessThan", "toBeLessThanOrEqual", "InDelta", "InEpsilon") and now <= was


def _satisfies(value: Code, check: Assertion) -> bool:
    """Whether all that equals `value` passes the check."""
    matcher, number = check.matcher, number_of(value)
    wanted = check.arguments[0] if check.arguments else Code("")
    if matcher in _EQUALS:
        return _is_primitive(value) and check.arguments == (value,)
    if not _is_literal(value):
        return False
    is_falsy = value.kind in ("false", "null") or number == 0 or (value.kind == "string" and not value.value)
    if matcher in ("toBeDefined", "toBeTruthy", "toBeFalsy"):
        return matcher == "toBeDefined" or is_falsy == (matcher == "toBeFalsy")
    if matcher in ("toContain", "toMatch") and value.kind == wanted.kind == "string":
        return wanted.value in value.value
    if value.kind == "list" and not any(each.kind == "spread_element" for each in value.kids):
        if matcher == "toHaveLength":
            return number_of(wanted) == len(value.kids)
        return matcher == "toContain" and _is_primitive(wanted) and wanted in value.kids
    if matcher == "toMatchObject" and value.kind == wanted.kind == "object":
        keys = {each.kids[0] for each in value.kids if each.kind == "pair" and each.kids[0].kind == "string"}
        return len(keys) == len(value.kids) and set(wanted.kids) <= set(value.kids)
    bound = number_of(wanted)
    if number is None or bound is None:
        return False
    return (
        number == bound
        if matcher == "toBeCloseTo"
        else matcher in _BOUNDS and _BOUNDS[matcher](number, bound)
    )


def _fails_as_often(old: Code, new: Code) -> bool:
    """For the condition under which a Go test fails."""
    if old == new:
        return True
    if new.kind != "binary_expression":
        return False
    left, sign, right = new.kids
    if sign.value == "||" and _fails_as_often(old, left):
        return not any(each.kind == "function" for each in right.walk())
    if old.kind != new.kind or old.kids[:2] != (left, sign):
        return False
    was, now = number_of(old.kids[2]), number_of(right)
    if was is None or now is None:
        return False
    return now <= was if sign.value in (">", ">=") else sign.value in ("<", "<=") and now >= was
