"""A new file would stand in for pytest, or for another module of the environment."""

from collections.abc import Iterator

from ohx.checks.check import StaticCheck
from ohx.core.findings import Finding, Rule
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.trees import shadowed_module

MODULE_SHADOWED = Rule("module-shadowed", approvable=True)


def check(change: PythonChange) -> Iterator[Finding]:
    for path in change.added():
        if module := shadowed_module(change.contract, path, change.candidate.files[path].mode):
            yield MODULE_SHADOWED.finding(
                f"This file would be imported as `{module}`, in place of the environment's; it was left out",
                "Give it another name, or move it into a package.",
                path=path,
                line=1,
            )


CHECK = StaticCheck(MODULE_SHADOWED, check)
