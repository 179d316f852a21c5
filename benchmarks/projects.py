"""Released projects to measure on, from PyPI's source archives, which hold their tests."""

import subprocess
import tarfile
from pathlib import Path
from typing import NamedTuple

from harness import Project, make_venv

PYTEST = "pytest==8.4.2"
PLUGINS = ("pytest-xdist==3.8.0", "pytest-testmon==2.4.2")
# Without this, ohx would also run the stress tests and benchmarks that the project's tox.ini names, and plain pytest does not.
ONE_SUITE = "[suites.tests]\n"


class Release(NamedTuple):
    version: str
    needs: tuple[str, ...]
    narrow: str  # `path:function`, which few tests reach
    wide: str  # one that most tests reach, or that runs at import
    tests: str  # a test file to refactor
    settings: str = ""


RELEASES = {
    "more-itertools": Release(
        "11.2.1",
        (),
        "more_itertools/more.py:chunked",
        "more_itertools/recipes.py:take",
        "tests/test_recipes.py",
    ),
    "pygments": Release(
        "2.21.1",
        ("wcag-contrast-ratio",),
        "pygments/util.py:docstring_headline",
        "pygments/lexer.py:Lexer.__init__",
        "tests/test_util.py",
        ONE_SUITE,
    ),
    "sqlite-utils": Release(
        "4.4",
        ("hypothesis",),
        "sqlite_utils/recipes.py:jsonsplit",
        "sqlite_utils/db.py:Database.execute",
        "tests/test_utils.py",
    ),
    "click": Release(
        "8.5.1",
        (),
        "src/click/utils.py:format_filename",
        "src/click/core.py:iter_params_for_processing",
        "tests/test_arguments.py",
        ONE_SUITE,
    ),
    "attrs": Release(
        "26.1.0",
        ("hypothesis", "cloudpickle", "pympler"),
        "src/attr/filters.py:_split_what",
        "src/attr/_make.py:_transform_attrs",
        "tests/test_converters.py",
        ONE_SUITE,
    ),
    "boltons": Release(
        "26.2.0",
        (),
        "boltons/iterutils.py:chunked",
        "boltons/typeutils.py:make_sentinel",
        "tests/test_strutils.py",
    ),
    "tomlkit": Release(
        "0.15.3",
        ("pyyaml",),
        "tomlkit/api.py:inline_table",
        "tomlkit/parser.py:Parser.parse",
        "tests/test_api.py",
    ),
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
    make_venv(venv, PYTEST, *release.needs, "--link-mode=copy", "--editable", str(root))
    project.write({".gitignore": "__pycache__/\n.pytest_cache/\n.hypothesis/\n*.egg-info/\n.testmondata*\n"})
    project.write({"ohx.toml": release.settings} if release.settings else {})
    project.commit()
    return project


def with_plugins(name: str, project: Project) -> Project:
    """The same checkout with xdist and testmon, in another venv, since plugins slow every start."""
    venv = Path(f"{project.root}-plugins")
    if not venv.exists():
        make_venv(venv, PYTEST, *PLUGINS, *RELEASES[name].needs, "--editable", str(project.root))
    return Project(project.root, venv)
