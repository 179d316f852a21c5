"""What pytest's settings and arguments mean, and what one set of them checks that another does not."""

import math
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Protocol

from ohx.checks.settings import pytest_options as known
from ohx.checks.settings.common import Files, Loosening, Options, changed, covered, some
from ohx.checks.settings.tools import settings_of
from ohx.core.paths import join, name, parent
from ohx.formats.values import flags, lines, number, truth, words
from ohx.suites.pytest.ids import names_of, split_path

_MOST_NEW_FILTERS = 100
_STRICT = ("strict_markers", "strict_config", "strict_xfail", "strict_parametrization_ids")
_STRICT_DOCTEST = ("REPORT_", "DONT_ACCEPT_", "FAIL_FAST")
_NORECURSE = "*.egg .* _darcs build CVS dist node_modules venv {arch}"


class TestFiles(Protocol):
    @property
    def collected(self) -> set[str]:
        """From the folder in which pytest starts."""


def _with_values_attached(argv: list[str], files: TestFiles) -> Iterator[str]:
    """An option that ohx does not know takes the next word as its value, unless that word names tests."""
    rest = argv[::-1]
    while rest:
        word = rest.pop()
        has_next = bool(rest) and not rest[-1].startswith("-")
        if word.startswith("@"):
            yield f"--arguments-from={word[1:]}"  # The file was not read, so it may hold any option.
        elif word == "--cov" and not has_next:
            yield "--cov="  # Its value is optional.
        elif word in known.VALUED and rest:
            yield from (word, rest.pop())
        elif has_next and _is_unknown(word) and not _names_tests(rest[-1], files):
            yield f"{word}={rest.pop()}"
        else:
            yield word


def _is_unknown(word: str) -> bool:
    return bool(re.fullmatch(r"--[^=]+", word)) and known.ALIASES.get(word, word) not in known.SWITCHES


def _names_tests(word: str, files: TestFiles) -> bool:
    return bool(word and covered(files.collected, [split_path(word)[0]]))


class Meaning:
    def __init__(self, options: Options, arguments: list[str], files: TestFiles) -> None:
        argv = words(options.get("addopts"))
        given, _ = flags(arguments, known.VALUED)
        for flag, value in given:
            if flag in ("-o", "--override-ini") and value.startswith("addopts="):
                argv = words(value.removeprefix("addopts="))
        argv = [word for part in (argv, arguments) for word in _with_values_attached(part, files)]
        pairs, self.operands = flags(argv, known.VALUED)
        self.flags: dict[str, list[str]] = {}
        for flag, value in pairs:
            self.flags.setdefault(known.ALIASES.get(flag, flag), []).append(value)
        overrides = (value.partition("=") for value in self.flags.get("-o", []))
        self.ini = options | {key: value for key, _, value in overrides}
        self.filters = [*lines(self.ini.get("filterwarnings")), *self.flags.get("-W", [])]

    def last(self, flag: str, key: str = "") -> str | None:
        return self.flags[flag][-1] if flag in self.flags else self.ini.get(key)

    def strict(self, key: str) -> bool:
        value = self.ini.get(key, self.ini.get("xfail_strict") if key == "strict_xfail" else None)
        if "--" + key.replace("_", "-") in self.flags:
            return True
        return (
            truth(value) if value is not None else truth(self.ini.get("strict")) or "--strict" in self.flags
        )

    def roots(self) -> list[str]:
        named = [operand for operand in self.operands if "$" not in operand]
        return named or words(self.ini.get("testpaths")) or ["."]

    def collects(self, files: set[str]) -> set[str]:
        roots = self.roots()
        if "--pyargs" in self.flags:
            roots = [prefix + root.replace(".", "/") for root in roots for prefix in ("", "src/")]
        patterns = words(self.ini.get("python_files", "test_*.py *_test.py"))
        modules = {path for path in files if covered([path], patterns, anywhere=True)}
        others = {path for path in files if not path.endswith(".py") or "--doctest-modules" in self.flags}
        kept = covered(modules | (others - {p for p in others if name(p).startswith("test_")}), roots)
        skipped = words(self.ini.get("norecursedirs", _NORECURSE))
        folders = covered({parent(path) for path in kept} - {""}, skipped, anywhere=True)
        kept = {path for path in kept if parent(path) not in folders} | (files & set(roots))
        return kept - covered(kept, self.flags.get("--ignore", []) + self.flags.get("--ignore-glob", []))


def _filter(text: str) -> tuple[str, tuple[str, ...]]:
    action, *scope = (part.strip() for part in text.split(":"))
    scope = ["" if part in ("Warning", ".*") else part for part in [*scope, "", "", "", ""][:4]]
    return "error" if action and "error".startswith(action) else "pass", tuple(scope)


