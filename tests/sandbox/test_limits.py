import fcntl
import os
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ohx.sandbox.interface import MIB, Limits
from ohx.sandbox.watch import Watch
from tests.sandbox.world import eventually, sandbox_named

HOLD = "time.sleep(600)"
BREACHES = {
    "timeout": ("while True: emit(b'x'); time.sleep(0.01)", Limits(seconds=0.2)),
    "silence": ("while True: print('x', flush=True); time.sleep(0.01)", Limits(silent_seconds=0.2)),
    "memory": (f"os.fork(); os.fork(); x = b'x' * (20 << 20); {HOLD}", Limits(memory_bytes=60 * MIB)),
    "processes": (f"[os.fork() for _ in range(4)]; {HOLD}", Limits(processes=10)),
    "output": ("while True: os.write(2, b'x' * 9999)", Limits(output_bytes=MIB)),
    "events": ("while True: emit(b'x' * 999)", Limits(event_bytes=MIB)),
}
# The lock is free only once every process that inherited it has gone.
DAEMON = """
import fcntl, signal
held = open("lock", "w"); fcntl.flock(held, fcntl.LOCK_EX)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        open("started", "w"); time.sleep(90)
    os._exit(0)
while not os.path.exists("started"): time.sleep(0.005)
"""


def all_gone(world):
    with open(world.tree / "lock") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


@pytest.mark.parametrize("ending", BREACHES)
def test_a_job_over_a_limit_is_ended(world, backend, ending):
    code, limits = BREACHES[ending]
    outcome = world.run(backend, code, limits=limits)
    assert (outcome.ending, outcome.status) == (ending, None)


def test_reserved_and_shared_memory_is_not_held_against_a_job(world, backend):
    code = """
        import mmap
        reserved = mmap.mmap(-1, 64 << 30, flags=mmap.MAP_PRIVATE, prot=0)
        shared = b'x' * (30 << 20)
        os.fork(); os.fork(); time.sleep(0.2)
    """
    assert world.says(backend, code, limits=Limits(memory_bytes=70 * MIB, processes=4)) == ""


def test_a_file_cannot_outgrow_its_limit(world, backend):
    code = "for size in (99_999, 100_001): print(works(lambda: open('f', 'wb').truncate(size)))"
    assert world.says(backend, code, limits=Limits(file_bytes=100_000)).split() == ["True", "False"]


def test_a_flood_of_output_leaves_its_tail_in_bounded_memory(world):
    def flood():
        tracemalloc.start()
        job = world.job("for _ in range(50): os.write(1, b'x' * (1 << 20))\nprint('end')")
        return sandbox_named("none").run(job, lambda line: True), tracemalloc.get_traced_memory()[1]

    outcome, peak = world.call(flood)
    assert len(outcome.output) == 64 * 1024 and outcome.output.endswith(b"xend\n")
    assert peak < 2 * MIB


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.text("ab\n", max_size=8).map(str.encode)))
def test_events_are_whole_lines_within_the_limit_however_they_arrive(chunks):
    lines = []
    watch = Watch(Limits(event_line_bytes=5), lambda line: lines.append(line) is None, lambda: False)
    ending = next(filter(None, map(watch._take_events, chunks)), None)
    sent = b"".join(chunks).split(b"\n")
    too_long = next((number for number, line in enumerate(sent) if len(line) > 5), None)
    assert (ending, lines) == ((None, sent[:-1]) if too_long is None else ("events", sent[:too_long]))


@pytest.mark.parametrize("ending", ["exited", "stopped"])
def test_nothing_outlives_the_job(world, any_backend, ending):
    code = DAEMON + ("" if ending == "exited" else f"emit(b'stop'); {HOLD}")
    assert world.run(any_backend, code, lambda line: False).ending == ending
    assert all_gone(world)
    assert not any(world.temp.iterdir())


def test_a_process_that_keeps_changing_its_number_is_caught(world, backend):
    code = """
        import fcntl
        held = open("lock", "w"); fcntl.flock(held, fcntl.LOCK_EX)
        if os.fork(): time.sleep(0.05); os._exit(0)
        end = time.time() + 20
        while time.time() < end:
            if os.fork(): os._exit(0)
            os.setsid()
        open("survived", "w")
    """
    assert world.run(backend, code).ending == "exited"
    assert all_gone(world) and not (world.tree / "survived").exists()


def test_nothing_outlives_a_listener_that_raises(world, backend):
    def run():
        with pytest.raises(ZeroDivisionError):
            sandbox_named(backend).run(world.job(f"{DAEMON}emit(b''); {HOLD}"), lambda line: 1 / 0)
        return all_gone(world)

    assert world.call(run)


def test_nothing_outlives_a_killed_ohx(world, backend):
    ohx, receiver = world.start(lambda: sandbox_named(backend).run(world.job(DAEMON + HOLD), bool))
    with receiver:
        eventually((world.tree / "started").exists)
        assert not all_gone(world)
        ohx.kill()
        ohx.join()
    eventually(lambda: all_gone(world))
    assert os.listdir(world.temp)
    world.run(backend, "")
    assert not os.listdir(world.temp)
