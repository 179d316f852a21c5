"""A tool's settings on one side of a change, for rules that only consult them."""

from ohx.checks.settings.common import Found
from ohx.core.errors import SetupError
from ohx.formats import checkers, pytest_config
from ohx.formats.settings import Reader
from ohx.formats.values import number
from ohx.suites.pytest.change import PythonChange


def settings_of(change: PythonChange, read: Reader, tool: str) -> Found:
    """Unreadable settings are empty here: the tool's own rule reports them."""
    terms = change.contract.terms
    try:
        if tool == "pytest":
            return pytest_config.find(read, terms.layout.folder, terms.environment.pytest_version)
        return checkers.find(read, tool, terms.layout.folder) if tool in checkers.FILES else (None, {})
    except SetupError:
        return None, {}


def coverage_floors(change: PythonChange) -> tuple[float, float]:
    old, new = (settings_of(change, read, "coverage")[1] for read in (change.before, change.after))
    return number(old.get("fail_under")), number(new.get("fail_under"))
