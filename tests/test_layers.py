"""Imports point down the layers. Packages of one layer may import each other."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = (
    "__main__",
    "cli",
    "audit agent trial hooks",
    "gate",
    "git store environment sandbox runner rules mutation gaming edits output forge",
    "config",
    "model trust",
    "__init__",
    "probe",
)
DEPTH = {package: depth for depth, layer in enumerate(LAYERS) for package in layer.split()}
PURE = ("config", "model", "trust")
IO = {"os", "io", "pathlib", "shutil", "socket", "subprocess", "tempfile", "pygit2", "click"}


def imports(path, source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), ".".join(path.parent.parts))
            # The probe is copied under another name, so it reaches its own modules by relative imports.
            if not (
                node.level
                and f"{module}.".startswith("ohx.suites.pytest.probe.")
                and path.parts[1] == "probe"
            ):
                yield from (f"{module}.{alias.name}" for alias in node.names)


def violations(path, source):
    package = path.parts[1].removesuffix(".py")
    if package not in DEPTH:
        return [f"{path}: {package} is in no layer"]

    def allowed(name):
        top, target, *_ = *name.split("."), ""
        if top != "ohx":
            return not (package in PURE and top in IO)
        return package != "probe" and DEPTH.get(target, DEPTH["__init__"]) >= DEPTH[package]

    return [f"{path} imports {name}" for name in imports(path, source) if not allowed(name)]


def test_imports_point_down():
    files = sorted((ROOT / "ohx").rglob("*.py"))
    assert files
    assert [found for file in files for found in violations(file.relative_to(ROOT), file.read_text())] == []


@pytest.mark.parametrize(
    ("path", "source", "allowed"),
    [
        ("ohx/gate/a.py", "from ohx.cli.main import main", False),
        ("ohx/gate/a.py", "def f():\n    from ohx import audit", False),
        ("ohx/rules/a.py", "from ..gate import site", False),
        ("ohx/config/a.py", "import ohx.git.diff", False),
        ("ohx/model/a.py", "import subprocess", False),
        ("ohx/probe/a.py", "from ohx import __version__", False),
        ("ohx/probe/a.py", "from ..model import paths", False),
        ("ohx/unplaced/a.py", "", False),
        ("ohx/probe/a.py", "from . import channel", True),
        ("ohx/rules/a.py", "from ohx.git import diff", True),
        ("ohx/gate/a.py", "from ohx import __version__", True),
    ],
)
def test_the_check_tells_up_from_down(path, source, allowed):
    assert (not violations(Path(path), source)) == allowed
