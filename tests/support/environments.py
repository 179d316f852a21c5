"""Small virtual environments, made without the network from the packages that run these tests."""

import os
import shutil
import subprocess
import sys
from importlib import metadata
from importlib.util import cache_from_source

import pytest
from uv import find_uv_bin

PYTEST = ("pytest", "pluggy", "iniconfig", "packaging", "pygments")


def make_venv(root, packages=()):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root], check=True)
    for package in (*PYTEST, *packages):
        install(root, package)
    return root


def site_packages(root):
    return next(root.glob("lib/python*/site-packages"))


def install(root, package):
    for file in metadata.files(package):
        if ".." not in file.parts and "__pycache__" not in file.parts:
            target = site_packages(root) / file
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(file.locate(), target)
            # Or plain pytest would be compiled anew for every control.
            if file.suffix == ".py" and os.path.exists(cached := cache_from_source(str(file.locate()))):
                (target.parent / "__pycache__").mkdir(exist_ok=True)
                shutil.copy2(cached, target.parent / "__pycache__")


def other_venv(root, python, *requirements):
    """With another interpreter, and packages from the index. Skips where either cannot be had."""
    for arguments in (
        ["venv", "--no-python-downloads", "--python", python, root],
        ["pip", "install", "--python", root / "bin" / "python", *requirements],
    ):
        done = subprocess.run([find_uv_bin(), *arguments], cwd=root.parent, capture_output=True, text=True)
        if done.returncode:
            pytest.skip(f"needs Python {python} and the package index: {done.stderr.strip()[-200:]}")
    return root
