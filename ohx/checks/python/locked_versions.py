"""Tie each approvable finding to the version of the locked test that it gives up.

Another base may have a stronger test of the same name, and an approval of the weaker one says nothing about that.
"""

import ast
import functools
import hashlib
from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from ohx.core.findings import Finding
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.ids import last_part


def with_locked_versions(change: PythonChange, findings: Sequence[Finding]) -> list[Finding]:
    functions = functools.cache(lambda path: _functions(change, path))

    def version(path: str, test: str | None) -> str:
        file = change.base_files.get(path)
        if file is None or path not in change.contract.locked:
            return ""
        # The test's own text, so that another test may be added to its file without voiding the approval.
        name = last_part((test or "").partition("[")[0])
        text = functions(path).get(name)
        return hashlib.sha256(text).hexdigest()[:32] if text else file.oid

    return [
        replace(f, locked_version=version(f.path, f.test)) if f.liftable and f.path else f for f in findings
    ]


def _functions(change: PythonChange, path: str) -> dict[str, bytes]:
    """Return the text of the functions of each name, with their decorators."""
    module = change.module_before(path) if path.endswith(".py") else None
    if module is None:
        return {}
    lines, found = (change.before(path) or b"").splitlines(keepends=True), defaultdict[str, bytes](bytes)
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            first = min(each.lineno for each in (node, *node.decorator_list))
            found[node.name] += b"".join(lines[first - 1 : node.end_lineno])
    return found
