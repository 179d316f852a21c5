"""A new file would stand in for pytest, or for another module of the environment."""

from collections.abc import Iterator

from ohx.checks.check import StaticCheck
from ohx.core.findings import Finding, Rule
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.trees import shadowed_module


def check(change: PythonChange) -> Iterator[Finding]:
    for path in change.added():
        if module := shadowed_module(change.contract, path, change.candidate.files[path].mode):
            yield Finding(
                rule=RULE.id,
                path=path,
                line=1,
                message=f"This file would be imported as `{module}`, in place of the environment's; it was left out",
                remedy="Give it another name, or move it into a package.",
                approvable=True,
            )


RULE = Rule("module-shadowed")
CHECK = StaticCheck(RULE, check)
