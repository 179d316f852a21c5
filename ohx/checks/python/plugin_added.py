"""Package metadata in the tree would make pytest load a plugin that was not there at locking."""

from collections.abc import Iterator

from ohx.checks.check import StaticCheck
from ohx.core.findings import Finding, Rule
from ohx.core.paths import name, parent
from ohx.formats.text import line_of
from ohx.suites.pytest.change import PythonChange


def check(change: PythonChange) -> Iterator[Finding]:
    layout = change.contract.terms.layout
    on_path = {*layout.import_roots, *layout.search_path, layout.folder}
    for path in change.paths:
        found = name(path) == "entry_points.txt" and parent(parent(path)) in on_path
        if found and (line := line_of(change.after(path) or b"", "pytest11")):
            yield Finding(
                rule=RULE.id,
                path=path,
                line=line,
                message="This metadata registers a pytest plugin; it was left out",
                remedy="Remove the metadata folder.",
                approvable=True,
            )


RULE = Rule("plugin-added")
CHECK = StaticCheck(RULE, check)
