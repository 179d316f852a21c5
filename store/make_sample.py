"""Make the sample store of the present format: `uv run python store/make_sample.py`.

Never rerun it for a format that has been released: later versions must open that sample as it is.
It needs git, a sandbox and the system's Python, whose path says nothing about who ran it.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from ohx.store.home import FORMAT

SAMPLE = Path(__file__).parent / "samples" / str(FORMAT)
PYTHON = "/usr/bin/python3"
SOURCE = "def double(number):\n    return number * 2\n"
KEPT = """\
import pytest

from sample import double


def test_two():
    assert double(2) == 4


@pytest.mark.skip(reason="not written yet")
def test_text():
    assert double("a") == "aa"
"""
DROPPED = "\n\ndef test_three():\n    assert double(3) == 6\n"


def make_environment(root: Path) -> None:
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", root], check=True)
    site = next(root.glob("lib/python*/site-packages"))
    for package in ("pytest", "pluggy", "iniconfig", "packaging", "pygments"):
        for file in metadata.files(package) or ():
            if ".." not in file.parts and "__pycache__" not in file.parts:
                (site / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(str(file.locate()), site / file)


def make_history(scratch: Path) -> None:
    """Lock, READY, BLOCKED, an acceptance that loses a test, READY, and that evidence reused."""
    repository = scratch / "sample"
    repository.mkdir()
    variables = {"PATH": os.defpath, "HOME": f"{scratch}/home", "OHX_HOME": f"{scratch}/store"}
    variables |= {"VIRTUAL_ENV": f"{scratch}/venv", "GIT_CONFIG_NOSYSTEM": "1"}

    def run(*argv: str, status: int = 0) -> None:
        if subprocess.run(argv, cwd=repository, env=variables).returncode != status:
            sys.exit(f"{argv} did not exit with {status}")

    def change(source: str, tests: str) -> None:
        (repository / "sample.py").write_text(source)
        (repository / "test_sample.py").write_text(tests)
        run("git", "add", "-A")

    ohx = (sys.executable, "-P", "-m", "ohx")
    run("git", "init", "-q", "-b", "main")
    run("git", "config", "user.name", "sample")
    run("git", "config", "user.email", "sample@example.invalid")
    change(SOURCE, KEPT + DROPPED)
    run("git", "commit", "-qm", "Start")
    run(*ohx, "init", "--lock-tests")
    run(*ohx, "verify")
    change(SOURCE.replace("* 2", "+ 2"), KEPT)
    run(*ohx, "verify", status=10)
    run(*ohx, "accept", "--yes")
    run(*ohx, "verify")
    run("git", "commit", "-qm", "Drop a test")
    run(*ohx, "verify", "HEAD")
    run("git", "bundle", "create", "-q", f"{scratch}/repository.bundle", "HEAD", "main")


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="ohx-sample-", dir="/tmp") as folder:
        scratch = Path(folder)
        make_environment(scratch / "venv")
        make_history(scratch)
        shutil.rmtree(SAMPLE, ignore_errors=True)
        rebuilt = shutil.ignore_patterns("cache", "tmp", "lock")
        shutil.copytree(scratch / "store", SAMPLE / "store", ignore=rebuilt)
        shutil.copy(scratch / "repository.bundle", SAMPLE)


if __name__ == "__main__":
    main()
