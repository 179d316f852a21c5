"""The settings of coverage.py or Codecov measure less or demand less."""

from collections.abc import Iterator
from functools import partial

from ohx.checks.check import StaticCheck
from ohx.checks.settings.common import (
    Files,
    Found,
    Loosening,
    Options,
    blame,
    changed,
    covered,
    report,
    searched,
    some,
)
from ohx.checks.settings.hosted_services import service_losses
from ohx.checks.settings.pytest_meaning import Meaning
from ohx.checks.settings.tools import settings_losses, settings_of
from ohx.core.findings import Finding, Rule
from ohx.core.paths import join
from ohx.formats.values import items, lines, number, truth
from ohx.suites.pytest.change import PythonChange

# Lines that no test can or need reach. A pattern is free if it finds only these.
_UNREACHABLE = (
    "TYPE_CHECKING",
    "__name__ ==",
    "overload",
    "abstractmethod",
    "NotImplementedError",
    "assert_never",
)
_ORDINARY = (
    "def f(x):",
    "if x:",
    "else:",
    "return x",
    "raise ValueError(x)",
    "except OSError:",
    "class A:",
    "x = 1",
)


def _measured(options: Options, files: set[str]) -> set[str]:
    sources = [s for key in ("source", "source_pkgs", "source_dirs") for s in items(options.get(key))]
    modules = [source.replace(".", "/") for source in sources if source.strip("./")]
    places = [*sources, *(f"{root}{m}{end}" for m in modules for root in ("", "*/") for end in ("", ".py"))]
    for patterns in (places, items(options.get("include"))):
        files = covered([*files], patterns + [p.removeprefix("*/") for p in patterns]) if patterns else files
    omitted = items(options.get("omit"))
    return files - covered(files, omitted + [p.removeprefix("*/") for p in omitted], anywhere=True)


def _exclusions(old: Options, new: Options, files: Files) -> Iterator[Loosening]:
    for keys in (("exclude_lines", "exclude_also"), ("partial_branches", "partial_also")):
        was, now = ([line for key in keys for line in lines(side.get(key))] for side in (old, new))
        if not (fresh := [pattern for pattern in now if pattern not in was]):
            continue
        texts = (files.change.after(join(files.folder, path)) or b"" for path in files.source)
        code = {line for text in texts for line in text.decode(errors="replace").splitlines()} | set(
            _ORDINARY
        )
        code -= searched(code, [*was, r"#\s*pragma:? no", r"^\s*\.\.\.$|: \.\.\.$"])
        code = {line for line in code if not any(word in line for word in _UNREACHABLE)}
        if wide := [pattern for pattern in fresh if searched(code, [pattern])]:
            key = keys[wide[0] in lines(new.get(keys[1]))]
            yield changed(key, was, now, wide[0], effect="excludes more lines")


def losses(old: Options, new: Options, files: Files, pytest: Meaning) -> Iterator[Loosening]:
    floor = number(old.get("fail_under"))
    if number(new.get("fail_under")) < floor > number(pytest.last("--cov-fail-under")):
        yield blame(old, new, ["fail_under"])
    if floor and number(new.get("precision")) < number(old.get("precision")):
        yield blame(old, new, ["precision"], "rounds up to the floor")
    if truth(old.get("branch")) and not truth(new.get("branch")) and "--cov-branch" not in pytest.flags:
        yield blame(old, new, ["branch"])
    if truth(new.get("ignore_errors")) and not truth(old.get("ignore_errors")):
        yield blame(old, new, ["ignore_errors"])
    lost = files.still(partial(_measured, old), files.source) - _measured(new, files.source)
    if not any(key in old for key in ("source", "source_pkgs", "source_dirs", "include")):
        # Naming the package for the first time leaves out only scripts.
        packages = {
            path.removesuffix("__init__.py") for path in files.source if path.endswith("/__init__.py")
        }
        lost = {path for path in lost if not packages or path.startswith(tuple(packages))}
    if lost:
        keys = ("omit", "include", "source", "source_pkgs", "source_dirs")
        yield blame(old, new, keys, f"leaves out {some(lost)}")
    yield from _exclusions(old, new, files)


def _compare(change: PythonChange, folder: str, old: Found, new: Found) -> Iterator[Loosening]:
    files = Files(change, folder)
    was, now = (
        Meaning(settings_of(change, read, "pytest")[1], [], files) for read in (change.before, change.after)
    )
    if old[0] or "--cov" in was.flags:
        yield from losses(old[1], new[1], files, now)


def check(change: PythonChange) -> Iterator[Finding]:
    remedy = "Restore the setting, and add tests for the lines that are not covered."
    for path, loss in service_losses(change, "Codecov"):
        yield report(change, RULE.id, path, loss, "Codecov's settings were loosened", remedy)
    by_folder = {each.contract.terms.layout.folder: each for each in (*change.suites, change)}
    found = (settings_losses(each, "coverage", _compare) for each in by_folder.values())
    for path, loss in dict.fromkeys(each for of_one in found for each in of_one):
        yield report(change, RULE.id, path, loss, "The coverage settings were loosened", remedy)


RULE = Rule("coverage-settings", approvable=True)
CHECK = StaticCheck(RULE, check)
