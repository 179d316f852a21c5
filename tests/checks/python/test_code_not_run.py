"""Where the line of `code-not-run` is. No code runs: a line that ends in `# run` counts as run by a passing test."""

import datetime
import textwrap

import pytest
from msgspec.structs import replace

from ohx.checks.check import First
from ohx.checks.python.code_not_run import CHECK
from ohx.core.contract import Baseline, Unprotected
from ohx.core.results import Session
from ohx.core.runs import Probes, Purpose, Request, Run, Side
from ohx.core.settings import Quarantine, Settings
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.observations import Observations
from ohx.suites.pytest.suite import PytestSuite
from tests.support.playback import PROVEN, result
from tests.support.settings_pairs import change_of

RED, GREEN = "tests/test_db.py::test_db", "tests/test_prices.py::test_total"
DIRECT = "from shop import db\ndef test_db():\n    db.query()\n"
QUERY = "def query():\n    return 1\n"


class MarkedLines:
    """A lab in which the passing test runs the watched lines that end in `# run`, and the failing one `# red`."""

    jobs = 1

    def __init__(self, change, session):
        self._change, self._session, self.runs = change, session, []

    def run(self, requests):
        self.runs += [self._run(request) for request in requests]
        return self.runs[-len(requests) :]

    def _run(self, request):
        seen, read = Observations(), self._change.before if request.side is Side.BASE else self._change.after
        seen.imported = [path for path in self._change.candidate.files if path.endswith(".py")]
        for test, mark in ((GREEN, b"# run"), (RED, b"# red"), ("", b"# import")):
            seen.executed[test] = [
                f"{path}:{number}"
                for path, watched in request.probes.lines.items()
                for number, line in enumerate(read(path).splitlines(), 1)
                if number in watched and line.endswith(mark)
            ]
        return Run(request, [self._session], PROVEN, [seen])


def suite_for(before, after, outcome="failed", reason="failed", quarantine=()):
    before, after = (
        {path: text and textwrap.dedent(text).lstrip("\n") for path, text in files.items()}
        for files in ({"tests/test_db.py": DIRECT} | before, after)
    )
    change = change_of(before, after)
    terms = replace(change.contract.terms, settings=Settings(quarantine=quarantine))
    change.contract = replace(change.contract, terms=terms)
    baseline = Baseline(
        locked=frozenset(path for path in change.base_files if path.startswith("tests/")),
        results=(result(GREEN), result(RED, outcome)),
        unprotected=(Unprotected(RED, reason, "OSError: port 51234 is closed"),),
    )
    return PytestSuite(PythonChange(change, baseline))


def gaps(before, after, now="failed", **at_locking):
    suite = suite_for(before, after, **at_locking)
    lab = MarkedLines(suite.change, Session((result(GREEN), result(RED, now))))
    runs = lab.run([Request(suite, Purpose.VERDICT, probes=CHECK.prepare(suite))])
    holding = [entry for entry in at_locking.get("quarantine", ()) if entry.holds_on(datetime.date.today())]
    return CHECK.run(suite.change, First(suite, runs, quarantine=holding), lab).gaps


def unrun(source, old, new, **others):
    """The first lines of the gaps when `shop/db.py`, which the failing test imports, is edited."""
    assert old in source
    files = {f"shop/{name}.py": text for name, text in others.items()}
    found = gaps({"shop/db.py": source, **files}, {"shop/db.py": source.replace(old, new)})
    return [gap.line for gap in found]


def is_reached(files):
    return bool(gaps({"shop/db.py": QUERY, **files}, {"shop/db.py": QUERY.replace("1", "2")}))


def test_the_gap_names_the_test_in_words_that_do_not_vary_by_run():
    [gap] = gaps({"shop/db.py": QUERY}, {"shop/db.py": QUERY.replace("1", "2")})
    assert gap.escaped and gap.by_coverage and (gap.path, gap.line) == ("shop/db.py", 2)
    assert RED in gap.text and "OSError" in gap.text and "51234" not in gap.text and "51234" in gap.quote


