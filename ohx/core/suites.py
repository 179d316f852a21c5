"""One of several suites, as a `[suites.NAME]` table describes it."""

from msgspec import Struct


class SuiteSettings(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    folder: str = ""
    args: tuple[str, ...] = ()
    services: tuple[str, ...] | None = None  # None for all
