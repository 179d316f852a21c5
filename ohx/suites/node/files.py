"""What the names of a JavaScript project's files say, and which files import which."""

import re
from collections.abc import Callable, Collection, Iterable

from ohx.core.paths import is_below, join, parent, relative

CODE = re.compile(r"\.([cm]?[jt]sx?|vue|svelte)$")
TEST_NAME = re.compile(r"(^|[./_-])(test|spec)(-d)?\.[cm]?[jt]sx?$|(^|/)test-[^/]*\.[cm]?[jt]s$")
RUNNER_SETTINGS = {
    "vitest": re.compile(r"(^|/)(vite\.config|vitest\.(config|workspace|projects))\.([cm]?[jt]s|json)$"),
    "jest": re.compile(r"(^|/)jest\.config\.([cm]?[jt]s|json)$"),
}
_ENDINGS = (
    "",
    *(
        f"{index}.{ending}"
        for index in ("", "/index")
        for ending in ["ts", "tsx", "js", "jsx", "mjs", "cjs", "mts", "cts", "json"]
    ),
)
_IMPORT = re.compile(
    rb"""(?:\bfrom|\bimport|\b(?:require\w*|import\w*|resolve|mock)\s*\(|\b(?:preset|extends)["']?\s*:)"""
    rb"""\s*["'`]([^"'`\n]+)["'`]"""
)
_PATH = re.compile(rb"""["'`]([\w.@/ -]+\.\w+)["'`]""")
# What `node --test` runs when it is given no file.
_NODE_DEFAULT = re.compile(r"(^|/)(test/.*|test|test-[^/]+|[^/]+[._-]test)\.[cm]?[jt]s$")


def is_installed(path: str) -> bool:
    return "node_modules" in path.split("/")


def stem(path: str) -> str:
    """Files with the same stem answer to the same import."""
    return re.sub(r"(/index)?\.([cm]?[jt]sx?|json)$", "", path)


def specifiers_in(content: bytes) -> set[str]:
    return {found.decode(errors="replace") for found in _IMPORT.findall(content)}


class Imports:
    """Relative imports, found by their text. One in a comment counts too, which only locks more."""

    def __init__(self, tracked: Collection[str], read: Callable[[str], bytes]) -> None:
        self._tracked, self._read = tracked, read
        self._specifiers: dict[str, set[str]] = {}

    def specifiers(self, path: str) -> set[str]:
        if path not in self._specifiers:
            self._specifiers[path] = specifiers_in(self._read(path)) if CODE.search(path) else set()
        return self._specifiers[path]

    def resolve(self, folder: str, specifier: str) -> str | None:
        path = join(folder, specifier.partition("?")[0])
        # TypeScript's files are imported by the names that they will have once compiled.
        choices = [*(path + ending for ending in _ENDINGS), *(stem(path) + ending for ending in _ENDINGS[1:])]
        return next((choice for choice in choices if choice in self._tracked), None)

    def of(self, path: str) -> set[str]:
        found = (self.resolve(parent(path), each) for each in self.specifiers(path) if each.startswith("."))
        return {each for each in found if each}

    def closure(self, paths: Iterable[str], stop: Collection[str] = ()) -> set[str]:
        found, waiting = set(), list(paths)
        while waiting:
            if (path := waiting.pop()) not in found and path not in stop:
                found.add(path)
                waiting += self.of(path)
        return found

    def named_in(self, path: str, folder: str) -> set[str]:
        """The files whose paths it spells out, from its own folder or from the package's."""
        texts = [text.decode() for text in _PATH.findall(self._read(path))]
        paths = {join(start, text.lstrip("/")) for text in texts for start in (parent(path), folder)}
        return {each for each in paths if each in self._tracked}


def node_test_files(paths: Iterable[str], folder: str, patterns: Iterable[str]) -> list[str]:
    """The files that `node --test` runs for these arguments."""
    own = sorted(
        path for path in paths if is_below(path, folder) and not is_installed(path) and CODE.search(path)
    )
    wanted = [join(folder, pattern) for pattern in patterns]
    if not wanted:
        return [path for path in own if _NODE_DEFAULT.search(relative(path, folder))]
    globs = re.compile("|".join(map(_glob, wanted)))
    return [
        path
        for path in own
        if globs.fullmatch(path)
        or (any(is_below(path, each) for each in wanted) and _NODE_DEFAULT.search(relative(path, folder)))
    ]


def _glob(pattern: str) -> str:
    def respelt(found: re.Match[str]) -> str:
        if choices := found["braces"] or found["group"]:
            return f"(?:{'|'.join(map(_glob, re.split('[,|]', choices)))}){found['count'] or ''}".replace(
                ")@", ")"
            )
        if found["set"]:
            return f"[{re.escape(found['set'])}]".replace(r"\-", "-")
        wild = {"**/": "(?:[^/]+/)*", "**": "[^/]*", "*": "[^/]*", "?": "[^/]"}
        return wild.get(found[0], re.escape(found[0]))

    parts = r"\{(?P<braces>[^{}]+)\}|(?P<count>[?*+@])\((?P<group>[^()]+)\)|\[(?P<set>\w(?:-?\w)*)\]|\*\*/?|."
    return re.sub(parts, respelt, pattern)
