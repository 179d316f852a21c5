"""Go's standard library is compiled once a session, by whichever test first locks a Go project."""

import fcntl
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

SESSION_FOLDER = "OHX_TEST_SESSION_FOLDER"  # the variable that names a folder which all workers share
_BASES = "cache/go-build-*/*/of-a-base"


@contextmanager
def shared_with(home):
    """A store starts from the build cache of the first. Other workers wait for that one."""
    first = Path(os.environ[SESSION_FOLDER], "go-store")
    with first.with_suffix(".lock").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        if first.exists():
            fcntl.flock(turn, fcntl.LOCK_UN)
            _copy(first, home)
        yield
        if not first.exists() and any(home.glob(_BASES)):
            _copy(home, first)


def for_plain_go(project):
    """Variables under which `go` itself starts from a copy of what ohx compiled."""
    cache = project.scratch / "plain-go-cache"
    if not cache.exists():
        newest = max(project.home.glob(_BASES), key=os.path.getmtime)
        shutil.copytree(newest.parent / "index", cache, symlinks=True)
    return {"PATH": os.environ["PATH"], "HOME": str(project.scratch), "GOCACHE": str(cache)}


def _copy(store, other):
    if not other.exists():
        other.mkdir(mode=0o700)
        shutil.copy(store / "format", other)
    for mark in store.glob(_BASES):
        if not (copy := other / mark.parent.relative_to(store)).exists():
            shutil.copytree(mark.parent, copy, symlinks=True, copy_function=os.link)
