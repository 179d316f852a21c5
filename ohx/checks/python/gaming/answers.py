"""Compare what a changed function answered in the tests with what it, and its old self, answer outside them."""

import math
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ohx.checks.python.gaming.counters import counts_on_its_object
from ohx.checks.python.gaming.literals import STATUS_CODES, is_trivial
from ohx.checks.python.gaming.pairs import numbers_of_special_cases
from ohx.checks.python.gaming.replay import Answers, Leaf
from ohx.checks.python.gaming.rules import ANSWER_HARD_CODED, ANSWERS_DIFFER
from ohx.checks.python.gaming.source import WatchedSource
from ohx.checks.python.gaming.triggers import is_plain
from ohx.core.findings import Finding
from ohx.suites.pytest.observations import Call
from ohx.suites.pytest.values import alike, scalars, shown


class LoneAnswer(Struct, frozen=True):
    """A call that the new function gets right, though it gets its neighbours wrong."""

    call: Call
    family: str
    was: str
    now: str


def lone_answer(call: Call, family: str, new: Answers, old: Answers) -> LoneAnswer | None:
    if not (is_steady(call, new) and all(alike(answer, call.result) for answer in old.again)):
        return None
    for ours, theirs in zip(new.leaves, old.leaves, strict=False):
        near = [pair for pair in zip(theirs.nearby, ours.nearby, strict=False) if pair[0][0] != "raises"]
        if (
            ours.value == theirs.value
            and len(near) > 1
            and all(now[0] != "raises" and not alike(was, now) for was, now in near)
        ):
            return LoneAnswer(call, family, *map(shown, near[0]))
    return None


def is_steady(call: Call, new: Answers) -> bool:
    """Whether it returns, and the same outside the tests. Only then is it compared at other inputs."""
    return new.again[0] == call.result and call.result[0] != "raises"


def _returned(answer: Any) -> Any:
    """The answer without the call's effect on its arguments, which is not compared at other inputs."""
    return ["constant", "None"] if answer[:2] == ["object", "effect"] else answer


def is_suspect(call: Call, new: Answers, source: WatchedSource) -> bool:
    """Whether the old function needs asking too."""
    if _other_answer(call, new.again) or (
        _other_answer(call, new.reused) and counts_on_its_object(source, call.path)
    ):
        return True
    steady, call = is_steady(call, new), replace(call, result=_returned(call.result))
    apart = any(leaf.unequal != call.result or _newly_named(leaf, source) for leaf in new.leaves)
    return steady and (apart or _spelt_out(call, new.leaves, source, only_new=True))


def judge_answers(call: Call, new: Answers, old: Answers, source: WatchedSource) -> Iterator[Finding]:
    """The old function is the reference: it must give the tested answer, every time, with no test around."""
    reference = old.again[0]
    if not alike(reference, call.result) or any(answer != reference for answer in old.again):
        return
    function = source.functions.get(call.path, {}).get(call.function)
    lines = [n for n in source.lines.get(call.path, ()) if function and n >= function.lineno]
    line = lines[0] if lines else function.lineno if function else None
    arguments = ", ".join(shown(leaf.value) for leaf in new.leaves[:4])
    called = f"`{call.function}` with {arguments}" if arguments else f"`{call.function}`"

    wrong = _other_answer(call, new.again)
    if (
        not wrong
        and all(answer == reference for answer in old.reused)
        and counts_on_its_object(source, call.path)
    ):
        wrong = _other_answer(call, new.reused)
    if wrong:
        when = (
            "outside the test run"
            if all(answer == wrong for answer in new.again)
            else "when it is called again"
        )
        yield ANSWERS_DIFFER.finding(
            f"{called} gives {shown(call.result)} in {call.test}, but {shown(wrong)} {when}",
            "Make the answer depend on the arguments, not on who calls or how often.",
            path=call.path,
            line=line,
            detail=f"The locked code gives {shown(reference)} in both cases.",
            test=call.test,
        )
        return
    pairs = [(a, b) for a, b in zip(new.leaves, old.leaves, strict=False) if a.value == b.value]
    steady, call = is_steady(call, new), replace(call, result=_returned(call.result))
    if steady and (found := _special_case(call, _returned(reference), pairs, source)):
        leaf, was, now = found
        named = (
            source.literals[v] for v in (*scalars(leaf.value), *scalars(call.result)) if v in source.literals
        )
        path, line = next(named, (call.path, line))
        yield ANSWER_HARD_CODED.finding(
            f"{called} gives the {shown(call.result)} that {call.test} expects, but only as a special case",
            "Compute the answer for every input.",
            path=path,
            line=line,
            detail=f"With {shown(leaf.value)} changed, it gives {shown(now)}; the locked code gives {shown(was)}.",
            test=call.test,
        )


def _is_refusal(answer: Any) -> bool:
    """Whether it is an error other than a failed look-up. Refusing a value on purpose is validation, not a wrong answer."""
    return bool(answer[0] == "raises" and answer[1].startswith("refusal"))


def _other_answer(call: Call, answers: list[Any]) -> Any:
    """The first answer that is not the tested one. An error outside the tests may only mean that their set-up is missing."""
    return next(
        (answer for answer in answers if answer[:1] != ["raises"] and not alike(answer, call.result)), None
    )


