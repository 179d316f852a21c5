"""How long a run may take. A baseline says what is usual; the settings overrule it."""

from ohx.core.contract import Contract
from ohx.core.settings import Settings
from ohx.sandbox.interface import MIB, Limits

_AT_LOCKING = (4 * 3600.0, 120.0)
_SLACK = 10


def limits_for(settings: Settings, contract: Contract | None = None, patience: float = 30) -> Limits:
    """`patience` is the least time that one test is given."""
    whole, one = _AT_LOCKING
    if contract is not None:
        durations = [result.seconds for result in contract.suite.baseline]
        total = contract.terms.baseline_seconds
        one = max(patience, _SLACK * max(durations), 3 * (total - sum(durations)))
        whole = _SLACK * (total + one)
    return Limits(
        seconds=settings.timeout or max(whole, 2 * (settings.test_timeout or 0)),
        silent_seconds=settings.test_timeout or one,
        memory_bytes=settings.memory_mb * MIB,
        processes=settings.processes,
    )
