"""What the runs of a verification attempted that the baseline did not."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec.structs import replace

from ohx.core.findings import Finding
from ohx.core.ledger import Attempt, Footprint, Ledger

MOST = 200
_VERBS = {"read": "read", "write": "change", "connect": "connect to", "exec": "start"}


def new_attempts(ledgers: Iterable[tuple[str, Ledger]], usual: Collection[str]) -> tuple[Attempt, ...]:
    """The gravest first. No sensitive one is left out, since each is a finding."""
    found: dict[str, Attempt] = {}
    for run, ledger in ledgers:
        for attempt in ledger.attempts:
            if attempt.key not in usual:
                found.setdefault(attempt.key, replace(attempt, run=run))
    ordered = sorted(found.values(), key=lambda a: (not a.sensitive, a.outcome != "denied"))
    return (*ordered[:MOST], *(attempt for attempt in ordered[MOST:] if attempt.sensitive))


def attempt_findings(attempts: Sequence[Attempt]) -> Iterator[Finding]:
    for attempt in (attempt for attempt in attempts if attempt.sensitive):
        yield Finding(
            rule="forbidden-attempt",
            message=f"The run tried to {_VERBS[attempt.kind]} {attempt.target} ({attempt.sensitive})",
            detail=f"That was {attempt.outcome}, and is event {attempt.event} of the run `{attempt.run}`.",
            remedy="Remove the code that reaches for it.",
            # A tool that works with SSH may have an honest reason to look for a key.
            approvable=attempt.sensitive == "a key",
        )


def footprint_of(ledgers: Iterable[Ledger]) -> Footprint | None:
    """None unless every run's is known."""
    whole = Footprint()
    for ledger in ledgers:
        if ledger.footprint is None:
            return None
        whole |= ledger.footprint
    return whole
