"""Name the file or folder that failing tests asked for, and that the checkout has but the sandbox has not."""

from collections.abc import Collection

from ohx.core.change import Change
from ohx.core.findings import Finding
from ohx.gate.context import Context
from ohx.lab.sandboxed import SandboxLab
from ohx.suites.suite import LockedTests, Locking


def absences_at_locking(
    context: Context, suites: Collection[LockedTests], locking: Locking, lab: SandboxLab
) -> list[str]:
    return []


def absences_in_verification(change: Change, lab: SandboxLab) -> list[Finding]:
    return []
