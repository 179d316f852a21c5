"""Settle the doubts about an edited notebook, page or table of cases by running it garbled."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ohx.checks.locked_files import TEST_EDITED
from ohx.checks.python.edits.documents import Document
from ohx.checks.python.edits.weakening import TEST_REMOVED, Weakening
from ohx.core.results import Result
from ohx.core.runs import Side, Tests
from ohx.suites.pytest.experiments import Experiment, Experiments
from ohx.suites.pytest.plan import Invocation


def document_weakenings(document: Document, experiments: Experiments | None) -> list[Weakening]:
    """Without `experiments`, every doubt stands."""
    if document.now is None:
        return [Weakening(rule=TEST_REMOVED, test=document.path, path=document.path, line=1)]
    if experiments:
        doubted = [*_confirmed(document, experiments), *_untripped(document, experiments)]
    else:
        doubted = [doubt.why for _, doubt in document.doubts] + [wire.why for *_, wire in document.tripwires]
    return [
        Weakening(rule=TEST_EDITED, test=document.path, path=document.now, line=1, why=why)
        for why in (*document.lost, *doubted)
    ]


def _confirmed(document: Document, experiments: Experiments) -> Iterator[str]:
    """A part is prose if the file's tests do just what they did while it is garbled."""
    for whose, tests in ((Tests.LOCKED, document.before), (Tests.OWN, document.after)):
        doubts = [(path, doubt) for path, doubt in document.doubts if doubt.locked == (whose is Tests.LOCKED)]
        usual = _outcomes(tests)
        garbled = _outcomes_with(
            [(path, doubt.garbled) for path, doubt in doubts], document, whose, experiments
        )
        for (_, doubt), now in zip(doubts, garbled, strict=True):
            # A test that fails anyway cannot show that it noticed.
            if usual["failed"] or now is None or now != usual:
                yield doubt.why


def _untripped(document: Document, experiments: Experiments) -> list[str]:
    """New code is at fault if a failure after it goes unnoticed, which the locked version notices."""
    wires, usual = document.tripwires, _outcomes(document.after)["failed"]
    now = _outcomes_with(
        [(path, wire.candidate) for _, path, wire in wires], document, Tests.OWN, experiments
    )
    quiet = [entry for entry, seen in zip(wires, now, strict=True) if seen is None or seen["failed"] <= usual]
    was = _outcomes_with(
        [(path, wire.locked) for path, _, wire in quiet], document, Tests.LOCKED, experiments
    )
    return [wire.why for (_, _, wire), seen in zip(quiet, was, strict=True) if seen is None or seen["failed"]]


def _outcomes_with(
    versions: Sequence[tuple[str, bytes]], document: Document, whose: Tests, experiments: Experiments
) -> list[Counter[str] | None]:
    """Run the document's tests with each version of a file. None stands for a session that was cut short."""
    if not versions:
        return []
    files = tuple({test.file for test in (document.before if whose is Tests.LOCKED else document.after)})
    invocations = [Invocation(files=files, replaced={path: content}) for path, content in versions]
    (probed,) = experiments.side_by_side([Experiment(Side.CHANGE, whose, invocations)])
    outcomes: list[Counter[str] | None] = []
    for session in probed.sessions:
        tests = [test for test in session.results if test.file in files and test.id not in document.apart]
        outcomes.append(None if session.interruption else _outcomes(tests))
    return outcomes


def _outcomes(tests: Sequence[Result]) -> Counter[str]:
    return Counter(test.outcome for test in tests)