FIXTURE = "import pytest\nfrom shop import db\n@pytest.fixture{}\ndef rows():\n    return db.query()\n"
REEXPORTS = {"shop/__init__.py": "from .db import query\nfrom .cart import add\n__all__ = ['query', 'add']\n"}
VIA_CART = "from shop import cart\ndef test_db():\n    cart.add()\n"


@pytest.mark.parametrize(
    ("reached", "test", "others"),
    [
        (True, VIA_CART, {"shop/cart.py": "from . import db\n"}),
        (True, VIA_CART, {"shop/cart.py": "def add():\n    from shop.db import query\n"}),
        (True, VIA_CART, {"shop/cart.py": "import importlib\nimportlib.import_module('shop.db')\n"}),
        (False, VIA_CART, {}),
        (False, VIA_CART, {"shop/cart.py": "if TYPE_CHECKING:\n    from . import db\n"}),
        (True, "def test_db():\n    import shop.db\n", {}),
        (True, "def test_db():\n    run([python, '-m', 'shop.db'])\n", {}),
        (True, "def test_db(rows): pass\n", {"tests/conftest.py": FIXTURE.format("")}),
        (True, "def test_db(): pass\n", {"tests/conftest.py": FIXTURE.format("(autouse=True)")}),
        (False, "def test_db(): pass\n", {"tests/conftest.py": FIXTURE.format("")}),
        (
            True,
            "def test_db(rows): pass\n",
            {"tests/conftest.py": "pytest_plugins = ['tests.plugin']", "tests/plugin.py": FIXTURE.format("")},
        ),
        (True, "from shop import db\ndef helper(): db.query()\ndef test_db(): helper()\n", {}),
        (False, "from shop import db, cart\ndef test_other(): db.query()\ndef test_db(): cart.add()\n", {}),
        (True, "import shop.db as unused\ndef test_db(): pass\n", {}),
        (True, "import shop\ndef test_db(): shop.query()\n", REEXPORTS),
        (False, "import shop\ndef test_db(): shop.add()\n", REEXPORTS),
        (True, VIA_CART, {"shop/__init__.py": "from . import db\n"}),
    ],
)
def test_which_modules_a_failing_test_imports(reached, test, others):
    assert is_reached({"tests/test_db.py": test, **others}) == reached


def test_a_line_that_the_failing_test_executes_counts_however_it_was_imported():
    before = {
        "shop/db.py": "def query():\n    return 1  # red\n",
        "tests/test_db.py": "def test_db(): pass\n",
    }
    assert gaps(before, {"shop/db.py": before["shop/db.py"].replace("1", "2")})


TRIED = """\
import re
SQL = "a"
LIMIT = 5
PATTERN = re.compile(SQL)
def build():
    return "b"  # import
BUILT = build()
def query(owner, most=3):
    rows = select(PATTERN, BUILT){0}
    if owner:{0}
        rows = rows.filter(owner){0}
        rows = rows.checked(){0}
    return rows{0}
class Note(Model):
    table = "notes"
def save():
    return Note(){0}
def other():
    return LIMIT  # run
"""


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("filter(owner)", "filter(None)", 11),
        ("if owner:", "if not owner:", 10),
        ("        rows = rows.filter(owner){0}\n", "", 11),
        ("        rows = rows.checked()", "    rows = rows.checked()", 11),
        ("most=3", "most=4", 8),
        ("def query", "@cached\ndef query", 9),
        ('"a"', '"c"', 2),
        ('"b"', '"c"', 6),
        ('"notes"', '"memos"', 15),
        ("import re", "import regex as re", 1),
    ],
)
def test_an_edit_is_tried_by_the_lines_that_it_acts_on(old, new, line):
    assert unrun(TRIED.format(""), old.format(""), new)[:1] == [line]
    assert unrun(TRIED.format("  # run"), old.format("  # run"), new) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("LIMIT = 5", "LIMIT = 6"),
        ("    return rows", "    # All of them.\n    return (\n        rows\n    )"),
        ("most=3):\n", 'most: int = 3) -> list:\n    """Select."""\n'),
        ('"a"', "'a'"),
        ("import re\n", "import os\nimport re\n__version__ = '2'\n"),
        (
            "def other",
            "import json\nNEW = 1\ndef one():\n    return two()\ndef two():\n    return json.dumps(NEW)\ndef other",
        ),
        ("def save():\n    return Note()\n", ""),
    ],
)
def test_these_edits_leave_nothing_untried(old, new):
    assert unrun(TRIED.format(""), old, new) == []


