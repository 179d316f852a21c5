"""A process that waits for ever is told from one that works."""

import subprocess
import sys

import pytest

SCRIPT = """
import os, threading, time
from ohx.suites.pytest.probe.asleep import watch_for_sleep

watch_for_sleep(0.3, {longest}, lambda: os._exit(7))
{work}
"""
BUSY = "while time.process_time() < 1.2: pass"


@pytest.mark.parametrize(
    ("work", "longest", "status"),
    [("threading.Event().wait()", 3600, 7), (BUSY, 3600, 0), ("while True: pass", 0.5, 7)],
)
def test_only_a_wait_or_the_deadline_ends_the_work(work, longest, status):
    script = SCRIPT.format(longest=longest, work=work)
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == status
