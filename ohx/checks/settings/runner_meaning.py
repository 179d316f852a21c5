"""What a change of Vitest's or Jest's settings gives up. A setting that is not known to be harmless counts."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from ohx.checks.settings.common import Loosening, covered, searched, shown, some
from ohx.core.change import Change
from ohx.core.paths import is_below, join, name, parent, relative
from ohx.formats.settings import Reader
from ohx.formats.syntax.code import Code, number_of
from ohx.formats.syntax.reader import language_of
from ohx.formats.syntax.runner_config import CODE, Options, options, tool_of
from ohx.formats.text import Unreadable
from ohx.formats.values import word_set

_EXTENSIONS = ("ts", "mts", "cts", "js", "mjs", "cjs", "json")
_IN_ORDER = {
    "vitest": [f"{stem}.config.{extension}" for stem in ("vitest", "vite") for extension in _EXTENSIONS],
    "jest": [*(f"jest.config.{extension}" for extension in _EXTENSIONS), "package.json"],
}
# Of Vite's own options, only these decide what a test runs.
_OF_VITE = word_set(f"test plugins root define {CODE}")
_OF_VITE_NESTED = word_set(
    "alias conditions extensions mainFields drop dropLabels pure inject jsxInject define"
)
_HARMLESS = word_set("""
    outputFile silent verbose cache cacheDirectory watch watchPlugins watchPathIgnorePatterns watchman
    forceRerunTriggers testTimeout hookTimeout teardownTimeout slowTestThreshold maxWorkers minWorkers
    maxConcurrency fileParallelism pool globals name displayName css unstubEnvs
    unstubGlobals bail notify logHeapUsage detectOpenHandles diff chaiConfig ui open benchmark coverageDirectory
    coverageReporters coverageProvider coverage.reporter coverage.reportsDirectory coverage.provider
    coverage.clean coverage.reportOnFailure coverage.skipFull coverage.watermarks $schema
""")
_OFF_IS_STRICT = word_set("""
    passWithNoTests retry allowOnly dangerouslyIgnoreUnhandledErrors update updateSnapshot automock forceExit
    onlyChanged changed typecheck.ignoreSourceErrors typecheck.only
""")
_ON_IS_STRICT = word_set("""
    collectCoverage coverage.enabled coverage.all typecheck.enabled expect.requireAssertions errorOnDeprecated ci
    isolate coverage.thresholds.perFile coverage.thresholds.autoUpdate coverage.thresholds.100.0
    clearMocks restoreMocks resetMocks mockReset
""")
_CHOOSING = word_set(
    "include includeSource testMatch testRegex roots projects coverage.include collectCoverageFrom"
)
_LEAVING_OUT = word_set("""
    exclude testPathIgnorePatterns modulePathIgnorePatterns coverage.exclude coveragePathIgnorePatterns
