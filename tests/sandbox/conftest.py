import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from ohx.sandbox import launch
from tests.sandbox.world import CONFINING, World

USERS = ("root", "nobody") if os.geteuid() == 0 else ("caller",)


@pytest.fixture(scope="session")
def open_launcher():
    """An interpreter and a copy of the launcher that `nobody` can reach."""
    python = Path(os.path.realpath(sys.executable))
    if not all(folder.stat().st_mode & 1 for folder in python.parents):
        python = Path(os.path.realpath("/usr/bin/python3"))
    if not python.exists():
        pytest.skip("no Python that a normal user can run")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        shutil.copytree(launch.LAUNCHER, Path(folder, "inside"))
        subprocess.run([python, "-m", "compileall", "-q", folder], check=True)
        subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
        yield python, Path(folder, "inside")


@pytest.fixture(params=USERS)
def world(request):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        nobody = request.getfixturevalue("open_launcher") if request.param == "nobody" else None
        yield World(Path(folder).resolve(), nobody)


@pytest.fixture(params=CONFINING)
def backend(request):
    return request.param


@pytest.fixture(params=[*CONFINING, "none"])
def any_backend(request):
    return request.param
