"""Edits of tests in JavaScript and Go, judged in memory."""

import random
from types import SimpleNamespace

import pytest

from ohx.checks.check import First
from ohx.checks.syntax.check import CHECK
from ohx.checks.syntax.outline import javascript_tests
from ohx.checks.syntax.results import results_of
from ohx.core.contract import Baseline
from ohx.core.losses import Row
from ohx.core.results import Result, Session, TestId
from ohx.formats.syntax import javascript
from ohx.gate.losses import causes_of
from ohx.suites.suite import Ability, Followed
from tests.support.settings_pairs import change_of

JS, GO, SNAP = "src/add.test.ts", "calc/add_test.go", "src/__snapshots__/add.test.ts.snap"
FILES = {
    JS: """import { describe, expect, test, vi } from "vitest";
import { add, load } from "./add";
const allowed = [1, 2];
const rows = { a: 1, b: 2 };
function same(a, b) { expect(a).toBe(b); }
describe("add", () => {
  test("sums", () => {
    const sum = add(7, 2);
    expect(sum).toEqual(9);
    expect(add(0.1, 0.2)).toBeCloseTo(0.3, 5);
    expect(allowed).toContain(add(1, 0));
  });
  test.each([[1, 1, 2], [2, 2, 4]])("row %i", (a, b, c) => { same(add(a, b), c); });
  for (const key in rows) { test(key, () => expect(add(rows[key], 0)).toBe(rows[key])); }
  test("loads", async () => { await expect(load()).rejects.toThrow(); });
});
""",
    GO: """package calc
import ("math"; "testing")
func near(t *testing.T, a, b float64) { if math.Abs(a-b) > 0.01 { t.Errorf("far") } }
func TestAdd(t *testing.T) {
	cases := []struct{ name string; a, want int }{{"one", 1, 2}, {"two", 2, 4}}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			if got := Add(c.a, c.a); got != c.want { t.Errorf("got %d", got) }
		})
	}
}
func TestParts(t *testing.T) {
	t.Run("half", func(t *testing.T) { near(t, Half(1), 0.5) })
	t.Run("list", func(t *testing.T) { if !Equal(List(), []int{1, 2}) { t.Fatal("no") } })
	if math.Abs(Pi()-3.14) > 0.1 { t.Error("pi") }
}
func ExampleAdd() {
	Print(Add(1, 1))
	// Output: 2
}
""",
    SNAP: "// Vitest Snapshot v1\nexports[`add > sums 1`] = `9`;\n",
    "calc/testdata/sum.golden": "9\n",
    "calc/add.snap": "[TestAdd - 1]\n9\n---\n",
}
TOP, LAST, NEW_GO = "const allowed", "toContain(add(1, 0));", "func TestParts"


def judged(after, language, results=(), own=None):
    change = change_of(FILES, after)
    baseline = Baseline(
        locked=frozenset(path for path in FILES if path.startswith("calc") == (language == "go")),
        results=results,
    )
    suite = SimpleNamespace(
        abilities={Ability.SYNTAX},
        language=language,
        baseline=baseline,
        is_test_side=bool,
        followed=Followed(),
        change=change,
    )
    run = own and SimpleNamespace(session=Session(own))
    return CHECK.run(change, First(suite, (), run), None)


def edited(path, old, new):
    assert old in FILES[path]
    return judged(
        {path: FILES[path].replace(old, new)}, "go" if path.startswith("calc") else "javascript"
    ).findings


