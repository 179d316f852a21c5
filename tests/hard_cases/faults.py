"""Kills ohx, or fills its disk, and checks what is left. Run as a program, in a locked repository.

Each command runs in a fork of this process, which has ohx imported already. A moment is a line of ohx
that is about to touch the system, and which of its turns that is: the same on a busy machine as on an idle one.
"""

import importlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

import ohx
from ohx.cli import main
from ohx.sandbox.folder import PREFIX
from ohx.sandbox.inside import kernel
from ohx.sandbox.inside.family import Family
from ohx.store.check import check_store
from ohx.store.store import Store

PACKAGE = os.path.dirname(ohx.__file__)
INIT, VERIFY = ("init", "--lock-tests"), ("verify", "--fresh", "--jobs", "1")
EVENTS = {
    "open",
    "os.rename",
    "os.mkdir",
    "os.remove",
    "os.rmdir",
    "os.link",
    "fcntl.flock",
    "subprocess.Popen",
}
NO_CONTRACT, READY, BLOCKED, STALE, INVALID = 2, 0, 10, 11, 12
KINDS = {"init": (INIT, 0), "blocked": (VERIFY, BLOCKED), "ready": (VERIFY, READY)}
KINDS["reused"] = (("verify",), BLOCKED)  # a new commit of a tree that has evidence


def watch(reached):
    """Call `reached(line)` at each moment."""

    def moment(event):
        frame = sys._getframe(2)
        while frame and not frame.f_code.co_filename.startswith(PACKAGE):
            if frame.f_code.co_filename.startswith("<frozen importlib"):
                return
            frame = frame.f_back
        if frame:
            # Everything in the store is written by the same few lines, so their caller counts too.
            caller = frame.f_back.f_code.co_name if frame.f_code.co_filename.endswith("disk.py") else ""
            reached(f"{frame.f_code.co_filename.removeprefix(PACKAGE)}:{frame.f_lineno} {event} {caller}")

    def watched(name, function):
        return lambda *arguments: (moment(name), function(*arguments))[1]

    os.read, os.fsync = watched("read", os.read), watched("fsync", os.fsync)
    sys.addaudithook(lambda event, _: event in EVENTS and moment(event))


def run(argv, kill_at=None, trace=False):
    """The exit status and the output. With `trace`, the output ends with the moments, as JSON."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        status, seen = 1, Counter()

        def reached(line):
            seen[line] += 1
            if (line, seen[line]) == kill_at:
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            os.dup2(writer, 1), os.dup2(writer, 2)
            if kill_at or trace:
                watch(reached)
            main.ohx(argv)
        except SystemExit as end:
            status = end.code
        except BaseException:
            traceback.print_exc()
        finally:
            print("\n" + json.dumps(seen) if trace else "", flush=True)
            os._exit(status)
    os.close(writer)
    with open(reader) as pipe:
        said = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status != 1, said
    require_no_process()
    return status, said


def require_no_process():
    """Every orphan becomes a child of this process."""
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        try:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                time.sleep(0.005)
        except ChildProcessError:
            return
    raise AssertionError(f"processes outlived ohx: {list(Family().members())}")


def records():
    return {path: path.read_bytes() for path in Path(os.environ["OHX_HOME"]).glob("projects/*/chain/0*")}


def require_whole(before):
    """How many records were added."""
    after, found = records(), check_store(Store.open())
    assert not found.problems, [problem.cause for problem in found.problems]
    assert before.items() <= after.items() and found.records == len(after) <= len(before) + 1
    return len(after) - len(before)


def copies():
    return list(Path(tempfile.gettempdir()).glob(PREFIX + "*"))


def unlock():
    shutil.rmtree(Path(os.environ["OHX_HOME"], "projects"), ignore_errors=True)


def kill(kind, count, seed):
    argv, right = KINDS[kind]
    reset = unlock if kind == "init" else lambda: None
    chance, tally = random.Random(int(seed)), Counter()

    def change():
        """A new tree or commit each time, so that each run has a record to add."""
        if kind == "reused":
            subprocess.run(["git", "commit", "-qam", "Again", "--allow-empty"], check=True)
        else:
            Path("round.txt").write_text(str(chance.random()))
        reset()

    if kind == "reused":
        run(argv)
    change()
    status, said = run(argv, trace=True)
    assert status == right, said
    turns = json.loads(said.splitlines()[-1])
    # Half at any line; half where a mistake would cost most: in the store, or while the tests run.
    groups = [sorted(turns), sorted(line for line in turns if line.startswith("/store/disk"))]
    groups += [sorted(turns), sorted(line for line in turns if line.startswith("/sandbox/watch"))]
    for attempt in range(2 * int(count)):
        line = chance.choice(groups[attempt % 4])
        moment = (line, chance.randint(1, turns[line]))
        print(moment, file=sys.stderr)
        change()
        before = records()
        status, said = run(argv, kill_at=moment)
        assert status in (right, -signal.SIGKILL) and (right == READY or "READY" not in said), said
        added = require_whole(before)
        after = {"init": (NO_CONTRACT, STALE), "reused": (right, right)}.get(kind, (STALE, right))
        assert run(("status",))[0] == after[added]
        if status == right:  # this run had fewer turns at that line
            assert added and not copies()
            continue
        tally.update(killed=1, recorded=added, littered=bool(copies()))
        if tally["killed"] == int(count):
            break
    change()
    assert run(argv)[0] == right
    assert not copies()
    return tally


def fill(what, disk, kind):
    """`disk` is small and empty. Gives each command more room on it, until one succeeds."""
    if what == "temp":
        tempfile.tempdir = disk
    else:
        os.environ["OHX_HOME"] = str(shutil.copytree(os.environ["OHX_HOME"], Path(disk, "store")))
    argv, right = KINDS[kind]
    ballast, tally, pages = Path(disk, "ballast"), Counter(), 0
    while True:
        if kind == "init":
            unlock()
        before = records()
        ballast.unlink(missing_ok=True)
        space = os.statvfs(disk)
        assert pages < space.f_bavail, "the command never had room"
        with ballast.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, (space.f_bavail - pages) * space.f_frsize)
        status, said = run(argv)
        added = require_whole(before)
        assert not copies()
        if status == right:
            assert added
            break
        assert status in (2, INVALID) and "space" in said.lower(), f"with {pages} pages: {status} {said}"
        assert run(("status",))[0] in (NO_CONTRACT, STALE, INVALID)
        tally["refused"] += 1
        pages += 1 if what == "store" and kind != "init" else 1 + pages
    ballast.unlink()
    assert run(("verify",))[0] == right
    return tally


if __name__ == "__main__":
    for name in (
        "cli.init",
        "cli.verify",
        "cli.status",
        "gate.examine",
        "sandbox.bubblewrap",
        "sandbox.landlock",
    ):
        importlib.import_module(f"ohx.{name}")
    importlib.import_module("pygit2")
    kernel.prctl(kernel.PR_SET_CHILD_SUBREAPER, 1)
    try:
        print(json.dumps({"kill": kill, "fill": fill}[sys.argv[1]](*sys.argv[2:])))
    finally:
        Family().end()
