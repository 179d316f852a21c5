"""Which later edits void an approval, and how its losses are shown. Everything here is in memory."""

import hashlib
from types import SimpleNamespace

import pytest
from click import unstyle

from ohx.core.findings import Finding
from ohx.core.ledger import Footprint
from ohx.core.tree import FILE, Entry, Revision
from ohx.gate.approved_files import bind
from ohx.gate.binding import edited_since, merged_in
from ohx.gate.losses import causes_of
from ohx.output.losses import render

BLOBS = {}
TESTS = "tests/test_price.py"
TWICE = "def a():\n    x = 0\n    return 5\n\n\ndef b():\n    x = 0\n    return 5\n\n\n"
BASE = {
    "price.py": f"import rates\nimport json\n\n\n{TWICE}",
    "rates.py": "RATE = 1\n",
    "other.py": "",
    "plugins/first.py": "",
    "data/zones.csv": "north",
    "README.md": "",
    TESTS: "from price import a\n\n\ndef test_a():\n    assert a('plugins', 'zones.csv') == 5\n",
}
HEAD = BASE | {"price.py": BASE["price.py"].replace("5", "7", 1), TESTS: BASE[TESTS].replace("5", "7")}
READ = frozenset({"", "plugins", "price.py", "rates.py", "plugins/first.py", "data/zones.csv", TESTS})
RAN = Footprint(READ | {"README.md", "other.py", "conftest.py"}, READ)
EDITED = Finding(rule="test-edited", path=TESTS, test=f"{TESTS}::test_a", message="was changed")


def entries(files):
    ids = {
        path: hashlib.sha256(text.encode()).hexdigest() for path, text in files.items() if text is not None
    }
    BLOBS.update({oid: files[path].encode() for path, oid in ids.items()})
    return {path: Entry(FILE, oid) for path, oid in ids.items()}


def read(entry):
    return BLOBS[entry.oid]


def change_of(base, head):
    baseline = SimpleNamespace(test_files=lambda: {TESTS}, results=())
    paths = [path for path in base | head if base.get(path) != head.get(path)]
    return SimpleNamespace(
        contract=SimpleNamespace(baselines={"": baseline}, locked=frozenset({TESTS})),
        candidate=SimpleNamespace(files=head),
        paths=paths,
        texts=lambda: [(path, base[path].encode(), head[path].encode()) for path in paths],
    )


def voiding(edits, main=None, footprint=RAN, finding=EDITED):
    head, base = (Revision("c", "", "", entries(files)) for files in (HEAD, BASE))
    binding = bind(change_of(BASE, HEAD), [finding], footprint, head, base, read)
    return list(edited_since(binding, entries(HEAD | edits), lambda: entries(BASE | (main or {})), read))


@pytest.mark.parametrize(
    "edits",
    [
        {"README.md": "Read me."},
        {"other.py": "X = 1"},
        {"new.py": "X = 1"},
        {"tests/test_new.py": ""},
        {TESTS: HEAD[TESTS] + "\n\ndef test_b():\n    assert a()\n"},
    ],
)
def test_what_those_tests_do_not_run_is_free(edits):
    assert voiding(edits) == []


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("price.py", HEAD["price.py"] + "X = 1\n"),
        ("price.py", BASE["price.py"]),
        ("rates.py", "RATE = 2\n"),
        ("rates.py", None),
        ("data/zones.csv", "south"),
        ("conftest.py", ""),
        ("rates/__init__.py", ""),
        ("json.py", ""),
        ("plugins/second.py", ""),
        (TESTS, HEAD[TESTS].replace("== 7", "> 0") + "\n\ndef test_b():\n    assert a()\n"),
        (TESTS, HEAD[TESTS] + "\n\n@pytest.fixture(autouse=True)\ndef test_b():\n    patch()\n"),
    ],
)
def test_what_they_run_or_would_come_to_run_voids_it(path, text):
    assert voiding({path: text}) == [path]


