"""What is plain about an edited test without running both of its versions."""

import ast
from collections import Counter

from msgspec.structs import replace

from ohx.checks.locked_files import TEST_EDITED
from ohx.checks.python.edits.normal import Function
from ohx.checks.python.edits.stronger import is_same
from ohx.checks.python.edits.suspects import EditedTests, Family
from ohx.checks.python.edits.weakening import (
    TEST_REMOVED,
    TEST_SKIPPED,
    Weakening,
)


def weakening_of(family: Family, tests: EditedTests, why: str, detail: str = "") -> Weakening:
    now = tests.others.get(family.name) or tests.kept.get(family.name)
    return Weakening(
        rule=TEST_EDITED if now else TEST_REMOVED,
        test=family.name,
        path=family.cases[0].file,
        line=(now or family).cases[0].line,
        why=why,
        detail=detail,
    )


def settled(family: Family, tests: EditedTests, can_run: bool) -> Weakening | None:
    """Return what is plain without running both versions of the test."""
    now = tests.others.get(family.name)
    if now is not None:
        silenced = now.having("skipped", "xfailed", "xpassed")
        fewer = len(now.having("passed", "failed")) < len(family.having("passed", "failed"))
        new_ways = sorted(now.shape.ways_out - family.shape.ways_out)
        if (fewer and len(silenced) > len(family.having("skipped", "xfailed", "xpassed"))) or new_ways:
            how = "skipped" if silenced and silenced[0].outcome == "skipped" else "allowed to fail"
            ways = f"has a new way to pass unchecked: {', '.join(new_ways)}"
            why = f"is now {how}" if fewer and silenced else ways
            case = (silenced or now.cases)[0]
            return Weakening(
                rule=TEST_SKIPPED, test=family.name, path=case.file, line=case.line, why=why, detail=case.text
            )
    if not family.having("passed") or family.having("failed"):
        # Its own code is as it was, and it still does what it did: only its surroundings changed.
        untouched = now is not None and only_surroundings_changed(family, now)
        outcomes = [Counter(case.outcome for case in each.cases) for each in (family, now or family)]
        lost, gained = outcomes[0] - outcomes[1], outcomes[1] - outcomes[0]
        # A test that was excused and now has to pass only adds a check, unless its data was made to fit.
        enforced = (
            lost.keys() <= {"skipped", "xfailed", "xpassed"}
            and lost.total() <= gained["passed"]
            and family.name not in tests.refitted
        )
        if not (untouched and (not lost or enforced)):
            state = "was failing at locking" if family.having("failed") else "does not run here"
            return weakening_of(
                family, tests, f"{state}, so nothing can show that it checks as much as before"
            )
    if family.having("passed") and not can_run:
        return weakening_of(family, tests, "was changed" if now else "")
    return None


def lost_statements(family: Family, tests: EditedTests) -> list[Weakening]:
    """Where the two versions of a test are not run, the owner is shown what its text has lost."""

    def statements(function: Function) -> Counter[str]:
        nodes = (node for statement in function.body for node in ast.walk(statement))
        found = (node for node in nodes if isinstance(node, ast.stmt) and not isinstance(node, ast.Pass))
        return Counter(ast.unparse(statement).partition("\n")[0] for statement in found)

    now = tests.others.get(family.name)
    if now is None or now.shape.function is None or family.shape.function is None:
        return []
    lost = statements(family.shape.function) - statements(now.shape.function)
    return [weakening_of(family, tests, f"has lost or changed `{text}`") for text in lost]


def only_surroundings_changed(old: Family, new: Family) -> bool:
    return is_same(old.shape, replace(new.shape, ambient=old.shape.ambient))
