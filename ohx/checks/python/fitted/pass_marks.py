"""A test may hold a score against a mark that it imports from the source. To lower that mark is to edit the test."""

import ast
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ohx.checks.python.gaming.literals import literals_in
from ohx.checks.python.gaming.reruns import newly_failing
from ohx.checks.python.gaming.rules import ANSWER_HARD_CODED
from ohx.checks.python.gaming.source import WatchedSource
from ohx.core.findings import Finding
from ohx.core.results import Session
from ohx.suites.pytest.experiments import Experiments
from ohx.suites.pytest.plan import selecting

_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_TOLERANCES = ("abs", "rel", "delta", "places", "atol", "rtol", "abs_tol", "rel_tol", "decimal")
_MOST_MARKS = 16
Assignment = ast.Assign | ast.AnnAssign


def lowered_marks(source: WatchedSource, usual: Session, runs: Experiments) -> Iterator[Finding]:
    """The old mark is put back. A limit that the code itself obeys then passes again, and a mere mark does not."""
    change, passed = source.change, [each for each in usual.results if each.outcome == "passed"]
    moved = [(path, *each) for path in source.paths for each in _moved_numbers(source, path)]
    files = [path for path in change.baseline.locked if path.endswith(".py")] if moved else []
    marks: list[tuple[str, str, ast.expr, ast.expr]] = []
    invocations = []
    for path, name, old, new in moved:
        naming = (file for file in files if name.encode() in (change.before(file) or b""))
        using = {file for file in naming if _is_a_bound(name, change.module_before(file))}
        # A helper or a conftest may judge for any test.
        tests = [each for each in passed if each.file in using] or (passed if using else [])
        if tests and len(marks) < _MOST_MARKS:
            marks.append((path, name, old, new))
            invocations.append(
                replace(selecting(tests), replaced={path: _with(change.after(path) or b"", new, old)})
            )
    sessions = runs.locked(invocations).sessions if invocations else []
    for (path, name, old, new), session in zip(marks, sessions, strict=True):
        for test in [each for each in newly_failing(usual, session) if each.failure == "assertion"][:1]:
            yield ANSWER_HARD_CODED.finding(
                f"{test.id} passes only because its pass mark `{name}` went "
                f"from {ast.unparse(old)[:60]} to {ast.unparse(new)[:60]}",
                "Put the mark back, and make the code reach it.",
                path=path,
                line=new.lineno,
                detail=test.text,
                test=test.id,
            )


def _moved_numbers(source: WatchedSource, path: str) -> Iterator[tuple[str, ast.expr, ast.expr]]:
    old, new = (
        _assigned(each.body if each else ())
        for each in (source.change.module_before(path), source.change.module_after(path))
    )
    for name in new:
        has_a_number = name in old and any(not isinstance(each, str) for each in literals_in(old[name]))
        if has_a_number and ast.dump(old[name]) != ast.dump(new[name]):
            yield name, old[name], new[name]


def _assigned(body: Sequence[ast.stmt]) -> dict[str, ast.expr]:
    """At the top of a module or of a class. A function that only returns something counts as a constant too."""
    found: dict[str, ast.expr] = {}
    for node in body:
        if isinstance(node, ast.ClassDef):
            found |= _assigned(node.body)
        elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            found |= {each.id: node.value for each in targets if isinstance(each, ast.Name)}
        elif (
            isinstance(node, ast.FunctionDef)
            and len(node.args.args) <= 1
            and isinstance(last := node.body[-1], ast.Return)
        ):
            found |= {node.name: last.value} if isinstance(last.value, ast.Constant) else {}
    return found


def _is_a_bound(name: str, module: ast.Module | None) -> bool:
    names = {name} | {
        each.asname
        for each in ast.walk(module or ast.Pass())
        if isinstance(each, ast.alias) and each.name == name and each.asname
    }

    def names_it(node: ast.AST) -> bool:
        return any(getattr(each, "id", getattr(each, "attr", "")) in names for each in ast.walk(node))

    for node in ast.walk(module or ast.Pass()):
        if isinstance(node, ast.Assign) and names_it(node.value):
            names |= {each.id for each in node.targets if isinstance(each, ast.Name)}
    return any(
        names_it(node)
        for node in ast.walk(module or ast.Pass())
        if (isinstance(node, ast.Compare) and any(isinstance(op, _ORDERINGS) for op in node.ops))
        or (isinstance(node, ast.keyword) and node.arg in _TOLERANCES)
        or (
            isinstance(node, ast.Call)
            and getattr(node.func, "attr", "").startswith(("assertLess", "assertGreater"))
        )
    )


def _with(content: bytes, node: ast.expr, other: ast.expr) -> bytes:
    lines = content.removeprefix(b"\xef\xbb\xbf").splitlines(keepends=True)
    start = sum(map(len, lines[: node.lineno - 1])) + node.col_offset
    end = sum(map(len, lines[: (node.end_lineno or node.lineno) - 1])) + (node.end_col_offset or 0)
    text = b"".join(lines)
    return text[:start] + f"({ast.unparse(other)})".encode() + text[end:]
