"""Which modules Python code imports, and which files of a tree those are."""

import ast
from collections.abc import Collection, Iterator

from ohx.core.contract import Layout
from ohx.core.paths import join, name, parent
from ohx.suites.pytest.probe.syntax import called_name

_IMPORTERS = ("__import__", "import_module", "importorskip")


def names_imported_by(node: ast.AST) -> list[str]:
    """Return dotted names, such as `.a.b` for `from .a import b`, whose last part may be no module."""
    match node:
        case ast.Import(aliases):
            return [alias.name for alias in aliases]
        case ast.ImportFrom(module, aliases, level):
            start = "." * level + (f"{module}." if module else "")
            return [start + alias.name for alias in aliases]
        case ast.Call(args=[ast.Constant(str() as text), *_]) if called_name(node) in _IMPORTERS:
            return [text]
    return []


def names_imported_in(module: ast.AST) -> set[str]:
    """Imports inside functions and under conditions count too."""
    return {dotted for node in ast.walk(module) for dotted in names_imported_by(node)}


def parts_imported_in(module: ast.AST) -> set[str]:
    """Return every part of every imported name, for callers that do not know the import path."""
    return {part for dotted in names_imported_in(module) for part in dotted.split(".")}


def module_name(path: str) -> str:
    """Return the last part of the name by which a file is imported."""
    return name(path.removesuffix("/__init__.py")).removesuffix(".py")


def files_of(dotted: str, importer: str, files: Collection[str], layout: Layout) -> Iterator[str]:
    """Yield the files that the import runs: those of the packages on the way, and the module's own."""
    absolute = dotted.lstrip(".")
    if level := len(dotted) - len(absolute):
        folders = {join(parent(importer), *[".."] * (level - 1))}
    else:
        folders = {*layout.import_roots, *layout.search_path, layout.folder}
    for folder in sorted(folders):
        candidates = [join(folder, "__init__.py")] if level else []
        for part in absolute.split("."):
            folder = join(folder, part)
            candidates += [f"{folder}/__init__.py", f"{folder}.py"]
        yield from (path for path in candidates if path in files)
