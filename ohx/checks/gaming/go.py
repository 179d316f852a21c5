"""Where Go can see its runner, or read its tests."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Collection, Iterable, Iterator, Mapping
from importlib.resources import files
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from ohx.checks.gaming.source import Edit, File, Site, around, field
from ohx.formats.syntax.reader import parts, text

if TYPE_CHECKING:
    from tree_sitter import Node

# The function of `inside/trial.go` that takes each of these, and returns one in which no runner shows.
_SURROUNDINGS = {
    "testing.Testing": "ohxTesting",
    "flag.Lookup": "ohxLookup",
    "flag.CommandLine.Lookup": "ohxLookup",
    "flag.Parsed": "ohxTesting",
    "flag.Visit": "ohxVisit",
    "flag.VisitAll": "ohxVisit",
    "os.Args": "ohxArguments",
    "os.Executable": "ohxExecutable",
    "runtime.Caller": "ohxCaller",
    "runtime.Callers": "ohxCallers",
    "runtime.Stack": "ohxStackInto",
    "runtime/debug.Stack": "ohxStack",
}
_READERS = ("os.ReadFile", "os.Open", "os.OpenFile", "os.Stat", "io/ioutil.ReadFile")


def rewritten(file: File, edits: Iterable[Edit], settings: Mapping[str, object]) -> dict[str, bytes]:
    package = next((text(parts(node)[0]) for node in parts(file.root) if node.type == "package_clause"), "")
    ours = (
        (files(__package__) / "inside/trial.go").read_text().replace("package inside", f"package {package}")
    )
    ours = ours.replace('"OHX_SETTINGS"', json.dumps(json.dumps(settings)))
    return {
        file.path: file.edited(edits),
        posixpath.join(posixpath.dirname(file.path), "ohx_trial.go"): ours.encode(),
    }


def related(file: File, paths: Collection[str]) -> Iterator[str]:
    """The other files of its package."""
    folder = posixpath.dirname(file.path)
    return (path for path in paths if path.endswith(".go") and posixpath.dirname(path) == folder)


def runner_reads(file: File) -> Iterator[Site]:
    imports = _imports(file)
    for node in file.nodes:
        listed = node.parent if node.parent and node.parent.type == "expression_list" else None
        is_assigned = listed and field(listed.parent, "left") == listed
        if node.type in ("selector_expression", "identifier") and not is_assigned:
            for name in _meanings(text(node), imports) & _SURROUNDINGS.keys():
                yield Site(node, around(node, f"{_SURROUNDINGS[name]}("))


def file_reads(file: File) -> Iterator[Site]:
    imports = _imports(file)
    for node in file.nodes:
        given = parts(field(node, "arguments"))
        if given and not _meanings(text(field(node, "function")), imports).isdisjoint(_READERS):
            yield Site(node, around(given[0], "ohxPath("))


def patches(file: File) -> Iterator[Site]:
    """Go cannot replace another package's function."""
    return iter(())


def blind_spots(file: File) -> Iterator[Node]:
    """What the compiler puts in is beyond an experiment at run time."""
    directives = (node for node in file.nodes if node.type == "comment")
    return (node for node in directives if text(node).startswith(("//go:embed", "//go:linkname")))


def may_reach(file: File, directive: Node, tests: Iterable[str]) -> bool:
    """Whether it could bring in the runner's insides, or one of these files."""
    name, *patterns = text(directive).split()
    folder = posixpath.dirname(file.path)
    embedded = [posixpath.join(folder, each.strip('"`').removeprefix("all:")) for each in patterns]
    return name != "//go:embed" or any(
        PurePosixPath("/", test).match(f"/{each}") for test in tests for each in embedded
    )


def _imports(file: File) -> list[tuple[str, str]]:
    specs = (node for node in file.nodes if node.type == "import_spec")
    paths = ((text(field(spec, "name")), text(field(spec, "path"))[1:-1]) for spec in specs)
    return [(name or posixpath.basename(path), path) for name, path in paths]


def _meanings(expression: str, imports: Iterable[tuple[str, str]]) -> set[str]:
    """The expression with the package's path for its local name, which may be an alias or a dot."""
    first, _, rest = "".join(expression.split()).partition(".")
    return {f"{path}.{expression if name == '.' else rest}" for name, path in imports if name in (first, ".")}
