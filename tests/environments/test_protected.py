"""`environment = "uv"`, against wheels made from the packages that run these tests."""

import shutil
import sys
import zipfile
from importlib import metadata

import pytest
from uv import find_uv_bin

from tests.support.environments import PYTEST, site_packages

BACKEND = "import pathlib\npathlib.Path({marker!r}).touch()\n"
FILES = {
    ".gitignore": ".venv/\n",
    "ohx.toml": 'environment = "uv"\n',
    "pyproject.toml": """
        [project]
        name = "calc"
        version = "1.0"
        requires-python = ">=3.11"
        scripts = { calc = "calc:main" }

        [dependency-groups]
        tests = ["pytest; sys_platform != 'win32'"]

        [tool.uv]
        environments = ["sys_platform != 'win32'"]

        [build-system]
        requires = []
        build-backend = "backend"
        backend-path = ["."]
        """,
    "src/calc/__init__.py": "VERSION = '1.0'\n\ndef main():\n    print(42)\n",
    "tests/test_calc.py": """
        import subprocess
        from importlib.metadata import version
        import calc

        def test_metadata():
            assert version("calc") == calc.VERSION

        def test_script():
            assert subprocess.check_output(["calc"]) == b"42\\n"
        """,
}


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    for package in PYTEST:
        with zipfile.ZipFile(
            folder / f"{package}-{metadata.version(package)}-py3-none-any.whl", "w"
        ) as wheel:
            for file in metadata.files(package):
                if ".." not in file.parts and "__pycache__" not in file.parts:
                    wheel.write(file.locate(), str(file))
    return folder


def relock(project, wheels):
    flags = ["--offline", "--no-index", "--no-cache", "--find-links", wheels, "--python", sys.executable]
    done = project.run(find_uv_bin(), "lock", *flags)
    assert done.returncode == 0, done.stderr


@pytest.fixture
def project(make_project, wheels):
    project = make_project(FILES)
    relock(project, wheels)
    marker = project.scratch / "candidate-code-ran"
    project.write(
        {"backend.py": BACKEND.format(marker=str(marker)), ".venv/bin/python": f"#!/bin/sh\ntouch {marker}\n"}
    )
    (project.root / ".venv/bin/python").chmod(0o755)
    project.commit()
    assert project.lock()["protected"] == 2
    yield project
    assert not marker.exists()


def environments(project):
    return list((project.home / "cache" / "environments").iterdir())


def test_only_the_projects_own_version_may_move_in_the_lockfile(project, wheels):
    project.replace("pyproject.toml", '"1.0"', '"1.1"').replace("src/calc/__init__.py", "1.0", "1.1")
    project.replace("uv.lock", 'name = "calc"\nversion = "1.0"', 'name = "calc"\nversion = "1.1"')
    assert project.verify().verdict == "READY"

    project.replace("uv.lock", f'version = "{metadata.version("pluggy")}"', 'version = "0.1"')
    result = project.verify()
    assert result.rules == {"lockfile-changed"}
    assert "pluggy" in result.finding("lockfile-changed")["message"]
    assert result.data["tests"]["passed"] == 2
    assert len(environments(project)) == 1


def test_it_is_checked_by_content_and_built_again_when_gone(project):
    (root,) = environments(project)
    with (site_packages(root) / "pluggy" / "__init__.py").open("a") as file:
        file.write("# edited\n")
    assert "pluggy/__init__.py" in project.verify().finding("environment-changed")["message"]
    shutil.rmtree(root)
    assert project.verify().verdict == "READY"
