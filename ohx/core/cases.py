"""Hold what a black-box case gave against what it must give. Both are plain data."""

import json
import math
from typing import Any

from msgspec import Struct

from ohx.core.tasks import Case

MAX_DEPTH, MAX_BYTES = 100, 1024 * 1024


class Given(Struct, frozen=True):
    """What came out of the sandbox for one case. All of it is untrusted."""

    index: int = -1  # which case it answers, where the order does not say
    text: str | None = None  # a function's result as JSON, or a command's standard output
    raised: tuple[str, ...] = ()  # the exception's class and its bases
    status: int = 0
    said: str = ""  # the exception's message, or the end of standard error
    read: bool = False  # whether a command took any of its input
    trouble: str = ""  # why there is no answer
    timed_out: bool = False


def fault(case: Case, given: Given) -> str | None:
    """Returns why the case fails, or None if it passes."""
    if given.trouble:
        return given.trouble[:500]
    if case.command is not None:
        return _of_command(case, given)
    if given.raised:
        if case.raises and case.raises.rpartition(".")[2] in given.raised:
            return None
        return f"expected {case.raises or _shown(case.expect)}\nraised   {given.raised[0][:100]}: {given.said[:300]}"
    if case.raises:
        return f"expected {case.raises}\ngot      {(given.text or '')[:300]}"
    return _of_json(case, given.text or "")


def not_plain(value: object, depth: int = 0) -> str | None:
    """Returns what keeps a value from being compared, or None if nothing does."""
    if depth > MAX_DEPTH:
        return f"is nested more than {MAX_DEPTH} deep"
    if isinstance(value, dict | list | tuple):
        parts = [*value, *value.values()] if isinstance(value, dict) else value
        return next(filter(None, (not_plain(part, depth + 1) for part in parts)), None)
    if isinstance(value, float) and not math.isfinite(value):
        return "holds NaN or an infinity"
    if isinstance(value, str):
        return "holds something that is not text" if any("\ud800" <= c <= "\udfff" for c in value) else None
    return None if value is None or isinstance(value, int | float) else f"holds a {type(value).__name__}"


def same(expected: Any, got: Any, tolerance: float) -> bool:
    """Compares as JSON does, where 1 equals 1.0 but not true."""
    if isinstance(expected, dict):
        return (
            isinstance(got, dict)
            and expected.keys() == got.keys()
            and all(same(part, got[key], tolerance) for key, part in expected.items())
        )
    if isinstance(expected, list | tuple):
        return (
            isinstance(got, list)
            and len(expected) == len(got)
            and all(same(a, b, tolerance) for a, b in zip(expected, got, strict=True))
        )
    if type(expected) in (int, float) and type(got) in (int, float):
        try:
            return bool(expected == got or (tolerance and abs(expected - got) <= tolerance))
        except OverflowError:
            return False
    return type(expected) is type(got) and bool(expected == got)


def _of_command(case: Case, given: Given) -> str | None:
    if given.status != case.status:
        return f"expected exit status {case.status}, got {given.status}\n{given.said[-400:]}".rstrip()
    if given.text is None:
        return "it gave no output"
    if not isinstance(case.expect, str):
        return None if case.expect is None else _of_json(case, given.text)
    expected, got = (text.replace("\r\n", "\n").removesuffix("\n") for text in (case.expect, given.text))
    return None if expected == got else f"expected {_shown(expected)}\ngot      {_shown(got)}"


def _of_json(case: Case, text: str) -> str | None:
    try:
        got = json.loads(text)
    except RecursionError:
        return f"the result is nested more than {MAX_DEPTH} deep"
    except ValueError:
        return f"the result is not JSON that ohx reads: {text[:200]}"
    if why := not_plain(got):
        return f"the result {why}"
    if same(case.expect, got, case.tolerance):
        return None
    return f"expected {_shown(case.expect)}\ngot      {_shown(got)}"


def _shown(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 300 else text[:300] + "..."
