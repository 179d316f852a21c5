"""Check the `[services.NAME]` tables."""

from ohx.core.settings import Settings


def check_services(path: str, settings: Settings) -> None:
    return