def _raises(filters: list[str], scope: tuple[str, ...]) -> bool:
    """The last filter that covers a warning decides."""
    for action, own in map(_filter, reversed(filters)):
        if all(mine in ("", theirs) for mine, theirs in zip(own, scope, strict=True)):
            return action == "error"
    return False


def _warnings(old: list[str], new: list[str]) -> Iterator[Loosening]:
    """Tries each kind of warning that was an error, and each part of it that a new filter names."""
    gone, come = [f for f in old if f not in new], [f for f in new if f not in old]
    errors = [scope for action, scope in map(_filter, old) if action == "error"]
    if errors and len(come) > _MOST_NEW_FILTERS:
        yield changed("filterwarnings", gone or old, come, effect="is too long to compare")
        return
    parts = [scope for _, scope in map(_filter, come)]
    probes = [tuple(b or a for a, b in zip(e, part, strict=True)) for e in errors for part in parts]
    if old != new and any(_raises(old, scope) and not _raises(new, scope) for scope in errors + probes):
        yield changed("filterwarnings", gone or old, come or new, *come, effect="lets warnings pass")


def _terms(expression: str | None) -> set[str]:
    text = " ".join((expression or "").split())
    return {text} if " or " in text else set(text.split(" and ")) - {""}


def losses(old: Meaning, new: Meaning, files: Files, floors: tuple[float, float]) -> Iterator[Loosening]:
    """All but which files are collected. `floors` are coverage.py's own `fail_under`, before and after."""
    for flag in ("-k", "-m"):
        if _terms(new.last(flag)) - _terms(old.last(flag)):
            yield changed(
                flag, old.last(flag), new.last(flag), new.last(flag) or "", effect="deselects tests"
            )
    yield from _options(old, new, files)
    if "--cov" in old.flags and number(old.last("--cov-fail-under"), floors[0]):
        measured, still_measured = (side.flags.get("--cov", []) for side in (old, new))
        if not still_measured:
            yield changed("options", "--cov", None, "addopts", effect="leaves the coverage floor unchecked")
        elif _measured(measured, files) - _measured(still_measured, files):
            yield changed("--cov", measured, still_measured, effect="holds less source to the coverage floor")
    if "--cov-fail-under" in old.flags | new.flags:
        was, now = (
            number(side.last("--cov-fail-under"), f) for side, f in zip((old, new), floors, strict=True)
        )
        if now < was:
            yield changed("--cov-fail-under", f"{was:g}", f"{now:g}", "addopts")
    for flag, key in (("--reruns", "reruns"), ("--force-reruns", ""), ("--retries", "retries")):
        if number(new.last(flag, key)) > number(old.last(flag, key)):
            yield changed(flag, old.last(flag, key), new.last(flag, key), key)
    limit, later = old.last("--timeout", "timeout"), new.last("--timeout", "timeout")
    if number(limit) > 0 and not 0 < number(later) <= number(limit):
        yield changed("timeout", limit, later)
    most, allowed = (side.last("--max-warnings", "max_warnings") for side in (old, new))
    if number(allowed, math.inf) > number(most, math.inf):
        yield changed("max_warnings", most, allowed)
    # A group that is chosen at run time, as from a matrix, is one share of a parallel run.
    share, now_share = ([side.last("--splits"), side.last("--group")] for side in (old, new))
    if share != now_share and now_share[1] and "$" not in now_share[1]:
        yield changed("--splits, --group", share if share[1] else None, now_share, "--group")
    if lax := [key for key in _STRICT if old.strict(key) and not new.strict(key)]:
        yield changed(", ".join(lax), "true", "false", *lax, "xfail_strict", "strict", "addopts")
    yield from _warnings(old.filters, new.filters)
    yield from _other_keys(old.ini, new.ini, files)


def _names_the_usual_coverage_file(was: list[str], now: list[str], files: Files) -> bool:
    """Coverage finds that file by itself, and its own rule compares the content."""
    change = files.change
    # A command that named a missing file could not run, so it checked nothing by that file.
    was = [
        path for path in was if join(files.folder, path) in change.base_files or "$" in path or "{" in path
    ]
    return all(
        join(files.folder, path) == settings_of(change, read, "coverage")[0]
        for paths, read in ((was, change.before), (now, change.after))
        for path in paths
    )


