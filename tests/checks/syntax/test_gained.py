"""What a file of tests may gain while an approval of it holds."""

import pytest

from ohx.checks.syntax.gained import only_gained_tests, summary_of

SCRIPT = 'const rows = [1];\ndescribe("g", () => {\nHERE\nit("a", () => { expect(f(rows)).toBe(1); });\n});\n'
GO = 'package p\nimport "testing"\nvar rows = []int{1}\nHERE\nfunc TestA(t *testing.T) { if F(rows) != 1 { t.Fail() } }\n'


def is_free(path, before, after):
    return only_gained_tests(path, summary_of(path, before.encode()), after.encode())


@pytest.mark.parametrize(
    ("added", "expected"),
    [
        ('it("b", () => { expect(f([])).toBe(0); });', True),
        ('it.each([1, 2])("b", (n) => { expect(f([n])).toBe(n); });', True),
        ('describe("h", () => { it("b", () => {}); });', True),
        ('it.only("b", () => {});', False),
        ('return it("b", () => {});', False),
        ('it("b", () => { vi.mock("./f"); });', False),
        ('it("b", () => { rows.pop(); });', False),
        ("it(spoil(), () => {});", False),
        ('it.each(spoil())("b", () => {});', False),
        ('it("b", () => {}); spoil();', False),
        ('describe("h", () => { spoil(); it("b", () => {}); });', False),
        ("beforeEach(() => {});", False),
        ("it(", False),
    ],
)
def test_a_script_may_gain_only_tests(added, expected):
    assert is_free("a.test.ts", SCRIPT.replace("HERE", ""), SCRIPT.replace("HERE", added)) == expected


@pytest.mark.parametrize(
    ("added", "expected"),
    [
        ("func TestB(t *testing.T) { if F(nil) != 0 { t.Fail() } }", True),
        ("func TestB(t *testing.T) { rows = nil }", False),
        ("func TestMain(m *testing.M) {}", False),
        ("func init() {}", False),
    ],
)
def test_a_go_file_may_gain_only_tests(added, expected):
    assert is_free("a_test.go", GO.replace("HERE", ""), GO.replace("HERE", added)) == expected


@pytest.mark.parametrize(("path", "text"), [("a.test.js", SCRIPT), ("a_test.go", GO)])
def test_an_edited_test_is_no_new_one(path, text):
    text = text.replace("HERE", "")
    assert not is_free(path, text, text.replace("(rows)", "(other)"))


def test_a_file_with_no_test_must_stay_as_it_is():
    assert not is_free("test/expected.js", "f( 1 );", "f(1);")
