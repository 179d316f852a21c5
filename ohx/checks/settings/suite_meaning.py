"""What one version of ohx's settings for suites and services checks that another does not."""

import re
from collections.abc import Iterator, Mapping, Sequence

from ohx.checks.settings import pytest_meaning
from ohx.checks.settings.common import Files, Loosening, Options, changed
from ohx.core.errors import SetupError
from ohx.core.paths import join
from ohx.core.services import Service
from ohx.core.settings import Settings
from ohx.core.suites import SuiteSettings
from ohx.suites.pytest.change import PythonChange, find_config

# These options of unittest and of Django's runner only shape the report, or end a failing run sooner.
_HARMLESS = re.compile(r"(^| )(-v ?\d?|--verbosity[ =]\d|--verbose|-q|--quiet|--failfast|--no-?input)(?= |$)")


def runs_less(was: Sequence[str], now: Sequence[str], options: Options, files: Files) -> bool:
    """Whether pytest, with these settings, checks less with the new arguments."""
    old, new = (pytest_meaning.Meaning(options, list(arguments), files) for arguments in (was, now))
    return (
        any(pytest_meaning.losses(old, new, files, (0, 0)))
        or any(pytest_meaning.uncollected(old, new, files))
        or any(old.flags.get(flag) != new.flags.get(flag) for flag in ("-o", "-W"))
    )


def decisive(arguments: Sequence[str]) -> list[str]:
    """The words of another runner's arguments that may bear on its results."""
    return _HARMLESS.sub("", " ".join(arguments)).split()


def service_losses(was: Mapping[str, Service], now: Mapping[str, Service]) -> Iterator[Loosening]:
    """A variable, seed data or a program can decide what a test sees, so only a bare new server is free."""
    for name in dict.fromkeys((*was, *now)):
        old, new, table = was.get(name), now.get(name), f"[services.{name}]"
        if new is None:
            yield Loosening(f"{table} was removed", ("services",))
        elif old is None and (new.env or new.init or new.run):
            yield Loosening(f"{table} was added, with variables or a command for the tests", (table, name))
        elif old is not None:
            # The values are not shown, since one may be a password.
            keys = (key for key in Service.__struct_fields__ if getattr(old, key) != getattr(new, key))
            yield from (Loosening(f"`{key}` of {table} was changed", (table, name)) for key in keys)


def suite_losses(old: Settings, new: Settings, change: PythonChange) -> Iterator[Loosening]:
    """Each suite needs one that checks as much, under any name. More suites are free."""
    locked = {suite.suite_name: suite for suite in change.suites}
    before = old.suites or {
        name: suite.baseline.suite.asked if suite.baseline.suite else SuiteSettings()
        for name, suite in locked.items()
        if suite.baseline.results
    }
    after = new.suites or {"": SuiteSettings()}
    for name, was in before.items():
        suite = locked.get(name, change)
        if any(not any(_differences(was, old, now, new, suite)) for now in after.values()):
            continue
        table = f"[suites.{name}]"
        if name in new.suites:
            for loss in _differences(was, old, new.suites[name], new, suite):
                yield Loosening(f"{table} {loss.text}", (table, *loss.hints))
        else:
            title = f"the suite {name}" if name else "the main suite"
            yield Loosening(f"no suite takes the place of {title}", ("suites",))


def _differences(
    was: SuiteSettings, old: Settings, now: SuiteSettings, new: Settings, suite: PythonChange
) -> Iterator[Loosening]:
    terms = suite.contract.terms
    runner = terms.layout.framework.name
    if join(was.folder) != join(now.folder):
        yield changed("folder", was.folder, now.folder)
    if (was.runner or runner) != (now.runner or runner):
        yield changed("runner", was.runner, now.runner)
    if was.env != now.env:
        yield changed("env", was.env or None, now.env or None)
    had = set(old.services if was.services is None else was.services)
    has = set(new.services if now.services is None else now.services) & old.services.keys()
    if had != has:
        yield changed("services", had, has)
    if was.args == now.args:
        return
    if runner == "pytest":
        try:
            options = find_config(suite.before, terms.layout, terms.environment)[1]
        except SetupError:
            options = {}
        is_less = runs_less(was.args, now.args, options, Files(suite, terms.layout.folder))
    else:
        is_less = decisive(was.args) != decisive(now.args)
    if is_less:
        yield changed("args", was.args, now.args)
