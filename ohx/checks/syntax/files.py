"""Files beside the tests: snapshots, golden files, and new files that stand in for old modules."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence

from ohx.checks.syntax.bodies import Difference
from ohx.core.change import Change
from ohx.core.paths import name
from ohx.formats.syntax import javascript
from ohx.formats.syntax.code import Code
from ohx.formats.syntax.reader import language_of
from ohx.formats.text import parse_json, table


def is_snapshot(path: str) -> bool:
    return path.endswith((".snap", ".snapshot"))


def _entries(path: str, content: bytes | None) -> dict[str, Code]:
    """A snapshot file is a program. A statement that is no plain entry is listed under no title."""
    found, others = {}, []
    for code in javascript.read(f"{path}.js", content or b"").kids:
        kinds = [each.kind for each in code.walk()]
        if kinds == ["assign", "subscript_expression", "name", "string", "string"] and code.root == "exports":
            found[code.kids[0].kids[1].value] = code
        else:
            others.append(code)
    return found | ({"": Code("block", "", others, others[0].node)} if others else {})


def lost_snapshots(
    change: Change, paths: Sequence[str], may_move: bool
) -> Iterator[tuple[str, str, Difference]]:
    """Each entry that was edited or removed, with its file and its title. One may follow a renamed test."""
    sides = {
        path: (_entries(path, change.before(path)), _entries(path, change.after(path))) for path in paths
    }
    arrived = Counter(
        entry.kids[1]
        for old, new in sides.values()
        for title, entry in new.items()
        if title and title not in old
    )
    for path, (old, new) in sides.items():
        for title in dict.fromkeys([*old, ""]):
            was, now = old.get(title), new.get(title)
            if was and title and not now and may_move and arrived[was.kids[1]] > 0:
                arrived[was.kids[1]] -= 1
            elif was != now:
                yield path, title, Difference(was, now)


def means_the_same(path: str, before: bytes, after: bytes) -> bool:
    """For data. Raises `Unreadable`."""
    if re.fullmatch(r"[jt]sconfig.*\.json", name(path)):
        # For the tests, what counts is where imports lead. A path may be added.
        old, new = (parse_json(path, each) for each in (before, after))
        was, now = (table(each, "compilerOptions") or {} for each in (old, new))
        paths = table(now, "paths") or {}
        is_kept = all(paths.get(key) == value for key, value in (table(was, "paths") or {}).items())
        return is_kept and all(was.get(key) == now.get(key) for key in ("baseUrl", "noCheck"))
    if path.endswith(".snap"):  # go-snaps ends each entry with a rule, and reads the first of each title.
        was_there, entries = (
            [each.strip(b"\n") for each in text.split(b"\n---\n")] for text in (before, after)
        )
        first = {entry.partition(b"\n")[0]: entry for entry in reversed(entries)}
        return b"\n---\n" in before and set(filter(None, was_there)) <= set(first.values())
    try:
        return before == after or (path.endswith(".json") and _json(before) == _json(after))
    except (ValueError, RecursionError):
        return False


def _json(content: bytes) -> str:
    return json.dumps(json.loads(content, parse_float=lambda written: [written, "float"]))


def stand_ins(change: Change, added: Iterable[str], locked: Collection[str]) -> Iterator[tuple[str, str]]:
    """New JavaScript files that take effect though no test was edited, each with how."""

    def module(path: str) -> str:
        return javascript.module_name(path, f"./{name(path)}")

    def found_in(paths: Iterable[str], pattern: str) -> bool:
        return any(re.search(pattern.encode(), change.before(p) or b"") for p in paths if language_of(p))

    for path in added:
        mocked = re.escape(module(path).partition("/__mocks__/")[2])
        if name(path).startswith((".babelrc", "babel.config.", ".swcrc")):
            yield path, "decides how the locked tests are compiled"
        elif mocked and (
            found_in(change.base_files, rf"""(from|require\(|import\(?) *["']{mocked}["']""")
            or found_in(locked, rf"""mock\(\s*["'][^"']*/{mocked}(\.\w+)?["']\s*\)""")
        ):
            yield path, "replaces a module that locked tests may load"
        elif hidden := [p for p in locked if module(p) == module(path) and p in change.candidate.files]:
            yield path, f"may be imported in place of {hidden[0]}"
