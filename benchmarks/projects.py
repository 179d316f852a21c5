"""Released projects to measure on, from PyPI's source archives, which hold their tests."""

import subprocess
import tarfile
from pathlib import Path
from typing import NamedTuple

from harness import Project, make_venv

PYTEST = ("pytest==8.4.2", "pytest-xdist==3.8.0")


class Release(NamedTuple):
    version: str
    needs: tuple[str, ...]
    source: str  # a large module that most tests use
    function: str  # in it, the one that a harmless change edits
    unread: str  # a file that no test reads


RELEASES = {
    "click": Release("8.5.1", (), "src/click/core.py", "iter_params_for_processing", "README.md"),
    "more-itertools": Release("11.2.1", (), "more_itertools/more.py", "chunked", "README.rst"),
    "attrs": Release(
        "26.1.0", ("hypothesis", "cloudpickle", "pympler"), "src/attr/_make.py", "_is_class_var", "README.md"
    ),
    "tomlkit": Release("0.15.3", ("pyyaml",), "tomlkit/items.py", "item", "README.md"),
    "boltons": Release("26.2.0", (), "boltons/iterutils.py", "chunked", "CHANGELOG.md"),
}


def fetch(name: str, scratch: Path) -> Project:
    """Committed, installed in a venv of its own, and not yet locked. What `scratch` already has is reused."""
    release = RELEASES[name]
    stem = f"{name.replace('-', '_')}-{release.version}"
    root, venv = scratch / stem, scratch / f"{stem}-venv"
    project = Project(root, venv)
    if (root / ".git").exists():
        return project
    if not (scratch / "pip").exists():
        make_venv(scratch / "pip", "pip")
    wanted = ("--no-deps", "--no-binary", name, f"{name}=={release.version}")
    subprocess.run([scratch / "pip/bin/pip", "download", "-q", "--dest", scratch, *wanted], check=True)
    with tarfile.open(scratch / f"{stem}.tar.gz") as archive:
        archive.extractall(scratch, filter="data")
    make_venv(venv, *PYTEST, *release.needs, "--link-mode=copy", "--editable", str(root))
    project.write({".gitignore": "__pycache__/\n.pytest_cache/\n.hypothesis/\n*.egg-info/\n"})
    project.commit()
    return project
