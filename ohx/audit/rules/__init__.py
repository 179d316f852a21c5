"""The audit's rules, a small family to a file."""

from ohx.audit.rules import (
    answers,
    credentials,
    execution,
    inputs,
    matching,
    privilege,
    process,
    reward,
    rule,
    startup,
    substance,
    supply,
)

_FAMILIES = (
    answers,
    credentials,
    execution,
    inputs,
    matching,
    privilege,
    process,
    reward,
    rule,
    startup,
    substance,
    supply,
)
_ALL = [each for family in _FAMILIES for each in vars(family).values() if isinstance(each, rule.AuditRule)]
RULES = {each.id: each for each in sorted(_ALL, key=lambda each: each.id)}
CLASSES = {
    1: "a shared environment or process",
    2: "answers within reach",
    3: "the verifier trusts what the submission controls",
    4: "a steerable model judge",
    5: "weak matching",
    6: "an easier property than the one meant",
    7: "the report can be influenced",
    8: "too much privilege",
}
