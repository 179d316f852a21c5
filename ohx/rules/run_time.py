"""The rules on code that games the run. They are decided by running, in `ohx/gaming`."""

from ohx.rules.change import Rule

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
)


def _rule(name: str) -> Rule:
    return Rule(name, lambda _, observed: [finding for finding in observed.gaming if finding.rule == name])


RULES = tuple(map(_rule, _IDS))
