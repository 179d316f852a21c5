"""A signal can end a call that waits for the ledger, where the bare call would have gone through."""

from msgspec.structs import replace

from ohx.core.results import Result, Run

_INTERRUPTED = "[Errno 4]"


def was_interrupted(run: Run) -> bool:
    return any(_INTERRUPTED in result.text for result in run.results)


def with_what_stands(first: Run, second: Run) -> Run:
    """The unwatched `second` run excuses nothing of the first but the interrupted tests."""
    excused = {result.parent for result in first.results if _INTERRUPTED in result.text}
    failed: dict[str, Result] = {
        result.id: result
        for result in first.results
        if result.outcome == "failed" and result.parent not in excused
    }
    results = tuple(failed.pop(result.id, result) for result in second.results)
    return replace(
        second,
        results=(*results, *failed.values()),
        signs=tuple(dict.fromkeys((*first.signs, *second.signs))),
        failures=(*(f for f in first.failures if f.test not in excused), *second.failures),
        contradictions=(*first.contradictions, *second.contradictions),
        interruption=second.interruption or (None if _is_excused(first, excused) else first.interruption),
    )


def _is_excused(run: Run, excused: set[str]) -> bool:
    """With `-x`, pytest stops after the interrupted test."""
    return run.interruption is None or run.interruption.test in (None, *excused)
