"""The project's entry points, version and wheel are those of the tree under test."""

import pytest
from uv import find_uv_bin

from ohx.core.environment import OwnPackage
from ohx.environments.own import as_declared, builds_otherwise, may_ship_otherwise
from tests.support.environments import make_venv
from tests.support.index import BUILD_SYSTEM, backend

POINTS = "[console_scripts]\nshop = shop:main\n"
SHIPPED = "{str(p): str(p)[4:] for p in pathlib.Path('src/shop').glob('*.py')}"
FILES = {
    "pyproject.toml": BUILD_SYSTEM.format(requires=[]),
    "backend.py": backend("shop", "1", SHIPPED, POINTS),
    "src/shop/__init__.py": "def add(a, b):\n    return a + b\n\n\ndef main():\n    print('open')\n",
    "tests/test_shop.py": """
        import subprocess
        import shop

        def test_add():
            assert shop.add(2, 3) == 5

        def test_command():
            assert subprocess.check_output(["shop"]) == b"open\\n"
        """,
}
ADD = "def add(a, b):\n    return a + b\n"


@pytest.fixture(scope="module")
def locked(make_project, tmp_path_factory):
    project = make_project(
        FILES | {".gitignore": "__pycache__\n"}, make_venv(tmp_path_factory.mktemp("own") / "venv")
    )
    done = project.run(
        find_uv_bin(), "pip", "install", "--offline", "--no-cache", "--python", project.venv, "."
    )
    assert done.returncode == 0, done.stderr
    assert project.lock()["protected"] == 2
    return project


@pytest.mark.parametrize(("path", "verdict"), [("sums.py", "READY"), ("sums/__init__.py", "BLOCKED")])
def test_a_module_that_the_wheel_leaves_out_fails_as_it_would_once_shipped(locked, tmp_path, path, verdict):
    project = locked.copy(tmp_path).write({f"src/shop/{path}": ADD})
    result = project.replace("src/shop/__init__.py", ADD, "from shop.sums import add\n").verify()
    assert result.verdict == verdict, result
    assert ("No module named 'shop.sums'" in repr(result)) == (verdict == "BLOCKED")


def test_a_project_that_no_longer_builds_is_blocked(locked, tmp_path):
    assert (
        "build-failed"
        in locked.copy(tmp_path).replace("pyproject.toml", '"backend"', '"gone"').verify().rules
    )


OWN = OwnPackage("shop", "", "1", {"console_scripts": {"shop": "shop:main"}}, omits=("src/shop/tools/x.py",))
MANIFEST = """
[project]
name = "shop"
version = "1"
dependencies = ["idna"]
scripts = { shop = "shop:main" }
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
[tool.hatch.build]
include = ["a"]
[tool.ruff]
line-length = 99
"""


def sides(old, new):
    return ({"pyproject.toml": text.encode()}.get for text in (MANIFEST, MANIFEST.replace(old, new)))


@pytest.mark.parametrize(
    ("old", "new", "builds"),
    [
        ("idna", "six", False),
        ('"1"', '"2"', False),
        ("99", "88", False),
        ("main", "run", True),
        ('"a"', '"b"', True),
    ],
)
def test_the_backend_runs_only_for_what_it_reads(old, new, builds):
    assert builds_otherwise(OWN, *sides(old, new), ["pyproject.toml"]) == builds


def test_the_version_and_the_scripts_follow_the_manifest():
    assert as_declared(OWN, *sides("99", "88")) == OWN
    assert as_declared(OWN, *sides('"1"', '"2"')).version == "2"
    assert as_declared(OWN, *sides("main", "run")).entry_points == {"console_scripts": {"shop": "shop:run"}}


@pytest.mark.parametrize(("text", "suspect"), [(b"from .tools import x", True), (b"import os", False)])
def test_code_that_names_a_file_which_never_shipped_is_tried_on_the_wheel(text, suspect):
    assert may_ship_otherwise(OWN, {"src/shop/a.py": text}.get, ["src/shop/a.py"], []) == suspect
