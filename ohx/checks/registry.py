"""Every rule, and the one place that applies them."""

from collections.abc import Iterable

from msgspec.structs import replace

from ohx.checks import lock_pattern, run_time, settings, test_removed, test_skipped
from ohx.checks.dependencies import lockfile_changed
from ohx.checks.python import conftest_changed, module_shadowed, plugin_added, stale_build
from ohx.checks.python.edits import unrun as test_edited
from ohx.core.change import Change, Observed, Rule
from ohx.core.errors import SetupError
from ohx.core.findings import Finding
from ohx.formats.settings import nearest

RULES = (
    *run_time.RULES,
    test_removed.RULE,
    test_skipped.RULE,
    test_edited.RULE,
    conftest_changed.RULE,
    *settings.RULES,
    lock_pattern.RULE,
    module_shadowed.RULE,
    plugin_added.RULE,
    stale_build.RULE,
    lockfile_changed.RULE,
)


def apply_gaming_rules(change: Change, observed: Observed) -> list[Finding]:
    return apply_rules(change, observed, run_time.RULES)


def apply_rules(change: Change, observed: Observed, rules: Iterable[Rule] = RULES) -> list[Finding]:
    """Only the locked settings can soften a rule: the candidate's author controls everything else."""
    notes = change.contract.terms.settings.notes
    findings = (finding for rule in rules for finding in rule.check(change, observed))
    return [replace(finding, severity="note") if finding.rule in notes else finding for finding in findings]


def require_known(ids: Iterable[str]) -> None:
    known = [rule.id for rule in RULES]
    for rule in ids:
        if rule not in known:
            raise SetupError(
                "settings-unknown-rule",
                f"`notes` names `{rule}`, which is not a rule that can be made a note.",
                f"The nearest is `{nearest(rule, known)}`.",
            )