""")
_ENVIRONMENTS = word_set("node jsdom happy-dom edge-runtime jest-environment-jsdom jest-environment-node")
_TEST_FILE = re.compile(r"[._-](test|spec)\.[cm]?[jt]sx?$|(^|/)__tests__/")
_IMPORTED = re.compile(rb"""\b(?:from|import|require)\s*\(?\s*["']([^"'\n]+)["']""")


def losses(change: Change, paths: list[str]) -> Iterator[tuple[str, Loosening]]:
    told = set()
    for path in paths:
        tool = tool_of(path)
        if not tool or "node_modules" in path.split("/"):
            continue
        usual = _IN_ORDER["jest" if tool == "jest" else "vitest"]
        places = tuple(join(parent(path), each) for each in usual) if name(path) in usual else (path,)
        package = _Package(change, parent(path))
        is_unused = name(path) not in usual and path not in change.base_files and ".workspace." not in path
        if places in told or is_unused or not package.tests or not package.uses(tool):
            continue
        told.add(places)
        try:
            old = _in_force(change.before, places)
        except Unreadable:
            old = {}
        try:
            new = _in_force(change.after, places)
        except Unreadable as error:
            yield error.path, Loosening(error.cause)
            continue
        yield from ((path, loss) for loss in package.compare(old, new, tool != "jest"))


def _in_force(read: Reader, places: Iterable[str]) -> Options:
    return next((options(path, content) for path in places if (content := read(path)) is not None), {})


def _items(value: Code | None) -> list[Code]:
    return [] if value is None else list(value.kids) if value.kind == "list" else [value]


def _shown(value: Code | None) -> str:
    return shown(value and (value.text or ", ".join(each.text for each in value.kids))[:200])


def _is_vitests_own(item: Code) -> bool:
    """As in `...configDefaults.exclude`."""
    sources = [each.kids[-1].value for each in item.kids[1:]]
    return (
        sources == ["vitest/config"]
        and item.kids[0].kind == "spread_element"
        and bool(item.kids[0].kids[-1].dotted)
    )


def _expanded(glob: str) -> list[str]:
    """Alternatives in braces or parentheses, spelt out."""
    found = re.search(r"\{([^{}]*)\}|([?@+]?)\(([^()]*)\)", glob)
    if not found or len(glob) > 200 or glob.count(",") + glob.count("|") > 20:
        return [glob]
    choices = found[1].split(",") if found[1] is not None else found[3].split("|") + [""] * (found[2] == "?")
    return [
        each for choice in choices for each in _expanded(glob[: found.start()] + choice + glob[found.end() :])
    ]


class _Package:
    def __init__(self, change: Change, folder: str) -> None:
        self.change, self.folder = change, folder
        self.files = {p for p in change.base_files if is_below(p, folder) and language_of(p) == "javascript"}
        known = {result.file for each in change.contract.baselines.values() for result in each.results}
        self.tests = {path for path in self.files if path in known or _TEST_FILE.search(path)}

    def uses(self, tool: str) -> bool:
        """Vite's settings mean nothing to a project that tests with another runner."""
        manifests = (path for path in self.change.base_files if name(path) == "package.json")
        return tool != "vite" or any(b"vitest" in (self.change.before(path) or b"") for path in manifests)

    @cached_property
    def _imported(self) -> set[str]:
        texts = (self.change.before(path) or b"" for path in self.files if not tool_of(path))
        return {each.decode(errors="replace") for text in texts for each in _IMPORTED.findall(text)}

    def compare(self, old: Options, new: Options, is_vite: bool) -> Iterator[Loosening]:
        for key in sorted(old.keys() | new.keys()):
            was, now = old.get(key), new.get(key)
            if was == now or (is_vite and key[0] not in _OF_VITE and _OF_VITE_NESTED.isdisjoint(key[1:2])):
                continue
            if (
                why := self._loss(key[1:] if is_vite and key[0] == "test" else key, was, now, new)
            ) is not None:
                text = f"{'.'.join(key)} {_shown(was)} -> {_shown(now)}"
                yield Loosening(text + (f", which {why}" if why else ""), (key[-1],))

    def _loss(
        self, key: tuple[str, ...], was: Code | None, now: Code | None, new: Mapping[tuple[str, ...], Code]
    ) -> str | None:
        """None if nothing is lost, or else what is, if that can be told."""
        setting, added = ".".join(key), [each for each in _items(now) if each not in _items(was)]
        if not key or key[-1] == CODE:
            return "ohx cannot read without running it"
        if _HARMLESS & {key[0], ".".join(key[:2])}:
            return None
        if setting in _OFF_IS_STRICT:
            tries = number_of(now) if now else 0
            is_fewer = tries is not None and tries <= ((number_of(was) or 0) if was else 0)
            return None if is_fewer or (now and now.kind == "false") else ""
        if setting in _ON_IS_STRICT:
            return None if (now and now.kind == "true") or (was and was.kind == "false") else ""
        if key[0] == "coverageThreshold" or key[:2] == ("coverage", "thresholds"):
            before, after = (number_of(each) if each else None for each in (was, now))
            is_higher = (
                before is not None and after is not None and after >= before and (before < 0) == (after < 0)
            )
            return None if was is None or is_higher else ""
        if setting in ("environment", "testEnvironment"):
            return None if now is None or (now.kind == "string" and now.value in _ENVIRONMENTS) else ""
        if setting in ("reporters", "plugins"):  # One from a package is a dependency like any other.
            parts = [part for each in added for part in each.walk()]
            is_local = any(
                each.kind == "function"
                or (each.kind in ("import", "string") and each.value.startswith(("/", ".", "<")))
                for each in parts
            )
            return "runs the project's own code in the runner" if is_local else None
        if "alias" in key[:2] or key[0] == "moduleNameMapper":
            return self._alias(key, was, added)
        if key[0] == "define" and len(key) == 2 and was is None:
            word = key[1].removeprefix("globalThis.").encode()
            return (
                "replaces a name in the tests"
                if any(word in (self.change.before(p) or b"") for p in self.tests)
                else None
            )
        if setting in _CHOOSING | _LEAVING_OUT:
            has_floor = any(each[0] == "coverageThreshold" or "thresholds" in each for each in new)
            return self._selection(setting, was, now) if has_floor or "overage" not in setting else None
        return ""

    def _alias(self, key: tuple[str, ...], was: Code | None, added: list[Code]) -> str | None:
        patterns = [key[-1] if key[0] == "moduleNameMapper" else f"^{re.escape(key[-1])}(/|$)"]
        if key[-1] == "alias":  # A list of `{find, replacement}`.
            pairs = (part.kids for each in added for part in each.walk() if part.kind == "pair")
            finds = [value for word, value in pairs if word.value == "find"]
            if len(finds) != len(added):
                return ""
            patterns = [
                f"^{re.escape(f.value)}(/|$)" if f.kind == "string" else f.text[1:].rpartition("/")[0]
                for f in finds
            ]
        taken = searched(self._imported, patterns) if added else set()
        return f"redirects the import of {some(taken)}" if taken else None

    def _selection(self, setting: str, was: Code | None, now: Code | None) -> str | None:
        """Patterns are judged by the files that they cover."""
        pool = self.files - self.tests if "overage" in setting else self.tests
        files = {relative(path, self.folder) for path in pool if path in self.change.candidate.files}
        old, new = _items(was), _items(now)
        added, dropped = [each for each in new if each not in old], [each for each in old if each not in new]

        def hit(patterns: Iterable[Code]) -> set[str]:
            texts = [each.value for each in patterns if each.kind == "string"]
            if setting.endswith(("Patterns", "Regex")):
                expressions = (each.replace("<rootDir>", "^") for each in texts)
                return {path[1:] for path in searched((f"/{path}" for path in files), expressions)}
            texts = [each.replace("<rootDir>", ".") for each in texts]
            globs = [(each[:1] == "!", glob) for each in texts for glob in _expanded(each.removeprefix("!"))]
            wanted, unwanted = ([glob or "*" for no, glob in globs if no == each] for each in (False, True))
            return covered(files, ["*" if each == "." else each for each in wanted]) - covered(
                files, unwanted
            )

        if setting in _LEAVING_OUT:
            if any(each.kind != "string" and not _is_vitests_own(each) for each in added):
                return ""
            lost = hit(added) - hit(old)
        elif any(each.kind != "string" for each in dropped) or (now is None and setting == "projects"):
            return ""
        else:
            lost = (hit(old) if was else files) - (hit(new) if now else files)
        return f"leaves out {some(lost)}" if lost else None
