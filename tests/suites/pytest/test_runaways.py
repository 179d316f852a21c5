"""Work that would wait or grow for ever is ended, and other work is not."""

import subprocess
import sys

import pytest

SCRIPT = """
import os, threading, time
from ohx.suites.pytest.probe.asleep import watch_for_sleep

watch_for_sleep(0.3, {longest}, lambda: os._exit(7))
{work}
os._exit(0)  # The timer would kill an interpreter that is shutting down.
"""
BUSY = "while time.process_time() < 1.2: pass"


@pytest.mark.parametrize(
    ("work", "longest", "status"),
    [("threading.Event().wait()", 3600, 7), (BUSY, 3600, 0), ("while True: pass", 0.5, 7)],
)
def test_only_a_wait_or_the_deadline_ends_the_work(work, longest, status):
    script = SCRIPT.format(longest=longest, work=work)
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == status


GROWING = """
from ohx.suites.pytest.probe.headroom import headroom

def take(megabytes):
    b"x" * (megabytes << 20)

take({usual})
try:
    with headroom(20 << 20):
        take({varied})
except MemoryError:
    take({varied})
    raise SystemExit(7)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux says how much memory is in use.")
@pytest.mark.parametrize(("usual", "varied", "status"), [(1, 900, 7), (900, 900, 0)])
def test_work_may_take_the_memory_that_it_usually_does_and_little_more(usual, varied, status):
    script = GROWING.format(usual=usual, varied=varied)
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == status
