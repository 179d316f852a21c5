"""Each folder imports `core`, and otherwise only what is listed here."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BELOW_THE_GATE = "trust store git formats sandbox environments suites lab checks output forge"
MAY_IMPORT = {
    "core": "",
    "trust": "",
    "store": "trust",
    "git": "",
    "formats": "",
    "sandbox": "",
    "environments": "sandbox formats",
    "suites": "formats",
    "lab": "git sandbox environments suites",
    "checks": "formats git suites",
    "output": "formats",
    "forge": "formats",
    "gate": BELOW_THE_GATE,
    "hooks": f"gate {BELOW_THE_GATE}",
    "doctor": f"gate {BELOW_THE_GATE}",
    "audit": f"gate.public {BELOW_THE_GATE}",
    "agent": f"gate.public {BELOW_THE_GATE}",
    "trial": f"agent gate.public {BELOW_THE_GATE}",
    "cli": f"audit agent trial hooks doctor gate {BELOW_THE_GATE}",
    "__main__": "cli",
    "__init__": "",
}
PURE = ("core", "formats", "trust")
IO = {"os", "pathlib", "shutil", "socket", "subprocess", "tempfile", "time", "click"}
# The probe runs in the project's interpreter, where ohx is not installed.
PROBE = Path("ohx/suites/pytest/probe")
SOURCES = {file.relative_to(ROOT): file.read_text() for file in sorted((ROOT / "ohx").rglob("*.py"))}


def imports(path, source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        # The probe is copied under another name, so it reaches its own modules by relative imports.
        elif isinstance(node, ast.ImportFrom) and not (path.parent == PROBE and node.level == 1):
            module = resolve_name("." * node.level + (node.module or ""), ".".join(path.parent.parts))
            yield from (f"{module}.{alias.name}" for alias in node.names)


def violations(path, source):
    package = path.parts[1].removesuffix(".py")
    if package not in MAY_IMPORT:
        return [f"{path}: {package} is in no layer"]
    allowed = tuple(f"ohx.{name}." for name in (package, "core", "__version__", *MAY_IMPORT[package].split()))

    def is_allowed(name):
        if not name.startswith("ohx."):
            return not (package in PURE and name.partition(".")[0] in IO)
        return path.parent != PROBE and f"{name}.".startswith(allowed)

    return [f"{path} imports {name}" for name in imports(path, source) if not is_allowed(name)]


def files_with(pattern):
    return {str(path.relative_to("ohx")) for path, source in SOURCES.items() if re.search(pattern, source)}


def test_imports_keep_to_their_layers():
    assert SOURCES
    assert [found for path, source in SOURCES.items() for found in violations(path, source)] == []


@pytest.mark.parametrize(
    ("path", "source", "allowed"),
    [
        ("ohx/gate/a.py", "from ohx.cli.main import main", False),
        ("ohx/gate/a.py", "def f():\n    from ohx import audit", False),
        ("ohx/checks/a.py", "from ..lab import retry", False),
        ("ohx/formats/a.py", "import ohx.git.merge", False),
        ("ohx/core/a.py", "import subprocess", False),
        ("ohx/audit/a.py", "from ohx.gate.verify import verify", False),
        ("ohx/suites/pytest/probe/a.py", "from ohx import __version__", False),
        ("ohx/suites/pytest/probe/a.py", "from .. import ids", False),
        ("ohx/unplaced/a.py", "", False),
        ("ohx/suites/pytest/probe/a.py", "from . import channel", True),
        ("ohx/checks/a.py", "from ohx.git import diff", True),
        ("ohx/audit/a.py", "from ohx.gate.public import draft", True),
        ("ohx/gate/a.py", "from ohx import __version__", True),
    ],
)
def test_the_check_tells_up_from_down(path, source, allowed):
    assert (not violations(Path(path), source)) == allowed


def test_the_tests_mirror_the_folders():
    folders = {path.parts[1] for path in SOURCES if len(path.parts) > 2}
    assert [folder for folder in folders if not any((ROOT / "tests" / folder).rglob("test_*.py"))] == []


def test_only_the_store_makes_a_contract():
    assert files_with(r"(?<!class )\bContract\(") == {"store/contracts.py"}


def test_only_the_retry_asks_for_another_attempt():
    assert files_with(r"Request\(\s*[\w.]+,\s*Purpose\.RETRY") == {"lab/retry.py"}


def test_only_the_account_excuses():
    names = re.findall(r"^class ([A-Z]\w+)\(_Excuse", SOURCES[Path("ohx/core/excuses.py")], re.MULTILINE)
    made = rf"(?<!class )(?<!case excuses\.)(?<!excuse=excuses\.)\b({'|'.join(names)})\("
    assert names and files_with(made) == {"core/account.py", "core/incidents.py"}


def test_only_the_suite_knows_how_pytest_spells_an_id():
    # The others have a `::` of their own: GitHub's commands, conda's channels and make's rules.
    others = {"forge/actions.py", "formats/dependencies/conda.py", "formats/tasks.py"}
    outside = {path for path in files_with(r'"::"|\}::\{') if not path.startswith("suites/pytest/")}
    assert outside - others == {"store/migrations.py"}, "format 1 stored ids as text"


def test_stored_evidence_is_read_only_through_the_migrations():
    assert files_with(r"(from_plain|decode)\([^\n]*\b(Evidence|Inventory|Session|HiddenRun)\b") == {
        "store/migrations.py"
    }


def test_the_decision_knows_no_runner_of_another_language():
    named = files_with(r"""(?i)vitest|\bjest\b|node:test|go test|["'](node|go)["':]|suites\.(node|go)\b""")
    assert {path for path in named if path.startswith(("core/", "gate/", "lab/", "output/"))} == set()
