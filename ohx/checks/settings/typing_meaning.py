"""What the settings of mypy or pyright report that others do not."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import partial, reduce

from ohx.checks.settings.common import Files, Loosening, Options, blame, changed, covered, searched, some
from ohx.formats.values import items, listed, mapping, truth

_STRICT = [
    "disallow_any_generics",
    "disallow_subclassing_any",
    "disallow_untyped_calls",
    "disallow_untyped_defs",
    "disallow_incomplete_defs",
    "check_untyped_defs",
    "disallow_untyped_decorators",
    "warn_redundant_casts",
    "warn_unused_ignores",
    "warn_return_any",
    "no_implicit_reexport",
    "strict_equality",
    "extra_checks",
]
_DEFAULT = [
    "strict_optional",
    "warn_no_return",
    "no_implicit_optional",
    "no_ignore_errors",
    "no_ignore_missing_imports",
    "disallow_redefinition",
    "disallow_untyped_globals",
]
_DEMAND = re.compile(
    r"disallow_|warn_(?!unused_configs)|check_|strict_|no_implicit_|no_ignore_|extra_checks|local_partial"
)
_MODES = ("off", "basic", "standard", "strict")
_LEVELS = {"error": 2, "true": 2, "warning": 1, "information": 1}


def _demands(options: Options, inherited: set[str]) -> set[str]:
    """Every mypy flag that is on, each named so that on is stricter."""
    found = inherited | set(_STRICT if truth(options.get("strict")) else ())
    for key, value in options.items():
        on = truth(value)
        if key.startswith("no_") and not _DEMAND.match(key):
            key, on = key[3:], not on
        if key.startswith(("allow_", "implicit_", "ignore_")) and key != "ignore_missing_imports_per_module":
            key, on = ("dis" if key.startswith("allow_") else "no_") + key, not on
        if _DEMAND.match(key):
            found = found | {key} if on else found - {key}
    if "follow_imports" in options:
        silent = options["follow_imports"] in ("skip", "silent")
        found = found - {"follow_imports"} if silent else found | {"follow_imports"}
    off, enabled = (set(items(options.get(f"{key}_error_code"))) for key in ("disable", "enable"))
    found = (found | {f"-{code}" for code in off}) - {f"-{code}" for code in enabled}
    return (found - {f"+{code}" for code in off}) | {f"+{code}" for code in enabled}


def _dropped(old: set[str], new: set[str]) -> set[str]:
    """A name with `-` is a disabled error code, so there more is less."""
    gone = {flag.replace("no_ignore", "ignore").lstrip("+") for flag in old - new if flag[0] != "-"}
    return gone | {code[1:] for code in new - old if code[0] == "-"}


def _overrides(options: Options, path: str) -> list[Options]:
    module = re.sub(r"(/__init__)?\.pyi?$", "", path).split("/")
    names = [
        ".".join(module[start:])
        for start in range(len(module))
        if start == 0 or module[start - 1] in ("src", "lib")
    ]
    hits = [
        ("*" not in pattern, override)
        for override in map(mapping, listed(options.get("overrides")))
        for pattern in items(override.get("module"))
        if any(fnmatchcase(name, pattern) or name == pattern.removesuffix(".*") for name in names)
    ]
    return [override for _, override in sorted(hits, key=lambda hit: hit[0])]


def _mypy_files(options: Options, files: set[str]) -> set[str]:
    packages = [p.replace(".", "/") for key in ("packages", "modules") for p in items(options.get(key))]
    roots = items(options.get("files")) + [
        f"{r}{p}{e}" for p in packages for r in ("", "src/") for e in ("", ".py")
    ]
    files = covered(files, roots) if roots else files
    return files - searched(files, [str(pattern).strip() for pattern in listed(options.get("exclude"))])


def mypy_losses(old: Options, new: Options, files: Files) -> Iterator[Loosening]:
    was, now = (_demands(side, {*_DEFAULT, "follow_imports"}) for side in (old, new))
    if everywhere := _dropped(was, now):
        keys = [k for k in (*new, *old) if old.get(k) != new.get(k) and k != "overrides"]
        key = next((k for k in keys if k in new and _dropped(was, _demands({k: new[k]}, was))), "")
        key = key or next((k for k in keys if k in everywhere or (k == "strict" and k in old)), keys[0])
        yield changed(key, old.get(key), new.get(key), effect=f"relaxes {some(everywhere)}")
    named = any(key in old for key in ("files", "packages", "modules"))
    checked = files.still(partial(_mypy_files, old), files.python)
    # Where the command line named the files, naming the source here loses nothing.
    expected = checked if named or old.get("exclude") != new.get("exclude") else checked & files.source
    if lost := expected - _mypy_files(new, files.python):
        yield blame(old, new, ("exclude", "files", "packages", "modules"), f"leaves out {some(lost)}")
    relaxed: dict[str, set[str]] = {}
    for path in sorted(checked):
        before, formerly, after = (
            reduce(lambda demands, override: _demands(override, demands), _overrides(side, name), start)
            for side, name, start in ((old, path, was), (old, files.origin(path), was), (new, path, now))
        )
        # An override may follow a module that moved.
        if dropped := (_dropped(before, after) & _dropped(formerly, after)) - everywhere:
            relaxed.setdefault(some(dropped), set()).add(path)
    for flag, paths in relaxed.items():
        yield Loosening(
            f"overrides: {flag} as elsewhere -> relaxed for {some(paths)}",
            (flag.split()[0], "overrides", "[mypy-"),
        )
    if set(items(old.get("plugins"))) - set(items(new.get("plugins"))):
        yield blame(old, new, ["plugins"])


def _pyright_files(options: Options, files: set[str]) -> set[str]:
    files = covered(files, items(options.get("include")) or ["."])
    return files - covered(files, items(options.get("exclude")) + items(options.get("ignore")))


def _pyright_levels(old: Options, new: Options) -> Iterator[Loosening]:
    modes = [str(side.get("typeCheckingMode", "standard")) for side in (old, new)]
    was, now = (_MODES.index(mode) if mode in _MODES else len(_MODES) for mode in modes)
    if now < was:
        yield changed("typeCheckingMode", *modes)
    for key in sorted(old.keys() | new.keys()):
        if key.startswith(("report", "analyzeUnannotated")) or re.match(r"strict[A-Z]", key):
            before, after = (_LEVELS.get(str(s[key]).lower(), 0) if key in s else None for s in (old, new))
            if before is None:
                # Under a stricter mode than before, the rule may well have been off.
                lowered = now <= was and (after == 0 or (after == 1 and was >= 2))
            else:
                lowered = before == 2 and now < 3 if after is None else after < before
            if lowered:
                yield changed(key, old.get(key), new.get(key))


def pyright_losses(old: Options, new: Options, files: Files) -> Iterator[Loosening]:
    yield from _pyright_levels(old, new)
    checked = files.still(partial(_pyright_files, old), files.python)
    if lost := checked - _pyright_files(new, files.python):
        yield blame(old, new, ("exclude", "ignore", "include"), f"leaves out {some(lost)}")
    strict = covered(checked, items(old.get("strict"))) - covered(checked, items(new.get("strict")))
    if strict and new.get("typeCheckingMode") != "strict":
        yield blame(old, new, ["strict"])
    earlier = {
        str(place.get("root")): place for place in map(mapping, listed(old.get("executionEnvironments")))
    }
    for place in map(mapping, listed(new.get("executionEnvironments"))):
        yield from _pyright_levels(old | earlier.get(str(place.get("root")), {}), old | place)
