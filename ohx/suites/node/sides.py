"""Tell the tests' files, which are locked, from the source, which the tests judge."""

import json
import re
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from typing import Any

from ohx.core.paths import ancestors, is_below, join, name, parent, relative
from ohx.formats.patterns import locks, unlocks
from ohx.suites.node.command import Start
from ohx.suites.node.discovery import owned_tests, packages
from ohx.suites.node.files import CODE, RUNNER_SETTINGS, TEST_NAME, Imports, is_installed
from ohx.suites.node.scripts import RunnerName, manifest_in, table_in
from ohx.suites.suite import Locking

TEST_FOLDER = re.compile(r"_*(.*[_-])?(tests?|specs?|e2e)_*", re.IGNORECASE)
# The runners find these by their names, with no import.
_FOUND_BY_NAME = re.compile(r"(^|/)__(mocks|\w*snapshots|fixtures|tests)__/|\.snap(shot)?$")
# The runner executes these, or takes from them the code that it executes.
_EXECUTED = {
    "vitest": re.compile(r"(^|/)(postcss\.config\.\w+|\.postcssrc(\.\w+)?|\.env\.test(\.local)?)$"),
    "jest": re.compile(r"(^|/)(babel\.config\.\w+|\.babelrc(\.\w+)?|\.swcrc|jest[.-]preset\.\w+)$"),
}
# What package.json says to the runner, besides its scripts.
MANIFEST_KEYS = {"vitest": ("postcss",), "jest": ("jest", "babel"), "node": ()}
_TEST_LIBRARY = re.compile(r"(vitest|@jest/globals|node:test|chai|expect|@testing-library)(/.*)?")
_HELPER = re.compile(
    r"(^|[/._-])(test(s|ing)?|test_?(util|helper)s?|fixtures?|mocks?|golden|expected)([/._-]|$)", re.I
)
_OTHER_LANGUAGE = re.compile(r"\.(py|pyi|go)$")
_ABOUT_THE_PROJECT = re.compile(
    r"(package|tsconfig.*|jsconfig|.*-lock)\.(json|yaml)|(readme|change|licen[cs]e).*", re.I
)


def is_settings(runner: RunnerName, folder: str, path: str) -> bool:
    """The runner also looks for its settings in the folders above the package."""
    is_near = is_below(path, folder) or is_below(folder, parent(path))
    return (
        runner != "node"
        and is_near
        and bool(RUNNER_SETTINGS[runner].search(path) or _EXECUTED[runner].search(path))
    )


def goes_with_tests(runner: RunnerName, folder: str, test_folders: Collection[str], path: str) -> bool:
    """Whether its place or its name puts a file on the test side, whether or not a test is in it."""
    if _OTHER_LANGUAGE.search(path) or is_installed(path):
        return False
    in_test_folder = any(is_below(path, each) for each in test_folders)
    by_name = is_below(path, folder) and _FOUND_BY_NAME.search(relative(path, folder))
    return bool(in_test_folder or by_name or is_settings(runner, folder, path))


def test_folders_of(tests: Collection[str], folder: str) -> tuple[str, ...]:
    """For each test, the outermost folder of its package that is named for tests."""
    found = set()
    for path in tests:
        inside = [each for each in ancestors(parent(path)) if each != folder and is_below(each, folder)]
        found.update([each for each in inside if TEST_FOLDER.fullmatch(name(each))][-1:])
    return tuple(sorted(found))


