"""Kills, full disks and races."""

import errno
import itertools
import os
import signal
import subprocess
import sys

import pytest

from ohx.core.errors import SetupError
from ohx.store.check import check_store
from ohx.store.store import Store

TREE = {"gitTree": "a" * 40}

WRITER = """
import os, sys
from ohx.store.store import Store
{prepare}
store = Store.open()
project = store.create_project("", ["c" * 40], "sample")
for _ in range({count}):
    blob = store.put(b"locked")
    project.append("contract", dict(gitTree="a" * 40), dict(pad="x" * 4000), blobs=[blob], actor="")
    project.records()
"""

# Renames are the only steps that change what a reader sees.
DIE_BEFORE_A_RENAME = """
left = int(sys.argv[1])
def count_down(event, arguments):
    global left
    if event == "os.rename" and (left := left - 1) < 0:
        os.kill(os.getpid(), 9)
sys.addaudithook(count_down)
"""


def writer(prepare, count=1):
    return [sys.executable, "-c", WRITER.format(prepare=prepare, count=count)]


def test_a_kill_at_any_step_leaves_a_whole_record_or_none(tmp_path, monkeypatch):
    survivors = set()
    for step in itertools.count():
        monkeypatch.setenv("OHX_HOME", str(tmp_path / str(step)))
        status = subprocess.run([*writer(DIE_BEFORE_A_RENAME), str(step)]).returncode
        if status == 0:
            break
        assert status == -signal.SIGKILL
        store = Store.open()
        report = check_store(store)
        assert report.problems == ()
        survivors.add(report.records)
        project = store.create_project("", ["c" * 40], "sample")
        project.append("evidence", TREE, {}, actor="")
        assert len(project.records()) == report.records + 1
    assert survivors == {0, 1}


def test_eight_writers_on_a_new_store_all_land(store):
    command = writer("print(flush=True); sys.stdin.read()", count=4)
    writers = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(8)]
    for process in writers:
        with process.stdout:
            process.stdout.readline()
    for process in writers:
        process.stdin.close()
    assert [process.wait() for process in writers] == [0] * 8
    report = check_store(store)
    assert (report.projects, report.records, report.problems) == (1, 32, ())


def test_a_write_that_the_kernel_cuts_short(store, project):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
    result = subprocess.run(writer(limit), capture_output=True, text=True)
    assert "SetupError: There is no room" in result.stderr
    assert len(project.records()) == 3
    assert list((store.home / "tmp").iterdir()) == []


@pytest.mark.parametrize("flushes_that_fit", [0, 1])
def test_a_full_disk_at_the_record_or_the_head(store, project, monkeypatch, flushes_that_fit):
    calls = itertools.count()

    def fsync(descriptor):
        if next(calls) >= flushes_that_fit:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(SetupError, match="no room"):
        patch.setattr(os, "fsync", fsync)
        project.append("evidence", TREE, {}, actor="")
    assert list((store.home / "tmp").iterdir()) == []
    assert project.append("evidence", TREE, {}, actor="").sequence == 4