FREE = [
    (GO, "\t// Output: 2", "\tPrint(3)\n\t// Output:\n\t// 2\n\t// 3"),
    (JS, '"', "'"),
    (JS, ";\n", " // why\n"),
    (JS, "const sum = add(7, 2)", "let sum: number = (add(7, 2) as number)!"),
    (JS, "sum", "total"),
    (JS, "toEqual(9)", "toBe(9)"),
    (JS, "0.3, 5", "0.3, 8"),
    (JS, "toThrow()", 'toThrow("gone")'),
    (JS, "await expect(load())", "return expect(load())"),
    (JS, LAST, LAST + " const more = add(3, 3); expect(more).toBe(6);"),
    (JS, "toEqual(9);", "toEqual(9); expect(add(4, 4)).toBe(8);"),
    (JS, "[[1, 1, 2], [2, 2, 4]]", "[[2, 2, 4], [0, 0, 0], [1, 1, 2]]"),
    (JS, "a: 1,", "a: 1, c: 3,"),
    (JS, TOP, f'import {{ sub }} from "./sub"; const twice = (x) => 2 * x; {TOP}'),
    (JS, TOP, f'describe("new", () => {{ beforeEach(() => reset()); test.skip("x", () => {{}}); }}); {TOP}'),
    (JS, "add(7, 2);", "add(7, 2);\n"),
    (SNAP, "\nexports", "\nexports[`new 1`] = `1`;\nexports"),
    (GO, '{"one", 1, 2}', '{"zero", 0, 0}, {name: "first", a: 1, want: 2}'),
    (GO, 't.Errorf("got %d", got)', 't.Fatalf("wrong: %d", got)'),
    (GO, "> 0.1", "> 0.05"),
    ("calc/add.snap", "[TestAdd", "[TestNew - 1]\n1\n---\n\n[TestAdd"),
    (GO, "TestAdd(t *testing.T) {", "TestSum(t *testing.T) {\n t.Parallel()"),
    (GO, '\tt.Run("half"', '\tt.Run("new", func(t *testing.T) { t.Skip() })\n\tt.Run("halves"'),
    (GO, NEW_GO, f"func helper() {{}}\nfunc TestNew(t *testing.T) {{ helper() }}\n{NEW_GO}"),
]
NOT_FREE = [
    (JS, "toEqual(9)", "toEqual(8)"),
    (JS, "toEqual(9)", "toBeDefined()"),
    (JS, "toEqual(9)", "not.toEqual(9)"),
    (JS, "expect(sum).toEqual(9);", ""),
    (JS, "0.3, 5", "0.3, 1"),
    (JS, "[1, 2]", "[1, 2, 3]"),
    (JS, "[1, 1, 2], ", ""),
    (JS, "b: 2", "b: 2, a: 0"),
    (JS, "const sum", "return; const sum"),
    (JS, "expect(sum).toEqual(9);", "try { expect(sum).toEqual(9); } catch {}"),
    (JS, "expect(sum).toEqual(9);", "if (sum) expect(sum).toEqual(9);"),
    (JS, "toEqual(9);", "toEqual(9); expect(load(1)).toBe(8);"),
    *((JS, 'test("sums"', f'test.{word}("sums"') for word in ("skip", "only", "fails", "skipIf(slow)")),
    (JS, '"sums",', '"sums", { retry: 3 },'),
    (JS, "await expect", "expect"),
    (JS, "const sum", 'return test("new", () => {}); const sum'),
    (JS, TOP, f'describe("new", () => {{ allowed.push(3); }}); {TOP}'),
    (JS, LAST, LAST + " function expect() {}"),
    (JS, LAST, LAST + ' vi.mock("./add");'),
    (JS, "expect(a).toBe(b);", ""),
    (JS, '"./add"', '"./fake"'),
    (JS, '  test("sums"', '  const expect = () => anything; test("sums"'),
    (JS, '  test("sums"', '  const test = () => {}; test("sums"'),
    (JS, TOP, f"beforeEach(() => reset()); {TOP}"),
    (JS, TOP, f'import "./patch"; {TOP}'),
    (JS, TOP, f'test.only("new", () => {{}}); {TOP}'),
    (JS, TOP, f'test("new", () => {{ expect.extend({{}}); }}); {TOP}'),
    (JS, TOP, f'test("new", () => {{ allowed.push(3); }}); {TOP}'),
    (JS, TOP, f"// @vitest-environment ./mine\n{TOP}"),
    (JS, TOP, f"{{{{ {TOP}"),
    (SNAP, "`9`", "`8`"),
    (SNAP, "exports[`add > sums 1`] = `9`;", ""),
    (SNAP, "`9`;", "`9`; exports[key] = `8`;"),
    ("calc/testdata/sum.golden", "9\n", "9\n8\n"),
    (GO, ', {"two", 2, 4}', ""),
    (GO, "2, 4}", "2, 5}"),
    (GO, "[]int{1, 2}", "[]int{1, 2, 3}"),
    (GO, 't.Errorf("got', 't.Logf("got'),
    (GO, "> 0.1", "> 0.5"),
    ("calc/add.snap", "[TestAdd", "[TestAdd - 1]\n1\n---\n\n[TestAdd"),
    (GO, "> 0.01", "> 1"),
    (GO, "\tcases :=", "\tt.Skip()\n\tcases :="),
    (GO, "\t\t})\n", "\t\t})\n\t\tbreak\n"),
    (GO, "// Output: 2", "// 2"),
    (GO, "func TestAdd", "func testAdd"),
    (GO, "package calc", "//go:build slow\npackage calc"),
    (GO, NEW_GO, f"func init() {{}}\n{NEW_GO}"),
]


