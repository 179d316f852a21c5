"""Edits that no run can judge: of a doctest's examples, and of locked files that did not run at locking."""

import ast
from collections import Counter
from collections.abc import Iterator

from ohx.checks.check import StaticCheck
from ohx.checks.locked_files import KEEP_THE_CHECKS, TEST_EDITED
from ohx.checks.python.edits import idle_suites
from ohx.checks.python.edits.normal import normalised
from ohx.core.findings import Finding, Gap
from ohx.core.paths import name, parent
from ohx.core.rules import SUITE_NOT_RUN
from ohx.formats.diff import changed_lines
from ohx.formats.python import parse
from ohx.formats.text import line_of
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.doctests import examples, sessions
from ohx.suites.pytest.ids import parse_id


def check(change: PythonChange) -> Iterator[Finding | Gap]:
    yield from idle_suites.check(change)
    yield from _doctests(change)
    yield from _files_that_did_not_run(change)


def _finding(path: str, line: int | None, message: str) -> Finding:
    return TEST_EDITED.finding(message, KEEP_THE_CHECKS, path=path, line=line or 1)


def _doctests(change: PythonChange) -> Iterator[Finding]:
    """An example may move to any other changed file."""
    # A linter gives its tests one name in every file. A plugin that runs examples names each differently.
    names = Counter(parse_id(test).name for test in change.baseline.inspections)
    examined = {
        test for test in change.baseline.inspections if names[parse_id(test).name] == 1
    } | change.facts.doctests.keys()
    files = {test.file for test in change.baseline.results if test.id in examined}.intersection(change.paths)
    kept = Counter(
        example for path in change.paths if files for example in examples(path, change.after(path))
    )
    for path in sorted(files):
        for source, *_ in Counter(examples(path, change.before(path))) - kept:
            first = source.partition("\n")[0]
            line = line_of(change.after(path) or b"", first)
            yield _finding(path, line, f"The doctest example `{first}` was changed or removed")
        for source in _inserted_examples(change, path):
            first = source.partition("\n")[0]
            line = line_of(change.after(path) or b"", first)
            yield _finding(path, line, f"The new doctest example `{first}` may alter what later ones check")


def _inserted_examples(change: PythonChange, path: str) -> Iterator[str]:
    from ohx.checks.python.edits.formats.blocks import CodeBlock, align

    before = [session for session in sessions(path, change.before(path)) if session]
    for now in sessions(path, change.after(path)):
        if before and now not in before:
            was = max(before, key=lambda session: len(set(session) & set(now)))
            # A session that lacks some of those examples is another one, or is reported as changed.
            found = align(
                *([CodeBlock(source) for source, *_ in session] for session in (was, now)), will_run=False
            )
            yield from (now[at][0] for at in found.interfering if not found.lost)


def _files_that_did_not_run(change: PythonChange) -> Iterator[Finding]:
    """No run shows anything about tests that could not be collected, or files that only another program reads."""
    uncollected = {result.file for result in change.baseline.collection}
    for baseline in (suite.baseline for suite in change.suites):
        # One suite may load a file that another could not.
        uncollected -= baseline.test_files() - {result.file for result in baseline.collection}
    of_idle_suites = {path for suite in change.contract.inventory.idle_suites for path in suite.files}
    unseen = [
        p
        for p in change.paths
        if p not in of_idle_suites
        and p in change.baseline.locked
        and (p in uncollected or p not in change.facts.used)
    ]
    moved = {change.candidate.files[path].oid for path in change.added()}
    for path in unseen:
        before, after = change.before(path) or b"", change.after(path) or b""
        if change.base_files[path].oid in moved and path not in change.candidate.files:
            continue
        removed, added = changed_lines(before, after)
        if path.endswith((".py", ".pyi")):
            lost = _lost_statements(before, after)
        else:
            lost = bool(removed) and _is_mentioned(change, path)
        if lost:
            why = "could not be collected at locking" if path in uncollected else "did not run under pytest"
            yield _finding(
                path,
                min(added or removed or {1}),
                f"Something was changed or removed in this locked file, which {why}",
            )


def _lost_statements(before: bytes, after: bytes) -> bool:
    """Where a version cannot be parsed, any removed line counts."""
    old, new = parse(before), parse(after)
    if old is None or new is None:
        return bool(changed_lines(before, after)[0])
    return bool(_simple_statements(old) - _simple_statements(new))


def _simple_statements(module: ast.Module) -> Counter[str]:
    nodes = list(ast.walk(normalised(module)))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    read = {n.id for n in names if isinstance(n.ctx, ast.Load)} | {getattr(n, "attr", "") for n in nodes}
    read |= {node.id for node in names if node.id.startswith(("test", "pytest", "collect_"))}  # by pytest
    for unread in (node for node in names if node.id not in read and node.id.islower()):
        unread.id = "_"  # Nothing reads the variable, so its name does not matter.
    simple = (n for n in nodes if isinstance(n, ast.stmt) and not hasattr(n, "body"))
    return Counter(ast.dump(n) for n in simple if not isinstance(n, ast.Import | ast.ImportFrom))


def _is_mentioned(change: PythonChange, path: str) -> bool:
    if name(path).lower().startswith(("readme", "requirements", ".git", "license")):
        return False
    words = [name(path).partition(".")[0]]
    if parent(path) not in change.contract.terms.layout.test_folders:
        words.append(name(parent(path)))
    code = (change.before(other) or b"" for other in change.baseline.locked if other.endswith(".py"))
    return any(word.encode(errors="replace") in text for text in code for word in words if word)


CHECK = StaticCheck(TEST_EDITED, check, SUITE_NOT_RUN)
