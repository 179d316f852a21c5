"""Values as the probe describes them: [sort, ...], in plain JSON. They are untrusted, and may be malformed."""

import math
import re
from typing import Any

_DEEPEST = 30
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
    match value:
        case ["str" | "bytes", text]:
            said = repr(text)
        case ["number" | "constant" | "class", text]:
            said = str(text)
        case ["raises", _]:
            said = "an error"
        case ["near", expected, tolerance]:
            said = f"{shown(expected)} ± {tolerance}"
        case ["object", "effect", _]:
            said = f"the state {', '.join(map(repr, scalars(value[2])[:8]))}"
        case ["object", _, ["str", text]]:
            said = str(text)
        case ["object", name, *_]:
            said = f"{name}({', '.join(map(repr, scalars(value)[:4]))})"
        case ["dict", *_]:
            said = "{" + ", ".join(": ".join(map(shown, items(pair))) for pair in items(value)[:8]) + "}"
        case _:
            said = "[" + ", ".join(map(shown, items(value)[:8])) + "]"
    return said if len(said) <= limit else said[: limit - 3] + "..."
