"""Turn pytest's reports for one test into one outcome. Any failure wins."""

from __future__ import annotations

import hashlib
import traceback
from typing import Any

MAX_ID, MAX_TEXT = 400, 2000
_EXPECTS_AN_ERROR = ("RaisesExc", "RaisesGroup", "RaisesContext", "_AssertRaisesContext")


def unique(name: str, seen: dict[str, int]) -> str:
    if len(name) > MAX_ID:
        digest = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:12]
        name = f"{name[:MAX_ID]}...{digest}]"
    seen[name] = count = seen.get(name, 0) + 1
    return name if count == 1 else f"{name}[#{count}]"


def error_lines(report: Any) -> str:
    """The lines that pytest marks with `>` and `E`, and where the error was raised."""
    lines = str(report.longrepr).splitlines()
    marked = [line for line in lines if line.startswith(("E ", "> "))] or lines[-15:]
    text = "\n".join(line[:300] for line in marked[:20])
    return text[:MAX_TEXT]


def failing_line(report: Any, file: str) -> int | None:
    """The last line of `file` on the way to the error."""
    entries = getattr(getattr(report.longrepr, "reprtraceback", None), "reprentries", ())
    places = [getattr(entry, "reprfileloc", None) for entry in entries]
    lines = [p.lineno for p in places if p is not None and _names(str(p.path), file)]
    return int(lines[-1]) if lines else None


def _names(shown: str, file: str) -> bool:
    """pytest shows a path from the folder that it started in, or in full once the run has left that folder."""
    return shown.endswith("/" + file) if shown.startswith("/") else ("/" + file).endswith("/" + shown)


def failure_kind(error: BaseException) -> str:
    """Whether a check failed or something else did. An error that was raised over a failed check counts as that."""
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and not any(link is each for each in chain):
        chain.append(link)
        link = link.__cause__ if link.__suppress_context__ else link.__context__
    if any(map(_is_for_a_missing_error, chain)):
        return "not-raised"
    # A subclass may be the source's own way of refusing an input.
    return "assertion" if any(type(each) is AssertionError for each in chain) else "error"


def _is_for_a_missing_error(error: BaseException) -> bool:
    """Whether `pytest.raises` or `assertRaises` raised it, because the code that it waited for raised nothing."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    for frame in frames:
        if (
            frame.f_code.co_name == "__exit__"
            and type(frame.f_locals.get("self")).__name__ in _EXPECTS_AN_ERROR
        ):
            return frame.f_locals.get("exc_type") is None
    # Before pytest 8.4, `raises(Error, function)` makes the call itself.
    last = [(frame.f_globals.get("__name__"), frame.f_code.co_name) for frame in frames[-2:]]
    return last == [("_pytest.python_api", "raises"), ("_pytest.outcomes", "fail")]


def skip_reason(report: Any) -> str:
    reason = getattr(report, "wasxfail", None)
    if reason is None:
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else ""
    return str(reason).removeprefix("Skipped: ")[:300]


def subtest_label(report: Any) -> str | None:
    context = getattr(report, "context", None)
    if context is None or not hasattr(context, "kwargs"):
        return None
    parts = [] if context.msg is None else [str(context.msg)]
    for key, value in sorted(context.kwargs.items()):
        try:
            parts.append(f"{key}={value if isinstance(value, str) else repr(value)}")
        except Exception:
            parts.append(key)
    return ", ".join(parts)


def summarise(reports: list[Any], file: str) -> dict[str, Any]:
    for report in reports:
        if report.outcome == "failed":
            return {
                "outcome": "failed",
                "text": error_lines(report),
                "line": failing_line(report, file),
                "failure": getattr(report, "ohx_failure", None),
            }
    for report in reports:
        if report.outcome == "skipped":
            expected = hasattr(report, "wasxfail")
            return {"outcome": "xfailed" if expected else "skipped", "text": skip_reason(report)}
    for report in reports:
        if report.when == "call" and report.outcome == "passed":
            if hasattr(report, "wasxfail"):
                return {"outcome": "xpassed", "text": skip_reason(report)}
            return {"outcome": "passed"}
    return {"outcome": "unfinished"}
