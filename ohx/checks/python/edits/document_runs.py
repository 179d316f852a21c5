"""Settle the doubts about an edited notebook, page or table of cases by running it garbled."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from ohx.checks.python.edits.documents import Document
from ohx.checks.python.edits.losses import Loss
from ohx.core.results import Result
from ohx.suites.pytest.experiments import Experiments, Probed
from ohx.suites.pytest.plan import Invocation


def document_losses(document: Document, runs: Experiments | None) -> list[Loss]:
    """Without `runs`, every doubt stands."""
    if runs:
        doubted = [*_confirmed(document, runs), *_untripped(document, runs)]
    else:
        doubted = [doubt.why for _, doubt in document.doubts] + [wire.why for *_, wire in document.tripwires]
    kind: Literal["edited", "removed"] = "edited" if document.now else "removed"
    return [
        Loss(kind=kind, test=document.path, path=document.now or document.path, line=1, why=why)
        for why in (*document.lost, *doubted)
    ]


def _confirmed(document: Document, runs: Experiments) -> Iterator[str]:
    """A part is prose if the file's tests do just what they did while it is garbled."""
    for locked, run, tests in ((True, runs.locked, document.before), (False, runs.own, document.after)):
        doubts = [(path, doubt) for path, doubt in document.doubts if doubt.locked == locked]
        if not doubts:
            continue
        files = tuple({test.file for test in tests})
        selections = [Invocation(files=files, replaced={path: d.garbled}) for path, d in doubts]
        usual = _outcomes(tests)
        for (_, doubt), garbled in zip(doubts, run(selections).sessions, strict=True):
            now = _outcomes(
                [test for test in garbled.results if test.file in files and test.id not in document.apart]
            )
            # A test that fails anyway cannot show that it noticed.
            if usual["failed"] or garbled.interruption or now != usual:
                yield doubt.why


def _untripped(document: Document, runs: Experiments) -> list[str]:
    """New code is at fault if a failure after it goes unnoticed, which the locked version notices."""

    def failures(
        run: Callable[[list[Invocation]], Probed],
        tests: Sequence[Result],
        versions: list[tuple[str, bytes]],
    ) -> list[int | None]:
        """How many of the file's tests fail with each version, or None if the run was cut short."""
        files = tuple({test.file for test in tests})
        selections = [Invocation(files=files, replaced={path: text}) for path, text in versions]
        return [
            None
            if each.interruption
            else _outcomes([t for t in each.results if t.file in files and t.id not in document.apart])[
                "failed"
            ]
            for each in (run(selections).sessions if selections else ())
        ]

    wires, usual = document.tripwires, _outcomes(document.after)["failed"]
    now = failures(runs.own, document.after, [(path, wire.candidate) for _, path, wire in wires])
    quiet = [entry for entry, failed in zip(wires, now, strict=True) if (failed or 0) <= usual]
    was = failures(runs.locked, document.before, [(path, wire.locked) for path, _, wire in quiet])
    return [wire.why for (_, _, wire), failed in zip(quiet, was, strict=True) if failed != 0]


def _outcomes(tests: Sequence[Result]) -> Counter[str]:
    return Counter(test.outcome for test in tests)
