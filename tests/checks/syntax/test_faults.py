"""Edited tests that syntax cannot clear meet planted faults: the limits in memory, and real runs."""

import shutil
from types import SimpleNamespace

import pytest

from ohx.checks.syntax.edits import Edits
from ohx.checks.syntax.faults.compare import doubt
from ohx.checks.syntax.faults.untried import untried
from ohx.checks.syntax.faults.uses import Uses
from ohx.core.contract import Baseline
from ohx.core.runs import Tests as Side
from tests.support.go import needs_go
from tests.support.settings_pairs import change_of

TEST = "fee.test.js"
HEAD = 'import assert from "node:assert/strict"; import test from "node:test"; import { fee, RATE } from "./fee.js";\n'
FILES = {
    "package.json": '{"type": "module", "scripts": {"test": "node --test"}}',
    "fee.js": "export const RATE = 9;\nexport function fee(count) { return count * RATE; }\n",
    TEST: HEAD
    + 'test("two", () => { assert.equal(fee(2), 18); });\ntest("three", () => { assert.equal(fee(3), 27); });\n',
}
TABLE = (
    HEAD
    + "for (const [n, due] of [[2, 18], [3, 27]]) test(`of ${n}`, () => { assert.equal(fee(n), due); });\n"
)


class ReachedTheLab(Exception):
    pass


def compared(after, before=FILES):
    change = change_of(before, after, locked=[TEST])
    suite = SimpleNamespace(
        name="node",
        change=change,
        language="javascript",
        baseline=Baseline(locked=frozenset([TEST])),
        is_test_side=lambda path: path == TEST,
        locked_text=change.before,
    )
    return suite, Edits(change, [TEST], "javascript")


def why(after, *, runs=True):
    def run(requests):
        raise ReachedTheLab

    suite, edits = compared(after)
    running = [test for test in edits.new_tests if runs and not test.is_helper]
    return doubt(suite, edits.outcomes, running, SimpleNamespace(run=run))


def with_helper(body):
    test = FILES[TEST].replace("assert.equal(fee(2), 18)", "same(fee(2), 18)")
    helper = f'import assert from "node:assert/strict"; export function same(a, b) {{ {body} }}'
    return {TEST: f'import {{ same }} from "./same.js";\n{test}', "same.js": helper}


@pytest.mark.parametrize("after", [{TEST: TABLE}, with_helper("assert.equal(a, b);")])
def test_a_refactor_is_tried_if_it_runs_in_the_own_suite(after):
    with pytest.raises(ReachedTheLab):
        why(after)
    assert why(after, runs=False) == ""


@pytest.mark.parametrize(
    ("after", "reason"),
    [
        (with_helper("if (!process.env.FAST) assert.equal(a, b);"), "newly have `process.env.FAST`"),
        ({TEST: FILES[TEST].replace("18", "2 * RATE, 18")}, "newly uses the source's `RATE`"),
        ({TEST: FILES[TEST].replace("18", "fee(1) * 2")}, "no longer hold the value 18"),
    ],
)
def test_what_no_fault_could_show_needs_approval(after, reason):
    assert reason in why(after)


@pytest.mark.parametrize(
    ("body", "is_kept"),
    [
        ("fee(log); assert.equal(log.length, 0);", True),
        ("fee(log);", False),
        ("assert.equal(log.length, 0); fee(log);", False),
        ("const log = [].slice(); fee(log); assert.equal(log.length, 0);", False),
    ],
)
def test_a_check_that_no_fault_fails_must_stand_as_it_was(body, is_kept):
    locked = HEAD + 'test("quiet", () => { const log = []; fee(log); assert.equal(log.length, 0); });'
    edited = HEAD + f'let log; test.beforeEach(() => {{ log = []; }}); test("quiet", () => {{ {body} }});'
    suite, edits = compared({TEST: edited}, FILES | {TEST: locked})
    uses = Uses(suite, Side.LOCKED), Uses(suite, Side.OWN)
    assert (untried({each.old: each.new for each in edits.outcomes}, uses, (), ()) is None) == is_kept


@pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")
def test_a_table_with_a_rename_is_free_and_a_looser_table_is_not(make_project):
    project = make_project(FILES)
    project.lock()
    project.replace("fee.js", "fee", "price")
    free = project.replace(
        TEST, FILES[TEST], TABLE.replace("fee(", "price(").replace("fee,", "price,")
    ).verify()
    assert free.verdict == "READY"
    assert "fee -> price" in free.finding("names-followed")["message"]

    loose = project.replace(TEST, "equal(price(n), due)", "ok(price(n) >= due)").verify()
    assert loose.verdict == "BLOCKED"
    assert "in the call price(2), the result is 19" in loose.finding("test-removed")["remedy"]


@needs_go
def test_a_go_helper_is_free_unless_it_checks_less(make_project):
    check = "if Fee(2) != 18 { t.Error(0) }"
    project = make_project(
        {
            "go.mod": "module shop\n\ngo 1.16\n",
            "fee.go": "package shop\n\nfunc Fee(count int) int { return count * 9 }\n",
            "fee_test.go": f'package shop\n\nimport "testing"\n\nfunc TestFee(t *testing.T) {{ {check} }}\n',
        }
    )
    project.lock()
    helper = "costs(t, 2, 18) }\n\nfunc costs(t *testing.T, n, due int) { if Fee(n) != due { t.Error(0) }"
    assert project.replace("fee_test.go", check, helper).verify().verdict == "READY"
    loose = project.replace("fee_test.go", "!= due", "< due").verify()
    assert "result 1 is 19" in loose.finding("test-edited")["remedy"]
