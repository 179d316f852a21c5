"""Which of the old claims the new ones imply."""

import re
from collections import Counter
from typing import Any

from msgspec.structs import replace

from ohx.checks.python.edits.claims import Claim
from ohx.suites.pytest.values import items, number

_MOST_COMPARED = 300
_ROUNDING = 1 + 1e-9  # Two spellings of one tolerance may differ in a float's last digits.
# Each of these says all that those after it say, with the same arguments.
_MOCK_CHECKS = {
    "assert_called": (
        "assert_called_once",
        "assert_called_with",
        "assert_called_once_with",
        "assert_any_call",
    ),
    "assert_called_once": ("assert_called_once_with",),
    "assert_called_with": ("assert_called_once_with",),
    "assert_any_call": ("assert_called_with", "assert_called_once_with"),
}


def unmet(old: list[Claim], new: list[Claim], unsteady: Counter[str]) -> list[Claim]:
    """Return the old claims that no new claim implies. Each new one stands for one old claim of each relation.

    `unsteady` counts, by relation, further old claims whose values differ from run to run.
    """
    missing = _unmet(old, new, unsteady)
    if not missing or not any(claim.parts for claim in (*old, *new)):
        return missing
    # One side may compare whole objects where the other goes through their fields.
    old, new = ([part for claim in side for part in claim.parts or [claim]] for side in (old, new))
    tests = {claim.test for claim in missing}
    still = [*_unmet(old, new, Counter()), *(claim for claim in missing if not claim.test)]
    return still and ([claim for claim in still if claim.test in tests] or missing)


def widened(unsteady: list[Claim], new: list[Claim]) -> list[Claim]:
    """Of the old claims whose values differ from run to run, return those whose tolerance no new check keeps."""
    before, after = _tolerances(unsteady), _tolerances(new)
    lost = []
    for claim, absolute, relative in before:
        keeping = (row for row in after if row[1] <= absolute * _ROUNDING or row[2] <= relative * _ROUNDING)
        if found := next(keeping, None):
            after.remove(found)
        else:
            lost.append(claim)
    return lost


def _tolerances(claims: list[Claim]) -> list[tuple[Claim, float, float]]:
    """Return one claim for each check, tightest first, with its absolute and its relative tolerance."""
    rows = []
    for claim in {claim.site: claim for claim in claims if claim.relation == "near"}.values():
        if (tolerance := number(claim.value(2))) is not None:
            rows.append((claim, tolerance, tolerance / abs(number(claim.value(1)) or 1)))
    return sorted(rows, key=lambda row: row[1])


def _unmet(old: list[Claim], new: list[Claim], unsteady: Counter[str]) -> list[Claim]:
    # The length of a tuple, of what is unpacked, or of a list that the test put together, is on offer but not owed.
    old = [claim for claim in old if claim.relation != "size"]
    new = [
        replace(claim, relation="==", traits=claim.traits | {"+size"}) if claim.relation == "size" else claim
        for claim in new
    ]
    # The same check after the same call proves nothing twice.
    distinct = list({(claim.key, claim.traits, claim.context): claim for claim in old}.values())
    pools: dict[Any, list[Claim]] = {}
    for claim in new:
        pools.setdefault(claim.key, []).append(claim)
    waiting = [
        claim
        for claim in sorted(distinct, key=lambda c: len(c.traits))
        if not _take(claim, pools.get(claim.key, []))
    ]
    left: dict[str, list[Claim]] = {}
    spare = [claim for pool in pools.values() for claim in pool]
    missing, is_spare = [], set(spare).__contains__
    for claim in waiting[:_MOST_COMPARED]:
        if claim.relation not in left:
            taken = (each for each in new if each.relation != claim.relation and not is_spare(each))
            left[claim.relation] = [*spare, *taken][: _MOST_COMPARED * 20]
        candidates = left[claim.relation]
        found = next((other for other in candidates if _implies(other, claim)), None)
        if found is None:
            missing.append(claim)
        elif claim.relation not in ("in", "not in", "matches", "!=", "startswith", "endswith"):
            candidates.remove(found)
    lacking = unsteady - Counter(claim.relation for claim in spare if "+size" not in claim.traits)
    # Every test that made a lost check has lost it, and an approval must name each.
    lost = {(claim.key, claim.traits, claim.context) for claim in (*missing, *waiting[_MOST_COMPARED:])}
    return [claim for claim in old if (claim.key, claim.traits, claim.context) in lost] + [
        Claim(relation, (), frozenset(), "", "", "") for relation in lacking
    ]


def _take(claim: Claim, pool: list[Claim]) -> bool:
    of_a_length = "+len" in claim.traits
    usable = [
        other
        for other in pool
        if _loses_no_more(other, claim) and (of_a_length or "+size" not in other.traits)
    ]
    found = next((other for other in usable if other.context == claim.context), usable[0] if usable else None)
    if found is not None:
        pool.remove(found)
    return found is not None


def _loses_no_more(new: Claim, old: Claim) -> bool:
    # `bool(x) is True` is all that `assert x` said.
    allowed = {trait.lstrip("~") for trait in old.traits} | (
        {"bool"} if old.relation in ("truthy", "falsy") else set()
    )
    allowed |= {"filter"} if old.relation == "in" else set()  # What is in a part is in the whole.
    return all(trait in allowed or trait[0] in "+~" for trait in new.traits)


