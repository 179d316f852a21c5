"""What the settings of ruff or flake8 report that others do not."""

import re
from collections.abc import Iterator
from functools import partial

from ohx.checks.settings.common import Files, Loosening, Options, blame, changed, covered, some
from ohx.formats.values import items, number, truth

_SELECTED = {"ruff": ["E4", "E7", "E9", "F"], "flake8": ["ALL"]}
_IGNORED = {"ruff": [], "flake8": ["E121", "E123", "E126", "E226", "E24", "E704", "W503", "W504"]}
_RENAMED = {"TCH": "TC", "U": "UP"}
# Each limit with its default, and the rule that enforces it.
_LIMITS = {
    "line_length": (88, "E501"),
    "max_line_length": (79, "E501"),
    "max_doc_length": (0, "W505"),
    "max_complexity": (10, "C901"),
    "max_args": (5, "PLR09"),
    "max_branches": (12, "PLR09"),
    "max_returns": (6, "PLR09"),
    "max_statements": (50, "PLR09"),
}
_MOST_CODES = 4000
_SELECTION = ("ignore", "extend_ignore", "select", "extend_select")


def _codes(value: object) -> list[str]:
    return [re.sub(r"^[A-Z]+", lambda m: _RENAMED.get(m[0], m[0]), code) for code in items(value)]


def _includes(selector: str, code: str) -> bool:
    """`E` includes `E501`, but not `ERA`."""
    other_family = selector.isalpha() and selector != "PL" and code[len(selector) :][:1].isalpha()
    return selector == "ALL" or (code.startswith(selector) and not other_family)


class _Selection:
    def __init__(self, tool: str, options: Options) -> None:
        self.on = _codes(options.get("select", _SELECTED[tool])) + _codes(options.get("extend_select"))
        self.off = _codes(options.get("ignore", _IGNORED[tool])) + _codes(options.get("extend_ignore"))

    def reports(self, code: str) -> bool:
        """The most specific selector decides."""
        on, off = (
            max((len(s) if s != "ALL" else 0 for s in side if _includes(s, code)), default=-1)
            for side in (self.on, self.off)
        )
        return on > off

    def reports_any(self, selector: str) -> bool:
        return any(self.reports(code) for code in (selector, *self.on) if _includes(selector, code))


def _per_file(options: Options) -> list[tuple[str, str]]:
    found = []
    for key in ("per_file_ignores", "extend_per_file_ignores"):
        value = options.get(key)
        if isinstance(value, dict):
            found += [(pattern, code) for pattern, codes in value.items() for code in _codes(codes)]
            continue
        pattern = ""
        for word in items(" ".join(items(value)).replace(":", ": ")):
            if word.endswith(":"):
                pattern = word[:-1]
            else:
                found.append((pattern, word))
    return found


def _matched(files: set[str], pattern: str) -> set[str]:
    hit = covered(files, [pattern.removeprefix("!")], anywhere=True)
    return files - hit if pattern.startswith("!") else hit


def _checked(options: Options, files: set[str]) -> set[str]:
    if included := items(options.get("include", options.get("filename"))):
        files = covered(files, included + items(options.get("extend_include")), anywhere=True)
    return files - covered(
        files, items(options.get("exclude")) + items(options.get("extend_exclude")), anywhere=True
    )


def losses(tool: str, old: Options, new: Options, files: Files) -> Iterator[Loosening]:
    was, now = _Selection(tool, old), _Selection(tool, new)
    if len(now.on) + len(now.off) > _MOST_CODES:
        yield Loosening(f"the settings name more than {_MOST_CODES:,} rules, which is too many to compare")
        return
    if dropped := sorted({c for c in (*was.on, *now.off) if was.reports(c) and not now.reports(c)}):
        yield blame(old, new, _SELECTION, f"turns off {', '.join(dropped)}")
    checked = files.holding_code(files.still(partial(_checked, old), files.python))
    if lost := checked - _checked(new, files.python):
        keys = ("exclude", "extend_exclude", "include", "extend_include", "filename")
        yield blame(old, new, keys, f"leaves out {some(lost)}")
    spared = _per_file(old)
    fresh: dict[tuple[str, str], list[str]] = {}
    for pattern, code in _per_file(new):
        if (pattern, code) not in spared and was.reports_any(code):
            earlier = (
                _matched(checked, p) | files.formerly(partial(_matched, pattern=p), checked)
                for p, c in spared
                if _includes(c, code)
            )
            if lost := _matched(checked, pattern).difference(*earlier):
                fresh.setdefault((pattern, some(lost)), []).append(code)
    for (pattern, paths), codes in fresh.items():
        yield changed(
            "per-file-ignores", None, f"{pattern}: {', '.join(codes)}", pattern, effect=f"spares {paths}"
        )
    for key, (default, code) in _LIMITS.items():
        if key == "max_line_length" and tool == "ruff":
            default = int(min(number(old.get("line_length"), 88), 10**6))
        elif key == "max_complexity" and tool == "flake8":
            default = 0
        limit, later = number(old.get(key), default), number(new.get(key), default)
        differs = old.get(key) != new.get(key)
        if differs and limit > 0 and not 0 < later <= limit and was.reports_any(code):
            yield changed(key, old.get(key), new.get(key))
    for key in ("exit_zero", "fix_only"):
        if truth(new.get(key)) and not truth(old.get(key)):
            yield changed(key, old.get(key), new.get(key), effect="cannot fail")
    if set(items(new.get("builtins"))) - set(items(old.get("builtins"))):
        yield blame(old, new, ["builtins"])
