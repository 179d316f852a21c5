"""Answer "do this change's tests prove it?" in one line and a few groups. Nothing is escaped yet."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from ohx.core import rules
from ohx.core.codec import to_plain
from ohx.core.evidence import Evidence
from ohx.core.findings import Gap
from ohx.core.proof import PROVING, Answer, NewTest, Part, Proof, Standing
from ohx.output.wording import count

QUESTION = "Do this change's tests prove it?"
# The gaps of these kinds say again what the summary says.
COVERED_GAPS = frozenset(
    rule.id
    for rule in (
        rules.TEST_NEVER_RUNS,
        rules.TEST_NOT_TRIED,
        rules.TEST_PASSES_ANYWAY,
        rules.FUNCTION_WITHOUT_TEST,
    )
)
_NOUNS: dict[Part, str] = {
    "test": "new test",
    "row": "new row",
    "checks": "extended test",
    "old-test": "old test",
}
# Worst first. Each has its words for one test and for several.
_GROUPS: dict[Standing, tuple[str, str]] = {
    "fails": ("fails with the change", "fail with the change"),
    "never-runs": ("never runs", "never run"),
    "passes-anyway": ("passes without the change too", "pass without the change too"),
    "unknown": ("could not be tried without the change", "could not be tried without the change"),
    "wrong-answer": ("gets a wrong answer without the change", "get a wrong answer without the change"),
    "error": ("meets an error without the change", "meet an error without the change"),
    "missing-name": ("only lacks a new name without the change", "only lack a new name without the change"),
    "passes": ("passes", "pass"),
}
_GOOD = (*PROVING, "missing-name", "passes")


class Line(Struct, frozen=True):
    text: str
    is_good: bool


class Summary(Struct, frozen=True):
    answer: Answer
    headline: str  # it follows `QUESTION`
    lines: tuple[Line, ...]  # worst first


def summary(evidence: Evidence | None, most_names: int = 3) -> Summary | None:
    """Return None if ohx did not ask, or if the change has neither code nor tests."""
    proof = evidence.review.proof if evidence else None
    if proof is None or not (proof.code_changed or proof.tests):
        return None
    lines = sorted(_lines(proof, most_names), key=lambda line: line.is_good)
    answer = answer_of(proof, evidence.gaps if evidence else ())
    return Summary(answer, _headline(proof, answer), tuple(lines))


def as_object(evidence: Evidence) -> dict[str, Any] | None:
    if (proof := evidence.review.proof) is None:
        return None
    answer = answer_of(proof, evidence.gaps)
    return {"answer": answer, "summary": _headline(proof, answer), **to_plain(proof)}


def answer_of(proof: Proof, gaps: Sequence[Gap]) -> Answer:
    """Only the gaps know which lines no test ran in any suite or shard."""
    has_unrun_lines = any(gap.kind == rules.LINES_NOT_EXECUTED.id and not gap.waived for gap in gaps)
    return "partly" if has_unrun_lines and proof.answer in ("yes", "new-code") else proof.answer


def _headline(proof: Proof, answer: Answer) -> str:
    failing = proof.count(*PROVING, "missing-name")
    total = len(proof.tests) + sum(proof.unlisted.values())
    shown = f"{failing:,} of {count(total, 'test')} {'fails' if failing == 1 else 'fail'} without it"
    if not failing:
        shown = "a task's acceptance tests run it"
    match answer:
        case "yes":
            return f"Yes: {shown}."
        case "new-code":
            return f"As new code: {shown}, for lack of a new name."
        case "partly":
            return f"Partly: {shown}, but {_shortfall(proof)}."
        case "unknown":
            return "Unknown: its tests could not be tried without it."
        case "nothing-to-prove":
            return "It changes no Python code."
    if proof.count("fails"):
        return "No: not all of them pass."
    return "No: none of them fails without it." if total else "No: it changes code and adds no test."


def _shortfall(proof: Proof) -> str:
    if idle := proof.count("never-runs"):
        return f"{idle:,} {_GROUPS['never-runs'][idle != 1]}"
    if proof.unproven:
        return f"they prove {len(proof.functions) - len(proof.unproven):,} of {count(len(proof.functions), 'changed definition')}"
    if untried := proof.count("unknown"):
        return f"{untried:,} could not be tried"
    return "no test runs some of its lines"


def _lines(proof: Proof, most: int) -> Iterator[Line]:
    for standing, verbs in _GROUPS.items():
        if tests := [test for test in proof.tests if test.standing == standing]:
            number, parts = proof.count(standing), {test.part for test in tests}
            noun = _NOUNS[tests[0].part] if len(parts) == 1 else "test"
            names = _listed(_names(tests, with_causes=standing not in _GOOD or number == 1), most)
            yield Line(f"{count(number, noun)} {verbs[number != 1]}: {names}", standing in _GOOD)
    if proof.unproven:
        names = _listed([f"{each.name} ({each.path}:{each.line})" for each in proof.unproven], most)
        yield Line(f"No test proves {count(len(proof.unproven), 'changed definition')}: {names}", False)


def _names(tests: Sequence[NewTest], with_causes: bool) -> list[str]:
    """The rows of one table that have one cause are named once."""
    groups: dict[tuple[str, str, str], list[NewTest]] = {}
    for test in tests:
        why = test.why if with_causes else ""
        groups.setdefault((test.path, test.name.partition("[")[0], why), []).append(test)
    names = []
    for (_, function, why), same in groups.items():
        remarks = ", ".join(filter(None, (count(len(same), "row") if len(same) > 1 else "", why)))
        name = same[0].name if len(same) == 1 else function
        names.append(f"{name} ({remarks})" if remarks else name)
    return names


def _listed(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + (f", and {len(names) - most:,} more" if len(names) > most else "")
