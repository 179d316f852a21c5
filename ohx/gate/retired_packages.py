"""Find the packages that a change drops together with the last test that imports them."""

import ast
from collections.abc import Collection, Mapping

from ohx.core.change import Change
from ohx.environments.difference import needed_by
from ohx.environments.distributions import Distribution
from ohx.formats.python import parse
from ohx.suites.pytest.imports import names_imported_in


def retired_packages(change: Change, lost: set[str], present: Mapping[str, Distribution]) -> set[str]:
    """The locked tests cannot run without these. Nothing of the change may still use them, or what they bring."""
    if not lost:
        return set()
    terms, locked = change.contract.terms, change.contract.locked
    edited = (
        parse(change.before(path) or b"") for path in change.paths if path in locked and path.endswith(".py")
    )
    imported = {_top(name) for module in edited if module for name in names_imported_in(module)}
    retired = set()
    for name in (name for name in lost if imported & present[name].top_level_names()):
        kept = needed_by([name], present, terms.environment.python_version) & lost
        if not _may_import(change, {module for each in kept for module in present[each].top_level_names()}):
            retired |= kept
    return retired


def _may_import(change: Change, modules: Collection[str]) -> bool:
    """A text counts too, as in `find_spec("yaml")`: a test behind such a question would be skipped from now on."""
    for path in (path for path in change.candidate.files if path.endswith(".py")):
        content = change.after(path) or b""
        if not any(module.encode() in content for module in modules):
            continue
        if (tree := parse(content)) is None:
            return True
        texts = (n.value for n in ast.walk(tree) if isinstance(n, ast.Constant) and isinstance(n.value, str))
        if any(_top(name) in modules for name in (*names_imported_in(tree), *texts)):
            return True
    return False


def _top(dotted: str) -> str:
    return dotted.partition(".")[0]
