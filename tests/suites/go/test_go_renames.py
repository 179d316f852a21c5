"""Which renames the locked Go tests follow. One test runs `go`."""

import pytest

from ohx.suites.go.files import Module
from ohx.suites.go.renames.find import find
from ohx.suites.go.renames.rewrite import rewritten
from tests.support.go import needs_go

SOURCE = """package cart

type Cart struct{ count int }

func New() *Cart { return &Cart{} }

func (c *Cart) Add(count int) int { c.count += count; return Total(c.count) }

func (c *Cart) Errorf(text string) {}

func Total(count int) int { return count * 10 }
"""
TEST = """package cart_test

import (
	"fmt"
	"os"
	"testing"

	"m/cart"
)

func TestTotal(t *testing.T) {
	want, _ := os.ReadFile("testdata/dozen")
	basket := cart.New()
	if got := fmt.Sprint(basket.Add(12)); got != string(want) {
		t.Errorf("Total gave %s", got)
	}
}

func ExampleTotal() {
	fmt.Println(cart.Total(1))
	// Output: 10
}
"""
BASE = {
    "go.mod": "module m\n\ngo 1.20\n",
    "cart/cart.go": SOURCE,
    "cart/cart_test.go": TEST,
    "cart/testdata/dozen": "120",
}


def spelt(text, names):
    for old, new in names.items():
        text = text.replace(old, new)
    return text


class Edited:
    """As much of a change as the search reads."""

    def __init__(self, after):
        self.base_files, self.files, self.candidate = BASE, after, self
        self.paths = [path for path in BASE | after if BASE.get(path) != after.get(path)]
        self.before, self.after = (lambda p, side=side: side[p].encode() for side in (BASE, after))


def followed(names):
    after = {spelt(path, names): spelt(text, names) for path, text in BASE.items()}
    packages = find(Edited(after), Module(""), lambda path: path.endswith("_test.go"))
    return rewritten("cart/cart_test.go", TEST.encode(), packages).decode()


@pytest.mark.parametrize(
    ("in_the_change", "in_the_test"),
    [
        ({"Total": "Sum"}, {"ExampleTotal": "ExampleSum", "cart.Total": "cart.Sum"}),
        ({"Add": "Put", "New": "Make", "Cart": "Trolley"}, {"Add": "Put", "New": "Make"}),
        ({"module m": "module m/v2"}, {"m/cart": "m/v2/cart"}),
        ({"cart": "trolley"}, {"cart": "trolley"}),
        ({"cart": "basket"}, {"cart_test": "basket_test", '"m/cart"': 'cart "m/basket"'}),
    ],
)
def test_locked_go_tests_follow_a_rename(in_the_change, in_the_test):
    assert followed(in_the_change) == spelt(TEST, in_the_test)


@pytest.mark.parametrize(
    "names",
    [
        {"Errorf": "Logf"},
        {"Total": "Sum", "count * 10": "120"},
        {"cart": "trolley", "count * 10": "120"},
        {"Total": "Sum", "func New": "func Total(int) int { return 0 }\nfunc New"},
        {"cart/": "_cart/"},
    ],
    ids=["a method of testing", "edited", "moved and edited", "the old name stays", "moved out of sight"],
)
def test_what_is_more_than_a_rename_is_not_followed_in_go(names):
    assert followed(names) == TEST


@needs_go
def test_ordinary_go_work_is_free_and_a_moved_test_still_guards(make_locked):
    project = make_locked(BASE)
    names = {
        "m/cart": "m/internal/trolley",
        "cart/": "internal/trolley/",
        "cart": "trolley",
        "Total": "Sum",
        "Add": "Put",
    }
    project.write(dict.fromkeys(BASE))
    project.write({spelt(path, names): spelt(text, names) for path, text in BASE.items()})
    project.write(
        {
            "check/check.go": 'package check\nimport "testing"\nfunc True(t *testing.T, ok bool) { if !ok { t.Fail() } }',
            "tax/tax.go": "package tax\nconst Rate = 7",
            "tax/tax_test.go": """
                package tax
                import ("m/check"; "testing")
                func TestRate(t *testing.T) { check.True(t, Rate == 7) }
                """,
            "internal/trolley/testdata/more": "1",
        }
    )
    verdict = project.verify()
    assert (verdict.verdict, verdict.data["tests"]["passed"]) == ("READY", 2), verdict

    # The retry must find the failed test on the base, under its old name.
    breaks = 'package trolley\nimport "os"\nfunc init() { os.Rename("testdata/dozen", "testdata/gone") }'
    verdict = project.write({"internal/trolley/new.go": breaks}).verify()
    assert verdict.finding("test-failed")["test"] == "internal/trolley::TestTotal", verdict
    assert "baseline-outdated" not in verdict.rules