def test_it_holds_on_a_main_that_edited_the_same_files_only_with_the_same_patch():
    main = {"price.py": "import os\n" + BASE["price.py"], "rates.py": "RATE = 2\n", "plugins/second.py": ""}
    assert voiding(main | {"price.py": "import os\n" + HEAD["price.py"]}, main) == []
    elsewhere = "7".join(main["price.py"].rsplit("5", 1))
    assert voiding(main | {"price.py": elsewhere}, main) == ["price.py"]


def test_a_new_function_that_shadows_what_the_tests_call_is_no_new_test(monkeypatch):
    monkeypatch.setitem(
        HEAD, TESTS, HEAD[TESTS].replace("import a", "import tester").replace(" a(", " tester(")
    )
    assert voiding({TESTS: HEAD[TESTS] + "\n\ndef tester(*_):\n    return 7\n"}) == [TESTS]
    assert voiding({TESTS: HEAD[TESTS] + "\n\ndef test_b():\n    assert tester()\n"}) == []


def spent_by(*commits):
    """The commits are the files of the main branch, oldest first."""
    head, base = (Revision("c", "", "", entries(files)) for files in (HEAD, BASE))
    binding = bind(change_of(BASE, HEAD), [EDITED], RAN, head, base, read)
    changed = {path: bound for path, bound in binding.files.items() if bound.patch}
    trees = [entries(files) for files in (BASE, *commits)]
    return merged_in(changed, [(str(n), trees[n], trees[n - 1]) for n in range(1, len(trees))], read)


def test_it_is_spent_in_each_form_in_which_it_holds():
    assert spent_by(HEAD | {TESTS: HEAD[TESTS] + "\n\ndef test_b():\n    assert a()\n"}, BASE) == "1"
    moved = BASE | {"price.py": "import os\n" + BASE["price.py"]}
    source = {"price.py": "import os\n" + HEAD["price.py"]}
    assert spent_by(moved, BASE | source, HEAD | source, moved) == "3"
    assert spent_by(moved, BASE | source) is None


def test_with_no_footprint_only_prose_is_free():
    edits = {"README.md": "Read me.", "other.py": "X = 1", "new.txt": ""}
    assert voiding(edits, footprint=None) == ["other.py", "new.txt"]


def test_a_finding_without_a_test_is_bound_to_its_file_and_the_changes_other_edits():
    setting = Finding(rule="checker-settings", path="ruff.toml", message="E501 is ignored")
    edits = {"ruff.toml": "", "price.py": "", "other.py": "X = 1", "README.md": "Read me."}
    assert voiding(edits, footprint=Footprint(), finding=setting) == ["price.py", "ruff.toml"]


def test_losses_are_grouped_by_cause_with_both_assertions_in_80_columns():
    long = "describe('a rather long argument', 'and another one')"
    checks = {
        "a": "fee(1) == 5",
        "b": "fee(2) == 10",
        "c": "x == 1",
        "d": "y == 1",
        "e": f"{long} == 'ok'",
        "f": "z",
    }
    edited = {"a": "fee(1) == 7", "b": "fee(2) == 14", "c": "x >= 1", "d": "y >= 1", "e": long}

    def files(checks, fee):
        tests = "".join(f"def test_{name}():\n    assert {check}\n" for name, check in checks.items())
        return {TESTS: tests, "price.py": f"def fee(n):\n    return {fee} * n\n"}

    findings = [
        Finding(rule="test-failed" if name in "ab" else "test-edited", path=TESTS, test=test, message=test)
        for name in checks
        for test in [f"{TESTS}::test_{name}"]
    ]
    causes = causes_of(change_of(files(checks, 5), files(edited, 7)), findings)
    assert {cause.title: "".join(loss.subject[-1] for loss in cause.losses) for cause in causes} == {
        "The change edits fee in price.py": "ab",
        "`==` became `>=`": "cd",
        "Tests were edited": "e",
        "Tests were removed": "f",
    }
    shown = unstyle(render(causes))
    assert max(map(len, shown.splitlines())) <= 80
    assert all(f"assert {check}" in shown for check in (*checks.values(), *edited.values()))
    assert "assert fee(2) == 10 | assert fee(2) == 14" in " ".join(shown.split())
