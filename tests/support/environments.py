"""Small virtual environments, made without the network from the packages that run these tests."""

import shutil
import subprocess
import sys
from importlib import metadata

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
