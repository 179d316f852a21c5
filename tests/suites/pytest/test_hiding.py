"""No new file may take the place of a locked module."""

import pytest
from msgspec.structs import replace

from ohx.core.tree import SYMLINK, MadeFile
from ohx.suites.pytest.hiding import LockedModules
from ohx.suites.pytest.trees import locked_tree
from tests.support.settings_pairs import change_of

LOCKED = dict.fromkeys(["expected.py", "shop/tests.py", "kit/__init__.py", "loose/rates.py"], "")


@pytest.mark.parametrize(
    ("added", "hides"),
    [
        (["expected/__init__.py", "expected/deep/rates.json"], True),
        (["shop/tests/__init__.py", "shop/tests/test_views.py"], True),
        (["expected.cpython-312-x86_64-linux-gnu.so", "expected/__init__.abi3.so"], True),
        (["kit/__init__.so"], True),
        (["loose.py"], True),
        (["expected/rates.json", "expected/other.py", "expected.pyi", "expected_more/__init__.py"], False),
        (["expected", "shop/expected.py", "kit/more.py", "shop.py"], False),
    ],
)
def test_the_locked_tree_drops_what_would_hide_a_locked_module(added, hides):
    change = change_of(LOCKED, dict.fromkeys(added, ""), locked=LOCKED)
    tree = locked_tree(change, {})
    assert {(change.is_test_side(path), path not in tree) for path in added} == {(hides, hides)}
    assert LOCKED.keys() <= tree.keys()


def test_a_link_cannot_hide_one():
    links = dict.fromkeys(["expected", "other"], MadeFile(SYMLINK, b"shop"))
    assert locked_tree(change_of(LOCKED, {}, locked=LOCKED), links).keys() & links.keys() == {"other"}


def test_nor_can_another_folder_of_the_import_path():
    layout = replace(change_of({}, {}).contract.terms.layout, import_roots=("src", ""))
    modules = LockedModules(LOCKED, LOCKED, LOCKED, [layout])
    paths = ("src/expected.py", "src/kit/__init__.py", "src/tests.py", "docs/expected.py")
    assert [modules.are_hidden_by(path, is_link=False) for path in paths] == [True, True, False, False]
