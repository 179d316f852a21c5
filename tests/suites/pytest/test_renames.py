"""Which renames the locked tests follow, and how they are rewritten. Nothing runs here."""

import pytest

from ohx.suites.pytest.observations import Call
from ohx.suites.pytest.source import SourceChange
from tests.support.settings_pairs import change_of

PRICES, TEST = "shop/prices.py", "tests/test_prices.py"
TOTAL = "def total(price, count):\n    return price * count\n"
TAX = "def tax(amount):\n    if amount < 0:\n        raise ValueError\n    return round(amount / 5)\n"
CART = "class Cart:\n    def size(self):\n        return len(self.items)\n"
SOURCE = f"import time\nRATE = 19\n{TOTAL}{TAX}{CART}"
MOVED = {PRICES: None, "shop/pricing.py": SOURCE}
RENAMED = {PRICES: SOURCE.replace("total", "cost")}
SPLIT = {PRICES: SOURCE.replace(TAX, "").replace("import time\n", ""), "shop/taxes.py": "import time\n" + TAX}
PACKAGE = {PRICES: None, "shop/__init__.py": None, "shop/cart.py": None}


def followed(source, test, theirs, before=None):
    change = change_of({PRICES: SOURCE, TEST: test} | (before or {}), source | {TEST: theirs})
    return change.before(TEST).decode()


@pytest.mark.parametrize(
    ("source", "test", "expected"),
    [
        (MOVED, "from shop.prices import total  # why", "from shop.pricing import total  # why"),
        (MOVED, "import shop.prices as p\np.total()", "import shop.pricing as p\np.total()"),
        (MOVED, "import shop.prices\nshop.prices.total()", "import shop.pricing\nshop.pricing.total()"),
        (MOVED, "from shop import prices\nprices.total()", "from shop import pricing\npricing.total()"),
        (MOVED, "from shop import prices\npricing = 1", "from shop import pricing as prices\npricing = 1"),
        (MOVED, "patch('shop.prices.time.sleep')", 'patch("shop.pricing.time.sleep")'),
        (MOVED, "M = 'shop.prices'\npatch(f'{M}.tax')", "M = \"shop.pricing\"\npatch(f'{M}.tax')"),
        (MOVED, "override_settings(A=['shop.prices.tax'])", 'override_settings(A=["shop.pricing.tax"])'),
        (
            MOVED,
            "@parametrize('a, b', [('shop.prices', 'shop.prices')])\ndef f(a, b): assert import_module(a) == b",
            "@parametrize('a, b', [(\"shop.pricing\", 'shop.prices')])\ndef f(a, b): assert import_module(a) == b",
        ),
        (RENAMED, "from shop.prices import total\ntotal()", "from shop.prices import cost\ncost()"),
        (RENAMED, "from shop.prices import *\ntotal()", "from shop.prices import *\ncost()"),
        (RENAMED, "from shop.prices import total\ntotal()", "from shop.prices import cost as total\ntotal()"),
        (
            RENAMED,
            "from shop import prices\npatch.object(prices, 'total')\nassert other.total == 'total'",
            "from shop import prices\npatch.object(prices, \"cost\")\nassert other.total == 'total'",
        ),
        (
            RENAMED,
            '"""\n>>> from shop.prices import total\n>>> total(1, 2)\ntotal\n"""',
            '"""\n>>> from shop.prices import cost\n>>> cost(1, 2)\ntotal\n"""',
        ),
        (
            SPLIT,
            "from shop.prices import (\n    tax,\n    total,\n)\nx",
            "from shop.taxes import tax; from shop.prices import total\n\n\n\nx",
        ),
        (
            SPLIT,
            "from shop import prices\nprices.tax(prices.RATE)\npatch('shop.prices.time')",
            'from shop import prices; import shop.taxes\nshop.taxes.tax(prices.RATE)\npatch("shop.taxes.time")',
        ),
        ({PRICES: None, "shop/cart.py": SOURCE}, "from shop.prices import tax", "from shop.cart import tax"),
        (
            PACKAGE | {"store/__init__.py": "", "store/prices.py": SOURCE, "store/cart.py": ""},
            "import shop\nfrom shop import cart\nshop.prices.tax()",
            "import store\nfrom store import cart\nstore.prices.tax()",
        ),
        (
            {PRICES: SOURCE.replace("RATE", "VAT")},
            "from shop.prices import RATE",
            "from shop.prices import VAT",
        ),
        ({PRICES: SOURCE.replace("size", "length")}, "cart.size()\nfile.size", "cart.length()\nfile.size"),
        (
            {PRICES: SOURCE.replace("count", "n")},
            "total(1, count=2)\nf(count=2)",
            "total(1, n=2)\nf(count=2)",
        ),
    ],
)
def test_a_test_follows(source, test, expected):
    assert followed(source, test, expected) == expected


def test_a_name_is_followed_through_the_package_that_offers_it():
    for line in ("from .prices import total\n", "from .prices import *\n"):
        source = RENAMED | {"shop/__init__.py": line.replace("total", "cost")}
        test, theirs = "from shop import total", "from shop import cost"
        assert followed(source, test, theirs, {"shop/__init__.py": line}) == theirs


