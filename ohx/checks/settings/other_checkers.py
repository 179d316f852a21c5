"""What the settings of pylint, bandit and ty forgive."""

from collections.abc import Iterator
from functools import partial

from ohx.checks.settings.common import Files, Loosening, Options, blame, changed, covered, searched, some
from ohx.formats.values import items, mapping, number, truth

TOOLS = ("pylint", "bandit", "ty")
_GLOBS = ("ignore", "exclude", "exclude_dirs")
_EXPRESSIONS = ("ignore_paths", "ignore_patterns")
# pylint's defaults, which hold for a limit that the settings do not name.
_LIMITS = {
    "max_args": 5, "max_attributes": 7, "max_bool_expr": 5, "max_branches": 12, "max_line_length": 100,
    "max_locals": 15, "max_module_lines": 1000, "max_nested_blocks": 5, "max_parents": 7,
    "max_positional_arguments": 5, "max_public_methods": 20, "max_returns": 6, "max_statements": 50,
}  # fmt: skip
_LEVELS = {"ignore": 0, "warn": 1}


def _excluded(options: Options, files: set[str]) -> set[str]:
    found = covered(files, [each for key in _GLOBS for each in items(options.get(key))], anywhere=True)
    return found | searched(files, [each for key in _EXPRESSIONS for each in items(options.get(key))])


def losses(old: Options, new: Options, files: Files) -> Iterator[Loosening]:
    def values(key: str) -> tuple[set[str], set[str]]:
        return set(items(old.get(key))), set(items(new.get(key)))

    for key in ("disable", "skips", "skip"):
        was, now = values(key)
        if now - was and "all" not in was:
            yield blame(old, new, [key])
    was, now = values("enable")
    if was - now and "all" not in now and new.get("disable"):
        yield blame(old, new, ["enable"])
    was, now = values("tests")  # Without this list, bandit runs them all.
    if now and (not was or was - now):
        yield blame(old, new, ["tests"])
    for key in sorted((old.keys() & new.keys()) | _LIMITS.keys()):
        usual = _LIMITS.get(key, 0)
        if key.startswith("max_") and number(new.get(key), usual) > number(old.get(key), usual):
            yield blame(old, new, [key])
    if number(new.get("fail_under"), 10) < number(old.get("fail_under"), 10):
        yield blame(old, new, ["fail_under"])
    for key in ("exit_zero", "errors_only"):
        if truth(new.get(key)) and not truth(old.get(key)):
            yield blame(old, new, [key])
    for rule, level in mapping(new.get("rules")).items():
        before = mapping(old.get("rules")).get(rule)
        if _LEVELS.get(str(level), 2) < _LEVELS.get(str(before), 2):
            yield changed(rule, before, level)
    source = files.holding_code(files.source)
    if (
        lost := _excluded(new, source)
        - _excluded(old, source)
        - files.formerly(partial(_excluded, old), source)
    ):
        yield blame(old, new, (*_GLOBS, *_EXPRESSIONS), f"leaves out {some(lost)}")
