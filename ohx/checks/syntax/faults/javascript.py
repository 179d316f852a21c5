"""Rewrite JavaScript so that some tests run once for each round, and each call that they make can go wrong."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Sequence
from importlib.resources import files
from typing import TYPE_CHECKING

from ohx.checks.gaming.functions import Function, functions_in
from ohx.checks.gaming.source import Edit, File, ancestors, around
from ohx.checks.syntax.faults.rounds import Fault, Logged, Version, settings_of
from ohx.checks.syntax.outline import Test
from ohx.core.paths import join, name, parent
from ohx.core.runs import Purpose, Request, Selection, Tests
from ohx.formats.syntax.reader import language_of, parts, text
from ohx.suites.node.files import specifiers_in
from ohx.suites.suite import Suite

if TYPE_CHECKING:
    from tree_sitter import Node

_MOST_SOURCE_FILES, _LARGEST_FILE = 100, 512 * 1024
_HOOK = b"""
;function __ohxSource(id, self, input, body) {
  return globalThis.__ohxCall ? globalThis.__ohxCall(id, self, input, body) : body(...input);
}
"""
# For each runner: what to import, and where its groups and hooks then are.
_RUNNERS = {
    "vitest": ('import * as __ohxRunner from "vitest";', "__ohxRunner"),
    "jest": ("", "globalThis"),
    "node": (
        "",
        '((t) => ({ ...t, beforeAll: t.before, afterAll: t.after }))(process.getBuiltinModule("node:test"))',
    ),
}
# The runners lift these above the imports, with the variables that they may use.
_LIFTED = re.compile(r"(vi|jest)\.(un)?mock\(|(const|let|var)\s+(mock|[^=]*=\s*(await\s+)?vi\.hoisted\()")
_SNAPSHOTS_FOR_ROUNDS = """
for (const title of Object.keys(exports)) for (let round = 0; round < %d; round++)
  for (const gap of [" ", " > "]) exports["ohx-round-" + round + "-" + gap + title] = exports[title];
"""


def version(
    suite: Suite, side: Tests, tests: Sequence[Test], others: Sequence[Test], loaded: Iterable[str]
) -> Version:
    """`others` are the tests that need not run, and `loaded` the source files whose calls can go wrong."""
    change, paths = suite.change, sorted({test.path for test in tests})
    read = suite.locked_text if side is Tests.LOCKED else change.after
    imports, runner = _RUNNERS[suite.name.partition(":")[0]]
    repeated = {
        path: _repeated(File(path, read(path) or b""), tests, others, imports, runner) for path in paths
    }
    source = {}
    for path in loaded:
        file = File(path, change.after(path) or b"")
        content = file.edited(edit for each in functions_in(file) for edit in _edits(each))
        start = content.find(b"\n") + 1 if content.startswith(b"#!") else 0
        source[path] = content[:start] + b"// @ts-nocheck\n" + content[start:] + _HOOK
    snapshots = [join(parent(path), f"__snapshots__/{name(path)}.snap") for path in paths]

    def request(rounds: Sequence[Fault | None]) -> Request:
        ours = (
            (files(__package__) / "inside/faults.js").read_text().replace("OHX_SETTINGS", settings_of(rounds))
        )
        overlay = source | {path: content + ours.encode() for path, content in repeated.items()}
        more = (_SNAPSHOTS_FOR_ROUNDS % len(rounds)).encode()
        overlay |= {path: content + more for path in snapshots if (content := read(path))}
        return Request(
            Logged(suite),
            Purpose.EXPERIMENT,
            tests=side,
            selection=Selection(files=tuple(paths)),
            overlay=overlay,
            stage="Comparing the edited tests",
        )

    return request


def lines_added(path: str, content: bytes) -> int:
    """How far the rewriting moves a test file's lines down."""
    return _head(File(path, content))[0].count("\n")


def _head(file: File) -> tuple[str, list[Node]]:
    """What must stay at the top level, and the statements that it is made of."""
    statements = parts(file.root)
    is_module = any(each.type == "import_statement" for each in statements)
    lifted = [e for e in statements if e.type == "import_statement" or (is_module and _LIFTED.match(text(e)))]
    # The first comment may choose the test environment.
    opening = file.content[: statements[0].start_byte].decode(errors="replace") if statements else ""
    return opening + "\n// @ts-nocheck\n" + "".join(f"{text(each)};\n" for each in lifted), lifted


def _repeated(file: File, tests: Iterable[Test], others: Iterable[Test], imports: str, runner: str) -> bytes:
    head, lifted = _head(file)
    kept = [test.code.node.start_byte for test in tests if test.path == file.path and test.code.node]
    dropped = {(each.start_byte, each.end_byte) for each in lifted}
    for test in (each for each in others if each.path == file.path and not each.is_helper):
        around_it = ancestors(test.code.node) if test.code.node else ()
        spans = [(e.start_byte, e.end_byte) for e in around_it if e.type == "expression_statement"]
        # A group that is left with no test goes too.
        dropped.update([(a, b) for a, b in spans if not any(a <= start < b for start in kept)][-1:])
    body = file.edited(Edit(a, b, ";" + "\n" * file.content.count(b"\n", a, b)) for a, b in dropped)
    awaits = any(
        node.type == "await_expression"
        and not any("function" in e.type or "method" in e.type for e in ancestors(node))
        for node in file.nodes
    )
    return f"{head}{imports}__ohxRounds({runner}, {'async ' * awaits}() => {{".encode() + body + b"\n});\n"


def source_of(suite: Suite, tests: Collection[str]) -> list[str]:
    """The source files nearest to locked tests. An import is matched by its last word, so that an alias needs no resolving."""
    change, by_word = suite.change, dict[str, list[str]]()
    for path in sorted({*change.candidate.files, *suite.baseline.locked}):
        if language_of(path) == "javascript" and not path.endswith(".d.ts") and "node_modules/" not in path:
            word = name(path).rpartition(".")[0]
            for each in (word, name(parent(path))) if word == "index" else (word,):
                by_word.setdefault(each, []).append(path)
    reached, found = sorted(tests), []
    for path in reached:
        is_source = not suite.is_test_side(path) and path not in change.contract.locked
        content = (change.after if is_source else suite.locked_text)(path) or b""
        if is_source and len(content) <= _LARGEST_FILE:
            found.append(path)
        if len(found) == _MOST_SOURCE_FILES:
            break
        for specifier in sorted(specifiers_in(content)):
            word = re.sub(r"\.[cm]?[jt]sx?$", "", name(specifier)).strip(".") or "index"
            reached += [each for each in by_word.get(word, ()) if each not in reached]
    return found


def _edits(function: Function) -> tuple[Edit, ...]:
    """The body becomes an arrow function, which keeps `this`, `super` and `arguments`."""
    marks, body = {child.type for child in function.node.children}, function.body
    is_constructor = function.name == "constructor"
    if "*" in marks or (is_constructor and "super" in text(body)):
        return ()
    names, kind = ", ".join(function.parameters), "async " * ("async" in marks)
    receiver = "this" if function.node.type == "method_definition" else "null"
    call = f"__ohxSource({json.dumps(function.id)}, {receiver}, [{names}], {kind}({names}) => "
    if body.type != "statement_block":
        return around(body, call)
    return around(body, "{ " + "return " * (not is_constructor) + call, ") }")
