"""Find the tests that none of the known runners takes, such as Mocha's or Playwright's."""

import re
from collections.abc import Collection, Iterable, Iterator

from msgspec import Struct

from ohx.core.paths import is_below, join, relative
from ohx.formats.patterns import unlocks
from ohx.suites.node.discovery import MODULES, SAMPLES, Candidate, candidates, owned_tests, packages
from ohx.suites.node.files import CODE, Imports
from ohx.suites.node.further import further_commands
from ohx.suites.node.scripts import Invocation, manifest_in, table_in
from ohx.suites.node.sides import TEST_FOLDER
from ohx.suites.suite import Locking

# A name alone could be that of a helper, or of source such as `api-spec.ts`.
_DECLARES = re.compile(rb"""(^|;)[ \t]*(await )?(describe|it|suite|test)(\.\w+)*\(\s*["'`\[]""", re.MULTILINE)


class Unclaimed(Struct, frozen=True):
    """Those of one package."""

    candidate: Candidate
    tests: frozenset[str]
    members: tuple[str, ...]  # the packages below it

    @property
    def name(self) -> str:
        return f"javascript:{self.candidate.folder}".removesuffix(":")

    @property
    def is_scripted(self) -> bool:
        """Whether `npm test` runs them. Otherwise it may be that nothing does."""
        return bool(self.candidate.invocation.script)

    @property
    def cause(self) -> str:
        if self.is_scripted:
            return "its runner is not Vitest, Jest or node:test"
        more = f" and {len(self.tests) - 1} more" * (len(self.tests) > 1)
        return f"neither Vitest, Jest nor node:test runs {min(self.tests)}{more}"


def unclaimed(locking: Locking, imports: Imports, taken: Collection[str]) -> Iterator[Unclaimed]:
    """`taken` are the test files of all the suites that are known, whether or not they can run."""
    layout, folders = locking.layout, packages(locking)
    known = {each.folder for runner in MODULES for each in candidates(runner, locking, imports)}

    def is_source(path: str) -> bool:
        return unlocks(locking.settings.source, layout.folder, path, layout.cautious_patterns)

    def is_unusual_test(path: str) -> bool:
        """Other runners have other habits, such as `spec/cart.js` and `cart.cy.js`."""
        *above, file = relative(path, layout.folder).split("/")
        is_likely = CODE.search(file) and (file.count(".") > 1 or any(map(TEST_FOLDER.fullmatch, above)))
        return bool(is_likely and (path in taken or _DECLARES.search(locking.read(path))))

    def declaring(paths: Iterable[str], folder: str) -> list[str]:
        found = [path for path in paths if not SAMPLES.search(_but_tests(relative(path, folder)))]
        found = [path for path in found if _DECLARES.search(locking.read(path))]
        # The tests that a file declares also run when a suite's file imports it.
        imported = imports.closure(p for p in taken if p in locking.tracked) if found else ()
        return [path for path in found if path not in imported]

    code = owned_tests(locking, folders, lambda path: True)
    for folder, tests in owned_tests(locking, folders, is_unusual_test).items():
        manifest = manifest_in(locking.read_if_tracked(join(folder, "package.json")))
        left = [path for path in tests if path not in taken]
        is_scripted = "test" in table_in(manifest, "scripts") and folder not in known and left == tests
        left = left if is_scripted else declaring(left, folder)
        if further_commands(manifest):
            # An unknown runner may take files of any name, by settings that ohx cannot read.
            left += declaring(set(code[folder]).difference(tests, taken), folder)
        if left := [path for path in left if not is_source(path)]:
            members = tuple(each for each in folders if each != folder and is_below(each, folder))
            candidate = Candidate(folder, Invocation(script="test" * is_scripted))
            yield Unclaimed(candidate, frozenset(left), members)


def _but_tests(path: str) -> str:
    """A package in `__tests__` is a sample, but a file there is a test."""
    return path.replace("__tests__/", "")