@pytest.mark.parametrize(
    ("new", "is_live"),
    [
        ("@app.route('/')\ndef page():\n    return 2\n", True),
        ("@functools.cache\ndef page():\n    return 2\n", False),
        ("class Page(app.View):\n    def get(self):\n        return 2\n", True),
        ("class Page(ValueError):\n    def get(self):\n        return 2\n", False),
        ("def __getattr__(name):\n    return 2\n", True),
        ("def called():\n    return 2\n", True),
    ],
)
def test_new_code_counts_once_something_can_call_it(new, is_live):
    source = "import functools\nfrom web import app\ndef query():\n    return called()\n"
    assert bool(unrun(source, source, source + new)) == is_live


@pytest.mark.parametrize(
    ("kept", "removed"),
    [
        ("    if db:  # run\n        return 1\n", "    db.commit()"),
        ("    if db:  # run\n        db.a()\n", "    else:\n        db.b()"),
    ],
)
def test_a_removed_branch_counts_though_the_condition_before_it_runs(kept, removed):
    assert unrun(f"def query(db):\n{kept}{removed}\n", removed, "")
    assert not unrun(f"def query(db):\n{kept}{removed}  # run\n", removed, "")


def test_a_removed_definition_counts_if_something_could_still_call_it():
    source = "from web import app\n@app.before_request\ndef guard(): ...\ndef clean(): ...\ndef query():\n    clean()\n"
    assert unrun(source, "@app.before_request\ndef guard(): ...\n", "")
    assert unrun(source, "def clean(): ...\n", "")


@pytest.mark.parametrize(
    ("user", "lines"),
    [
        ("from shop.db import SQL\ndef add():\n    return SQL  # run\n", []),
        ("from shop import db\ndef add():\n    return db.SQL  # run\n", []),
        ("from shop import db\nSQL = 2\ndef add():\n    return SQL  # run\n", [1]),
    ],
)
def test_a_constant_is_followed_into_other_modules_but_not_to_a_namesake(user, lines):
    assert unrun("SQL = 'a'\ndef query():\n    return SQL\n", "'a'", "'b'", cart=user) == lines


@pytest.mark.parametrize(("test", "count"), [("tests/test_prices.py", 0), ("tests/test_db.py", 1)])
def test_a_constant_that_only_a_test_reads_is_tried_if_that_test_passes(test, count):
    reader = "from shop.db import SQL\ndef test_total(): run(SQL)\ndef test_db(): run(SQL)\n"
    assert len(gaps({"shop/db.py": "SQL = 1", test: reader}, {"shop/db.py": "SQL = 2"})) == count


def test_a_deleted_or_unreadable_module_counts_while_the_test_imports_it():
    assert "deleted" in gaps({"shop/db.py": QUERY}, {"shop/db.py": None})[0].text
    assert "cannot read" in gaps({"shop/db.py": QUERY}, {"shop/db.py": "def ("})[0].text
    assert not gaps({"shop/db.py": QUERY}, {"shop/cart.py": None})


@pytest.mark.parametrize(
    ("count", "how"),
    [
        (0, {"now": "passed"}),
        (1, {"now": "skipped"}),
        (0, {"reason": "flaky"}),
        (0, {"outcome": "skipped", "now": "skipped"}),
        (0, {"quarantine": (Quarantine(RED),)}),
        (1, {"quarantine": (Quarantine(RED, datetime.date(2020, 1, 1)),)}),
    ],
)
def test_which_tests_count_as_failing(count, how):
    assert len(gaps({"shop/db.py": QUERY}, {"shop/db.py": QUERY.replace("1", "2")}, **how)) == count


def test_a_project_with_no_failing_test_pays_nothing():
    suite = suite_for({"shop/db.py": QUERY}, {"shop/db.py": QUERY.replace("1", "2")}, outcome="passed")
    suite.change.read = None
    assert CHECK.prepare(suite) == Probes()
    assert not CHECK.run(suite.change, First(suite, []), None).gaps
