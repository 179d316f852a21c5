"""Whichever backend this system chooses. Needs no conftest, so that it runs on macOS too."""

import fcntl
import socket
import sys
from pathlib import Path

import pytest

from ohx.sandbox.choose import choose_sandbox
from ohx.sandbox.folder import run_folder
from ohx.sandbox.interface import MIB, Job, Limits
from ohx.sandbox.view import INTERPRETER


@pytest.fixture
def folder():
    with run_folder() as folder:
        (folder / "tree").mkdir()
        yield folder


def run(name, folder, code, **fields):
    argv = (str(INTERPRETER), "-S", "-c", code)
    job = Job(
        argv, folder, folder / "tree", folder.parent / "repo", readable=(Path(sys.base_prefix),), **fields
    )
    return choose_sandbox(name).run(job, lambda line: True)


@pytest.mark.parametrize("attempt", ["open(FILE).read()", "open(FILE, 'w')", "create_connection(ADDRESS)"])
def test_what_is_outside_is_out_of_reach(folder, tmp_path, attempt):
    (tmp_path / "dummy").write_text("dummy")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        code = (
            f"from socket import *; FILE, ADDRESS = {str(tmp_path / 'dummy')!r}, {listener.getsockname()}\n"
        )
        code += f"try: {attempt}\nexcept OSError: raise SystemExit(7)"
        assert [run(name, folder, code).status for name in ("auto", "none")] == [7, 0]


def test_ordinary_work(folder):
    code = """if True:
        import asyncio, multiprocessing, os, subprocess, tempfile
        open("made", "w").close()
        tempfile.TemporaryFile().close()
        os.openpty()
        asyncio.run(asyncio.sleep(0))
        subprocess.run(["/bin/sh", "-c", ":"], check=True)
        with multiprocessing.Pool(1) as pool, multiprocessing.Manager() as manager:
            print(pool.map(abs, manager.list([-1])))
    """
    outcome = run("auto", folder, code)
    assert (outcome.status, outcome.output) == (0, b"[1]\n")
    assert (folder / "tree/made").exists()


def test_a_detached_child_ends_with_the_job(folder):
    code = """if True:
        import fcntl, os, time
        held = open("held", "w")
        fcntl.flock(held, fcntl.LOCK_EX)
        reader, writer = os.pipe()
        if os.fork() == 0:
            os.setsid()
            os.close(writer)
            time.sleep(60)
        os.close(writer)
        os.read(reader, 1)
    """
    assert run("auto", folder, code).status == 0
    with (folder / "tree/held").open() as held:
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_memory_is_limited(folder):
    code = "import time; held = b'x' * (128 << 20); time.sleep(60)"
    assert run("auto", folder, code, limits=Limits(memory_bytes=64 * MIB)).ending == "memory"
