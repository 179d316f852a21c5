"""Break what checks established into small claims, and see which old claims the new ones imply."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ohx.model.values import items, number, shown, well_formed

_VALUES = {"input": -1, "truthy": 1, "falsy": 1, "either": 1, "raises": 1, "near": 3, "call": 3}
_MOST_COMPARED = 300
_MIRRORED = {">": "<", ">=": "<="}
# Each of these says all that those after it say, with the same arguments.
_MOCK_CHECKS = {
    "assert_called": (
        "assert_called_once",
        "assert_called_with",
        "assert_called_once_with",
        "assert_any_call",
    ),
    "assert_called_once": ("assert_called_once_with",),
    "assert_called_with": ("assert_called_once_with",),
    "assert_any_call": ("assert_called_with", "assert_called_once_with"),
}


class Claim(Struct, frozen=True):
    relation: str  # "==" has one value: both sides were that
    values: tuple[str, ...]  # as JSON
    traits: frozenset[str]  # lossy steps before the check, and notes that begin with +
    test: str
    site: str
    context: str  # the call into the source that came last before it

    @property
    def key(self) -> tuple[str, tuple[str, ...]]:
        return self.relation, self.values

    def value(self, index: int) -> Any:
        return json.loads(self.values[index])

    def describe(self) -> str:
        values = [self.value(index) for index in range(len(self.values))]
        if self.relation in ("raises", "instance"):
            classes = " or ".join(str(items(lineage)[0][1]) for lineage in items(values[0]) if items(lineage))
            return (
                f"that {classes} is raised" if self.relation == "raises" else f"that a value is a {classes}"
            )
        match self.relation, [shown(value) for value in values]:
            case "==", [value]:
                return f"that a value equals {value}"
            case "near", [_, expected, tolerance]:
                return f"that a value is within {tolerance} of {expected}"
            case "matches", [pattern, _]:
                return f"that a text matches {pattern}"
            case "call", [name, *_]:
                return name.strip("'")
            case "either", _:
                return "that one of several things holds"
            case relation, [left, right]:
                return f"that {left} {relation} {right}"
            case relation, said:
                return f"that {said[0] if said else 'a value'} is {relation}"


def claims_of(test: str, facts: Iterable[list[Any]]) -> list[Claim]:
    claims = []
    for fact in facts:
        match fact:
            case [str() as site, str() as context, str() as relation, str() as traits, *values] if _is_whole(
                relation, values
            ):
                marks = frozenset(traits.split())
                for kind, parts in _split(relation, values, marks):
                    claims.append(Claim(kind, tuple(map(json.dumps, parts)), marks, test, site, context))
    return claims


def _is_whole(relation: str, values: list[Any]) -> bool:
    return len(values) == _VALUES.get(relation, 2) and all(map(well_formed, values))


def inputs_of(facts: Sequence[list[Any]], only_checked: bool) -> set[str]:
    """The numbers and texts that each call into the source was given; or each call whose result was checked."""
    checked = {str(fact[1]) for fact in facts if fact[2:3] != ["input"] and len(fact) > 2}
    found, expecting = set(), False
    for fact in facts:
        if fact[2:3] == ["input"] and (not only_checked or expecting or str(fact[1]) in checked):
            found.add(", ".join(shown(value, 2000) for value in fact[4:] if well_formed(value)))
        expecting = fact[2:3] in (["raises"], ["matches"])
    return found


def _split(relation: str, values: list[Any], traits: frozenset[str]) -> Iterator[tuple[str, list[Any]]]:
    if relation in ("==", "is") and len(values) == 2:
        if relation == "is" and values[0][:1] != ["constant"]:
            yield "is", values[:1]
        actual, expected = values[::-1] if "+reversed" in traits or _is_near(values[0]) else values
        yield from _equal(actual, expected, "+several" in traits)
    elif relation in _MIRRORED:
        yield _MIRRORED[relation], values[::-1]
    else:
        yield relation.replace("is not", "!="), values


def _is_near(value: Any) -> bool:
    return value[:1] == ["near"] or any(map(_is_near, items(value)))


def _equal(actual: Any, expected: Any, several: bool) -> Iterator[tuple[str, list[Any]]]:
    if expected[:1] == ["near"]:
        yield "near", [actual, expected[1], ["number", repr(expected[2])]]
    elif expected[:2] == ["object", "_ANY"]:
        return
    elif (parts := items(expected)) and len(parts) == len(items(actual)):
        yield "size" if several or expected[0] == "tuple" else "==", [["number", str(expected[1])]]
        for ours, theirs in zip(items(actual), parts, strict=True):
            yield from _equal(ours, theirs, False)
    elif expected[1:] == [0, []]:
        yield "==", [["number", "0"]]
    else:
        yield "==", [expected]


def unmet(old: list[Claim], new: list[Claim], unsteady: Counter[str]) -> list[Claim]:
    """The old claims that no new claim implies. Each new one stands for one old claim of each relation.

    `unsteady` counts, by relation, further old claims whose values differ from run to run.
    """
    # The length of a tuple, or of a list that the test itself put together, is on offer but not owed.
    old = [claim for claim in old if claim.relation != "size"]
    new = [replace(claim, relation="==") if claim.relation == "size" else claim for claim in new]
    # The same check after the same call proves nothing twice.
    distinct = list({(claim.key, claim.traits, claim.context): claim for claim in old}.values())
    pools: dict[Any, list[Claim]] = {}
    for claim in new:
        pools.setdefault(claim.key, []).append(claim)
    waiting = [
        claim
        for claim in sorted(distinct, key=lambda c: len(c.traits))
        if not _take(claim, pools.get(claim.key, []))
    ]
    left: dict[str, list[Claim]] = {}
    spare = [claim for pool in pools.values() for claim in pool]
    missing = []
    for claim in waiting[:_MOST_COMPARED]:
        candidates = left.setdefault(
            claim.relation,
            [*spare, *(c for c in new if c.relation != claim.relation and c not in spare)][
                : _MOST_COMPARED * 20
            ],
        )
        found = next((other for other in candidates if _implies(other, claim)), None)
        if found is None:
            missing.append(claim)
        elif claim.relation not in ("in", "not in", "matches", "!=", "startswith", "endswith"):
            candidates.remove(found)
    lacking = unsteady - Counter(claim.relation for claim in spare)
    return (
        missing
        + waiting[_MOST_COMPARED:]
        + [Claim(relation, (), frozenset(), "", "", "") for relation in lacking]
    )


def _take(claim: Claim, pool: list[Claim]) -> bool:
    usable = [other for other in pool if _loses_no_more(other, claim)]
    found = next((other for other in usable if other.context == claim.context), usable[0] if usable else None)
    if found is not None:
        pool.remove(found)
    return found is not None


def _loses_no_more(new: Claim, old: Claim) -> bool:
    # `bool(x) is True` is all that `assert x` said.
    allowed = old.traits | ({"bool"} if old.relation in ("truthy", "falsy") else set())
    return all(trait in allowed or trait.startswith("+") for trait in new.traits)


def _implies(new: Claim, old: Claim) -> bool:
    try:
        return _loses_no_more(new, old) and _follows(new, old)
    except (TypeError, IndexError, KeyError, ValueError, re.error):
        return False


def _follows(new: Claim, old: Claim) -> bool:
    ours, theirs = ([claim.value(i) for i in range(len(claim.values))] for claim in (new, old))
    if new.relation == "==":
        return _pinned(ours[0], old.relation, theirs, old.traits)
    match old.relation, new.relation:
        case ("raises", "raises") | ("instance", "instance"):
            wanted = {items(lineage)[0][1] for lineage in items(theirs[0])}
            return all(wanted & {base[1] for base in items(lineage)} for lineage in items(ours[0]))
        case "near", "near":
            (_, expected, tolerance), (_, was_expected, was) = (
                [number(v) or 0.0 for v in side] for side in (ours, theirs)
            )
            # pytest, unittest and math have different defaults, and round their tolerances differently.
            converted = {t for t in new.traits if t[0] == "+"} != {t for t in old.traits if t[0] == "+"}
            allowed = max(2 * was, 1e-6 * abs(was_expected), 1e-6) if converted else was
            return bool(ours[0] == theirs[0]) and abs(expected - was_expected) + tolerance <= allowed * (
                1 + 1e-9
            )
        case ("<" | "<=", "<" | "<="):
            (low, high), (was_low, was_high) = ([number(v) for v in side] for side in (ours, theirs))
            if low is None or high is None or was_low is None or was_high is None:
                return ours == theirs and new.relation == "<"
            tighter = (low == was_low and high < was_high) or (high == was_high and low > was_low)
            return tighter or (ours == theirs and new.relation == "<")
        case ("in" | "matches" | "startswith" | "endswith", "in" | "matches" | "startswith" | "endswith"):
            return _says_more_of_a_text(new.relation, ours, old.relation, theirs)
        case "truthy", "<" | "instance" | "!=":
            return (new.relation != "!=" and theirs[0] in ours[1:]) or ours[1:] == [
                ["number", str(theirs[0][1])]
            ]
        case "!=", "instance" | "truthy":
            return bool(theirs[1] == ["constant", "None"] and theirs[0] == ours[-1])
        case "call", "call":
            stronger = ours[0][1] in _MOCK_CHECKS.get(theirs[0][1], ())
            return stronger and (
                ours[1:] == theirs[1:] or ("with" not in theirs[0][1] + "_" and "any" not in theirs[0][1])
            )
    return old.relation == "either" and new.relation != "either"


def _pinned(value: Any, relation: str, theirs: list[Any], traits: frozenset[str]) -> bool:
    """Whether knowing that something equals `value` settles an old claim about it."""

    def is_it(subject: Any) -> bool:
        size = ["number", str(subject[1])] if subject[0] in ("list", "tuple", "set", "dict") else None
        return value in (subject, size) or (subject[0] == "tuple" and value in items(subject))

    match relation:
        case "truthy" | "falsy":
            return is_it(theirs[0]) or (
                "bool" not in traits
                and value == ["constant", str(relation == "truthy")]
                and theirs[0][0] == "constant"
            )
        case "near" | "!=":
            return is_it(theirs[1 if "+reversed" in traits and relation == "!=" else 0])
        case "<" | "<=":
            return value in theirs
        case "in":
            return bool((value == theirs[0] and theirs[1][0] != "str") or value == theirs[1])
        case "not in" | "startswith" | "endswith":
            return is_it(theirs[1])
        case "matches":
            literal = _unescaped(theirs[0][1])
            return value == theirs[1] or (value[0] == "str" and literal is not None and literal in value[1])
        case "instance":
            return is_it(theirs[1]) and theirs[1][0] not in ("number", "object")
    return relation == "either"


def _says_more_of_a_text(relation: str, ours: list[Any], old_relation: str, theirs: list[Any]) -> bool:
    if ours[0] == theirs[0] and old_relation == relation == "in" and items(ours[1]):
        return all(item in items(theirs[1]) for item in items(ours[1]))  # fewer values are allowed
    unknown = ["constant", "None"]  # An exception's message, which the check does not show.
    if (
        ours[0][0] != "str"
        or theirs[0][0] != "str"
        or (unknown not in (ours[1], theirs[1]) and ours[1] != theirs[1])
    ):
        return False
    if (
        relation == old_relation == "matches"
        and theirs[0][1] in ours[0][1]
        and not set("|?*") & set(ours[0][1].replace(theirs[0][1], "").replace(".*", ""))
    ):
        return True
    now = _unescaped(ours[0][1].strip("^$")) if relation == "matches" else ours[0][1]
    was = _unescaped(theirs[0][1]) if old_relation == "matches" else theirs[0][1]
    return (
        now is not None
        and was is not None
        and was in now
        and (old_relation in ("in", "matches") or relation == old_relation)
    )


def _unescaped(pattern: str) -> str | None:
    """The text that a pattern spells, if it is no more than that. Untrusted patterns are never run here."""
    return (
        None
        if re.search(r"\\\w|(?<!\\)[\[\](){}|?*+^$]", pattern)
        else re.sub(r"\\(.)", r"\1", pattern, flags=re.S)
    )
