"""The keys of `ohx.toml`. Only the locked copy counts."""

import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from ohx.core.frameworks import FrameworkName
from ohx.core.results import TestId
from ohx.core.services import Service
from ohx.core.suites import SuiteSettings

Positive = Annotated[int, Meta(gt=0)]


class Checker(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A linter or a type checker, as a `[[check]]` table names it."""

    name: str
    run: str | tuple[str, ...]  # for the shell, or a program and its arguments
    config: tuple[str, ...] = ()  # more files whose locked versions it must use


class Quarantine(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The owner's word that a test may fail."""

    test: str
    until: datetime.date | None = None  # the last day on which it holds
    reason: str = ""

    def covers(self, test: TestId) -> bool:
        return self.test in (str(test), str(test.parent), test.function)

    @property
    def span(self) -> str:
        return f" until {self.until}" if self.until else ""

    def is_within(self, other: "Quarantine") -> bool:
        return self.test == other.test and other.holds_on(self.until or datetime.date.max)

    def holds_on(self, day: datetime.date) -> bool:
        return self.until is None or day <= self.until


class Settings(Struct, frozen=True, omit_defaults=True):
    environment: Literal["auto", "uv"] = "auto"
    python: str | None = None
    groups: tuple[str, ...] | None = None
    extras: tuple[str, ...] = ()
    requirements: tuple[str, ...] | None = None
    runner: FrameworkName | None = None
    runner_args: tuple[str, ...] = ()
    pytest_args: tuple[str, ...] = ()
    pass_env: tuple[str, ...] = ()
    env: dict[str, str] = {}
    services: dict[str, Service] = {}
    suites: dict[str, SuiteSettings] = {}
    lend: tuple[str, ...] = ()
    build: str | None = None
    import_paths: tuple[str, ...] = ()
    lock: tuple[str, ...] = ()
    source: tuple[str, ...] = ()
    check: tuple[Checker, ...] = ()
    notes: tuple[str, ...] = ()
    block_on: tuple[str, ...] = ()
    quarantine: tuple[Quarantine, ...] = ()
    allow_unchecked: tuple[str, ...] = ()
    follow: str | None = None
    timeout: Positive | None = None
    test_timeout: Positive | None = None
    memory_mb: Positive = 4096
    processes: Positive = 512
