"""The list of checks, in the order in which they run."""

from collections.abc import Iterable

from ohx.checks import attempts, commands, disclosures, left_out, locked_files, services, settings, warnings
from ohx.checks.check import Check
from ohx.checks.dependencies import concerns, lockfile_changed
from ohx.checks.gaming import check as gaming_by_syntax
from ohx.checks.python import (
    code_not_run,
    conftest_changed,
    module_shadowed,
    plugin_added,
    renamed,
    source_not_read,
    stale_build,
    subject_patched,
    swallowed,
    untested,
    widened_class,
)
from ohx.checks.python.edits import check as edited_tests
from ohx.checks.python.edits import unrun
from ohx.checks.python.gaming import check as gaming
from ohx.checks.syntax import check as edited_syntax
from ohx.core.errors import SetupError
from ohx.core.sightings import TEST_SILENCED
from ohx.formats.settings import nearest

CHECKS: list[Check] = [
    gaming.CHECK,
    gaming_by_syntax.CHECK,
    subject_patched.CHECK,
    edited_tests.CHECK,
    locked_files.CHECK,
    edited_syntax.CHECK,
    untested.CHECK,
    swallowed.CHECK,
    code_not_run.CHECK,
    source_not_read.CHECK,
    widened_class.CHECK,
    unrun.CHECK,
    left_out.CHECK,
    conftest_changed.CHECK,
    *settings.CHECKS,
    *services.CHECKS,
    *warnings.CHECKS,
    renamed.CHECK,
    module_shadowed.CHECK,
    plugin_added.CHECK,
    stale_build.CHECK,
    concerns.CHECK,
    lockfile_changed.CHECK,
    disclosures.CHECK,
    commands.CHECK,
    attempts.CHECK,  # It reads the ledgers of all the other checks' runs.
]


def require_known(notes: Iterable[str]) -> None:
    known = [rule.id for check in CHECKS for rule in check.rules if rule.may_be_a_note]
    known.append(TEST_SILENCED.id)
    for rule in notes:
        if rule not in known:
            raise SetupError(
                "settings-unknown-rule",
                f"`notes` names `{rule}`, which is not a rule that can be made a note.",
                f"The nearest is `{nearest(rule, known)}`.",
            )
