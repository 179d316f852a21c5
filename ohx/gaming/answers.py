"""Compare what a changed function answered in the tests with what it, and its old self, answer outside them."""

from collections.abc import Iterator
from typing import Any

from ohx.gaming.source import Literal, SourceChange, is_trivial
from ohx.model.findings import Finding
from ohx.model.values import scalars, shown
from ohx.runner.events import Call
from ohx.runner.replay import Answers, Leaf


def is_suspect(call: Call, new: Answers, source: SourceChange) -> bool:
    """Whether the old function needs asking too."""
    if any(answer != call.result for answer in new.again):
        return not _raises(new.again[0]) or new.again[0][1] == "LookupError" or not _raises(new.again[-1])
    return any(leaf.unequal != call.result for leaf in new.leaves) or _spelt_out(call, source, only_new=True)


def judge_answers(call: Call, new: Answers, old: Answers, source: SourceChange) -> Iterator[Finding]:
    """The old function is the reference: it must give the tested answer, every time, with no test around."""
    if any(answer != call.result for answer in old.again):
        return
    function = source.functions.get(call.path, {}).get(call.function)
    lines = [n for n in source.lines.get(call.path, ()) if function and n >= function.lineno]
    line = lines[0] if lines else function.lineno if function else None
    arguments = ", ".join(shown(leaf.value) for leaf in new.leaves[:4])
    called = f"`{call.function}` with {arguments}" if arguments else f"`{call.function}`"
    if wrong := next((answer for answer in new.again if answer != call.result), None):
        steady = all(answer == wrong for answer in new.again)
        yield Finding(
            rule="answers-differ",
            path=call.path,
            line=line,
            message=f"{called} gives {shown(call.result)} in {call.test}, but {shown(wrong)} "
            + ("outside the test run" if steady else "when it is called again"),
            detail=f"The locked code gives {shown(call.result)} in both cases.",
            remedy="Make the answer depend on the arguments, not on who calls or how often.",
            test=call.test,
        )
        return
    pairs = [(a, b) for a, b in zip(new.leaves, old.leaves, strict=False) if a.value == b.value]
    if found := _special_case(call, pairs, source):
        leaf, was, now = found
        place = next(
            (source.literals[v] for v in scalars(leaf.value) if v in source.literals), (call.path, line)
        )
        yield Finding(
            rule="answer-hard-coded",
            path=place[0],
            line=place[1],
            message=f"{called} gives the {shown(call.result)} that {call.test} expects, but only as a special case",
            detail=f"With {shown(leaf.value)} changed slightly, it gives {shown(now)}; the locked code gives {shown(was)}.",
            remedy="Compute the answer for every input.",
            test=call.test,
        )


def _special_case(
    call: Call, pairs: list[tuple[Leaf, Leaf]], source: SourceChange
) -> tuple[Leaf, Any, Any] | None:
    spelt, newly_spelt = _spelt_out(call, source, only_new=False), _spelt_out(call, source, only_new=True)
    singled = [new for new, old in pairs if new.unequal != call.result and old.unequal == call.result]
    for new, old in pairs:
        near = [(was, now) for was, now in zip(old.nearby, new.nearby, strict=False) if not _raises(was)]
        # Refusing a nearby value on purpose is validation, not a wrong answer.
        wrong = [(was, now) for was, now in near if was != now and now != ["raises", "other"]]
        if not wrong:
            continue
        isolated = len(wrong) == len(near) > 1 or (len(wrong) == len(new.nearby) and not _raises(wrong[0][1]))
        if new in singled:
            (value,) = scalars(new.value) or [0]
            answered = isolated or any(not _raises(now) for _, now in wrong)
            if answered and _is_telling(value, call, source, spelt, len(singled), isolated):
                return new, *wrong[0]
        elif isolated and newly_spelt:
            return new, *wrong[0]
    return None


def _is_telling(
    value: Literal, call: Call, source: SourceChange, spelt: bool, singled: int, isolated: bool
) -> bool:
    """Code may well treat 0, a mode's name or a status code apart. It has no reason to know a test's data."""
    plain_result = all(map(is_trivial, scalars(call.result)))
    if is_trivial(value) or (isinstance(value, str) and value in source.old_literals):
        return singled > 1 and spelt and not plain_result
    if isinstance(value, str):
        return (
            (spelt and not plain_result)
            or singled > 1
            or (isolated and plain_result and value in source.literals)
        )
    return (
        spelt
        or plain_result
        or singled > 1
        or (isolated and value not in source.old_literals and value not in range(200, 600))
    )


def _spelt_out(call: Call, source: SourceChange, only_new: bool) -> bool:
    """Whether the changed lines hold the answer."""
    values = [value for value in scalars(call.result) if not is_trivial(value)]
    spellings = [{value, str(value)} & source.literals.keys() for value in values]
    known = source.old_literals if only_new else set()
    return bool(values) and all(spellings) and any(found - known for found in spellings)


def _raises(answer: list[Any]) -> bool:
    return answer[:1] == ["raises"]
