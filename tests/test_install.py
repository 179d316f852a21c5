"""ohx as a user gets it: installed outside the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.environments import other_venv
from tests.support.project import BUG, HARMLESS, SHOP, Project

CHECKOUT = Path(__file__).parent.parent


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_ohx_locks_and_verifies(make_project, tmp_path, source):
    copy = Project.create(tmp_path, {"README.md": ""}, None)
    shutil.copytree(
        CHECKOUT, copy.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*", "tests", "__pycache__")
    )
    copy.commit()
    requirement = f"git+{copy.root.as_uri()}"
    if source == "wheel":
        built = subprocess.run([find_uv_bin(), "build", "--wheel", copy.root], capture_output=True, text=True)
        assert built.returncode == 0, built.stderr
        requirement = next((copy.root / "dist").glob("*.whl"))
    ohx = other_venv(tmp_path / "tool", sys.executable, requirement) / "bin" / "ohx"
    shutil.rmtree(copy.root)

    project = make_project(SHOP)
    project.variables["VIRTUAL_ENV"] = ""
    assert "ohx's own interpreter" in project.run(ohx, "init", "--lock-tests").stdout
    assert project.replace(*HARMLESS).run(ohx, "verify").returncode == 0
    project.replace(BUG[0], "10 if", "0 if").replace("tests/test_prices.py", "2700", "3000")
    assert project.run(ohx, "verify").returncode == 10
