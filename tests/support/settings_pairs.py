"""Runs the rules on two trees that exist only in memory."""

import hashlib

from ohx.checks.check import StaticCheck
from ohx.checks.settings import CHECKS
from ohx.core.change import Change
from ohx.core.contract import Agreement, Baseline, Inventory, Layout, Terms
from ohx.core.environment import Environment
from ohx.core.results import Result
from ohx.core.settings import Settings
from ohx.core.tree import EXECUTABLE, FILE, Entry, LockedFile, Revision
from ohx.suites.pytest.change import PYTEST, python_change
from ohx.suites.pytest.ids import parse_id

PROJECT = {
    "shop/__init__.py": "",
    "shop/prices.py": "def total(x):\n    return x\n",
    "shop/cart.py": "",
    "tests/test_prices.py": "def test_total():\n    assert 1\n",
    "tests/unit/test_cart.py": "def test_cart():\n    assert 1\n",
}


def change_of(before, after, folder="", reads=None, locked=()):
    """`after` holds only what differs, with None for a deleted file. A script is executable."""
    prefix = folder + "/" if folder else ""
    old = {prefix + path: text for path, text in PROJECT.items()} | before
    blobs = {}

    def entries(files):
        found = {}
        for path, text in files.items():
            if text is not None:
                content = text if isinstance(text, bytes) else text.encode()
                blobs[oid := hashlib.sha1(content).hexdigest()] = content
                found[path] = Entry(EXECUTABLE if content.startswith(b"#!") else FILE, oid)
        return found

    def read(entry):
        if reads is not None:
            reads.append(entry)
        return blobs[entry.oid]

    tests = [path for path in old if path.startswith(prefix + "tests/") and "/test_" in path]
    results = tuple(Result(parse_id(f"{path}::test_total"), path, "passed") for path in tests)
    inventory = Inventory(
        files={path: LockedFile(entry.mode, entry.oid, None) for path, entry in entries(old).items()},
        baselines={PYTEST: Baseline(locked=frozenset((*tests, *locked)), results=results)},
    )
    environment = Environment(
        origin="", python="", root="", parts={}, readable=(), python_version="3.12", pytest_version="9.0",
        plugins={}, packages={}, modules=("json",), manifest="",
    )  # fmt: skip
    layout = Layout(
        folder=folder,
        pytest_config=None,
        import_roots=(folder,),
        own_names=("shop",),
        test_folders=(prefix + "tests",),
    )
    terms = Terms(
        ohx="", commit="", tree="", settings=Settings(), layout=layout, environment=environment, suite="",
        protected=0, unprotected=0, baseline_seconds=0,
    )  # fmt: skip
    return python_change(
        Change(Agreement(terms, inventory), Revision(None, "", "", entries(old | after)), read)
    )


def findings(change):
    static = (check for check in CHECKS if isinstance(check, StaticCheck))
    return [finding for check in static for finding in check.read(change).findings]


def judge(rule, before, weakened, innocent):
    found = findings(change_of(before, weakened))
    assert {finding.rule for finding in found} == {rule}
    for finding in found:
        assert finding.approvable and finding.line and finding.path in before | weakened
        assert finding.remedy and "approv" not in finding.remedy
    assert findings(change_of(before, innocent)) == []
