"""A conftest was added, edited or deleted."""

from collections.abc import Iterator

from ohx.model.findings import Finding
from ohx.model.paths import is_below, name, parent
from ohx.rules.change import Change, Observed, Rule


def check(change: Change, observed: Observed) -> Iterator[Finding]:
    folder = change.contract.terms.layout.folder
    for path in change.paths:
        if name(path) == "conftest.py" and (is_below(path, folder) or is_below(folder, parent(path))):
            yield Finding(
                rule=RULE.id,
                path=path,
                line=1,
                message="A conftest changed, and it decides how the locked tests run",
                remedy="Undo the change.",
                approvable=True,
            )


RULE = Rule("conftest-changed", check)
