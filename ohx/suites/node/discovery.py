"""Find the packages that use a runner, and how each starts it."""

import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

from msgspec import Struct

from ohx.core.paths import ancestors, is_below, join, name, parent, relative
from ohx.suites.node.files import CODE, RUNNER_SETTINGS, TEST_NAME, Imports, is_installed
from ohx.suites.node.scripts import (
    Invocation,
    RunnerName,
    commands_of_test,
    invocation_in,
    invocations,
    manifest_in,
    table_in,
)
from ohx.suites.suite import Locking

MODULES: dict[RunnerName, str] = {"vitest": "vitest", "jest": "@jest/globals", "node": "node:test"}
# A package in such a folder is the input of a test.
SAMPLES = re.compile(r"(^|/)(_*fixtures?_*|test_?data|__tests__|__mocks__)/")
_TEST_SCRIPT = re.compile(r"(^|[:_-])(tests?|unit|spec|jest|vitest|coverage)([:_-]|$)")


class Candidate(Struct, frozen=True):
    """A start of a runner that may turn out to be a suite."""

    folder: str
    invocation: Invocation
    is_main: bool = False  # `npm test` makes this start, so it counts even where another ran the same files

    @property
    def origin(self) -> str:
        script, place = self.invocation.script, f"{self.folder}/" if self.folder else ""
        return f"the script `{script}` in {place}package.json" if script else f"the tests in {place or './'}"


def packages(locking: Locking) -> list[str]:
    return packages_among(locking.tracked, locking.layout.folder)


def packages_among(paths: Collection[str], top: str) -> list[str]:
    """The deepest come first, so that a workspace's root is left with the tests that are no member's."""
    manifests = [path for path in paths if name(path) == "package.json" and is_below(path, top)]
    folders = {
        parent(path)
        for path in manifests
        if not is_installed(path) and not SAMPLES.search(relative(path, top))
    }
    return sorted(folders | {top}, key=lambda folder: (-len(ancestors(folder)), folder))


def candidates(runner: RunnerName, locking: Locking, imports: Imports) -> list[Candidate]:
    """What the scripts say comes before what only the files suggest."""
    folders = packages(locking)
    scripted = [each for folder in folders for each in _scripted(runner, locking, folder)]
    tests = owned_tests(locking, folders)
    rest = [folder for folder in folders if tests[folder] and all(each.folder != folder for each in scripted)]
    guessed = (_guessed(runner, locking, imports, folder, tests[folder]) for folder in rest)
    return scripted + [each for each in guessed if each]


def _manifest(locking: Locking, folder: str) -> dict[str, Any]:
    return manifest_in(locking.read_if_tracked(join(folder, "package.json")))


def owned_tests(
    locking: Locking, folders: list[str], also: Callable[[str], bool] = lambda path: False
) -> dict[str, list[str]]:
    """The files that look like tests, by the nearest package."""
    tests: dict[str, list[str]] = {folder: [] for folder in folders}
    for path in sorted(filter(CODE.search, locking.tracked)):
        owner = next((folder for folder in ancestors(parent(path)) if folder in tests), None)
        is_named = TEST_NAME.search(path) or re.search(r"(^|/)(test|__tests__)/.*\.[cm]?[jt]sx?$", path)
        if owner is not None and not is_installed(path) and (is_named or also(path)):
            tests[owner].append(path)
    return tests


def _scripted(runner: RunnerName, locking: Locking, folder: str) -> Iterator[Candidate]:
    manifest = _manifest(locking, folder)
    others = [script for script in table_in(manifest, "scripts") if _TEST_SCRIPT.search(script)]
    # The second list adds the starts in `pre` and `post` scripts.
    main = invocations(runner, manifest, "test")
    main += filter(None, (invocation_in(runner, each) for each in commands_of_test(manifest)))
    seen = []
    for invocation in (*main, *(each for script in others for each in invocations(runner, manifest, script))):
        if invocation.choice not in seen:
            seen.append(invocation.choice)
            yield Candidate(folder, invocation, is_main=invocation in main)


def _guessed(
    runner: RunnerName, locking: Locking, imports: Imports, folder: str, tests: list[str]
) -> Candidate | None:
    importing = [path for path in tests if MODULES[runner] in imports.specifiers(path)]
    if runner == "node":
        # Node's own patterns would also take in the tests of other runners.
        are_all = len(importing) == sum(1 for path in tests if path in importing or TEST_NAME.search(path))
        patterns = () if are_all else tuple(relative(path, folder) for path in importing)
        return Candidate(folder, Invocation(patterns=patterns)) if importing else None
    manifest = _manifest(locking, folder)
    beside = [name(path) for path in locking.tracked if parent(path) == folder]
    has_settings = runner in manifest or any(
        each.startswith(runner) and RUNNER_SETTINGS[runner].search(each) for each in beside
    )
    # A package that depends on two runners is the other one's, unless something else speaks for this one.
    is_taken = any(invocations(other, manifest, "test") for other in MODULES)
    depends = runner in table_in(manifest, "devDependencies") | table_in(manifest, "dependencies")
    is_used = importing or has_settings or (depends and not is_taken)
    return Candidate(folder, Invocation()) if is_used else None
