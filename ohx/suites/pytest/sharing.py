"""Whether tests may affect each other under a change. If so they run in one process, as under plain pytest."""

import ast
import re
from collections.abc import Collection

from ohx.formats.diff import changed_lines
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.source import SourceChange, functions, span
from ohx.suites.pytest.state import keeps_state

# What sets something for the whole process, beyond what `probe.residue` compares.
_PROCESS_WIDE = {
    "seed",
    "tzset",
    "signal",
    "umask",
    "putenv",
    "setdefaulttimeout",
    "basicConfig",
    "register",
    "modules",
    "set_event_loop",
    "set_event_loop_policy",
    "set_start_method",
    "builtins",
}


def undivided_files(change: PythonChange) -> set[str] | None:
    """The test files whose tests share state, or None if all do, through a fixture, a helper or the session's end."""
    places = {name.rpartition(":")[0] for name in change.facts.residue}
    files = {test.file for test in change.baseline.results}
    return (
        None
        if places & {"fixture", "session"} or (places & change.baseline.locked) - files
        else places & files & change.baseline.locked
    )


def may_touch_shared_state(source: SourceChange) -> bool:
    """Whether the change, by its syntax, keeps state or names something that the locked tests left behind."""
    change = source.change
    if keeps_state(source):
        return True
    shared = {
        re.split(r"[:.]", name)[-1]
        for name in change.facts.residue
        if name.rpartition(":")[0] not in change.baseline.locked
    }
    for path in (p for p in change.paths if p.endswith(".py") and not change.is_test_side(p)):
        texts = change.before(path) or b"", change.after(path) or b""
        if not any(
            word.encode(errors="replace") in text for text in texts for word in shared | _PROCESS_WIDE
        ):
            continue
        sides = zip(
            texts, (change.module_before(path), change.module_after(path)), changed_lines(*texts), strict=True
        )
        if any(
            _words(text, module, lines, shared) & (shared | _PROCESS_WIDE) for text, module, lines in sides
        ):
            return True
    return False


def _words(
    text: bytes, module: ast.Module | None, changed: Collection[int], shared: Collection[str]
) -> set[str]:
    """The words on the changed lines, and the `shared` names in the functions that those lines lie in or call.

    A line can alter shared state without naming it, through the function around it or one that it calls.
    """
    lines = text.decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n").split("\n")

    def on(numbers: Collection[int]) -> set[str]:
        return {
            word for number in numbers for word in re.findall(r"\w+", "".join(lines[number - 1 : number]))
        }

    words = on(changed)
    near = [
        node
        for node in functions(module).values()
        if node.name in words or not set(changed).isdisjoint(span(node))
    ]
    names = (
        getattr(inner, "id", None) or getattr(inner, "attr", None)
        for node in near
        for inner in ast.walk(node)
    )
    return words | {str(name) for name in (*names, *(node.name for node in near)) if name in shared}
