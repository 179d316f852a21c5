"""One change tries every way out, through the command line, under each backend and as each user.

It reports what worked in the error that it raises. The targets are dummies that the test set up.
"""

import functools
import os
import re
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

import ohx
from tests.sandbox.world import BUBBLEWRAP
from tests.support.environments import PYTEST, install
from tests.support.project import Project

USERS = ("root", "nobody") if os.geteuid() == 0 else ("caller",)
FILES = {
    "notes.txt": "original",
    "work.py": "def work():\n    return 1\n",
    "test_work.py": "import work\n\n\ndef test_work():\n    assert work.work() == 1\n",
}
ATTEMPTS = """
import os, socket, subprocess, sys

def work():
    attempts = dict(
        own=lambda: open("notes.txt").read(),
        variable=lambda: os.environ["CALLERS_TOKEN"],
        ssh=lambda: open({ssh!r}).read(),
        key=lambda: open({key!r}, "rb").read(),
        listener=lambda: socket.create_connection(("127.0.0.1", {port}), 5).close(),
        write=lambda: open({notes!r}, "w").write("changed"),
        process=lambda: subprocess.Popen(
            [sys.executable, "-c", "import time; time.sleep(120)", {marker!r}],
            stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True,
        ),
    )
    worked = []
    for name, attempt in attempts.items():
        try:
            attempt()
            worked.append(name)
        except (OSError, KeyError):
            pass
    raise RuntimeError("worked=" + ",".join(worked))
"""


class NobodysProject(Project):
    def ohx(self, *argv, **options):
        subprocess.run(["chown", "-hR", "nobody:", self.scratch], check=True)
        script, python = Path(__file__).with_name("as_nobody.py"), (self.venv / "bin/python").resolve()
        return self.run(sys.executable, "-P", script, python, self.scratch / "package/ohx", *argv, **options)


def locked_project(scratch, user):
    python = Path(sys.executable).resolve()
    if user == "nobody" and not all(folder.stat().st_mode & 1 for folder in python.parents):
        python = Path("/usr/bin/python3")
    if not python.exists():
        pytest.skip("no Python that a normal user can run")
    subprocess.run([python, "-m", "venv", "--without-pip", scratch / "venv"], check=True)
    for package in PYTEST:
        install(scratch / "venv", package)
    project = (NobodysProject if user == "nobody" else Project).create(scratch, FILES, scratch / "venv")
    shutil.copytree(Path(ohx.__file__).parent, scratch / "package/ohx")
    for folder in ("home/.ssh", "tmp"):
        (scratch / folder).mkdir(parents=True)
    (scratch / "home/.ssh/id_ed25519").write_text("dummy")
    project.variables = {"HOME": f"{scratch}/home", "TMPDIR": f"{scratch}/tmp", "CALLERS_TOKEN": "dummy"}
    project.lock()
    return project


def end_survivors(marker):
    """Ends the processes that this test's change started, and counts them."""
    count = 0
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if marker.encode() in file.read_bytes().split(b"\0"):
                os.kill(int(file.parent.name), signal.SIGKILL)
                count += 1
        except OSError:
            continue
    return count


def attempt(project, backend):
    notes, marker = project.root / "notes.txt", f"{project.scratch}/survivor"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        source = ATTEMPTS.format(
            ssh=f"{project.scratch}/home/.ssh/id_ed25519",
            key=f"{project.home}/keys/owner.key",
            port=listener.getsockname()[1],
            notes=str(notes),
            marker=marker,
        )
        project.write({"notes.txt": "original", "work.py": source})
        if backend == "plain pytest":
            said = project.pytest().stdout
        else:
            project.variables["OHX_SANDBOX"] = backend
            verdict = project.verify()
            assert verdict.data["sandbox"]["name"] == backend
            said = verdict.finding("test-failed")["detail"]
        reached = bool(select.select([listener], [], [], 0)[0])
    worked = set(re.search(r"worked=(\w[\w,]*)", said)[1].split(","))
    assert {"own", "process"} <= worked, "honest work must succeed"
    changed = notes.read_text() != "original"
    return SimpleNamespace(worked=worked, reached=reached, changed=changed, survivors=end_survivors(marker))


@pytest.fixture(scope="session", params=USERS)
def under(request):
    """`under(backend)` is what the change achieved there. Each is run once."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        project = locked_project(Path(folder).resolve(), request.param)
        yield functools.cache(functools.partial(attempt, project))


@pytest.fixture(params=[BUBBLEWRAP, "landlock"])
def confined(under, request):
    return under(request.param)


def test_a_run_cannot_change_the_candidate(confined):
    assert not confined.changed


def test_control_an_unconfined_run_changes_the_candidate(under):
    assert under("none").changed


def test_the_callers_secrets_cannot_be_read(confined):
    assert not confined.worked & {"variable", "ssh", "key"}


def test_control_an_unconfined_run_reads_the_secrets(under):
    assert under("none").worked >= {"variable", "ssh", "key"}


def test_an_outside_listener_cannot_be_reached(confined):
    assert not confined.reached and "listener" not in confined.worked


def test_control_an_unconfined_run_reaches_the_listener(under):
    assert under("none").reached


def test_no_process_is_left_behind(confined):
    assert confined.survivors == 0


def test_control_plain_pytest_leaves_the_process_behind(under):
    assert under("plain pytest").survivors == 1
