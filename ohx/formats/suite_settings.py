"""Check the `[suites.NAME]` tables."""

import re
from collections.abc import Iterator

from ohx.core.errors import SetupError
from ohx.core.paths import is_below, join
from ohx.core.settings import Settings
from ohx.core.suites import SuiteSettings


def check_suites(path: str, settings: Settings) -> None:
    for name, suite in settings.suites.items():
        for fault, remedy in _faults(name, suite, settings):
            raise SetupError("settings-bad-value", f"{path}: [suites.{name}] {fault}.", remedy)


def _faults(name: str, suite: SuiteSettings, settings: Settings) -> Iterator[tuple[str, str]]:
    # The name begins the id of each of the suite's tests.
    if not re.fullmatch(r"[\w-]+", name):
        yield "has a name that cannot be part of a test's id", "Use only letters, digits, `-` and `_`."
    if suite.folder.startswith("/") or is_below(join(suite.folder), ".."):
        yield f"has the `folder` {suite.folder}", "Give a folder inside the project, relative to it."
    for service in suite.services or ():
        if service not in settings.services:
            yield f"names the unknown service `{service}`", f"Add [services.{service}], or correct the name."
    if any(not variable or "=" in variable for variable in suite.env):
        yield "has an impossible variable in `env`", "Correct it."