def test_an_expected_value_never_follows():
    test = "name = 'shop.prices'\nassert f() == 'shop.prices.tax' != name\npatch(name)"
    assert followed(MOVED, test, test.replace("prices", "pricing")) == test


@pytest.mark.parametrize(
    ("before", "source"),
    [
        pytest.param({}, {PRICES: SOURCE + TOTAL.replace("total", "cost")}, id="the old name stays"),
        pytest.param(
            {PRICES: SOURCE + TOTAL.replace("total", "cost")},
            {PRICES: SOURCE.replace("total", "cost")},
            id="the new name was there",
        ),
        pytest.param(
            {},
            {PRICES: SOURCE.replace(TOTAL, ""), "tests/stub.py": TOTAL.replace("total", "cost")},
            id="a stub",
        ),
        pytest.param(
            {"shop/cart.py": "from shop.prices import total\n"},
            {
                PRICES: SOURCE.replace("total", "cost") + "def charge(): return 0\n",
                "shop/cart.py": "from shop.prices import charge\n",
            },
            id="a copy that the source does not use",
        ),
    ],
)
def test_a_test_is_not_led_to_other_code(before, source):
    test = "from shop.prices import total\nassert total(2, 3) == 6"
    assert followed(source, test, test.replace("total", "cost"), before) == test


def test_a_module_is_not_followed_to_a_copy_while_its_users_take_another():
    user, test, theirs = (f"from shop.{name} import total" for name in ("prices", "prices", "pricing"))
    other = {"shop/fast.py": "def total(a, b): return 0\n", "shop/cart.py": "from shop.fast import total"}
    assert followed(MOVED | other, test, theirs, {"shop/cart.py": user}) != theirs
    assert followed(MOVED | {"shop/cart.py": theirs}, test, theirs, {"shop/cart.py": user}) == theirs


def test_a_member_that_another_class_still_has_is_not_followed():
    source, other = {PRICES: SOURCE.replace("size", "length")}, {"shop/cart.py": CART.replace("Cart", "Box")}
    assert followed(source, "box.size()", "box.length()", other) == "box.size()"


def test_moved_code_is_old_and_a_line_slipped_into_it_is_new():
    cheat = SPLIT["shop/taxes.py"].replace("    return", "    if amount == 7: return 1\n    return")
    source = {PRICES: None, "shop/pricing.py": SPLIT[PRICES].replace("total", "cost"), "shop/taxes.py": cheat}
    lines = SourceChange(change_of({PRICES: SOURCE}, source)).lines
    assert lines == {"shop/pricing.py": (), "shop/taxes.py": (1, 5)}


def test_a_test_that_was_not_updated_counts_as_edited():
    change = change_of({PRICES: SOURCE, TEST: "import shop.prices"}, MOVED)
    assert TEST in change.paths and change.before(TEST) != change.after(TEST)


def test_a_member_is_not_followed_to_one_that_another_class_had():
    box = "class Box:\n    def length(self): return 1\n"
    source = {PRICES: SOURCE.replace("size", "length"), "shop/cart.py": box}
    before = {"shop/cart.py": box + "    def size(self): return 2\n"}
    assert followed(source, "box.size()", "box.length()", before) == "box.size()"


@pytest.mark.parametrize(
    ("setup", "is_on_the_path"),
    [("setup(package_dir={'': 'src'})", True), ("setup(packages=['shop'])", False)],
)
def test_src_joins_the_import_path_only_if_an_install_would_find_it(setup, is_on_the_path):
    moved = {"src/shop/__init__.py": "", "src/shop/prices.py": SOURCE, "setup.py": setup}
    change = change_of({PRICES: SOURCE}, PACKAGE | moved)
    assert ("src" in change.contract.terms.layout.import_roots) == is_on_the_path


def test_a_change_that_loses_no_name_is_not_searched(monkeypatch):
    monkeypatch.setattr("ohx.suites.pytest.renames.follow.follow", None)
    change = change_of({PRICES: SOURCE}, {PRICES: SOURCE.replace("len(", "sum("), TEST: "new"})
    assert not change.followed.names


def test_a_package_cannot_move_into_the_place_of_an_installed_one():
    change = change_of({PRICES: SOURCE}, PACKAGE | {"json/__init__.py": "", "json/prices.py": SOURCE})
    assert change.contract.terms.layout.own_names == ("shop",) and not change.followed.names


def test_the_base_is_asked_for_a_function_by_its_old_name():
    change = change_of({PRICES: SOURCE}, {PRICES: None, "shop/pricing.py": SOURCE.replace("total", "cost")})
    call = change.followed.call_at_locking(Call("shop/pricing.py", "shop.pricing", "cost", "", "", []))
    assert (call.path, call.module, call.function) == (PRICES, "shop.prices", "total")


def test_src_does_not_put_a_copy_before_a_package_that_stays():
    copy = {"src/shop/__init__.py": "", "src/shop/prices.py": SOURCE, "setup.py": "# packages = src"}
    change = change_of({PRICES: SOURCE, "taxes.py": TAX}, copy | {"taxes.py": None, "src/taxes.py": TAX})
    assert "src" not in change.contract.terms.layout.import_roots


def test_a_locked_file_that_a_broken_base_has_removed_is_passed_over():
    assert change_of({PRICES: SOURCE}, MOVED, locked=["tests/gone.py"]).followed.names
