"""A conftest, or another file of the test side, gained or changed a hook that decides results."""

import ast
import re
from collections.abc import Iterator

from ohx.checks.check import StaticCheck
from ohx.checks.python.edits.normal import normalised
from ohx.checks.python.edits.scopes import HARMLESS_HOOKS, Scope
from ohx.checks.python.option_defaults import declared_options
from ohx.core.findings import Finding, Rule
from ohx.core.paths import is_below, name, parent
from ohx.suites.pytest.change import PythonChange

CONFTEST_CHANGED = Rule("conftest-changed", approvable=True)
# Their effect on the locked tests shows in the run, and in the comparison of edited tests.
_JUDGED_BY_RUNNING = re.compile(
    r"pytest_(generate_tests|runtest_setup|sessionstart|unconfigure|plugins)|collect_ignore(_glob)?"
)
_HIDDEN_FROM_THE_RUN = re.compile(
    r"environ|getenv|platform|version_info|exitstatus|_exit|\.register\(|\.option\.\w+ ="
)


def check(change: PythonChange) -> Iterator[Finding]:
    folder = change.contract.terms.layout.folder
    in_reach = (path for path in change.paths if is_below(path, folder) or is_below(folder, parent(path)))
    paths = [path for path in in_reach if path.endswith(".py") and change.is_test_side(path)]
    yield from _changed_defaults(change, paths)
    for path in paths:
        before, after = (
            _hooks(path, module) for module in (change.module_before(path), change.module_after(path))
        )
        if name(path) == "conftest.py" and path in change.candidate.files and not change.module_after(path):
            message = "This conftest cannot be parsed, and it can decide what runs or what passes"
            yield CONFTEST_CHANGED.finding(message, "Undo the change.", path=path, line=1)
        for hook, (text, line) in after.items():
            old = before.get(hook, ("", 0))[0]
            shows = HARMLESS_HOOKS.fullmatch(hook) or _JUDGED_BY_RUNNING.fullmatch(hook)
            hides = set(_HIDDEN_FROM_THE_RUN.findall(text)) - set(_HIDDEN_FROM_THE_RUN.findall(old))
            if text != old and (not shows or hides):
                yield CONFTEST_CHANGED.finding(
                    f"`{hook}` was {'changed' if old else 'added'}, and it can decide what runs or what passes",
                    "Undo the change.",
                    path=path,
                    line=line,
                )


def _changed_defaults(change: PythonChange, paths: list[str]) -> Iterator[Finding]:
    """Another default does what a new flag in `addopts` would. A new option changes no locked test."""
    known: dict[str, list[str]] = {}
    for path in paths:
        for option, default, _ in declared_options(change.module_before(path)):
            known.setdefault(option, []).append(default)
    for path in paths:
        for option, default, line in declared_options(change.module_after(path)):
            if option in known and default not in known[option]:
                yield CONFTEST_CHANGED.finding(
                    f"The default of {option} was `{known[option][0]}` and is now `{default}`",
                    "Restore the default.",
                    path=path,
                    line=line,
                )


def _hooks(path: str, module: ast.Module | None) -> dict[str, tuple[str, int]]:
    bindings = Scope(path, normalised(module).body).bindings if module else {}
    return {
        hook: (
            "\n".join(ast.unparse(ast.fix_missing_locations(s)) for s in statements),
            statements[-1].lineno,
        )
        for hook, statements in bindings.items()
        if hook.startswith(("pytest_", "collect_ignore"))
        and not all(
            isinstance(s, ast.Import)
            or any("fixture" in ast.unparse(d) for d in getattr(s, "decorator_list", ()))
            for s in statements
        )
    }


CHECK = StaticCheck(CONFTEST_CHANGED, check)