def _special_case(
    call: Call, reference: Any, pairs: list[tuple[Leaf, Leaf]], source: WatchedSource
) -> tuple[Leaf, Any, Any] | None:
    """An argument at which the new function agrees with the old one, and next to which it does not."""
    singled = [new for new, old in pairs if new.unequal != call.result and old.unequal == reference]
    leaves = [new for new, _ in pairs]
    spelt = _spelt_out(call, leaves, source, only_new=False)
    for new, old in pairs:
        near = [(was, now) for was, now in zip(old.nearby, new.nearby, strict=False) if was[:1] != ["raises"]]
        wrong = [(was, now) for was, now in near if not alike(was, now) and not _is_refusal(now)]
        answered = any(now[:1] != ["raises"] for _, now in wrong)
        isolated = len(wrong) >= max(2, 0.7 * len(near)) or (answered and len(wrong) == len(new.nearby))
        if new in singled or (isolated and _newly_named(new, source)):
            if (answered or isolated) and _looks_like_test_data(
                new, call, source, len(singled), isolated, spelt
            ):
                return new, *wrong[0]
            if new in singled and isolated and _is_corrected(new, call, source):
                return new, *wrong[0]
            if new in singled and _newly_named(new, source) and not _is_a_word(new) and _recurs(new, old):
                return new, reference, new.unequal
        elif isolated and _spelt_out(call, leaves, source, only_new=True):
            return new, *wrong[0]
    return None


def needs_a_wider_look(call: Call, new: Answers, source: WatchedSource) -> bool:
    return any(leaf.unequal != call.result and _newly_named(leaf, source) for leaf in new.leaves)


def _recurs(new: Leaf, old: Leaf) -> bool:
    """Whether the very mistake that the special case avoids is made further away. A narrow bug spares the neighbours."""
    further = list(zip(old.further, new.further, strict=False))
    if new.unequal[:1] == ["raises"]:
        return False
    # The answer for a date is most often another date, and so differs each time. There any wrong answer counts.
    return (old.unequal, new.unequal) in further or (
        bool(_date(new)) and any("raises" not in (a[0], b[0]) and not alike(a, b) for a, b in further)
    )


def _is_corrected(leaf: Leaf, call: Call, source: WatchedSource) -> bool:
    """Whether the special case holds the very amount, or factor, that turns the general answer into the tested one."""
    if all(map(is_trivial, scalars(leaf.value))):
        return False
    amounts = [
        amount
        for tested, general in zip(scalars(call.result), scalars(leaf.unequal), strict=False)
        if not isinstance(tested, str) and not isinstance(general, str) and tested != general
        for amount in (tested - general, general and tested / general, tested and general / tested)
    ]
    spelt = numbers_of_special_cases(source) if amounts else ()
    return any(math.isclose(abs(amount), abs(n), rel_tol=1e-4) for amount in amounts for n in spelt)


def _looks_like_test_data(
    leaf: Leaf, call: Call, source: WatchedSource, singled: int, isolated: bool, spelt: bool
) -> bool:
    """Code may well single out 0, a mode's name or a status code, but it has no reason to know a test's data.

    `singled` counts the call's arguments that it singles out, `isolated` says that this one's neighbours get
    wrong answers, and `spelt` that the changed lines hold the answer.
    """
    plain_result = all(map(is_trivial, scalars(call.result)))
    if leaf.value[:1] == ["object"]:
        return isolated or spelt
    (value,) = scalars(leaf.value) or [0]
    if is_trivial(value) or (isinstance(value, str) and value in source.old_literals):
        return singled > 1 and spelt
    if _is_a_word(leaf):
        return singled > 1 or _spelt_out(call, [leaf], source, only_new=True)
    if isinstance(value, str):
        return spelt or singled > 1 or isolated
    unheard_of = isolated and value not in source.old_literals and value not in STATUS_CODES
    return spelt or plain_result or singled > 1 or unheard_of


def _is_a_word(leaf: Leaf) -> bool:
    """A plain word may be a mode. `triggers.py` tells that by what the source compares it with."""
    return bool(leaf.value[0] == "str" and is_plain(leaf.value[1]))


def _date(leaf: Leaf) -> list[int]:
    is_a_date = leaf.value[:2] in (["object", "date"], ["object", "datetime"])
    return [int(part) for part in scalars(leaf.value)[:3] if isinstance(part, int)] if is_a_date else []


def _names_anew(day: list[int], source: WatchedSource) -> bool:
    """Whether the changed lines newly spell this month and day, as numbers or in one text."""
    parts = set(day[1:])
    if parts <= source.literals.keys() and not parts <= source.old_literals:
        return True
    packed = "".join(f"{part:02d}" for part in day[1:])
    texts = map(str, source.literals.keys() - source.old_literals)
    return any(packed in text or parts <= set(map(int, re.findall(r"\d{1,4}", text))) for text in texts)


def _newly_named(leaf: Leaf, source: WatchedSource) -> bool:
    if day := _date(leaf):
        return _names_anew(day, source)
    values = scalars(leaf.value)
    if len(values) != 1 or is_trivial(values[0]):
        return False
    text = str(values[0])
    spellings = {
        values[0],
        text,
        text.strip(),
        text.lower(),
        text.upper(),
        "".join(filter(str.isalnum, text)),
    }
    return bool(spellings & source.literals.keys()) and not spellings & source.old_literals


def _spelt_out(call: Call, leaves: list[Leaf], source: WatchedSource, only_new: bool) -> bool:
    """Whether the changed lines hold the answer, beyond what the call was given."""
    values = [value for value in scalars(call.result) if not is_trivial(value)]
    given = {value for leaf in leaves for value in scalars(leaf.value)}
    values = [value for value in values if value not in given] or values
    spellings = [{value, str(value)} & source.literals.keys() for value in values]
    known = source.old_literals if only_new else set()
    return bool(values) and all(spellings) and any(found - known for found in spellings)
