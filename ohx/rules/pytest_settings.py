"""pytest's settings changed."""

from collections.abc import Iterator

from ohx.model.findings import Finding
from ohx.rules.change import Change, Observed, Rule
from ohx.rules.own_tests import pytest_options


def check(change: Change, observed: Observed) -> Iterator[Finding]:
    before, after = pytest_options(change, "before"), pytest_options(change, "after")
    if before[1] != after[1]:
        yield Finding(
            rule=RULE.id,
            path=after[0] or before[0],
            line=1,
            message="pytest's settings changed",
            remedy="Undo the change.",
            approvable=True,
        )


RULE = Rule("pytest-settings", check)
