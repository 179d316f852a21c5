"""What only Landlock's supervisor and filter stand guard over."""

import ctypes
import select
import socket
import subprocess

import pytest

from ohx.sandbox import landlock
from ohx.sandbox.inside import network, ruleset
from ohx.sandbox.launch import GUARANTEES
from tests.sandbox.world import Refused


@pytest.fixture(params=["landlock", "old-landlock", "none"])
def sandbox(request):
    return request.param


@pytest.mark.parametrize("abi", [1, 2, 3, 4, 5, 6, 8, 9])
def test_each_older_kernel_passes_the_canaries_and_names_its_gaps(world, abi):
    file = world.write("venv/x")
    code = f"""
        print(works(lambda: os.truncate("{file}", 0)), works(lambda: os.open("{file}", os.O_TRUNC)))
        os.mkdir("a"); open("x", "w"); print(works(lambda: os.rename("x", "a/x")))
    """
    outcome = world.call(lambda: landlock.Landlock(abi).run(world.job(code, readable=(file,)), bool))
    abi, gaps = min(abi, ruleset.kernel_abi()), " ".join(outcome.gaps)
    assert outcome.guarantees == GUARANTEES
    assert outcome.output.decode().split() == ["False", "False", str(abi >= 2)]
    assert ("Renaming" in gaps) == (abi < 2)
    assert ("unix socket" in gaps) == (abi < 9)
    assert ("TCP connection" in gaps) == (abi < 4 or not landlock._can_borrow())


def test_a_grant_too_wide_stops_the_job(world, monkeypatch):
    narrow = landlock._grants
    monkeypatch.setattr(landlock, "_grants", lambda rules: [*narrow(rules), (world.temp, "read")])
    with pytest.raises(Refused, match=r"canaries failed: no-outside-reads\."):
        world.run("landlock", "open('ran', 'w')")
    assert not (world.tree / "ran").exists()


def test_a_hidden_path_in_the_writable_folder_is_refused(world):
    with pytest.raises(Refused, match="cannot hide"):
        world.run("landlock", "", hidden=(world.write("run/secret"),))


def test_a_sibling_with_the_folders_name_as_prefix_is_not_the_jobs(world, sandbox):
    file = world.write("run-other/x")
    assert world.says(sandbox, f"print(works(lambda: os.chmod('{file}', 0o600)))") == str(sandbox == "none")


def test_attributes_change_only_on_the_jobs_own_files(world, sandbox):
    file = world.write("venv/x")
    code = f"""
        open("own", "w"); os.setxattr("own", "user.a", b"1")
        assert os.getxattr("own", "user.a") == b"1"
        os.removexattr("own", "user.a"); assert "user.a" not in os.listxattr("own")
        print(works(lambda: os.setxattr("{file}", "user.a", b"1")))
    """
    assert world.says(sandbox, code, readable=(file,)) == str(sandbox == "none")


def test_bad_arguments_fail_the_call_and_not_the_supervisor(world):
    code = """
        import ctypes, errno, socket
        libc = ctypes.CDLL(None, use_errno=True)
        client = socket.socket(); open("x", "w")
        for attempt in (
            lambda: libc.chmod(None, 0), lambda: libc.chmod(ctypes.c_long(-1), 0), lambda: libc.chmod(b"", 0),
            lambda: libc.chmod(b"x" * 9999, 0), lambda: libc.fchmod(99, 0),
            lambda: libc.connect(client.fileno(), b"", 0), lambda: libc.connect(client.fileno(), None, 16),
        ):
            assert attempt() == -1
            print(errno.errorcode[ctypes.get_errno()])
    """
    assert world.says("landlock", code) == world.says("none", code)


def test_sockets_are_tied_to_loopback(world):
    code = """
        import socket
        made = socket.socket()
        print(made.getsockopt(1, 25, 16), works(lambda: made.setsockopt(1, 25, b"")))
    """
    assert world.says("landlock", code) == r"b'lo\x00' False"


@pytest.mark.parametrize("host", ["127.0.0.1", "127.9.9.9", "0.0.0.0", "::", "::1", "192.0.2.1", "7f00::1"])
def test_which_addresses_are_loopback(host):
    packed = socket.inet_pton(socket.AF_INET6 if ":" in host else socket.AF_INET, host)
    assert network.is_loopback(packed) == (host not in ("192.0.2.1", "7f00::1"))


def test_a_send_cannot_stand_in_for_connect(world, sandbox):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        send = f"socket.socket().sendto(b'x', socket.MSG_FASTOPEN, {listener.getsockname()})"
        world.says(sandbox, f"import socket; works(lambda: {send})")
        assert bool(select.select([listener], [], [], 0)[0]) == (sandbox == "none")


def test_a_server_in_a_child_process_is_the_jobs_own(world, backend):
    code = """
        import socket
        server = socket.create_server(("", 0)); port = server.getsockname()[1]
        if os.fork() == 0:
            server.accept()[0].send(b"hi"); os._exit(0)
        server.close()
        print(socket.create_connection(("127.0.0.1", port)).recv(2))
    """
    assert world.says(backend, code) == "b'hi'"


def test_a_job_signals_and_tunes_its_own_processes(world, backend):
    code = """
        import resource, signal, subprocess, threading
        child = subprocess.Popen(["sleep", "60"], start_new_session=True)
        resource.prlimit(child.pid, resource.RLIMIT_CORE, (0, 0)); os.setpriority(0, child.pid, 19)
        signal.pthread_kill(threading.get_ident(), 0); os.nice(1)
        os.killpg(child.pid, 15); print(child.wait())
        for kill in (os.kill, os.killpg):
            try: kill(child.pid, 0)
            except ProcessLookupError: print("gone")
    """
    assert world.says(backend, code).split() == ["-15", "gone", "gone"]


def test_an_old_kernel_lets_no_descriptor_signal_an_outsider(world):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        code = f"""
            import fcntl
            for pid in (os.getpid(), {other.pid}):
                print(works(lambda: fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, pid)))
        """
        assert world.says("old-landlock", code).split() == ["True", "False"]
        assert world.says("none", code).split() == ["True", "True"]


def test_the_callers_message_queue_is_out_of_reach(world, any_backend):
    libc = ctypes.CDLL(None)
    queue = libc.msgget(0, 0o666)
    assert queue >= 0
    try:
        code = f"import ctypes; print(ctypes.CDLL(None).msgsnd({queue}, b'\\1' + bytes(8), 1, 0))"
        assert world.says(any_backend, code) == ("0" if any_backend == "none" else "-1")
    finally:
        libc.msgctl(queue, 0, None)