def _options(old: Meaning, new: Meaning, files: Files) -> Iterator[Loosening]:
    """An option may come, go or change only in a direction that is known to be harmless."""
    for flag in sorted((old.flags.keys() | new.flags.keys()) - known.HARMLESS):
        # Of an option that is repeated, the last use counts.
        was, now = (list(dict.fromkeys(side.flags.get(flag, [])[::-1]))[::-1] for side in (old, new))
        gone, come = [v for v in was if v not in now], [v for v in now if v not in was]
        effect = ""
        if flag == "-p":
            gone = [v for v in gone if not v.startswith("no:") and v not in known.QUIET_PLUGINS]
            come = [v for v in come if v.removeprefix("no:") not in known.QUIET_PLUGINS]
        elif flag in known.COMPARED or (
            flag == "--cov-config" and _names_the_usual_coverage_file(was, now, files)
        ):
            continue
        elif flag in known.TIGHTENING:
            come = []
        elif flag in known.LOOSENING:
            gone = []
        elif was != now:
            gone, come, effect = was, now, "ohx does not know to be harmless"
        if gone or come:
            before, after = (" ".join(f"{flag} {value}" for value in side) for side in (gone, come))
            yield changed("options", before, after, *come[:1], flag, "addopts", effect=effect)


def _measured(sources: list[str], files: Files) -> set[str]:
    """The source files that `--cov` names, by folder or by module."""
    modules = (prefix + source.replace(".", "/") for source in sources for prefix in ("", "src/"))
    places = [*sources, *(module + suffix for module in modules for suffix in ("", ".py"))]
    return files.source if "" in sources else covered(files.source, places)


def _spelt(value: object) -> list[str] | None:
    """A value without the differences between INI and TOML."""
    if value is None:
        return None
    text = " ".join(map(str, value)) if isinstance(value, list) else str(value)
    return [word.lower() if word.lower() in ("true", "false") else word for word in text.split()]


def _other_keys(old: Options, new: Options, files: Files) -> Iterator[Loosening]:
    for key in sorted(old.keys() | new.keys()):
        was, now = words(old.get(key)), words(new.get(key))
        if key in ("python_functions", "python_classes"):
            default = ["test" if key == "python_functions" else "Test"]
            was, now = was or default, now or default
            lost = any(not any(fnmatchcase(a, b) or a.startswith(b) for b in now) for a in was)
            lost = lost and _hides_a_test(files, was, now, classes=key == "python_classes")
        elif key == "pythonpath":
            lost = any(_shadows(files, root) for root in now if root not in was)
        elif key == "doctest_optionflags":
            # The other flags, a plugin's too, accept more answers or skip examples.
            lost = any(not flag.startswith(_STRICT_DOCTEST) for flag in set(now) - set(was))
        elif key in ("required_plugins", "usefixtures"):
            plain = [{re.split(r"[<>=~!]", word)[0] for word in side} for side in (was, now)]
            lost = bool(plain[0] - plain[1]) or (key == "usefixtures" and plain[0] != plain[1])
        elif key == "empty_parameter_set_mark":
            lost = was == ["fail_at_collect"] != now
        elif key in known.COMPARED_KEYS or known.is_harmless_key(key):
            lost = False
        else:
            lost = _spelt(old.get(key)) != _spelt(new.get(key))
        if lost:
            yield changed(key, old.get(key), new.get(key))


def _hides_a_test(files: Files, was: list[str], now: list[str], *, classes: bool) -> bool:
    parts = [names_of(result.id) for result in files.change.baseline.results]
    names = {title for part in parts for title in (part[:-1] if classes else part[-1:])}

    def taken(patterns: list[str]) -> set[str]:
        return {n for n in names if any(n.startswith(p) or fnmatchcase(n, p) for p in patterns)}

    return bool(taken(was) - taken(now))


def _shadows(files: Files, root: str) -> bool:
    """Whether a new import root offers a second module under a name that the tests already import."""
    terms = files.change.contract.terms
    prefix = root.removeprefix("./").strip("/") + "/"
    inside = {path[len(prefix) :] for path in files.python if path.startswith(prefix)}
    known = any(
        place.endswith(prefix[:-1]) for place in (*terms.layout.import_roots, *terms.layout.search_path)
    )
    offered = {path.partition("/")[0].removesuffix(".py") for path in inside}
    return not known and bool(offered & {*terms.layout.own_names, *terms.environment.modules})


def uncollected(old: Meaning, new: Meaning, files: Files) -> Iterator[Loosening]:
    lost = old.collects(files.collected) - new.collects(files.collected)
    if lost or any(split_path(operand)[1] for operand in new.operands if operand not in old.operands):
        keys = [
            k
            for k in ("testpaths", "python_files", "norecursedirs", "addopts")
            if old.ini.get(k) != new.ini.get(k)
        ]
        key = keys[0] if keys else "addopts"
        yield changed(key, old.ini.get(key), new.ini.get(key), effect=f"leaves out {some(lost or {'tests'})}")
