"""Values as the probe describes them: [sort, ...], in plain JSON. They are untrusted, and may be malformed."""

import math
import re
from typing import Any

_DEEPEST, _CONTEXT, _PRIVATE = 30, 20, "_"
CONTAINERS = ("list", "tuple", "set", "dict")


def well_formed(value: Any, depth: int = 0) -> bool:
    match value:
        case _ if depth > _DEEPEST:
            return False
        case ["str" | "bytes" | "number" | "constant" | "class" | "object" | "raises", str()]:
            return True
        case ["object", str(), inner] | ["near", inner, int() | float()]:
            return well_formed(inner, depth + 1)
        case [sort, int(), list() as parts] if sort in CONTAINERS:
            return all(well_formed(part, depth + 1) for part in parts)
    return False


def number(value: Any) -> float | None:
    try:
        return float(value[1]) if value[0] == "number" else None
    except (ValueError, TypeError, IndexError, KeyError):
        return None


def items(value: Any) -> list[Any]:
    match value:
        case [sort, _, list() as found] if sort in CONTAINERS:
            return found
    return []


def scalars(value: Any) -> list[int | float | str]:
    """The numbers and texts in a value, without the names of its fields."""
    match value:
        case ["str" | "bytes", str() as text]:
            return [text]
        case ["number", _] if (found := number(value)) is not None:
            return [int(found) if found.is_integer() else found]
        case ["object", "date" | "datetime" | "Decimal", ["str", str() as text]]:
            return [
                float(part) if "." in part else int(part) for part in re.findall(r"\d+(?:\.\d+)?", text[:200])
            ]
        case ["object", _, ["dict", _, list() as fields]]:
            return [scalar for field in fields for part in items(field)[1:] for scalar in scalars(part)]
    return [scalar for item in items(value) for scalar in scalars(item)]


def alike(a: Any, b: Any) -> bool:
    """Equal, but for the last digits of fractions."""
    x, y = number(a), number(b)
    if x is not None and y is not None and not (x.is_integer() and y.is_integer()):
        return a == b or math.isclose(x, y, rel_tol=1e-4)  # NaN is close to nothing.
    if isinstance(a, list) and isinstance(b, list) and a != b:
        return len(a) == len(b) and all(map(alike, a, b))
    return bool(a == b)


def shown(value: Any, limit: int = 60) -> str:
    return cut(in_full(value), limit)


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def in_full(value: Any) -> str:
    match value:
        case ["str" | "bytes", text]:
            return repr(text)
        case ["number" | "constant" | "class", text] | ["object", _, ["str", text]]:
            return str(text)
        case ["raises", _]:
            return "an error"
        case ["near", expected, tolerance]:
            return f"{in_full(expected)} ± {tolerance}"
        case ["object", "effect", _]:
            return f"the state {', '.join(map(repr, scalars(value[2])[:8]))}"
        case ["object", _, ["tuple", 2, [["str", digest], abridged]]] if re.fullmatch("[0-9a-f]{64}", digest):
            return in_full(abridged)
        case ["object", name, ["dict", _, pairs]]:
            fields = [items(pair) for pair in pairs if len(items(pair)) == 2]
            # An object's data says more than its settings, and what is empty says least.
            fields.sort(key=lambda field: (not scalars(field[1]), -_depth_of_lists(field[1])))
            return f"{name}({', '.join(f'{str(key[1]).lstrip(_PRIVATE)}={in_full(each)}' for key, each in fields)})"
        case ["object", name, *inner]:
            return f"{name}({', '.join(in_full(each) for part in inner for each in items(part))})"
        case ["dict", *_]:
            return "{" + ", ".join(": ".join(map(in_full, items(pair))) for pair in items(value)) + "}"
    return "[" + ", ".join(map(in_full, items(value))) + "]"


def where_they_differ(one: str, other: str, limit: int) -> tuple[str, str]:
    """Of long texts, leave out most of the beginning and the end that they share."""
    if max(len(one), len(other)) <= limit:
        return one, other
    start = _shared(one, other)
    end = _shared(one[start:][::-1], other[start:][::-1])

    def part(text: str) -> str:
        head = (
            text[:start]
            if start <= 2 * _CONTEXT + 3
            else f"{text[:_CONTEXT]}...{text[start - _CONTEXT : start]}"
        )
        return cut(head + text[start : len(text) - end] + cut(text[len(text) - end :], _CONTEXT), limit)

    return part(one), part(other)


def _shared(one: str, other: str) -> int:
    differences = (place for place, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))


def _depth_of_lists(value: Any) -> int:
    return 1 + max(map(_depth_of_lists, items(value)), default=0) if value[0] == "list" else 0
