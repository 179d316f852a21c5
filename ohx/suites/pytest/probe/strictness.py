"""Measure how strict a check is: which wrong values of one operand it rejects, and from which distance on."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import json
import os
import re
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from .asleep import watch_for_sleep
from .values import Describer
from .wrong_values import MOST_PLACES, is_graded, is_too_long, is_understood, moved, places, wrong_values

# A distance is 2 ** (grade / GRADES), so neighbouring grades differ by less than two parts in ten thousand.
GRADES = 4096
_FINEST, _COARSEST = -1074 * GRADES, 1000 * GRADES
# A copy has none of the other threads, so a check that waits for one would wait for ever.
_SECONDS_ASLEEP, _HANGS_AFTER = 0.5, 60
_MOST_OFFERED, _DEEPEST_OFFER = 1000, 3
_OUTSIDE = ("os.", "socket.", "subprocess.", "shutil.", "sqlite3.", "open")
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC | os.O_APPEND
_fork, _pipe, _waitpid, _open = getattr(os, "fork", None), os.pipe, os.waitpid, open


class Isolation:
    """Keeps a copy of the process from acting on the world, and notices when a check looks at it."""

    def __init__(self, keep: int) -> None:
        self.looked = False
        nowhere = os.open(os.devnull, os.O_RDWR)
        for descriptor in {*map(int, os.listdir("/dev/fd"))} - {keep, nowhere}:
            os.dup2(nowhere, descriptor)
        sys.addaudithook(self._audit)
        # A test's `time.sleep(delay)` is repeated too, with ever longer delays.
        time.sleep = self._noticing(lambda _: None)
        for name in ("stat", "lstat", "getenv", "access"):  # These raise no audit event.
            setattr(os, name, self._noticing(getattr(os, name)))

    def _noticing(self, function: Any) -> Any:
        def noticed(*arguments: Any, **options: Any) -> Any:
            self.looked = True
            return function(*arguments, **options)

        return noticed

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event.startswith(_OUTSIDE):
            self.looked = True
            # Wording a failure may need an import.
            if event not in ("open", "os.listdir") or (event == "open" and arguments[2] & _WRITING):
                raise PermissionError(event)


def in_a_copy(work: Callable[[Isolation], Iterator[Any]]) -> list[Any]:
    """Return what `work` yields in a copy of this process, up to any crash."""
    if _fork is None:
        return []
    reading, writing = _pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        child = _fork()
    if child == 0:
        try:
            sys.settrace(None)
            signal.signal(signal.SIGPROF, signal.SIG_DFL)
            signal.setitimer(signal.ITIMER_PROF, _HANGS_AFTER)
            watch_for_sleep(_SECONDS_ASLEEP, _HANGS_AFTER, lambda: os._exit(0))
            with _open(writing, "w", buffering=1) as pipe:
                for row in work(Isolation(writing)):
                    pipe.write(json.dumps(row) + "\n")
        finally:
            os._exit(0)
    os.close(writing)
    with _open(reading) as pipe:
        rows = [json.loads(line) for line in pipe if line.endswith("\n")]
    with contextlib.suppress(ChildProcessError):
        _waitpid(child, 0)
    return rows


def strictness(
    value: Any, accepts: Callable[[Any], bool], literals: list[Any], describe: Describer
) -> dict[str, Any]:
    """Try wrong values in each place of `value`."""
    found = list(itertools.islice(places(value, "", lambda whole: whole), MOST_PLACES + 1))
    whole = len(found) <= MOST_PLACES
    rejected, limits, hint = [], {}, 0
    for place, part, rebuild in found:

        def rejects(make: Callable[[], Any], rebuild: Any = rebuild) -> bool:
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    wrong = rebuild(make())
            except Exception:
                return False
            return not accepts(wrong)

        here = [f"{place}\t{label}" for label, make in wrong_values(part, literals) if rejects(make)]
        rejected += here
        whole &= not here or (is_understood(part) and not is_too_long(part))
        for sign in (1, -1) if is_graded(part) else ():
            limit = _least_rejected(lambda far: rejects(lambda: moved(part, sign * far)), hint)  # noqa: B023
            if limit is not None:
                limits[f"{place} {'+' if sign > 0 else '-'}"] = hint = limit
    # Only scalars and the names of classes are spelt, since the text of an object may hold its address.
    seen = [[place, describe(part) if is_graded(part) else describe(part, 5)] for place, part, _ in found]
    digest = hashlib.sha256(ascii(seen).encode()).hexdigest()[:16]
    return {"value": digest, "rejected": rejected, "limits": limits, "whole": whole}


def choices(value: Any, offered: list[Any], accepts: Callable[[Any], bool], describe: Describer) -> list[str]:
    """If a check accepts several of the values that it names, as `in` does, return a digest of each."""
    alike = (each for each in _members(offered, 0) if type(each) is type(value))
    accepted = [each for each in itertools.islice(alike, _MOST_OFFERED) if accepts(each)]
    if is_graded(value):
        # The ends of a range are no choices, and the limits tell of them.
        accepted = [value if accepts(value + (each - value) / 2) else each for each in accepted]
    digests = {hashlib.sha256(ascii(describe(each)).encode()).hexdigest()[:16] for each in accepted}
    return sorted(digests) if len(digests) > 1 else []


def _members(values: Any, depth: int) -> Iterator[Any]:
    for value in values:
        yield value
        if isinstance(value, str) and "|" in value:  # It may be a regular expression.
            yield from re.split(r"\(\?:|[|()^$]", value)
        elif isinstance(value, (list, tuple, set, frozenset, dict)) and depth < _DEEPEST_OFFER:
            yield from _members(value, depth + 1)


def _least_rejected(rejects: Callable[[float], bool], hint: int) -> int | None:
    """Find the grade of the least distance that is rejected. Neighbours often share it, so `hint` comes first."""

    def at(grade: int) -> bool:
        return rejects(2.0 ** (grade / GRADES))

    if at(hint) and not at(hint - 1):
        return hint
    # Too large a distance overflows a date or a narrow number.
    high = next((g for g in (0, 4 * GRADES, 17 * GRADES, 30 * GRADES, 60 * GRADES, _COARSEST) if at(g)), None)
    if high is None:
        return None
    low = _FINEST
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if at(middle) else (middle, high)
    return high
