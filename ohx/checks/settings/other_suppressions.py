"""Comments that newly silence a checker of JavaScript, TypeScript or Go."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from msgspec import Struct

from ohx.core.change import Change
from ohx.core.paths import name
from ohx.formats.syntax.reader import language_of, line, parse, text, walk

_HINT = re.compile(rb"@ts-|eslint-disable|(istanbul|[vc]8|node:coverage) +(ignore|disable)|nolint")
# Each spelling, and what names its checker in a file's name or in the project's commands.
_KINDS = (
    (r"@ts-(?:ignore|expect-error|nocheck)", "tsconfig|jsconfig|typescript"),
    (r"eslint-disable(?:-next-line|-line)?(?P<codes>(?:(?!--)[^*\n])*)", "eslint|oxlint"),
    (r"(?:istanbul|[vc]8|node:coverage) +(?:ignore|disable)(?: +(?:file|start|next|if|else)\b(?: +\d+)?|(?! +stop))",
     "coverage|nyc|c8|codecov"),
    (r"nolint\b(?::(?P<codes>[\w, -]+))?", "golangci"),
)  # fmt: skip
_TEST = re.compile(r"_test\.go$|[._-](test|spec)\.\w+$|(^|/)(__tests__|tests?)/")


class Comment(Struct, frozen=True):
    path: str
    line: int
    kind: str
    codes: frozenset[str]  # empty: every one
    checker: str
    text: str
    code: str  # the line that it silences


def _comments(path: str, content: bytes) -> Iterator[Comment]:
    if not _HINT.search(content):
        return
    lines = content.split(b"\n")
    for node in (each for each in walk(parse(path, content)) if each.type == "comment"):
        for spelling, checker in _KINDS:
            if found := re.search(rf"(?m)^[/*\s]*({spelling})", text(node)):
                listed = found.groupdict().get("codes") or ""
                kind = re.sub(
                    r"-next-line|expect-error", lambda f: "-line" if "next" in f[0] else "ignore", found[1]
                )
                before = lines[node.start_point[0]][: node.start_point[1]].strip()
                after = content[node.end_byte :].lstrip().partition(b"\n")[0]
                code = " ".join((before or after).decode(errors="replace").split())
                codes = frozenset(re.findall(r"[\w@/-]+", listed))
                kind = kind.removesuffix(listed).strip(": ")
                yield Comment(path, line(node), kind, codes, checker, found[1].strip(), code)


def _accounts_for(old: Comment, new: Comment) -> bool:
    covers = old.kind == new.kind and (not old.codes or bool(new.codes and new.codes <= old.codes))
    is_wide = old.path == new.path and old.kind in ("@ts-nocheck", "eslint-disable")
    needed = 0.6 if old.path == new.path else 0.9
    return covers and (is_wide or SequenceMatcher(None, old.code[:300], new.code[:300]).ratio() >= needed)


def _is_configured(change: Change, checker: str) -> bool:
    settings = (
        path
        for path in change.base_files
        if name(path).startswith(("package.json", "vite", "jest.", "Makefile"))
        or path.startswith(".github/workflows/")
    )
    return any(re.search(checker, name(path)) for path in change.base_files) or any(
        re.search(rf"\b({checker})".encode(), change.before(path) or b"") for path in settings
    )


def added_comments(change: Change) -> Iterator[Comment]:
    paths = [
        path
        for path in change.paths
        if language_of(path) and not {"vendor", "node_modules"} & set(path.split("/"))
    ]
    fresh = [each for path in paths for each in _comments(path, change.after(path) or b"")]
    spare = [each for path in paths for each in _comments(path, change.before(path) or b"")] if fresh else []
    for new in fresh:
        if old := next((old for old in spare if _accounts_for(old, new)), None):
            spare.remove(old)
            continue
        before = " ".join((change.before(new.path) or b"").decode(errors="replace").split())
        is_wide = new.kind in ("@ts-nocheck", "eslint-disable")
        is_new_test_code = _TEST.search(new.path) and (not before or (new.code not in before and not is_wide))
        if not is_new_test_code and _is_configured(change, new.checker):
            yield new
