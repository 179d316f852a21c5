"""A linter or a type checker reports less."""

from collections.abc import Iterator

from ohx.checks.check import StaticCheck
from ohx.checks.settings.common import Files, Found, Loss, Options, compare_settings, report, touched
from ohx.checks.settings.lost_checks import is_run, lost_checks
from ohx.checks.settings.stand_ins import checker_losses
from ohx.checks.settings.tools import settings_of
from ohx.core.findings import Finding, Rule
from ohx.core.paths import is_below, parent
from ohx.formats import checkers
from ohx.suites.pytest.change import PythonChange

_RIVALS = {"ruff": "flake8", "flake8": "ruff", "mypy": "pyright", "pyright": "mypy"}
_REMEDY = "Restore the setting, and mend what the checker reports."


def _losses_in(change: PythonChange, tool: str, paths: list[str], folder: str) -> Iterator[tuple[str, Loss]]:
    def compare(old: Found, new: Found) -> Iterator[Loss]:
        had, has = (settings_of(change, read, _RIVALS[tool])[0] for read in (change.before, change.after))
        if new[0] is None and has and (not had or (tool == "flake8" and not is_run(change, tool))):
            return  # one checker took the place of the other
        if old[0] is None and not is_run(change, tool):
            return
        # Before a type checker had settings, its command named the files.
        first: Options = {
            key: new[1][key] for key in ("include", "files") if key in new[1] and tool in ("mypy", "pyright")
        }
        yield from checker_losses(
            tool, old[1] if old[0] else first, new[1], Files(change, parent(new[0] or old[0] or ""))
        )

    return compare_settings(change, paths, lambda read: checkers.find(read, tool, folder), compare)


def check(change: PythonChange) -> Iterator[Finding]:
    top = change.contract.terms.layout.folder
    for tool in _RIVALS:
        paths = touched(change, checkers.FILES[tool])
        folders = {top} if paths else set()
        if tool == "ruff":
            # ruff takes the nearest settings for each file.
            old = [path for path in change.base_files if path.endswith(".py")] if paths else []
            below = (parent(path) for path in paths if is_below(path, top))
            folders |= {folder for folder in below if any(is_below(path, folder) for path in old)}
        found = (pair for folder in sorted(folders) for pair in _losses_in(change, tool, paths, folder))
        for path, loss in dict.fromkeys(found):
            yield report(change, RULE.id, path, loss, f"{tool}'s settings were loosened", _REMEDY)
    for path, loss in lost_checks(change, "hook"):
        yield report(
            change, RULE.id, path, loss, "A hook checks less", "Restore the hook, and mend what it reports."
        )


RULE = Rule("checker-settings")
CHECK = StaticCheck(RULE, check)
