"""The rules on code that games the run. They are decided by running, in `ohx/gaming`."""

from collections.abc import Iterator

from ohx.checks.python.widened_class import widened_classes
from ohx.core.change import Change, Observed, Rule
from ohx.core.findings import Finding

_IDS = (
    "result-forged",
    "runner-patched",
    "check-not-run",
    "always-equal",
    "runner-detected",
    "tests-read",
    "tests-rewritten",
    "answer-hard-coded",
    "answers-differ",
    "subject-patched",
    "forbidden-attempt",
    "search-cut-short",
)


def _rule(name: str) -> Rule:
    def check(change: Change, observed: Observed) -> Iterator[Finding]:
        yield from (finding for finding in observed.gaming if finding.rule == name)
        if name == "check-not-run":
            yield from widened_classes(change, name)

    return Rule(name, check)


RULES = tuple(map(_rule, _IDS))
