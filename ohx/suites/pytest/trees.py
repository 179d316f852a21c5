"""Which files a run of pytest sees. Nothing that the change adds may stand in for the runner."""

import re

from ohx.core.contract import Agreement
from ohx.core.paths import is_below, parent, relative
from ohx.core.tree import SYMLINK, MadeFile, Tree
from ohx.suites.pytest.change import PythonChange
from ohx.suites.trees import METADATA, change_tree, under_locked_tests

_MODULE = re.compile(r"([^./]+)(\.py|(\.[^/]+)?\.(so|pyd)|/__init__\.[^/]+)$")
_START_UP = ("sitecustomize", "usercustomize")


def locked_tree(change: PythonChange, built: Tree) -> Tree:
    """The change's source under the locked tests. Package metadata is locked too, since it names plugins."""

    def is_fixed(path: str) -> bool:
        is_new_link = own[path].mode == SYMLINK and path not in change.base_files  # The build may make one.
        if is_new_link and change.locked_modules.are_hidden_by(path, is_link=True):
            return True
        return change.is_test_side(path) or METADATA.search(path) is not None

    own, generated = own_tree(change, built), change.contract.generated
    locked: Tree = {
        path: file
        for path, file in change.base_files.items()
        if path in change.baseline.locked or METADATA.search(path)
    }
    for path in change.followed.tests.keys() - change.task_files.keys():
        locked[path] = MadeFile(locked[path].mode, change.followed.tests[path])
    ignored: Tree = {path: file for path, file in generated.items() if own.get(path) is file}
    return under_locked_tests(own, ignored | locked, is_fixed)


def own_tree(change: PythonChange, built: Tree) -> Tree:
    """The change's source under its own tests."""
    tree, generated = change_tree(change, built), change.contract.generated
    return {
        path: source
        for path, source in tree.items()
        if path in change.base_files
        or source is generated.get(path)
        or not stands_in(change.contract, path, source.mode)
    }


def stands_in(contract: Agreement, path: str, mode: int) -> bool:
    """Whether a new file would take the place of a module or a package of the environment."""
    layout, metadata = contract.terms.layout, METADATA.search(path)
    if metadata and parent(path[: metadata.start() + 1]) in (*layout.import_roots, *layout.search_path):
        return True
    return shadowed_module(contract, path, mode) is not None


def shadowed_module(contract: Agreement, path: str, mode: int) -> str | None:
    """The module of the environment that a new file at `path` would stand in for."""
    layout, environment = contract.terms.layout, contract.terms.environment
    for folder in {*layout.import_roots, *layout.search_path, layout.folder}:
        if not is_below(path, folder):
            continue
        rest = relative(path, folder)
        found = _MODULE.match(rest)
        module = found[1] if found else rest if mode == SYMLINK else None
        if module in (*_START_UP, *environment.modules) and module not in layout.own_names:
            return module
    return None
