"""ohx's own settings were loosened, or ohx was taken out of what runs it."""

from collections.abc import Callable, Iterator, Sequence

from ohx.checks import open_tasks
from ohx.checks.check import StaticCheck
from ohx.checks.settings import suite_meaning
from ohx.checks.settings.common import Files, Loosening, changed, report
from ohx.checks.settings.inventory import is_git_hook
from ohx.checks.settings.lost_checks import lost_checks
from ohx.core.errors import SetupError
from ohx.core.findings import Finding, Rule
from ohx.core.paths import ancestors, is_below, join
from ohx.core.settings import Checker, Settings
from ohx.core.tree import EXECUTABLE
from ohx.formats.patterns import Patterns, locks, unlocks
from ohx.formats.settings import read_settings
from ohx.suites.pytest.change import PythonChange

_LIMITS = ("timeout", "test_timeout", "memory_mb", "processes")
_FEWER_IS_STRICTER = ("notes", "pass_env", "import_paths", "allow_unchecked", "lend")
_MORE_IS_STRICTER = ("extras", "check", "block_on")


def _losses(old: Settings, new: Settings, files: Files) -> Iterator[Loosening]:
    for key in Settings.__struct_fields__:
        was, now = getattr(old, key), getattr(new, key)
        if key in _LIMITS:
            loosened = was is not None and (now is None or now > was)
        elif key in _FEWER_IS_STRICTER:
            loosened = bool(set(now) - set(was))
        elif key in _MORE_IS_STRICTER:
            loosened = bool(set(was) - set(now))
        elif key == "quarantine":
            for entry in now:
                if not any(entry.is_within(other) for other in was):
                    yield Loosening(f"quarantine now lets `{entry.test}` fail{entry.span}", (entry.test, key))
            continue
        elif key == "lock":
            loosened = was != now and _covers_more(locks, was, now, files)
        elif key == "source":
            # It also decides about files that are added later.
            more = any(not pattern.startswith("!") for pattern in set(now) - set(was))
            loosened = more or (was != now and _covers_more(unlocks, now, was, files))
        elif key == "pytest_args":
            loosened = suite_meaning.runs_less(was, now, {}, files)
        elif key == "runner_args":
            loosened = suite_meaning.decisive(was) != suite_meaning.decisive(now)
        elif key == "runner":
            # Naming the runner that ohx found changes nothing.
            found = {suite.contract.terms.layout.framework.name for suite in files.change.suites}
            loosened = was != now and (was is not None or found != {now})
        elif key == "requirements":
            loosened = (was is None, set(was or ())) != (now is None, set(now or ()))
        elif key == "services":
            yield from suite_meaning.service_losses(was, now)
            continue
        elif key == "suites":
            yield from suite_meaning.suite_losses(old, new, files.change) if was != now else ()
            continue
        else:
            # These decide what runs the tests, so no direction is safe.
            loosened = was != now
        if loosened:
            yield changed(key, _named(was), _named(now)) if key == "check" else changed(key, was, now)


def _covers_more(
    covers: Callable[[Patterns, str, str, bool], bool], these: Patterns, those: Patterns, files: Files
) -> bool:
    """Order and `!` matter, so only the files that they cover can compare two lists of patterns."""
    return any(
        covers(these, files.folder, path, cautious) and not covers(those, files.folder, path, cautious)
        for path in files.change.candidate.files
        for cautious in (False, True)
    )


def _named(checks: Sequence[Checker]) -> list[str]:
    return [check.run if isinstance(check.run, str) else " ".join(check.run) for check in checks]


def loosened_settings(change: PythonChange, folder: str) -> Iterator[tuple[str, Loosening]]:
    if not (
        paths := [p for file in ("ohx.toml", "pyproject.toml") if (p := join(folder, file)) in change.paths]
    ):
        return
    try:
        old_path, old = read_settings(change.before, folder)
    except SetupError:
        old_path, old = None, change.contract.terms.settings
    try:
        new_path, new = read_settings(change.after, folder)
    except SetupError as error:
        if old_path or any(
            path.endswith("ohx.toml") or b"tool.ohx" in (change.after(path) or b"") for path in paths
        ):
            yield paths[0], Loosening(f"readable -> {error.cause}")
        return
    for loss in _losses(old, new, Files(change, folder)):
        yield new_path or old_path or paths[0], loss


def _files(change: PythonChange, folder: str) -> Iterator[tuple[str, Loosening]]:
    homes = [join(above, ".ohx") for above in ancestors(folder)]
    for path in change.paths:
        old, new = change.base_files.get(path), change.candidate.files.get(path)
        if open_tasks.is_in_tasks_folder(change, path):
            continue
        if any(is_below(path, home) for home in homes):
            yield path, Loosening(f"{path} was {'changed' if old and new else 'removed' if old else 'added'}")
        elif (
            old
            and new
            and old.mode == EXECUTABLE != new.mode
            and is_git_hook(path)
            and b"ohx" in (change.before(path) or b"")
        ):
            yield path, Loosening("executable -> not executable, so git skips the hook")


def check(change: PythonChange) -> Iterator[Finding]:
    folder = change.contract.terms.layout.folder
    for path, loss in (
        *loosened_settings(change, folder),
        *_files(change, folder),
        *lost_checks(change, "ohx"),
    ):
        yield report(
            change, RULE.id, path, loss, "The gate's own set-up changed", f"Undo this change to {path}."
        )
    yield from open_tasks.task_findings(change)


RULE = Rule("ohx-settings", approvable=True)
CHECK = StaticCheck(RULE, check, *open_tasks.RULES)
