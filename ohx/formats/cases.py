"""Read a file of black-box cases: JSON Lines, a JSON list, or TOML."""

import json
import math
import re
import shlex
from collections.abc import Iterator
from typing import Any

import msgspec

from ohx.core.cases import not_plain
from ohx.core.errors import SetupError
from ohx.core.tasks import Case
from ohx.formats.settings import nearest
from ohx.formats.text import decode, parse_toml

MAX_FILE_BYTES, MAX_CASES = 16 * 1024 * 1024, 10_000
_ALIASES = {"expected": "expect", "output": "expect", "stdout": "expect", "call": "function", "id": "name"}
_ALIASES |= {"inputs": "args", "exit_code": "status", "exit": "status"}
_FUNCTION = re.compile(r"([^\W\d]\w*(?:\.[^\W\d]\w*)*)[:.]([^\W\d]\w*(?:\.[^\W\d]\w*)*)")
_ONLY_FOR = {"function": ("args", "kwargs", "raises"), "command": ("stdin", "status")}


def read_cases(path: str, content: bytes) -> list[Case]:
    cases = [case_from(path, place, row) for place, row in read_rows(path, content)]
    if not cases or len(cases) > MAX_CASES:
        raise _bad(path, "it holds no case" if not cases else f"it holds more than {MAX_CASES:,} cases")
    return cases


def read_rows(path: str, content: bytes) -> Iterator[tuple[str, Any]]:
    """Each with its place in the file."""
    return _toml_rows(path, content) if path.lower().endswith(".toml") else _json_rows(path, content)


def _bad(place: str, cause: str, remedy: str = "Mend it; docs/tasks.md gives the format.") -> SetupError:
    return SetupError("cases-broken", f"{place}: {cause.rstrip('.')}.", remedy)


def _toml_rows(path: str, content: bytes) -> Iterator[tuple[str, Any]]:
    """Keys above the first case hold for all of them."""
    shared = parse_toml(path, content)
    rows = shared.pop("case", None) or shared.pop("cases", [])
    if not isinstance(rows, list):
        raise _bad(path, "each case needs a heading with double brackets, [[case]]")
    for number, row in enumerate(rows, 1):
        yield f"case {number}", shared | row if isinstance(row, dict) else row


def _json_rows(path: str, content: bytes) -> Iterator[tuple[str, Any]]:
    """Objects may follow each other in any layout, or stand in one list."""
    text, position, line = decode(path, content, MAX_FILE_BYTES), 0, 1
    decoder, gap = json.JSONDecoder(object_pairs_hook=_without_repeats), re.compile(r"\s*")
    while (start := gap.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", position, start)
        try:
            value, position = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise _bad(f"{path}, line {error.lineno}", f"this is not JSON ({error.msg})") from error
        except (ValueError, RecursionError) as error:
            why = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
            raise _bad(f"{path}, line {line}", why) from error
        if isinstance(value, list):
            yield from ((f"case {number}", row) for number, row in enumerate(value, 1))
        else:
            yield f"line {line}", value
        line += text.count("\n", start, position)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"the key `{next(key for key in keys if keys.count(key) > 1)}` appears twice")
    return found


def case_from(path: str, place: str, row: Any) -> Case:
    where = f"{path}, {place}"
    if not isinstance(row, dict):
        raise _bad(where, "a case must be an object with keys")
    values = _with_usual_keys(where, row)
    if ("function" in values) == ("command" in values):
        raise _bad(where, "a case needs either `function` or `command`")
    kind, other = ("function", "command") if "function" in values else ("command", "function")
    if stray := [key for key in _ONLY_FOR[other] if key in values]:
        raise _bad(where, f"`{stray[0]}` is for a {other}, and this case has a {kind}")
    if kind == "function" and ("expect" in values) == (values.get("raises") is not None):
        raise _bad(where, "a function's case needs either `expect` or `raises`")
    if kind == "command" and values.get("expect") is None and "status" not in values:
        raise _bad(where, "a command's case needs `expect`, `status` or both")
    if why := not_plain(values):
        raise _bad(where, f"it {why}, and only JSON's values can be compared")
    if isinstance(values.get("command"), str):
        values["command"] = ["/bin/sh", "-c", values["command"]]
    if isinstance(values.get("name"), int):
        values["name"] = str(values["name"])
    try:
        case = msgspec.convert({"name": ""} | values, Case)
    except msgspec.ValidationError as error:
        raise _bad(where, str(error).replace("`$.", "`")) from error
    if case.raises is not None and not all(map(str.isidentifier, case.raises.split("."))):
        raise _bad(where, f"`raises` must be the name of an exception, not {case.raises!r}")
    if not 0 <= case.tolerance < math.inf:
        raise _bad(where, "`tolerance` cannot be negative")
    if case.function is None:
        if not case.command or any("\0" in word for word in case.command):
            raise _bad(where, f"`{kind}` is empty or holds a NUL character")
        shown = case.command[2] if case.command[:2] == ("/bin/sh", "-c") else shlex.join(case.command)
        return msgspec.structs.replace(case, name=case.name or shown[:100])
    if not (named := _FUNCTION.fullmatch(case.function.strip())):
        raise _bad(where, f"`function` must look like package.module:name, not {case.function!r}")
    arguments = [*map(repr, case.args), *(f"{key}={value!r}" for key, value in case.kwargs.items())]
    name = case.name or f"{named[2]}({', '.join(arguments)[:100]})"
    return msgspec.structs.replace(case, name=name, function=f"{named[1]}:{named[2]}")


def _with_usual_keys(where: str, row: dict[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for given, value in row.items():
        key = _ALIASES.get(given, given)
        if key not in Case.__struct_fields__:
            remedy = f"The nearest valid key is `{nearest(key, Case.__struct_fields__)}`."
            raise _bad(where, f"the key `{given}` is unknown", remedy)
        if key in values:
            raise _bad(where, f"`{given}` says again what `{key}` says")
        values[key] = value
    return values