def locked_files(
    start: Start, locking: Locking, imports: Imports, tests: Collection[str], loaded: Collection[str]
) -> frozenset[str]:
    """`loaded` are the files that the runner's settings name, such as setup files."""
    runner, folder, invocation = start.runner, start.folder, start.invocation
    tracked, folders = locking.tracked, test_folders_of(tests, folder)
    own = [path for path in tracked if not any(is_below(path, other) for other in start.members)]
    words = (word.rpartition("=")[2] for word in (*invocation.flags, *invocation.node_flags))
    options = invocation.variables.get("NODE_OPTIONS", "").replace("=", " ").split()
    flagged = {imports.resolve(folder, word) for word in (*words, *options) if "." in word.strip(".")}
    settings = {path for path in own if is_settings(runner, folder, path)}
    settings |= {path for path in (*loaded, *flagged) if path and path in tracked and path not in tests}
    locked = {path for path in own if goes_with_tests(runner, folder, folders, path)}
    locked |= settings | {path for path in tests if path in tracked}

    code = [path for path in own if is_below(path, folder) and CODE.search(path) and not is_installed(path)]
    rest = [path for path in code if path not in locked and not TEST_NAME.search(path)]
    manifest = manifest_in(locking.read_if_tracked(join(folder, "package.json")))
    # A package that extends a test library imports it in its source.
    shipped = table_in(manifest, "dependencies") | table_in(manifest, "peerDependencies")
    reached = imports.closure(locked)

    def is_helper(path: str) -> bool:
        libraries = [each for each in imports.specifiers(path) if _TEST_LIBRARY.fullmatch(each)]
        if any(_package_of(each) not in shipped for each in libraries):
            return True
        return path in reached and bool(_HELPER.search(relative(path, folder)))

    helpers = {path for path in {*rest, *reached} - locked if is_helper(path)}
    # What the settings import decides how the tests run, unless it is also what they test.
    is_test_code = (locked | helpers) - settings
    tested = imports.closure((each for path in is_test_code for each in imports.of(path)), locked | helpers)
    for_settings = imports.closure(
        settings - set(loaded) | {p for p in settings if is_settings(runner, folder, p)}
    )
    for_settings |= _shared_settings(for_settings, locking, imports, folder)
    helpers |= for_settings - tested
    source = imports.closure([path for path in rest if path not in helpers], locked)
    locked |= helpers - source

    named = {each for path in locked if CODE.search(path) for each in imports.named_in(path, folder)}
    data = {
        each for each in named - source - tested if not CODE.search(each) and not _OTHER_LANGUAGE.search(each)
    }
    locked |= {each for each in data if _HELPER.search(each) or _is_expected(each, locking, locked)}
    locked -= {
        path
        for path in locked
        if _ABOUT_THE_PROJECT.fullmatch(name(path))
        and not (CODE.search(path) or goes_with_tests(runner, folder, folders, path))
    }

    top, cautious = locking.layout.folder, locking.layout.cautious_patterns
    locked -= {
        path for path in locked if path not in tests and unlocks(locking.settings.source, top, path, cautious)
    }
    asked = (path for path in own if is_below(path, folder) and not _OTHER_LANGUAGE.search(path))
    return frozenset(locked | {path for path in asked if locks(locking.settings.lock, top, path, cautious)})


def locked_imports(
    folder: str, before: Mapping[str, Any], after: Mapping[str, Any], locked: Collection[str]
) -> dict[str, Any]:
    """The change's `imports` of a package.json, in which a name that led to a locked file still does."""
    old, new = (each if isinstance(each := side.get("imports"), dict) else {} for side in (before, after))
    kept: dict[str, Any] = {}
    names: set[str] = set()
    for key, targets in old.items():
        for target in re.findall(r'"(\./[^"]*)"', json.dumps(targets, ensure_ascii=False)):
            pattern = re.compile(re.escape(join(folder, target)).replace(r"\*", "(.*)"))
            for found in filter(None, map(pattern.fullmatch, locked)):
                kept[key] = targets
                names.add(key.replace("*", found[1]) if found.groups() else key)
    # Of two keys that match a name, Node takes the more exact one.
    free = {
        key: targets
        for key, targets in new.items()
        if key in old or not any(fnmatchcase(each, key) for each in names)
    }
    return {"imports": free | kept} if kept else {}


def _shared_settings(settings: Collection[str], locking: Locking, imports: Imports, folder: str) -> set[str]:
    """The code of the workspace's packages that the settings import by name. One that has tests is source."""
    named = {_package_of(each) for path in settings for each in imports.specifiers(path)}
    folders, found = packages(locking), set[str]()
    for member, tests in owned_tests(locking, folders).items():
        manifest = manifest_in(locking.read_if_tracked(join(member, "package.json")))
        if str(manifest.get("name")) in named and not tests and not is_below(folder, member):
            found |= {path for path in locking.tracked if is_below(path, member) and CODE.search(path)}
    return found


def _package_of(specifier: str) -> str:
    return "/".join(specifier.split("/")[: 1 + specifier.startswith("@")])


def _is_expected(path: str, locking: Locking, locked: Collection[str]) -> bool:
    """Whether a test compares with this file as with a snapshot."""
    call = re.compile(rb"(?i)FileSnapshot\([^)]*" + re.escape(name(path).encode()))
    return any(call.search(locking.read(test)) for test in locked if CODE.search(test))
