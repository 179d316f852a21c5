"""Where the project's own modules are in its tree, however the environment installed them."""

import sys
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from ohx.core.paths import is_below, join, name, parent

# Every project has these, so they say nothing about which project a folder holds.
_COMMON = {"tests", "test", "testing", "docs", "doc", "setup", "conftest", "noxfile", "examples", "scripts"}
_COMMON |= {"benchmarks", "tools", "tasks", "manage"}


class Modules:
    """The modules and regular packages in each folder of a tree."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._regular: dict[str, set[str]] = defaultdict(set)
        self._namespaces: dict[str, set[str]] = defaultdict(set)
        for path in paths:
            if path.endswith(".py"):
                module = parent(path) if name(path) == "__init__.py" else path.removesuffix(".py")
                self._regular[parent(module)].add(name(module))
                while module := parent(module):
                    self._namespaces[parent(module)].add(name(module))

    def regular(self, folder: str) -> set[str]:
        return {module for module in self._regular.get(folder, ()) if module.isidentifier()}

    def importable(self, folder: str) -> set[str]:
        return self.regular(folder) | {n for n in self._namespaces.get(folder, ()) if n.isidentifier()}

    def is_package(self, folder: str, files: Collection[str]) -> bool:
        return join(folder, "__init__.py") in files

    def root_of(self, module: str, below: str) -> str | None:
        """The shallowest folder from which `module` can be imported."""
        for table in (self._regular, self._namespaces):
            found = [folder for folder, names in table.items() if module in names and is_below(folder, below)]
            if found:
                return min(found, key=lambda folder: (len(folder.split("/")) if folder else 0, folder))
        return None

    def counterpart(self, folder: Path, project: str) -> str | None:
        """If `folder` belongs to another checkout of this repository: the same folder in this one."""
        provided = {path.name for path in packages_in(folder)}
        provided = {module.removesuffix(".py") for module in provided} - _COMMON
        endings = ["/".join(folder.parts[start:]) for start in range(1, len(folder.parts) + 1)]
        for here in (join(base, ending) for ending in endings for base in (project, "")):
            if provided & self.regular(here):
                return here
        return None

    def own_names(self, roots: Iterable[str]) -> list[str]:
        names = {module for root in roots for module in self.importable(root)}
        return sorted(names - sys.stdlib_module_names - {"test", "__init__", "__main__"})


def packages_in(folder: Path) -> list[Path]:
    try:
        entries = sorted(folder.iterdir())
    except OSError:
        return []
    return [entry for entry in entries if entry.suffix == ".py" or (entry / "__init__.py").is_file()]
