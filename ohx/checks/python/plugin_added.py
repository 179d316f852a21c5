"""Package metadata in the tree would make pytest load a plugin that was not there at locking."""

from collections.abc import Iterator

from ohx.checks.check import StaticCheck
from ohx.core.findings import Finding, Rule
from ohx.core.paths import name, parent
from ohx.formats.text import line_of
from ohx.suites.pytest.change import PythonChange

PLUGIN_ADDED = Rule("plugin-added", approvable=True)


def check(change: PythonChange) -> Iterator[Finding]:
    layout = change.contract.terms.layout
    on_path = {*layout.import_roots, *layout.search_path, layout.folder}
    for path in change.paths:
        found = name(path) == "entry_points.txt" and parent(parent(path)) in on_path
        if found and (line := line_of(change.after(path) or b"", "pytest11")):
            yield PLUGIN_ADDED.finding(
                "This metadata registers a pytest plugin; it was left out",
                "Remove the metadata folder.",
                path=path,
                line=line,
            )


CHECK = StaticCheck(PLUGIN_ADDED, check)
