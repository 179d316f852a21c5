"""What pytest's settings and arguments mean, and what one set of them checks that another does not."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from ohx.config.values import flags, lines, number, truth, words
from ohx.model.paths import name, parent
from ohx.rules.settings.common import Files, Loss, Options, changed, covered, some

VALUED = frozenset(
    [
        "-k",
        "-m",
        "-p",
        "-W",
        "-o",
        "-c",
        "-n",
        "-r",
        "--ignore",
        "--ignore-glob",
        "--deselect",
        "--override-ini",
        "--config-file",
        "--rootdir",
        "--tb",
        "--maxfail",
        "--reruns",
        "--reruns-delay",
        "--only-rerun",
        "--cov-fail-under",
        "--cov-report",
        "--cov-config",
        "--timeout",
        "--dist",
        "--numprocesses",
        "--basetemp",
        "--junitxml",
        "--junit-xml",
        "--durations",
        "--durations-min",
        "--import-mode",
        "--color",
        "--capture",
        "--confcutdir",
        "--doctest-glob",
        "--pythonwarnings",
        "--log-level",
        "--log-cli-level",
        "--html",
        "--splits",
        "--group",
        "--cov",
        "--hypothesis-profile",
        "--hypothesis-seed",
        "--show-capture",
        "--asyncio-mode",
        "--force-reruns",
        "--assert",
    ]
)
_ALIASES = {
    "--co": "--collect-only", "--collectonly": "--collect-only", "--lf": "--last-failed", "--sw": "--stepwise",
    "--config-file": "-c", "--pythonwarnings": "-W", "--override-ini": "-o", "-h": "--help", "-V": "--version",
}  # fmt: skip
# Options that run less, or forgive more, whatever their value.
_LOOSENING = frozenset(
    [
        "--deselect",
        "--collect-only",
        "--last-failed",
        "--stepwise",
        "--setup-only",
        "--setup-plan",
        "--fixtures",
        "--markers",
        "--help",
        "--fixtures-per-test",
        "--version",
        "--noconftest",
        "--confcutdir",
        "-c",
        "--no-cov",
        "--continue-on-collection-errors",
        "--testmon",
        "--suppress-no-test-exit-code",
        "--suppress-tests-failed-exit-code",
        "--snapshot-update",
        "--force-regen",
        "--regen-all",
        "--doctest-ignore-import-errors",
        "--picked",
        "--cache-show",
        "--disable-plugin-autoload",
        "--cov-reset",
        "--cov-config",
        "--inline-snapshot",
        "--snapshot-warn-unused",
        "--assert",
    ]
)
_GUARDING = frozenset(
    [
        "--doctest-modules",
        "--doctest-glob",
        "--cov-branch",
        "--mypy",
        "--ruff",
        "--flake8",
        "--disable-socket",
        "--runxfail",
    ]
)
_STRICT = ("strict_markers", "strict_config", "strict_xfail", "strict_parametrization_ids")
_QUIET_PLUGINS = (
    "cacheprovider",
    "pastebin",
    "junitxml",
    "sugar",
    "faulthandler",
    "xdist",
    "legacypath",
    "nose",
)
_LAX_DOCTEST = {
    "SKIP",
    "ELLIPSIS",
    "NORMALIZE_WHITESPACE",
    "IGNORE_EXCEPTION_DETAIL",
    "NUMBER",
    "ALLOW_BYTES",
}
_NORECURSE = "*.egg .* _darcs build CVS dist node_modules venv {arch}"
_LOOSE_WORD = re.compile(r"skip|ignore|exclude|deselect|disable_(?!test_id)|rerun|retr(y|ies)|flaky|xfail")


class Meaning:
    def __init__(self, options: Options, arguments: list[str]) -> None:
        argv = words(options.get("addopts"))
        given, _ = flags(arguments, VALUED)
        if any(flag in ("-o", "--override-ini") and value.startswith("addopts=") for flag, value in given):
            argv = []
        argv += arguments
        # `--cov` takes a value only where one follows.
        ends = [*argv[1:], "-"]
        argv = [
            "--cov=" if a == "--cov" and b.startswith("-") else a for a, b in zip(argv, ends, strict=False)
        ]
        pairs, self.operands = flags(argv, VALUED)
        self.flags: dict[str, list[str]] = {}
        for flag, value in pairs:
            self.flags.setdefault(_ALIASES.get(flag, flag), []).append(value)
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


def _warnings(old: list[str], new: list[str]) -> Iterator[Loss]:
    """Tries each kind of warning that was an error, and each part of it that a new filter names."""
    gone, come = [f for f in old if f not in new], [f for f in new if f not in old]
    errors = [scope for action, scope in map(_filter, old) if action == "error"]
    parts = [scope for _, scope in map(_filter, come[-100:])]
    probes = [tuple(b or a for a, b in zip(e, part, strict=True)) for e in errors for part in parts]
    if old != new and any(_raises(old, scope) and not _raises(new, scope) for scope in errors + probes):
        yield changed("filterwarnings", gone or old, come or new, *come, effect="lets warnings pass")


def _terms(expression: str | None) -> set[str]:
    text = " ".join((expression or "").split())
    return {text} if " or " in text else set(text.split(" and ")) - {""}


def losses(old: Meaning, new: Meaning, files: Files, floors: tuple[float, float]) -> Iterator[Loss]:
    """All but which files are collected. `floors` are coverage.py's own `fail_under`, before and after."""
    for flag in ("-k", "-m"):
        if _terms(new.last(flag)) - _terms(old.last(flag)):
            yield changed(
                flag, old.last(flag), new.last(flag), new.last(flag) or "", effect="deselects tests"
            )
    for flag, values in new.flags.items():
        fresh = [value for value in values if value not in old.flags.get(flag, [])]
        if flag == "-p":
            fresh = [value for value in fresh if value.removeprefix("no:") not in _QUIET_PLUGINS]
        if fresh and (flag in _LOOSENING or flag == "-p"):
            yield changed("options", None, f"{flag} {' '.join(fresh)}", fresh[0], flag, "addopts")
    for flag in sorted(_GUARDING & old.flags.keys() - new.flags.keys()):
        yield changed("options", flag, None, "addopts")
    if "--cov" in old.flags and "--cov" not in new.flags and number(old.last("--cov-fail-under"), floors[0]):
        yield changed("options", "--cov", None, "addopts", effect="leaves the coverage floor unchecked")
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
    if lax := [key for key in _STRICT if old.strict(key) and not new.strict(key)]:
        yield changed(", ".join(lax), "true", "false", *lax, "xfail_strict", "strict", "addopts")
    yield from _warnings(old.filters, new.filters)
    yield from _other_keys(old.ini, new.ini, files)


