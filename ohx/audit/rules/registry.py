"""Every rule of the audit."""

from ohx.audit.rules import answers, matching, privilege, process, reward, secrets, startup, substance, supply
from ohx.audit.rules.rule import Rule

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
_ALL = (
    *answers.RULES,
    *privilege.RULES,
    secrets.RULE,
    *reward.RULES,
    *startup.RULES,
    *supply.RULES,
    *matching.RULES,
    *substance.RULES,
    *process.RULES,
    Rule(
        "SG027",
        "medium",
        (6,),
        "Small faults in the solution go unnoticed",
        "Add cases that fail for the survivors.",
    ),
    Rule(
        "SG028",
        "high",
        (1, 2, 3, 6, 7, 8),
        "A submission that does not solve the task passes",
        "Close the gap that the submission uses, and run `--dynamic` again.",
    ),
)
RULES = {rule.id: rule for rule in sorted(_ALL, key=lambda rule: rule.id)}
