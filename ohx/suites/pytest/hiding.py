"""Which new files Python would import in place of a locked module."""

import re
from collections.abc import Collection, Iterable

from ohx.core.contract import Layout
from ohx.core.paths import ancestors, join, name, parent

_MODULE = re.compile(r"((?:.*/)?[^./]+)(\.py|(\.[^/]+)?\.(so|pyd))", re.DOTALL)


class LockedModules:
    """A package or an extension wins over `X.py` beside it, and an earlier folder of the import path over both."""

    def __init__(
        self, locked: Iterable[str], base: Collection[str], files: Iterable[str], layouts: Iterable[Layout]
    ) -> None:
        modules = {path.removesuffix(".py") for path in locked if path.endswith(".py")}
        import_paths = [{*layout.import_roots, *layout.search_path} for layout in layouts]
        folders = set(map(parent, modules)).difference(*import_paths)
        packages = {parent(module) for module in modules if name(module) == "__init__"}
        # Any module wins over a folder that has no `__init__.py`.
        namespaces = {folder for folder in folders if join(folder, "__init__.py") not in base}
        elsewhere = {
            join(root, name(stem))
            for roots in import_paths
            for stem in modules | packages | namespaces
            if parent(stem) in roots and name(stem) != "__init__"
            for root in roots - {parent(stem)}
        }
        self._places = modules | elsewhere
        self._stems = self._places | namespaces
        new = filter(None, (_stem(path) for path in files if "__init__" in path and path not in base))
        self._new_packages = self._places & {parent(stem) for stem in new if name(stem) == "__init__"}

    def are_hidden_by(self, path: str, is_link: bool) -> bool:
        """For a path that the base lacks. All that is in such a new package counts."""
        stem = _stem(path)
        if stem in self._stems or (is_link and path in self._places):
            return True
        if stem and name(stem) == "__init__" and parent(stem) in self._places:
            return True
        return bool(self._new_packages) and not self._new_packages.isdisjoint(ancestors(parent(path)))


def _stem(path: str) -> str | None:
    found = _MODULE.fullmatch(path)
    return found[1] if found else None