def _other_keys(old: Options, new: Options, files: Files) -> Iterator[Loss]:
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
            lost = bool(_LAX_DOCTEST & set(now) - set(was))
        elif key in ("required_plugins", "usefixtures"):
            plain = [{re.split(r"[<>=~!]", word)[0] for word in side} for side in (was, now)]
            lost = bool(plain[0] - plain[1]) or (key == "usefixtures" and plain[0] != plain[1])
        elif key == "empty_parameter_set_mark":
            lost = was == ["fail_at_collect"] != now
        elif key in ("xfail_strict", "strict_xfail", "reruns", "reruns_delay", "retries"):
            lost = False
        else:
            # A plugin's key: only its name says what it does.
            lost = bool(
                _LOOSE_WORD.search(key)
                and {word.lower() for word in now} - {w.lower() for w in was} - {"false", "0"}
            )
        if lost:
            yield changed(key, old.get(key), new.get(key))


def _hides_a_test(files: Files, was: list[str], now: list[str], *, classes: bool) -> bool:
    parts = [result.id.partition("[")[0].split("::")[1:] for result in files.change.contract.suite.baseline]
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


def uncollected(old: Meaning, new: Meaning, files: Files) -> Iterator[Loss]:
    lost = old.collects(files.collected) - new.collects(files.collected)
    if lost or any("::" in operand for operand in new.operands if operand not in old.operands):
        keys = [
            k
            for k in ("testpaths", "python_files", "norecursedirs", "addopts")
            if old.ini.get(k) != new.ini.get(k)
        ]
        key = keys[0] if keys else "addopts"
        yield changed(key, old.ini.get(key), new.ini.get(key), effect=f"leaves out {some(lost or {'tests'})}")
