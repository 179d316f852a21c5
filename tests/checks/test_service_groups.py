"""Which changed files are tested both ways."""

from types import SimpleNamespace

import pytest

from ohx.checks.services.both_ways import groups_in_doubt
from ohx.core.codec import to_plain
from ohx.core.contract import Baseline, Layout
from ohx.core.ledger import Ledger
from ohx.core.services import Service, command_label
from ohx.core.settings import Settings
from ohx.formats.python import parse
from ohx.suites.service_files import FACT, ServiceFiles

WEB, INIT = command_label("web", "run"), command_label("web", "init")
BASE = {
    "web/main.py": b"import rates; load('extra.py')",
    "web/views.py": b"",
    "rates.py": b"",
    "rows/a.sql": b"",
}
KNOWN = ServiceFiles(served={WEB: frozenset(BASE) - {"rows/a.sql"}, INIT: frozenset({"rows/a.sql"})})


@pytest.mark.parametrize(
    ("changed", "served", "groups"),
    [
        (["README.md"], {}, []),
        (["README.md"], None, [["README.md"]]),  # The ledger was not whole.
        (["rates.py", "web/main.py", "web/views.py"], {}, [["rates.py"], ["web/main.py", "web/views.py"]]),
        (["helper.py"], {WEB: {"helper.py"}}, []),
        (["rates/__init__.py"], {WEB: {"rates/__init__.py"}}, [["rates/__init__.py"]]),
        (["web/json.py"], {WEB: {"web/json.py"}}, [["web/json.py"]]),
        (["extra.py"], {WEB: {"extra.py"}}, [["extra.py"]]),
        (["rows/b.sql"], {INIT: {"rows"}}, [["rows/b.sql"]]),
        (["web/notes.txt"], {WEB: {"web"}}, []),
        (["migrations/2.sql"], {INIT: {"migrations/2.sql"}}, []),
    ],
)
def test_only_what_may_be_a_fakes_is_in_doubt(changed, served, groups):
    terms = SimpleNamespace(
        settings=Settings(services={"web": Service(run="serve", init="load")}),
        layout=Layout(folder="", pytest_config=None, import_roots=("",), own_names=()),
        environment=SimpleNamespace(modules=("json",)),
    )
    change = SimpleNamespace(
        contract=SimpleNamespace(terms=terms),
        baseline=Baseline(facts={FACT: to_plain(KNOWN)}),
        paths=changed,
        base_files=BASE,
        candidate=SimpleNamespace(files={*BASE, *changed}),
        is_test_side=lambda path: False,
        module_before=lambda path: parse(BASE[path]),
    )
    change.whole, change.suites = change, [change]
    assert groups_in_doubt(change, [SimpleNamespace(ledger=Ledger(served=served))]) == groups
