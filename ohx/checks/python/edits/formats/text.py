"""Markdown, Python scripts, and text in a format that ohx does not know."""

import ast
import codecs
import re
from collections.abc import Collection, Mapping
from difflib import SequenceMatcher

from ohx.checks.python.edits.formats.blocks import CodeBlock, align, is_python
from ohx.checks.python.edits.formats.difference import Doubt, FileComparison, Tripwire, brief, may_disarm
from ohx.checks.python.edits.formats.tripwires import TRIP
from ohx.formats.python import parse
from ohx.suites.pytest.probe.syntax import split_docstring

# A comment, a heading's underline, or words and the punctuation of a sentence. The tests may still use such a line.
_MAYBE_PROSE = re.compile(
    r"\s*(#+ .*|[-=~^]{3,}|[-*]? ?[^\W\d_]+([-\w,.;:'\"`!?()/*]* +[-\w,.;:'\"`!?()/*]+)*[.:]?)\s*"
)
_FENCES = ("```", "~~~")
_GARBAGE = ")( garbled"


def compare_scripts(before: bytes, after: bytes) -> FileComparison:
    old, new = parse(before), parse(after)
    if old is None or new is None:
        raise ValueError("it is not Python")
    old_body, new_body = (split_docstring(module)[1] for module in (old, new))
    was, now = ([CodeBlock(ast.unparse(statement)) for statement in body] for body in (old_body, new_body))
    found = align(was, now)
    lost = [f"has lost or changed {brief(was[at].source)}" for at in found.lost]
    tripwires = [
        Tripwire(
            may_disarm(now[at].source for at in each.cells),
            _before_statement(before, old_body[min(each.later)], TRIP),
            _before_statement(after, new_body[min(each.later.values())], f"{each.arm}; {TRIP}"),
        )
        for each in found.insertions
    ]
    return FileComparison(lost + [_interferes(now[at]) for at in found.interfering], [], tripwires)


def _before_statement(script: bytes, statement: ast.stmt, code: str) -> bytes:
    """The rest of the text stays, since a shebang or a comment may decide how the script runs."""
    lines = script.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
    at = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ()))) - 1
    start, rest = lines[at][: statement.col_offset], lines[at][statement.col_offset :]
    lines[at] = start + code.encode() + (b"; " if start else b"\n") + rest
    return b"".join(lines)


def compare_markdown(before: str, after: str, gained: int, tests: int) -> FileComparison:
    """Only a run can tell which blocks are tests. Without any block, the cases may be anywhere."""
    (old, old_spans), (new, new_spans) = _blocks(before), _blocks(after)
    if not old:
        return compare_lines(before, after, gained, tests)
    found = align(old, new)
    doubts = []
    for at in found.lost:
        why = f"has lost or changed the block {brief(old[at].source)}, or a comment before it"
        doubts.append(Doubt(why, _garbled(before, old_spans[at])))
    for at in found.interfering:
        if is_python(new[at].source) or not gained:
            doubts.append(Doubt(_interferes(new[at]), _garbled(after, new_spans[at]), locked=False))
    # Other text may hold cases too, as in a table.
    in_blocks, still_there = {n for span in old_spans for n in span}, set(after.split("\n"))
    gone = {
        n: line for n, line in enumerate(before.split("\n")) if line not in still_there and n not in in_blocks
    }
    if prose := {
        n: line for n, line in gone.items() if line.strip() and not line.lstrip().startswith(_FENCES)
    }:
        why = f"has lost or changed {', '.join(map(brief, prose.values()))}"
        doubts.append(Doubt(why, _garbled(before, prose, keep_start=True)))
    tripwires = [
        Tripwire(
            may_disarm(new[at].source for at in each.cells),
            _in_blocks(before, old, old_spans, each.later.keys()),
            _in_blocks(after, new, new_spans, each.later.values(), {each.cells[-1]: each.arm}),
        )
        for each in found.insertions
    ]
    return FileComparison([], doubts, tripwires)


def _in_blocks(
    text: str,
    cells: list[CodeBlock],
    spans: list[range],
    failing: Collection[int],
    endings: Mapping[int, str] = {},
) -> bytes:
    """The page with `TRIP` at the start of the `failing` Python blocks, and a line more at the end of others."""
    lines = text.split("\n")
    for at, (cell, span) in enumerate(zip(cells, spans, strict=True)):
        filled = [(lines[n], code) for n, code in zip(span, cell.source.split("\n"), strict=False) if code]
        if not filled or not is_python(cell.source):
            continue
        margin = filled[0][0].removesuffix(filled[0][1])
        if at in failing:
            lines[span[0]] = f"{margin}{TRIP}\n{lines[span[0]]}"
        elif at in endings:
            lines[span[-1]] += f"\n{margin}{endings[at]}"
    return "\n".join(lines).encode()


def _blocks(text: str) -> tuple[list[CodeBlock], list[range]]:
    """The code blocks with their lines. A block's label, and the comments before it, are its settings."""
    from markdown_it import MarkdownIt

    cells, spans, comments = [], [], []
    for token in MarkdownIt().parse(text):
        if token.type == "html_block" and token.content.lstrip().startswith("<!--"):
            comments.append(token.content.strip())
        elif token.type in ("fence", "code_block") and token.map:
            start = token.map[0] + 1 if token.type == "fence" else token.map[0]
            cells.append(CodeBlock(token.content, " ".join([token.info.strip(), *comments])))
            spans.append(range(start, start + token.content.count("\n")))
            comments = []
    return cells, spans


def compare_lines(before: str, after: str, gained: int, tests: int) -> FileComparison:
    """The file had `tests` tests, and has `gained` more."""
    old, new = (
        [(n, line.rstrip()) for n, line in enumerate(text.split("\n")) if line.strip()]
        for text in (before, after)
    )
    matcher = SequenceMatcher(None, [line for _, line in old], [line for _, line in new], autojunk=False)
    removed: list[tuple[int, str]] = []
    insertions: list[list[tuple[int, str]]] = []
    for tag, start, end, new_start, new_end in matcher.get_opcodes():
        if tag == "equal":
            continue
        removed += old[start:end]
        if new_start < new_end and not (tag == "insert" and start == len(old) and tests == 1):
            insertions.append(new[new_start:new_end])
    # Each insertion is a new case if the file has gained as many tests.
    added = [line for lines in insertions for line in lines] if len(insertions) > gained else []
    lost, doubts = [], []
    for lines, text, verb in (
        (removed, before, "has lost or changed"),
        (added, after, "gains, outside any new case,"),
    ):
        prose = {n: line for n, line in lines if _MAYBE_PROSE.fullmatch(line[:500])}
        lost += [f"{verb} the line {brief(line)}" for n, line in lines if n not in prose]
        if prose:
            why = f"{verb} {', '.join(map(brief, prose.values()))}"
            doubts.append(Doubt(why, _garbled(text, prose, keep_start=True), locked=lines is removed))
    return FileComparison(lost, doubts)


def _interferes(cell: CodeBlock) -> str:
    return f"has new code that may alter what later code checks: {brief(cell.source)}"


def _garbled(text: str, numbers: Collection[int], keep_start: bool = False) -> bytes:
    """With `keep_start` a line keeps its first word, which may say what kind of line it is."""
    start = r"\s*\S+\s+|\s*" if keep_start else r"[\s>]*"
    lines = [
        re.sub(f"^({start}).*", lambda found: found[1] + _GARBAGE, line) if n in numbers else line
        for n, line in enumerate(text.split("\n"))
    ]
    return "\n".join(lines).encode()
