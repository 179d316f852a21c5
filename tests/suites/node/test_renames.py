"""Locked JavaScript follows the source's renames, in memory."""

from types import SimpleNamespace

import pytest

from ohx.core.contract import Baseline
from ohx.suites.node.renames.follow import follow
from tests.support.settings_pairs import change_of

SOURCE, TEST = "src/cart.js", "src/cart.test.js"
TAX = "export function tax(n) { return n / 5; }\n"
CART = "export class Cart { equal(n) { return tax(n); } }\n"
LOCKED = """import { tax, Cart } from "./cart.js";
test("tax", () => { const cart = new Cart(); assert.equal(cart.equal(5), tax(5)); assert.ok({ tax: "tax" }); });
"""


def followed(after, locked=LOCKED):
    change = change_of({SOURCE: TAX + CART, TEST: locked}, after, locked=[TEST])
    suite = SimpleNamespace(
        change=change,
        language="javascript",
        baseline=Baseline(locked=frozenset([TEST])),
        is_test_side=lambda path: ".test." in path,
    )
    return follow(suite).files.get(TEST, locked.encode()).decode()


def test_a_function_is_followed_and_keys_and_texts_are_not():
    edited = LOCKED.replace("{ tax,", "{ vat,").replace("tax(", "vat(")
    assert followed({SOURCE: (TAX + CART).replace("tax", "vat"), TEST: edited}) == edited


def test_a_method_is_followed_and_a_matcher_of_that_name_is_not():
    source, weakened = TAX + CART.replace("equal", "ok"), LOCKED.replace(".equal(", ".ok(")
    assert followed({SOURCE: source, TEST: weakened}) == LOCKED.replace("cart.equal", "cart.ok")


@pytest.mark.parametrize(("old", "new"), [("./cart.js", "./shop/basket.js"), ("@/cart", "@/shop/basket")])
def test_a_moved_file_is_followed(old, new):
    locked, edited = (LOCKED.replace("./cart.js", each) for each in (old, new))
    assert followed({SOURCE: None, "src/shop/basket.js": TAX + CART, TEST: edited}, locked) == edited


def test_a_function_that_moves_gets_its_own_import():
    after = {SOURCE: 'import { tax } from "./tax.js";\n' + CART, "src/tax.js": TAX, TEST: ""}
    assert followed(after).startswith('import {tax} from "./tax.js"; import {Cart} from "./cart.js";\n')


@pytest.mark.parametrize(
    "after",
    [
        {SOURCE: (TAX + CART).replace("tax", "vat")},
        {
            SOURCE: None,
            "src/a.js": TAX + CART,
            "src/b.js": TAX + CART,
            TEST: LOCKED.replace("cart.js", "a.js"),
        },
        {
            SOURCE: TAX.replace("tax", "vat") + (TAX + CART).replace("tax", "shipped"),
            TEST: LOCKED.replace("tax", "vat"),
        },
    ],
    ids=["the test was left alone", "two copies of a file", "the callers use another copy"],
)
def test_what_is_not_followed(after):
    assert followed(after) == LOCKED
