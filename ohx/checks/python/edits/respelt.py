"""Compare checks by the wrong values that they reject, whichever library or helper spells them."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from ohx.checks.python.edits.claims import Claim
from ohx.suites.pytest.probe.operands import RESULT
from ohx.suites.pytest.probe.strictness import GRADES

_MOST_LITERALS = 40
_Grade = Annotated[int, Meta(ge=-1100 * GRADES, le=1020 * GRADES)]


class Operand(Struct, frozen=True):
    """A part of a check's statement, and the wrong values for it that the check rejects."""

    index: int
    parent: int | None
    text: str
    origin: str  # a digest of how the test computed it
    value: str = ""  # a digest; empty if it could not be varied
    rejected: frozenset[str] = frozenset()
    limits: dict[
        str, _Grade
    ] = {}  # for each number in it and each direction, the least error that is rejected
    whole: bool = False  # every part of it was varied


class Measured(Struct, frozen=True):
    """One execution of a statement that may be a check."""

    test: str
    site: str
    end: int  # its last line
    guarded: bool = False
    spelling: tuple[str, ...] = ()  # the function that it calls, and the switches that it sets
    operands: tuple[Operand, ...] = ()

    def made(self, claim: Claim) -> bool:
        (path, first), (claimed, line) = (site.rpartition(":")[::2] for site in (self.site, claim.site))
        is_there = first.isdecimal() and line.isdecimal() and int(first[:9]) <= int(line[:9]) <= self.end
        return is_there and (self.test, path) == (claim.test, claimed)


def measured_in(test: str, facts: Iterable[list[Any]]) -> Iterator[Measured]:
    for fact in facts:
        match fact:
            case [site, _, "measured", traits, dict() as fields]:
                try:
                    found = fields | {"test": test, "site": site, "guarded": traits == "guarded"}
                    yield msgspec.convert(found, Measured)
                except msgspec.ValidationError:
                    continue


def is_opaque(claim: Claim) -> bool:
    """Whether the claim leaves out how strict its check is, as for a library's assertion."""
    if claim.relation in ("truthy", "falsy"):
        return claim.value(0)[0] in ("constant", "object")
    return claim.relation == "call"


def new_literals(pairs: Iterable[tuple[ast.AST | None, ast.AST | None]]) -> tuple[int | float | str, ...]:
    """Return the numbers and texts that files of tests spell more often than before. Each is tried as a wrong value."""
    counts: dict[int | float | str, int] = defaultdict(int)
    for pair in pairs:
        for module, step in zip(pair, (-1, 1), strict=True):
            for node in ast.walk(module) if module else ():
                if isinstance(node, ast.Constant) and _can_be_sent(node.value):
                    counts[vars(node)["value"]] += step
    return tuple(value for value, count in counts.items() if count > 0)[:_MOST_LITERALS]


def _can_be_sent(value: object) -> bool:
    if isinstance(value, str):
        return len(value) < 200 and value.isprintable()
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e18


class Strictness:
    """Sets the checks of the locked tests against those of the change's."""

    def __init__(self, old: Sequence[Measured], new: Sequence[Measured]) -> None:
        self._origins = {operand.origin for check in new for operand in check.operands}
        self._old: dict[str, list[Measured]] = defaultdict(list)
        for check in old:
            self._old[check.test].append(check)
        self._new: dict[tuple[str, str], list[tuple[Measured, Operand]]] = defaultdict(list)
        for check in new:
            for operand in check.operands:
                if operand.value:
                    self._new[operand.origin, operand.value].append((check, operand))

    def keeps(self, claim: Claim) -> bool:
        """Whether the new checks reject all that the claim's check rejected, each time that it ran."""
        checks = self._making(claim)
        return bool(checks) and all(self._covers(check, None) for check in checks)

    def now_accepted(self, claim: Claim) -> str | None:
        """Describe a wrong value that the claim's check rejected, and that the new checks accept."""
        for check in (check for check in self._making(claim) if not self._covers(check, None)):
            for operand in check.operands:
                if (now := self._together(check, operand)) and (wrong := _only_rejected_by(operand, now)):
                    return wrong
        return None

    def now_unchecked(self, claim: Claim) -> str | None:
        """Name a result of the source that the claim's check was given, and no new check is."""
        for check in self._making(claim):
            for operand in check.operands:
                is_lost = operand.origin.startswith(RESULT) and operand.origin not in self._origins
                if (
                    is_lost
                    and operand.rejected
                    and operand.parent is not None
                    and not self._covers(check, None)
                ):
                    return operand.text
        return None

    def _making(self, claim: Claim) -> list[Measured]:
        return [check for check in self._old[claim.test] if check.made(claim)]

    def _covers(self, check: Measured, parent: int | None) -> bool:
        """Each operand must be checked as strictly as it was, either itself or in all that it is computed from."""
        parts = [o for o in check.operands if o.parent == parent and (parent is None or o.index > parent)]
        return bool(parts) and all(self._is_kept(check, o) or self._covers(check, o.index) for o in parts)

    def _is_kept(self, check: Measured, operand: Operand) -> bool:
        now = self._together(check, operand)
        if now is None or not (operand.whole and operand.rejected) or _only_rejected_by(operand, now):
            return False
        # A switch may turn off a comparison that no wrong value tries, so it has to show that it tightens.
        switched = any(
            other.spelling[:1] == check.spelling[:1] and other.spelling != check.spelling
            for other, _ in self._new[operand.origin, operand.value]
        )
        return not switched or _only_rejected_by(now, operand) is not None

    def _together(self, check: Measured, operand: Operand) -> Operand | None:
        """Return what all the new checks of the same operand reject between them."""
        found = self._new.get((operand.origin, operand.value), ())
        others = [each for other, each in found if check.guarded or not other.guarded]
        if not others:
            return None
        limits: dict[str, int] = {}
        for other in others:
            limits |= {way: min(grade, limits.get(way, grade)) for way, grade in other.limits.items()}
        rejected = frozenset(label for other in others for label in other.rejected)
        return replace(operand, rejected=rejected, limits=limits)


def _only_rejected_by(strict: Operand, other: Operand) -> str | None:
    for way, grade in strict.limits.items():
        # Two spellings of one tolerance may fall on either side of a grade.
        if way not in other.limits or other.limits[way] > grade + 1:
            return f"`{strict.text}{way[:-2]}` off by {way[-1:]}{2 ** (grade / GRADES):.3g}"
    if lost := sorted(strict.rejected - other.rejected):
        place, _, label = lost[0].partition("\t")
        return f"a wrong `{strict.text}{place}` ({label})"
    return None
