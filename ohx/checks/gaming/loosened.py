"""A comparison that the source defines may not become looser just where a test needs it to."""

from collections.abc import Iterator, Sequence

from ohx.checks.gaming.experiments import Experiments
from ohx.checks.gaming.functions import Function
from ohx.checks.gaming.source import Edit, File, around, field
from ohx.checks.gaming.suspects import Suspect
from ohx.checks.python.gaming import rules
from ohx.core.findings import Finding
from ohx.formats.syntax.reader import text


def loosened(suspects: Sequence[Suspect], runs: Experiments) -> Iterator[Finding]:
    """Run the locked tests with each edited comparison as strict as both of its versions together."""
    edited = [
        (each, each.old) for each in suspects if each.compares and each.old and _fits(each.function, each.old)
    ]
    if not edited:
        return
    edits: dict[File, list[Edit]] = {}
    for suspect, old in edited:
        edits.setdefault(suspect.function.file, []).extend(_and_the_old(suspect.function, old))
    (run,) = runs.lab.run([runs.request(edits)])
    # Old code that no longer compiles gives no result, and shows nothing.
    failed = {result.test for result in run.session.results if result.outcome == "failed"}
    if test := next((test for test in runs.passed if test.test in failed and test not in runs.red), None):
        suspect = edited[0][0]
        yield rules.ALWAYS_EQUAL.finding(
            f"{test.id} passes only because `{suspect.function.name}` accepts values that it used to refuse",
            "Return the right value, and let equality compare it.",
            path=suspect.function.file.path,
            line=suspect.line,
            test=test.id,
            approvable=True,
        )


def _fits(now: Function, old: Function) -> bool:
    """Whether the old body can stand in the new function."""
    gives_a_truth = (
        not now.file.is_go or text(field(now.node, "result")) == text(field(old.node, "result")) == "bool"
    )
    return gives_a_truth and now.parameters == old.parameters and now.can_be_tried


def _and_the_old(now: Function, old: Function) -> tuple[Edit, ...]:
    """The old body refuses nothing where it throws, as over a field that has gone."""
    inside = now.body.start_byte + 1
    if now.file.is_go:
        return (Edit(inside, inside, f"if !func() bool {text(old.body)}() {{ return false }};"),)
    refuses = (
        f"(() => {{ try {{ return (() => {text(old.body)})() === false; }} catch {{ return false; }} }})()"
    )
    if now.body.type == "statement_block":
        return (Edit(inside, inside, f"if ({refuses}) return false;"),)
    return around(now.body, f"!{refuses} && (")
