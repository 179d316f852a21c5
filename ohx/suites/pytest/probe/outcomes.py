"""Turn pytest's reports for one test into one outcome. Any failure wins."""

from __future__ import annotations

import hashlib
from typing import Any

MAX_ID, MAX_TEXT = 400, 2000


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
    lines = [p.lineno for p in places if p is not None and ("/" + file).endswith("/" + str(p.path))]
    return int(lines[-1]) if lines else None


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
            return {"outcome": "failed", "text": error_lines(report), "line": failing_line(report, file)}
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
