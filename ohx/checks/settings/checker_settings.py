"""A linter or a type checker reports less."""

from collections.abc import Iterator
from functools import partial

from ohx.checks.check import StaticCheck
from ohx.checks.settings import hosted_services, other_checkers
from ohx.checks.settings.checker_files import grown_baselines, named_settings_losses, newly_ignored
from ohx.checks.settings.common import Files, Found, Loosening, report
from ohx.checks.settings.lost_checks import is_run, lost_checks
from ohx.checks.settings.stand_ins import checker_losses
from ohx.checks.settings.tools import settings_losses, settings_of
from ohx.core.findings import Finding, Rule
from ohx.core.paths import parent
from ohx.suites.pytest.change import PythonChange

_RIVALS = {"ruff": "flake8", "flake8": "ruff", "mypy": "pyright", "pyright": "mypy"}
_REMEDY = "Restore the setting, and mend what the checker reports."


def _compare(tool: str, change: PythonChange, folder: str, old: Found, new: Found) -> Iterator[Loosening]:
    had, has = (settings_of(change, read, _RIVALS.get(tool, ""))[0] for read in (change.before, change.after))
    if new[0] is None and tool in other_checkers.TOOLS:
        return  # The rules on commands tell whether it still runs.
    if new[0] is None and has and (not had or (tool == "flake8" and not is_run(change, tool))):
        return  # One checker took the place of the other.
    if old[0] is None and not is_run(change, tool):
        return
    before = old[1]
    if old[0] is None and tool in ("mypy", "pyright"):
        # Before a type checker had settings, its command named the files.
        before = {key: new[1][key] for key in ("include", "files") if key in new[1]}
    yield from checker_losses(tool, before, new[1], Files(change, parent(new[0] or old[0] or "")))


def check(change: PythonChange) -> Iterator[Finding]:
    for tool in (*_RIVALS, *other_checkers.TOOLS):
        # Only ruff takes the nearest settings for each file.
        governed = (path for path in change.base_files if tool == "ruff" and path.endswith(".py"))
        for path, loss in settings_losses(change, tool, partial(_compare, tool), governed):
            yield report(change, RULE.id, path, loss, f"{tool}'s settings were loosened", _REMEDY)
    for tool, path, loss in (
        *named_settings_losses(change),
        *grown_baselines(change),
        *newly_ignored(change),
    ):
        yield report(change, RULE.id, path, loss, f"{tool} forgives more", _REMEDY)
    for service in sorted(hosted_services.FILES.keys() - {"Codecov"}):
        for path, loss in hosted_services.service_losses(change, service):
            yield report(change, RULE.id, path, loss, f"{service}'s settings were loosened", _REMEDY)
    for path, loss in lost_checks(change, "hook"):
        yield report(
            change, RULE.id, path, loss, "A hook checks less", "Restore the hook, and mend what it reports."
        )


RULE = Rule("checker-settings", approvable=True)
CHECK = StaticCheck(RULE, check)
