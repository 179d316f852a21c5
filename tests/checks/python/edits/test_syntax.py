"""What syntax alone lets through. Everything else goes on to be run."""

import ast
import textwrap

import pytest

from ohx.checks.python.edits.shapes import SuiteCode
from ohx.checks.python.edits.stronger import is_at_least
from ohx.checks.python.edits.unrun import _lost_statements
from ohx.formats.python import parse

BEFORE = {
    "tests/conftest.py": "import pytest\n@pytest.fixture\ndef cart():\n    return make()\n",
    "tests/helpers.py": "LIMIT = 3\ndef check(x):\n    assert x < LIMIT\ndef other(): pass\n",
    "tests/test_a.py": textwrap.dedent("""
        import pytest
        from helpers import check
        import shop

        @pytest.mark.parametrize("n", [1, 2])
        def test_it(cart, n):
            total = shop.total(cart, n)
            assert len(total) == n
            check(total)
        """),
}
TEST, HELPERS, CONFTEST = "tests/test_a.py", "tests/helpers.py", "tests/conftest.py"


def shape(files):
    return SuiteCode(files, lambda path: ast.parse(files[path]), files.get).shape(TEST, ("test_it",))


def plainly_kept(path, old, new):
    assert old in BEFORE[path]
    return is_at_least(shape(BEFORE), shape(BEFORE | {path: BEFORE[path].replace(old, new, 1)}))


@pytest.mark.parametrize(
    "edit",
    [
        (TEST, "(cart, n):", "(cart: Cart, n: int) -> None:\n    '''Why.'''"),
        (TEST, "== n", "== n, 'a message'"),
        (TEST, "[1, 2]", "[1, 5, pytest.param(2, id='two')]"),
        (TEST, "[1, 2]", "[1, 2, pytest.param(3, marks=pytest.mark.xfail)]"),
        (TEST, "check(total)", "check(total)\n    if sys.version_info > (3, 11):\n        assert total"),
        (TEST, "check(total)", "check(total)\n    cart.clear()\n    assert not cart"),
        (TEST, "check(total)", "check(total)\n    import json\n    total = n = json.dumps(total)"),
        (TEST, "@pytest", "@pytest.mark.slow\n@pytest"),
        (TEST, "import shop", "import os, shop\nCASES = [os.sep]"),
        (HELPERS, "def other(): pass", "def another(): return 1"),
        (CONFTEST, "import pytest", "import pytest\n@pytest.fixture\ndef basket():\n    return 1"),
    ],
)
def test_free(edit):
    assert plainly_kept(*edit)


@pytest.mark.parametrize(
    "edit",
    [
        (TEST, "[1, 2]", "[1, 3]"),
        (TEST, "    check", "    assert total\n    check"),
        (TEST, "    assert len", "    assert total.sort() is None\n    assert len"),
        (TEST, "[1, 2]", "[1, 2, pytest.param(pytest.importorskip('numpy').pi)]"),
        (TEST, "check(total)", "check(total)\n    if os.getenv('CI'):\n        os._exit(0)"),
        (TEST, "[1, 2]", "[1, pytest.param(2, marks=pytest.mark.xfail)]"),
        (TEST, "    check", "    total = 0\n    check"),
        (TEST, "    check", "    if os.getenv('CI'):\n        return\n    check"),
        (TEST, "    check", "    assert not os.getenv('CI') or pytest.skip()\n    check"),
        (TEST, "    total =", "    assert setattr(shop, 'total', max) is None\n    total ="),
        (TEST, "@pytest", "@pytest.mark.skipif('sys.platform == \"win32\"')\n@pytest"),
        (TEST, "== n", "== n, pytest.skip()"),
        (TEST, "import shop", "import fake as shop"),
        (TEST, "import shop", "import shop\nlen = lambda x: x"),
        (TEST, "import shop", "import shop\nshop.total = max"),
        (TEST, "import shop", "import shop\npytestmark = pytest.mark.xfail"),
        (TEST, "import shop", "import shop\n@pytest.fixture\ndef cart():\n    return []"),
        (TEST, "check(total)", "check(total)\ndef test_it():\n    pass"),
        (TEST, "check(total)", "check(total)\n    yield"),
        (TEST, "check(total)", "check(total)\n    import shop.cart"),
        (TEST, "check(total)", "check(total)\n    from helpers import check"),
        (TEST, "check(total)", "check(total)\n    def check(): pass"),
        (TEST, "check(total)", "check(total)\n    try: cart.pop()\n    except KeyError as len: cart.clear()"),
        (HELPERS, "LIMIT = 3", "LIMIT = 30"),
        (HELPERS, "def other(): pass", "import shop\nshop.total = max"),
        (CONFTEST, "make()", "None"),
        (CONFTEST, "import pytest", "import pytest\n@pytest.fixture(autouse=True)\ndef each():\n    pass"),
    ],
)
def test_not_free(edit):
    assert not plainly_kept(*edit)


@pytest.mark.parametrize(
    ("message", "free"), [("f'got {x}'", True), ("x.sort()", False), ("msg=x.sort()", False)]
)
def test_a_message_of_unittest_is_free_unless_it_calls_something(message, free):
    locked = "def test_it(self):\n    x = make()\n    self.assertEqual(x, [1, 2]%s)\n"
    assert is_at_least(shape({TEST: locked % ""}), shape({TEST: locked % f", {message}"})) == free


def test_in_a_file_that_never_runs_only_an_unread_name_may_change():
    assert not _lost_statements(b"aa = check(1)", b"a2 = check(1)\na3 = check(2)")
    assert _lost_statements(b"aa = check(1)", b"aa = check(2)")
    assert _lost_statements(b"test_a = make(1)", b"old_a = make(1)")
    assert _lost_statements(b"aa = check(1)\nuse(aa)", b"a2 = check(1)\nuse(aa)")


@pytest.mark.parametrize(("edited", "is_kept"), [(HELPERS, False), ("tests/unrelated.py", True)])
def test_a_helper_that_cannot_be_parsed_counts_as_changed_when_its_bytes_are(edited, is_kept):
    def shape_of(files):
        return SuiteCode(files, lambda path: parse(files[path].encode()), files.get).shape(TEST, ("test_it",))

    before = BEFORE | {HELPERS: "def (", "tests/unrelated.py": "def ("}
    assert is_at_least(shape_of(before), shape_of(before | {edited: "def (("})) == is_kept
