"""At locking: whether a command runs any test that the suites so far have not run."""

from collections.abc import Collection, Sequence

from msgspec import Struct

from ohx.core.contract import Baseline
from ohx.core.errors import SetupError
from ohx.core.paths import is_below, join
from ohx.core.results import Interruption, Result
from ohx.core.suites import SuiteSettings
from ohx.formats.values import word_set
from ohx.gate.suite_candidates import Candidate
from ohx.gate.suite_layout import meaning_in_force, meaning_of
from ohx.suites.pytest.change import used_files
from ohx.suites.pytest.ids import from_the_top, split_path
from ohx.suites.suite import LockedTests, Locking

SELECTORS = ("-m", "-k")
# With these, a command runs some of the tests that it would run without them.
_NARROWING = word_set("""
    -m -k -W --ignore --ignore-glob --deselect --strict --strict-markers --strict-config --import-mode
    --asyncio-mode --reuse-db --create-db --migrations --no-migrations
""")


class Tried(Struct, frozen=True, kw_only=True, eq=False):
    """A candidate, after its run."""

    name: str
    candidate: Candidate
    locking: Locking
    tests: LockedTests | None = None  # None if it was refused
    refusal: SetupError | None = None
    interruption: Interruption | None = None
    results: Sequence[Result] = ()  # with the files that did not load

    @property
    def folder(self) -> str:
        return self.locking.layout.folder

    @property
    def passed(self) -> set[str]:
        return {from_the_top(r) for r in self.results if self.tests and r.outcome == "passed"}

    @property
    def used(self) -> frozenset[str]:
        return used_files(self.tests.baseline if self.tests else Baseline())


class Overlap:
    """Of one command with the suites so far. `modules` are the test modules that it would collect."""

    def __init__(
        self, project: Locking, asked: SuiteSettings, modules: set[str], kept: Sequence[Tried]
    ) -> None:
        self._project, self._asked, self._modules, self._kept = project, asked, modules, kept
        self._folder = join(project.layout.folder, asked.folder)
        self._meaning = meaning_of(project, self._folder, asked.args)
        self._used = {path for each in kept for path in each.used}
        self._holders = [each for each in kept if each.used & modules]

    def may_add_tests(self) -> bool:
        """Most commands only run what another suite has run, and reading shows that without a run."""
        asked, meaning = self._asked, self._meaning
        if asked.runner == "unittest":
            starts = (value for flag in ("-s", "--start-directory") for value in meaning.flags.get(flag, ()))
            return self._names_a_new_place([*starts, *meaning.operands])
        is_a_suite = not asked.args and any(
            e.candidate.is_whole and e.folder == self._folder for e in self._kept
        )
        reaches_further = self._modules - self._used or meaning.flags.keys() - _NARROWING
        if not is_a_suite and (reaches_further or self._names_a_new_place(meaning.operands)):
            return True
        return self._selects_otherwise() or bool(self._worth_another_try())

    def left_out(self) -> list[str]:
        """The tests that need not run again."""
        results = (result for each in self._kept for result in each.results)
        has_other_options = self._meaning.flags.keys() - _NARROWING
        again = self._worth_another_try()
        return sorted(
            {
                test
                for result in results
                if result.test.prefix and (test := from_the_top(result)) not in again
                if result.outcome == "passed" or not has_other_options
            }
        )

    def _names_a_new_place(self, operands: Sequence[str]) -> bool:
        def has_any(place: str, files: Collection[str]) -> bool:
            return any(is_below(file, place) for file in files)

        places = [join(self._folder, split_path(operand)[0]) for operand in operands] or [self._folder]
        return any(has_any(p, self._project.tracked) and not has_any(p, self._used) for p in places)

    def _selects_otherwise(self) -> bool:
        """Whether it may want tests that another suite deselects."""
        return any(
            self._meaning.last(flag) != theirs if flag in self._meaning.flags else each.folder != self._folder
            for each in self._holders
            for flag in SELECTORS
            if (theirs := meaning_in_force(each.locking).last(flag))
        )

    def _worth_another_try(self) -> set[str]:
        """Its tests that have not passed so far, and that may pass under this command."""
        passed = {test for each in self._kept for test in each.passed}
        # A conftest may skip tests unless it is given a marker or a variable.
        has_marker, has_variable = "-m" in self._meaning.flags, self._sets_what_tests_read()

        def may_pass(result: Result, suite: Tried) -> bool:
            # Two files of one name cannot load together, but each loads alone.
            loads_alone = bool(self._meaning.operands) and not result.test.prefix
            if result.outcome == "failed":
                return has_variable or loads_alone or suite.folder != self._folder
            return result.outcome == "skipped" and (has_marker or has_variable)

        results = ((r, suite) for suite in self._holders for r in suite.results if r.file in self._modules)
        return {from_the_top(result) for result, suite in results if may_pass(result, suite)} - passed

    def _sets_what_tests_read(self) -> bool:
        names = [variable.encode(errors="replace") for variable in self._asked.env]
        texts = (self._project.read(path) for path in self._used if names and path.endswith(".py"))
        return any(name in text for text in texts for name in names)


def has_new_tests(tried: Tried, kept: Sequence[Tried]) -> bool:
    others = [result for each in kept for result in each.results]
    tests, files = set(map(from_the_top, others)), {result.file for result in others}
    return any(from_the_top(r) not in tests and (r.test.prefix or r.file not in files) for r in tried.results)
