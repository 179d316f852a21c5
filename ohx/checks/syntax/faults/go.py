"""Rewrite a Go package so that each call that a test makes can go wrong."""

import json
from collections.abc import Iterator, Sequence
from importlib.resources import files

from ohx.checks.gaming.functions import Function, functions_in
from ohx.checks.gaming.source import Edit, File, around, field
from ohx.checks.syntax.faults.rounds import Fault, Logged, Version, settings_of
from ohx.checks.syntax.outline import Test
from ohx.core.paths import join, parent
from ohx.core.results import Result, TestId
from ohx.core.runs import Purpose, Request, Selection, Tests
from ohx.formats.syntax.reader import parts, text
from ohx.suites.suite import Suite


def version(suite: Suite, side: Tests, tests: Sequence[Test]) -> Version:
    """The tests are of one folder."""
    change, folder, overlay, package = suite.change, parent(tests[0].path), {}, ""
    for path in (p for p in change.candidate.files if parent(p) == folder and p.endswith(".go")):
        if not path.endswith("_test.go") and not suite.is_test_side(path):
            file = File(path, change.after(path) or b"")
            if b"//go:build ignore" not in file.content:
                clauses = (text(parts(n)[0]) for n in parts(file.root) if n.type == "package_clause")
                package = next(clauses, package)
                overlay[path] = file.edited(edit for each in functions_in(file) for edit in _edits(each))
    if side is Tests.LOCKED:
        # A failure must name the line of the check, not that of the helper's caller.
        for path in (p for p in suite.baseline.locked if parent(p) == folder and p.endswith("_test.go")):
            overlay[path] = (suite.locked_text(path) or b"").replace(b".Helper()", b".Name()")

    def ours(name: str) -> str:
        return (
            (files(__package__) / "inside" / name).read_text().replace("package inside", f"package {package}")
        )

    overlay[join(folder, "ohx_faults.go")] = ours("faults.go").encode()
    # A method of a suite is started by a function whose name is not known.
    names = sorted({test.name for test in tests})
    pattern = "." if any("." in each for each in names) else f"^({'|'.join(names)})$"
    starter = Result(TestId("", "TestOhxRounds"), join(folder, "ohx_rounds_test.go"), "passed")

    def request(rounds: Sequence[Fault | None]) -> Request:
        code = ours("rounds.go").replace('"OHX_SETTINGS"', json.dumps(settings_of(rounds, tests=pattern)))
        return Request(
            Logged(suite),
            Purpose.EXPERIMENT,
            tests=side,
            selection=Selection(tests=(starter,)),
            overlay={**overlay, starter.file: code.encode()},
            stage="Comparing the edited tests",
        )

    return request


def _edits(function: Function) -> Iterator[Edit]:
    """A deferred call sees the results once they have names."""
    node, results = function.node, []
    result = field(node, "result")
    if result and result.type != "parameter_list":
        results.append("ohxResult")
        yield from around(result, "(ohxResult ")
    for declared in parts(result) if result and result.type == "parameter_list" else ():
        for name in (*declared.children_by_field_name("name"),) or (None,):
            if name and text(name) != "_":
                results.append(text(name))
                continue
            results.append(f"ohxResult{len(results)}")
            start = (name or declared).start_byte
            yield Edit(start, name.end_byte if name else start, f"{results[-1]} ")
    declarations = (*parts(field(node, "receiver")), *parts(field(node, "parameters")))
    inputs = [text(n) for each in declarations for n in each.children_by_field_name("name") if text(n) != "_"]
    arguments = (
        json.dumps(function.id),
        "[]string{" + ", ".join(map(json.dumps, inputs)) + "}",
        "[]interface{}{" + ", ".join(f"&{each}" for each in inputs) + "}",
        *(f"&{each}" for each in results),
    )
    start = function.body.start_byte + 1
    yield Edit(start, start, f"defer ohxEnter({', '.join(arguments)}).leave(); ")
