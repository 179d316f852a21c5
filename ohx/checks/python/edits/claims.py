"""Break what checks established into small claims."""

import ast
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ohx.checks.python.edits.normal import called
from ohx.suites.pytest.values import items, shown, well_formed

_VALUES = {"input": -1, "truthy": 1, "falsy": 1, "either": 1, "raises": 1, "near": 3, "call": 3}
_VALUES |= {"size": 1, "parts": 3}
_MOST_NESTED = 3
_MIRRORED = {">": "<", ">=": "<="}


class Claim(Struct, frozen=True):
    relation: str  # "==" has one value: both sides were that
    values: tuple[str, ...]  # as JSON
    traits: frozenset[str]  # lossy steps before the check; those in a helper begin with ~, and notes with +
    test: str
    site: str
    context: str  # the call into the source that came last before it
    parts: tuple["Claim", ...] = ()  # the same claim about an object, as its class and its fields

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
    claims, objects = [], {}
    for fact in facts:
        match fact:
            case [str() as site, str() as context, str() as relation, str() as traits, *values] if _is_whole(
                relation, values
            ):
                if relation == "parts":
                    objects[json.dumps(values[0])] = values[1:]
                    continue
                origin = Claim("", (), frozenset(traits.split()), test, site, context)
                claims += [_like(origin, *each) for each in _split(relation, values, origin.traits)]
    return [_with_parts(claim, objects) for claim in claims]


def _like(origin: Claim, relation: str, values: list[Any]) -> Claim:
    traits = origin.traits | {"+len"} if relation == "length" else origin.traits
    relation = relation.replace("length", "==")
    return replace(origin, relation=relation, values=tuple(map(json.dumps, values)), traits=traits)


def _with_parts(claim: Claim, objects: dict[str, list[Any]], depth: int = 0) -> Claim:
    if claim.relation != "==" or claim.values[0] not in objects or depth > _MOST_NESTED:
        return claim
    lineage, fields = objects[claim.values[0]]
    parts = [_like(claim, "instance", [lineage, claim.value(0)])]
    for field in items(fields):
        for each in _equal(field, field, False):
            part = _with_parts(_like(claim, *each), objects, depth + 1)
            parts += part.parts or [part]
    return replace(claim, parts=tuple(parts))


def _is_whole(relation: str, values: list[Any]) -> bool:
    return len(values) == _VALUES.get(relation, 2) and all(map(well_formed, values))


def inputs_of(facts: Sequence[list[Any]], only_checked: bool) -> set[str]:
    """Return the numbers, texts and dates that each call into the source was given."""
    checked = {str(fact[1]) for fact in facts if fact[2:3] not in (["input"], ["size"]) and len(fact) > 2}
    found, expecting = set(), False
    for fact in facts:
        if fact[2:3] == ["input"] and (not only_checked or expecting or str(fact[1]) in checked):
            found.add(", ".join(shown(value, 2000) for value in fact[4:] if well_formed(value)))
        expecting = fact[2:3] in (["raises"], ["matches"])
    return found


def inputs_of_tables(module: ast.Module | None) -> set[str]:
    """Return the inputs of calls that fill tables of cases. They are made at collection, where no test records them."""
    marks = (
        n
        for n in (ast.walk(module) if module else ())
        if isinstance(n, ast.Call) and called(n) == "parametrize"
    )
    calls = (table for mark in marks for table in mark.args[1:2] if isinstance(table, ast.Call))
    return {", ".join(repr(a.value) for a in call.args if isinstance(a, ast.Constant)) for call in calls}


def _split(relation: str, values: list[Any], traits: frozenset[str]) -> Iterator[tuple[str, list[Any]]]:
    if relation in ("==", "is") and len(values) == 2:
        if relation == "is" and values[0][:1] != ["constant"]:
            yield "is", values[:1]
        expected_first = _is_loose(values[0]) or ("+reversed" in traits and not _is_loose(values[1]))
        actual, expected = values[::-1] if expected_first else values
        yield from _equal(actual, expected, "+several" in traits)
    elif relation in _MIRRORED:
        yield _MIRRORED[relation], values[::-1]
    else:
        yield relation.replace("is not", "!="), values


def _is_loose(value: Any) -> bool:
    """Whether it holds a tolerance or a wildcard, which makes it the expected side."""
    inner = value[2:] if value[0] == "object" else items(value)
    return value[0] == "near" or value[:2] == ["object", "_ANY"] or any(map(_is_loose, inner))


def _equal(actual: Any, expected: Any, several: bool) -> Iterator[tuple[str, list[Any]]]:
    if expected[:1] == ["near"]:
        yield "near", [actual, expected[1], ["number", repr(expected[2])]]
    elif expected[:2] == ["object", "_ANY"]:
        return
    elif (parts := items(expected)) and len(parts) == len(items(actual)):
        yield "size" if several or expected[0] == "tuple" else "length", [["number", str(expected[1])]]
        for ours, theirs in zip(items(actual), parts, strict=True):
            yield from _equal(ours, theirs, False)
    elif expected[1:] == [0, []]:
        yield "length", [["number", "0"]]
    else:
        yield "==", [expected]
