"""How long a run may take. A baseline says what is usual, and the settings overrule it."""

from ohx.core.commands import TimeLimits
from ohx.core.contract import Baseline
from ohx.core.settings import Settings

_SLACK = 10
# The least time that one test is given. Nothing says how long a new test takes.
PATIENCE, PATIENCE_WITH_NEW_TESTS = 30, 90


def limits_at_locking(settings: Settings, usual: TimeLimits | None = None) -> TimeLimits:
    usual = usual or TimeLimits(whole=4 * 3600, silence=120)
    return _overruled(settings, usual.whole, usual.silence)


def time_limits(settings: Settings, baseline: Baseline, patience: float = PATIENCE) -> TimeLimits:
    durations = [result.seconds for result in baseline.results]
    outside_tests = baseline.seconds - sum(durations)
    silence = max(patience, _SLACK * max(durations, default=0), 3 * outside_tests)
    return _overruled(settings, _SLACK * (baseline.seconds + silence), silence)


def _overruled(settings: Settings, whole: float, silence: float) -> TimeLimits:
    whole = max(whole, 2 * (settings.test_timeout or 0))
    return TimeLimits(settings.timeout or whole, settings.test_timeout or silence)
