"""Decide where modules come from, and report where they came from."""

from __future__ import annotations

import importlib
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any


class Tree:
    def __init__(self, top: str) -> None:
        self.top = top
        self._prefix = top + os.sep
        # An environment may lie inside the repository without being part of the snapshot.
        inside = [p for p in (sys.prefix, sys.base_prefix) if p.startswith(self._prefix)]
        self._foreign = tuple(prefix + os.sep for prefix in inside)

    def relative(self, path: object) -> str | None:
        if path == self.top:
            return ""
        if isinstance(path, str) and path.startswith(self._prefix) and not path.startswith(self._foreign):
            return path[len(self._prefix) :]
        return None


class _OwnFinder:
    """For a project that pytest or a plugin imports: only its locked names resolve in the snapshot."""

    def __init__(self, names: list[str], roots: list[str]) -> None:
        self._names, self._roots = set(names), roots

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, self._roots) if name in self._names else None
        return spec if spec is not None and spec.origin else None


def import_runner(plan: dict[str, Any], tree: Tree) -> None:
    """Import pytest before anything in the snapshot could stand in for it."""
    roots = _roots(plan, tree)
    sys.path[:] = [entry for entry in sys.path if entry and tree.relative(entry) is None]
    # A lent pytest brings all that it imports, even if the project is one of those packages.
    sys.path[:0] = filter(None, [plan["lent_pytest"]])
    finder = _OwnFinder([] if plan["lent_pytest"] else plan["own_names"], roots)
    sys.meta_path.insert(0, finder)
    try:
        config = importlib.import_module("_pytest.config")
        importlib.import_module("pytest")
        for plugin in config.default_plugins:
            importlib.import_module("_pytest." + plugin)
    finally:
        sys.meta_path.remove(finder)


def withdraw_lent_pytest(plan: dict[str, Any]) -> None:
    """The project must not find pytest, or a package that came with it, where its own runner would find none."""
    if lent := plan["lent_pytest"]:
        sys.path.remove(lent)
        for name, module in sys.modules.copy().items():
            file = getattr(module, "__file__", None) or ""
            # pytest imports some of its own modules late, and each rewritten test imports one.
            if file.startswith(lent + os.sep) and name.partition(".")[0] != "_pytest":
                del sys.modules[name]


def import_runner_as_python_would(plan: dict[str, Any], tree: Tree) -> None:
    """`python -m pytest` puts the current folder first, where a new file can break a module that pytest needs."""
    here = [root for root in _roots(plan, tree) if root == os.getcwd()]
    for name in list(sys.modules):
        spec = PathFinder.find_spec(name.partition(".")[0], here)
        if spec is not None and spec.origin and name != "__main__":
            del sys.modules[name]  # Only the probe has imported it so far.
    sys.path[:0] = here
    importlib.import_module("pytest")


def _roots(plan: dict[str, Any], tree: Tree) -> list[str]:
    return [os.path.normpath(os.path.join(tree.top, root)) for root in plan["import_roots"]]


def add_project(plan: dict[str, Any], tree: Tree) -> None:
    roots = _roots(plan, tree)
    sys.path[:0] = [root for root in roots if tree.relative(root) not in plan["idle_roots"]]
    sys.path[:0] = plan["python_path"]
    if entries := [*plan["python_path"], *roots]:
        os.environ["PYTHONPATH"] = os.pathsep.join(entries)
    if "_pytest" in sys.modules:
        _keep_cached_file_names_true()


class GuessedRoots:
    """At locking, learn whether an import needed a root that only ohx put on the path.

    One that is not needed stays off the path afterwards, or it would mend imports that fail under plain pytest.
    """

    def __init__(self, plan: dict[str, Any], tree: Tree) -> None:
        self._idle: dict[str, str] = {}
        for root in plan["guessed_roots"]:
            # With a final slash, the entry differs from one that pytest or the project adds.
            entry = os.path.join(tree.top, root)
            sys.path[sys.path.index(entry)] = entry + os.sep
            self._idle[entry + os.sep] = root
        if self._idle:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if path is not None:
            return
        for entry in list(self._idle):
            if PathFinder.find_spec(name, [entry]) is not None:
                others = [other for other in sys.path if other != entry]
                if _places(PathFinder.find_spec(name, others)) != _places(PathFinder.find_spec(name)):
                    self._idle.pop(entry, None)

    def idle(self) -> list[str]:
        return sorted(self._idle.values())


def _places(spec: ModuleSpec | None) -> object:
    return spec and (spec.origin or set(spec.submodule_search_locations or ()))


def _keep_cached_file_names_true() -> None:
    """Cached bytecode names the folder of the baseline run, which may not be this one."""
    import _imp

    rewrite: Any = importlib.import_module("_pytest.assertion.rewrite")
    read = rewrite._read_pyc

    def read_here(source: Any, *rest: Any) -> Any:
        code = read(source, *rest)
        if code is not None:
            _imp._fix_co_filename(code, str(source))  # type: ignore[attr-defined]
        return code

    rewrite._read_pyc = read_here


def origins(plan: dict[str, Any], tree: Tree) -> tuple[list[str], dict[str, str]]:
    """The snapshot's files that were imported, and the project's names that were found elsewhere."""
    own = set(plan["own_names"])
    inside, outside = set(), {}
    # Listing the items could set off the collector, and pytest imports a module to report an unclosed file.
    for name, module in sys.modules.copy().items():
        try:
            file = object.__getattribute__(module, "__dict__").get("__file__")
        except AttributeError:
            continue
        if not isinstance(file, str):
            continue
        path = tree.relative(os.path.abspath(file))
        if path is not None:
            inside.add(path)
        elif name.partition(".")[0] in own:
            outside[name] = file
    return sorted(inside), outside
