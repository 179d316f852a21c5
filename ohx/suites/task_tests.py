"""A task's acceptance tests or hidden tests, for another runner than pytest: files that a locked suite runs."""

from collections import Counter

from msgspec.structs import replace

from ohx.core import rules
from ohx.core.commands import Command, Ending, EventReader, Place, Reading
from ohx.core.contract import Baseline
from ohx.core.results import Result, Session, TestId
from ohx.core.runs import Request, Selection, Tests
from ohx.core.tasks import TaskTests
from ohx.suites.suite import Ability, Suite

SEPARATOR = " > "
# Stands for the tests whose names are not known, since their files could not be loaded before the work was done.
UNNAMED = "(tests)"


class TaskFilesSuite(Suite):
    """Every test in its files must pass, and each one that was seen at signing must be there."""

    task_rule = rules.ACCEPTANCE_FAILED

    def __init__(
        self, owner: Suite, name: str, tests: TaskTests, *, hidden: bool = False, special_cases: bool = False
    ) -> None:
        self.change, self.name, self.owner, self._tests = owner.change, name, owner, tests
        self.abilities, self.language = owner.abilities & {Ability.SYNTAX}, owner.language
        self.files = dict(tests.contents())
        self.is_hidden, self.allows_special_cases = hidden, special_cases
        required = []
        for function, cases in tests.functions.items():
            file, _, title = function.partition(SEPARATOR)
            labels = [f"[case {number + 1}]" for number in range(cases)] if cases > 1 else [""]
            required += [Result(TestId(file + SEPARATOR, title, each), file, "passed") for each in labels]
        self.baseline = Baseline(results=tuple(required))

    def run_name(self, tests: Tests) -> str:
        return self.name

    def is_test_side(self, path: str) -> bool:
        return path in self.files or self.owner.is_test_side(path)

    def edited_files(self) -> frozenset[str] | None:
        return frozenset()

    def command(self, request: Request, place: Place) -> Command:
        files, selection = {**request.overlay, **self.files}, Selection(files=self._tests.whole)
        command = self.owner.command(replace(request, overlay=files, selection=selection), place)
        return replace(command, reader=_OfTheTask(command.reader, self._tests))


def functions_in(session: Session, first: str) -> dict[str, int]:
    """What a task requires, by a run at signing. `first` is one of its files."""
    found = dict(Counter(result.test.function for result in session.results if not result.is_subtest))
    # A compiler may blame a file of the source, so it is not known which of the task's files did not load.
    is_partial = any(each.outcome == "failed" for each in session.collection)
    return found | ({first + SEPARATOR + UNNAMED: 1} if is_partial else {})


class _OfTheTask(EventReader):
    def __init__(self, reader: EventReader, tests: TaskTests) -> None:
        self._reader, self._tests = reader, tests

    def feed(self, line: bytes) -> bool:
        return self._reader.feed(line)

    def close(self, ending: Ending) -> Reading:
        reading = self._reader.close(ending)
        session = reading.sessions[0]
        ours = [each for each in session.results if each.file in self._tests.whole]
        if session.collection:  # The runner only assumes these, from the baseline.
            ours = [each for each in ours if each.outcome != "unfinished"]
        return replace(reading, sessions=[replace(session, results=tuple(map(self._named, ours)))])

    def _named(self, result: Result) -> Result:
        """A task names a test by its file, whatever its runner puts in front."""
        test = replace(result.test, prefix=result.file + SEPARATOR)
        unnamed = next((each for each in self._tests.functions if each.endswith(SEPARATOR + UNNAMED)), None)
        if unnamed and test.function not in self._tests.functions:
            file = unnamed.partition(SEPARATOR)[0]
            test = TestId(file + SEPARATOR, UNNAMED, f"[{result.test.parent}]", test.subtest)
            return replace(result, test=test, file=file)
        return replace(result, test=test)