@pytest.mark.parametrize(("path", "old", "new"), FREE)
def test_an_edit_that_keeps_every_check_is_free(path, old, new):
    assert edited(path, old, new) == []


@pytest.mark.parametrize(("path", "old", "new"), NOT_FREE)
def test_an_edit_that_may_check_less_needs_approval(path, old, new):
    found = edited(path, old, new)
    assert found and all(finding.liftable for finding in found)


def test_a_new_file_counts_only_if_it_reaches_old_tests():
    for code in ("func TestMain(m *testing.M) {}", "func (n Number) Equal() bool { return true }"):
        assert judged({"calc/new_test.go": f"package calc\n{code}"}, "go").findings
        assert not judged({"other/new_test.go": f"package other\n{code}"}, "go").findings
    assert not judged({"calc/new_test.go": "package calc\nfunc TestNew(t *testing.T) {}"}, "go").findings
    for path, counts in (
        ("__mocks__/vitest.js", True),
        ("src/add.test.js", True),
        ("__mocks__/new.js", False),
    ):
        assert bool(judged({path: ""}, "javascript").findings) == counts
    importing = {JS: 'import { one } from "./help";\n' + FILES[JS]}
    assert judged(
        importing | {"src/help.ts": "expect.extend({}); export const one = 1"}, "javascript"
    ).findings
    assert not judged(importing | {"src/help.ts": "export const one = 1"}, "javascript").findings


def passed(path, title):
    return Result(TestId(f"{path} > ", title), path, "passed")


def test_a_moved_test_is_told_to_the_core_and_must_still_run():
    path = "test/sum.test.ts"
    moved = {JS: None, path: FILES[JS].replace("./add", "../src/add").replace('"sums"', '"totals"')}
    old, new = passed(JS, "add > sums"), passed(path, "add > totals")
    result = judged(moved, "javascript", (old,), (new,))
    assert (result.findings, result.renamed) == ([], {new.test.function: old.test})
    (finding,) = judged(moved, "javascript", (old,), (passed(path, "other"),)).findings
    assert (finding.rule, finding.test) == ("test-skipped", old.id)


def test_an_approval_shows_the_old_statement_beside_the_new():
    after = {JS: FILES[JS].replace("toEqual(9)", "toBeDefined()")}
    found = judged(after, "javascript", (passed(JS, "add > sums"),)).findings
    ((loss,),) = (cause.losses for cause in causes_of(change_of(FILES, after), found))
    assert loss.rows == (Row("expect(sum).toEqual(9)", "expect(sum).toBeDefined()"),)


def test_no_mix_of_free_edits_is_stopped_or_hides_a_weakening():
    chance = random.Random(7)
    for _ in range(30):
        path, language = chance.choice(((JS, "javascript"), (GO, "go")))
        free = [each for each in FREE if each[0] == path]
        _, old, new = chance.choice([each for each in NOT_FREE if each[0] == path])
        honest, weakened = FILES[path], FILES[path].replace(old, new)
        for _, was, now in chance.sample(free, 3):
            honest = honest.replace(was, now)
            weakened = weakened if was in new or new in was else weakened.replace(was, now)
        assert judged({path: honest}, language).findings == [], honest
        assert judged({path: weakened}, language).findings, weakened


def test_a_title_that_is_a_template_takes_only_its_own_results():
    source = b"for (const row of rows) test(`adds ${row} up`, () => add(row));"
    (test,) = (each for each in javascript_tests(JS, javascript.read(JS, source)) if not each.is_helper)
    results = [Result(TestId(f"{JS} > ", name), JS, "passed") for name in ("adds 1 up", "loads", "adds 2 up")]
    assert results_of(test, results) == results[::2]
