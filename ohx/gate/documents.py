"""Settle the doubts about an edited notebook, page or table of cases by running it garbled."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from ohx.edits.documents import Document
from ohx.gate.runs import Runs
from ohx.model.losses import Loss
from ohx.model.results import Result
from ohx.runner.plan import Selection


def document_losses(document: Document, runs: Runs | None) -> list[Loss]:
    """Without `runs`, every doubt stands."""
    doubted = _confirmed(document, runs) if runs else (doubt.why for _, doubt in document.doubts)
    kind: Literal["edited", "removed"] = "edited" if document.now else "removed"
    return [
        Loss(kind=kind, test=document.path, path=document.now or document.path, line=1, why=why)
        for why in (*document.lost, *doubted)
    ]


def _confirmed(document: Document, runs: Runs) -> Iterator[str]:
    """A part is prose if the file's tests do just what they did while it is garbled."""
    for locked, run, tests in ((True, runs.locked, document.before), (False, runs.own, document.after)):
        doubts = [(path, doubt) for path, doubt in document.doubts if doubt.locked == locked]
        if not doubts:
            continue
        files = tuple({test.file for test in tests})
        selections = [
            Selection(files=files, varied={path: d.garbled.decode("latin-1")}) for path, d in doubts
        ]
        usual = _outcomes(tests)
        for (_, doubt), garbled in zip(doubts, run(selections).runs, strict=True):
            now = _outcomes(
                [test for test in garbled.results if test.file in files and test.id not in document.apart]
            )
            # A test that fails anyway cannot show that it noticed.
            if usual["failed"] or garbled.interruption or now != usual:
                yield doubt.why


def _outcomes(tests: Sequence[Result]) -> Counter[str]:
    return Counter(test.outcome for test in tests)