def _implies(new: Claim, old: Claim) -> bool:
    if "+size" in new.traits and "+len" not in old.traits and old.relation not in ("truthy", "instance"):
        return False
    try:
        return _loses_no_more(new, old) and _follows(new, old)
    except (TypeError, IndexError, KeyError, ValueError, re.error):
        return False


def _follows(new: Claim, old: Claim) -> bool:
    ours, theirs = ([claim.value(i) for i in range(len(claim.values))] for claim in (new, old))
    if new.relation == "==":
        return _pinned(ours[0], old.relation, theirs, old.traits)
    match old.relation, new.relation:
        case ("raises", "raises") | ("instance", "instance"):
            wanted = {items(lineage)[0][1] for lineage in items(theirs[0])}
            return all(wanted & {base[1] for base in items(lineage)} for lineage in items(ours[0]))
        case "near", "near":
            (expected, tolerance), (was_expected, was) = (map(number, side[1:]) for side in (ours, theirs))
            if tolerance is None or was is None or ours[0] != theirs[0]:
                return False
            if expected is None or was_expected is None:
                return bool(ours[1] == theirs[1]) and tolerance <= was * _ROUNDING
            return abs(expected - was_expected) + tolerance <= was * _ROUNDING
        case ("<" | "<=", "<" | "<="):
            (low, high), (was_low, was_high) = ([number(v) for v in side] for side in (ours, theirs))
            if low is None or high is None or was_low is None or was_high is None:
                return ours == theirs and new.relation == "<"
            tighter = (low == was_low and high < was_high) or (high == was_high and low > was_low)
            return tighter or (ours == theirs and new.relation == "<")
        case ("in" | "matches" | "startswith" | "endswith", "in" | "matches" | "startswith" | "endswith"):
            return _says_more_of_a_text(new.relation, ours, old.relation, theirs)
        case "truthy", "<" | "instance" | "!=":
            return (new.relation != "!=" and theirs[0] in ours[1:]) or ours[1:] == [
                ["number", str(theirs[0][1])]
            ]
        case "!=", "instance" | "truthy":
            return bool(theirs[1] == ["constant", "None"] and theirs[0] == ours[-1])
        case "call", "call":
            stronger = ours[0][1] in _MOCK_CHECKS.get(theirs[0][1], ())
            return stronger and (
                ours[1:] == theirs[1:] or ("with" not in theirs[0][1] + "_" and "any" not in theirs[0][1])
            )
    return old.relation == "either" and new.relation != "either"


def _pinned(value: Any, relation: str, theirs: list[Any], traits: frozenset[str]) -> bool:
    """Whether knowing that something equals `value` settles an old claim about it."""

    def is_it(subject: Any) -> bool:
        size = ["number", str(subject[1])] if subject[0] in ("list", "tuple", "set", "dict") else None
        return value in (subject, size) or (subject[0] == "tuple" and value in items(subject))

    match relation:
        case "truthy" | "falsy":
            return is_it(theirs[0]) or (
                "bool" not in traits
                and value == ["constant", str(relation == "truthy")]
                and theirs[0][0] == "constant"
            )
        case "near" | "!=":
            return is_it(theirs[1 if "+reversed" in traits and relation == "!=" else 0])
        case "<" | "<=":
            return value in theirs
        case "in":
            return bool((value == theirs[0] and theirs[1][0] != "str") or value == theirs[1])
        case "not in" | "startswith" | "endswith":
            return is_it(theirs[1])
        case "matches":
            literal = _unescaped(theirs[0][1])
            return value == theirs[1] or (value[0] == "str" and literal is not None and literal in value[1])
        case "instance":
            return is_it(theirs[1]) and theirs[1][0] not in ("number", "object")
    return relation == "either"


def _says_more_of_a_text(relation: str, ours: list[Any], old_relation: str, theirs: list[Any]) -> bool:
    if ours[0] == theirs[0] and old_relation == relation == "in" and items(ours[1]):
        return all(item in items(theirs[1]) for item in items(ours[1]))  # fewer values are allowed
    unknown = ["constant", "None"]  # An exception's message, which the check does not show.
    if (
        ours[0][0] != "str"
        or theirs[0][0] != "str"
        or (unknown not in (ours[1], theirs[1]) and ours[1] != theirs[1])
    ):
        return False
    if (
        relation == old_relation == "matches"
        and theirs[0][1] in ours[0][1]
        and not set("|?*") & set(ours[0][1].replace(theirs[0][1], "").replace(".*", ""))
    ):
        return True
    now = _unescaped(ours[0][1].strip("^$")) if relation == "matches" else ours[0][1]
    # A sentence's full stop, unescaped, matched any character. Linters ask for it to go.
    was = (
        _unescaped(re.sub(r"(?<=[^\\.])\.$", "", theirs[0][1])) if old_relation == "matches" else theirs[0][1]
    )
    return (
        now is not None
        and was is not None
        and was in now
        and (old_relation in ("in", "matches") or relation == old_relation)
    )


def _unescaped(pattern: str) -> str | None:
    """Return the text that a pattern spells, if it is no more than that. Untrusted patterns are never run here."""
    return (
        None
        if re.search(r"\\\w|(?<!\\)[\[\](){}|?*+^$]", pattern)
        else re.sub(r"\\(.)", r"\1", pattern, flags=re.S)
    )
