"""A project may have several suites under its one contract."""

from msgspec import Struct

from ohx.core.frameworks import FrameworkName


class SuiteSettings(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One suite, as a `[suites.NAME]` table describes it."""

    folder: str = ""  # in which its runner starts, from the project's
    args: tuple[str, ...] = ()  # for its runner, after those that the project gives to every suite
    services: tuple[str, ...] | None = None  # None for all
    env: dict[str, str] = {}
    runner: FrameworkName | None = None


class IdleSuite(Struct, frozen=True, kw_only=True):
    """A suite that ohx found and could not run. No run can judge an edit of its tests."""

    name: str
    origin: str  # says where it was found
    cause: str
    files: frozenset[str]  # that are its alone
    tests: dict[str, tuple[str, ...]] = {}  # file that it shares with a running suite -> its tests there
    config: str | None = None  # the file with its runner's settings, if it has one of its own

    @property
    def in_words(self) -> str:
        return f"The suite {self.name} ({self.origin}) is not run, so edits of its tests need approval: {self.cause}."
