"""A scratch machine for sandbox tests: a home, a repository, a store, and a user who runs ohx there."""

import multiprocessing
import os
import pwd
import shutil
import sys
import tempfile
import textwrap
import time
from unittest import mock

import pytest

from ohx.core.errors import Refusal
from ohx.sandbox import bubblewrap, landlock, launch, unconfined, view
from ohx.sandbox.interface import Job

needs_bwrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
BUBBLEWRAP = pytest.param("bubblewrap", marks=needs_bwrap)
# The last stands for an old kernel in Docker: ABI 2, and no pidfd_getfd.
CONFINING = [BUBBLEWRAP, "landlock", "old-landlock"]

PRELUDE = """\
import os, sys, time
def emit(line): os.write(int(os.environ["OHX_EVENTS_FD"]), line + b"\\n")
def works(attempt):
    try: attempt()
    except OSError: return False
    return True
"""


def sandbox_named(name):
    if name == "old-landlock":
        with mock.patch.object(landlock, "_can_borrow", return_value=False):
            return landlock.Landlock(newest_abi=2)
    backends = (bubblewrap.Bubblewrap, landlock.Landlock, unconfined.Unconfined)
    return next(backend for backend in backends if backend.name == name)()


class Refused(Exception):
    """A refusal, brought back from the user's process."""


class World:
    def __init__(self, root, nobody):
        self.root = root
        self.nobody = nobody
        self.python = nobody[0] if nobody else view.INTERPRETER
        self.prefix = self.python.parent.parent
        self.home, self.repository, self.store = root / "home", root / "repository", root / "store"
        self.folder, self.tree, self.temp = root / "run", root / "run/tree", root / "t"
        for folder in (self.home, self.repository, self.store, self.tree, self.temp):
            folder.mkdir(parents=True)

    def write(self, path, text="dummy"):
        path = self.root / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def job(self, code, readable=(), **fields):
        argv = (str(self.python), "-S", "-c", PRELUDE + textwrap.dedent(code))
        fields.setdefault("hidden", (self.store,))
        return Job(argv, self.folder, self.tree, self.repository, readable=(self.prefix, *readable), **fields)

    def start(self, function):
        """Call the function in a process of this world's user."""
        user = pwd.getpwnam("nobody") if self.nobody else None
        if user:
            for path in (self.root, *self.root.rglob("*")):
                os.lchown(path, user.pw_uid, user.pw_gid)
        receiver, sender = multiprocessing.Pipe(duplex=False)

        def main():
            os.environ |= {"HOME": str(self.home), "CALLERS_TOKEN": "dummy-token"}
            tempfile.tempdir = str(self.temp)
            if user:
                view.INTERPRETER = launch.INTERPRETER = self.python
                launch.LAUNCHER = bubblewrap.LAUNCHER = self.nobody[1]
                sys.base_prefix = str(self.prefix)
                view._private_settings.cache_clear()
                os.setgroups([])
                os.setgid(user.pw_gid)
                os.setuid(user.pw_uid)
            try:
                sender.send(function())
            except Refusal as refusal:
                sender.send(Refused(f"{refusal.code}: {refusal.cause} {refusal.remedy}"))

        process = multiprocessing.get_context("fork").Process(target=main)
        process.start()
        sender.close()
        return process, receiver

    def call(self, function):
        process, receiver = self.start(function)
        with receiver:
            result = receiver.recv()
        process.join()
        if isinstance(result, Refused):
            raise result
        return result

    def run(self, backend, code, listener=lambda line: True, **fields):
        return self.call(lambda: sandbox_named(backend).run(self.job(code, **fields), listener))

    def says(self, backend, code, **fields):
        """What a job prints, given that it succeeds."""
        outcome = self.run(backend, code, **fields)
        assert (outcome.ending, outcome.status) == ("exited", 0), outcome.output.decode()
        return outcome.output.decode().strip()


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
