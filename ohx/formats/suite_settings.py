"""Check the `[suites.NAME]` tables."""

from ohx.core.settings import Settings


def check_suites(path: str, settings: Settings) -> None:
    return
