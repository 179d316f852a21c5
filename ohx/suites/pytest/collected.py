"""At locking: tell the files that a plugin runs as tests from the source that a plugin only inspects."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence

from ohx.core.results import Result, Session
from ohx.suites.pytest.observations import Learned
from ohx.suites.pytest.plan import Invocation

_Rerun = Callable[[Sequence[Invocation]], Sequence[Session]]
_PYTHON = (".py", ".pyi")
# A linter sees no difference between these two programs, but only the first runs to its end.
_SOUND, _BROKEN = 'int("1")\n', 'int("x")\n'


def find_inspections(
    session: Session, facts: Learned, imported: Collection[str], test_side: Collection[str], rerun: _Rerun
) -> frozenset[str]:
    """Return the tests that a plugin makes of files with a job of their own, as a linter does.

    `test_side` holds the files that are surely the tests'.
    """
    by_kind: dict[str, list[Result]] = defaultdict(list)
    for result in session.results:
        if result.parent in facts.kinds:
            by_kind[facts.kinds[result.parent]].append(result)
    ordinary = {r.file for r in session.results if r.parent not in facts.kinds and r.id not in facts.doctests}
    found: list[Result] = []
    for results in by_kind.values():
        per_file = Counter(result.file for result in results)
        if ordinary and ordinary <= per_file.keys() and set(per_file.values()) == {1}:
            found += results  # It makes one test of every file that it meets, test modules included.
            continue
        python = [result for result in results if result.file.endswith(_PYTHON)]
        if any(result.file in imported for result in python) or not _runs_its_file(python, rerun):
            found += python
        found += [r for r in results if _is_source_data(r.file, facts, per_file, test_side)]
    return frozenset(result.id for result in found)


def _runs_its_file(tests: Sequence[Result], rerun: _Rerun) -> bool:
    """Whether tests of this kind run their file as a script, by an experiment on the quickest."""
    passed = [test for test in tests if test.outcome == "passed" and test.file.endswith(".py")]
    if not passed:
        return False
    test = min(passed, key=lambda each: each.seconds)
    sessions = rerun(
        [
            Invocation(files=(test.file,), tests=(test.id,), replaced={test.file: text.encode()})
            for text in (_SOUND, _BROKEN)
        ]
    )
    sound, broken = ([result.outcome for result in each.results] for each in sessions)
    return sound == ["passed"] and broken != sound


def _is_source_data(
    path: str, facts: Learned, collected: Collection[str], test_side: Collection[str]
) -> bool:
    """Whether the source reads it for some other test than those of the plugin."""
    return path not in test_side and any(
        reader and reader not in test_side and at_work and at_work not in collected
        for reader, at_work in facts.reads.get(path, ())
    )
