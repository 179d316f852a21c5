"""Each attempt is refused by every backend, and succeeds under "none", its control."""

import os
import pwd
import select
import socket
import subprocess

import pytest

from ohx.sandbox import bubblewrap, launch, unconfined, view
from tests.sandbox.world import Refused, needs_bwrap


def check(world, backend, attempts, setup="", **fields):
    code = setup + "".join(f"\nprint(works(lambda: {attempt}))" for attempt in attempts)
    results = dict(zip(attempts, world.says(backend, code, **fields).split(), strict=True))
    assert results == dict.fromkeys(attempts, str(backend == "none"))


def test_outside_files_cannot_be_read(world, any_backend):
    files = [world.write(name) for name in ("home/.ssh/id", "store/key", "repository/.env", "elsewhere/x")]
    attempts = [f"open('{file}').read()" for file in files]
    attempts.append(f"os.listdir('{world.store}')")
    check(world, any_backend, attempts)


def test_readable_files_cannot_be_changed(world, any_backend):
    file = world.write("venv/module.py")
    attempts = [
        "open(file, 'a')",
        "open(file + '.new', 'w')",
        "os.mkdir(file + '.d')",
        "os.truncate(file, 1)",
        "os.open(file, os.O_RDONLY | os.O_TRUNC)",
        "os.chmod(file, 0o777)",
        "os.fchmod(os.open(file, os.O_RDONLY), 0o755)",
        "os.chmod('link', 0o700)",
        "os.chown(file, os.getuid(), os.getgid())",
        "os.utime(file, (1, 1))",
        "os.link(file, 'hard')",
        "os.rename(file, file + '.old')",
        "os.unlink(file + '.old' if os.path.exists(file + '.old') else file)",
    ]
    setup = f"file = '{file}'; assert open(file).read() == 'dummy'; os.symlink(file, 'link')"
    check(world, any_backend, attempts, setup, readable=(file.parent,))
    assert any_backend == "none" or file.read_text() == "dummy"


def test_the_real_repository_is_not_changed(world, any_backend):
    file = world.write("repository/code.py")
    world.says(any_backend, f"works(lambda: open('{file}', 'w').write('changed'))")
    assert (file.read_text() == "changed") == (any_backend == "none")


def test_the_more_specific_path_wins(world, any_backend):
    shown = [world.write(name) for name in ("other/x", "store/cache/x", "repository/.venv/x", "home/py/x")]
    secret = [world.write(name) for name in ("store/key", "repository/x", "home/x", "other/key")]
    secret.append(world.write("store/cache/inner/x"))
    shown_folders = [file.parent for file in shown]
    check(
        world,
        any_backend,
        [f"open('{file}').read()" for file in secret],
        "\n".join(f"assert open('{file}').read() == 'dummy'" for file in shown),
        readable=(world.root, world.root / "absent", *shown_folders),
        hidden=(world.store, secret[3], secret[4].parent, world.temp),
    )


def test_settings_that_others_cannot_read_are_hidden(world, any_backend, monkeypatch):
    public, private = world.write("etc/passwd"), world.write("etc/deep/shadow")
    for path, mode in ((public, 0o644), (private.parent, 0o755), (private, 0o600)):
        path.chmod(mode)
    monkeypatch.setattr(view._private_settings.__wrapped__, "__defaults__", (str(public.parent),))
    view._private_settings.cache_clear()
    setup = f"open('{public}').read(); os.listdir('{public.parent}')"
    check(world, any_backend, [f"open('{private}').read()"], setup, readable=(public.parent,))


def test_the_callers_variables_are_out_of_reach(world, any_backend):
    code = """
        found = b"dummy-token" in open("/proc/self/environ", "rb").read()
        try: found |= b"dummy-token" in open(f"/proc/{os.getppid()}/environ", "rb").read()
        except OSError: pass
        print(found, *sorted(os.environ))
    """
    found, *names = world.says(any_backend, code, variables={"EXTRA": "1"}).split()
    assert found == str(any_backend == "none")
    if any_backend != "none":
        assert names == ["EXTRA", "HOME", "LANG", "OHX_EVENTS_FD", "PATH", "TMPDIR", "USER"]


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM], ids=["stream", "datagram"])
def test_outside_listeners_are_out_of_reach(world, any_backend, kind):
    with (
        socket.socket(socket.AF_INET, kind) as internet,
        socket.socket(socket.AF_UNIX, kind) as named,
        socket.socket(socket.AF_UNIX, kind) as abstract,
    ):
        listeners = {internet: ("127.0.0.1", 0), named: f"{world.home}/s", abstract: f"\0{world.root}"}
        code = "import socket; own = socket.create_server(('127.0.0.1', 0))"
        for listener, address in listeners.items():
            listener.bind(address)
            if kind == socket.SOCK_STREAM:
                listener.listen()
            send = "connect(" if kind == socket.SOCK_STREAM else "sendto(b'x', "
            code += f"\nworks(lambda: socket.socket({listener.family:d}, {kind:d}).{send}"
            code += f"{listener.getsockname()!r}))"
        world.says(any_backend, code)
        reached = select.select(list(listeners), [], [], 0)[0]
        assert reached == (list(listeners) if any_backend == "none" else [])


def test_outside_processes_are_out_of_reach(world, any_backend):
    user = "nobody" if world.nobody else None
    group = world.nobody and pwd.getpwnam("nobody").pw_gid
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=user, group=group, process_group=0) as other:
        attempts = [
            "os.kill(pid, 0)",
            "os.killpg(pid, 0)",
            "resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))",
            "os.setpriority(os.PRIO_PROCESS, pid, 19)",
            "os.sched_setaffinity(pid, os.sched_getaffinity(0))",
            "open(f'/proc/{pid}/environ').read()",
        ]
        check(world, any_backend, attempts, f"import resource; pid = {other.pid}")


def test_an_outside_terminal_is_out_of_reach(world, any_backend):
    master, terminal = os.openpty()
    try:
        os.fchmod(terminal, 0o666)
        check(world, any_backend, [f"os.open('{os.ttyname(terminal)}', os.O_RDWR | os.O_NOCTTY)"])
    finally:
        os.close(master)
        os.close(terminal)


def test_a_job_has_no_capabilities_and_only_its_own_descriptors(world, backend):
    code = """
        assert "CapPrm:\\t0000000000000000" in open("/proc/self/status").read()
        assert sys.stdin.read() == ""
        held = [fd for fd in range(3, 256) if works(lambda: os.fstat(fd))]
        print(held == [int(os.environ["OHX_EVENTS_FD"])])
    """
    assert world.says(backend, code) == "True"


def test_outcomes_say_what_was_proved(world, any_backend):
    outcome = world.run(any_backend, "")
    assert outcome.guarantees == (() if any_backend == "none" else launch.GUARANTEES)
    assert outcome.gaps or any_backend == "bubblewrap"


def test_every_canary_notices_a_sandbox_that_does_nothing(world, monkeypatch):
    monkeypatch.setattr(unconfined, "_arrange", lambda job, scratch: launch.Start(job.tree, scratch / "tmp"))
    with pytest.raises(Refused, match="sandbox-not-started") as refusal:
        world.run("none", "open('ran', 'w')")
    assert all(name in str(refusal.value) for name in launch.GUARANTEES[:-1])
    assert not (world.tree / "ran").exists()


@needs_bwrap
def test_one_missing_namespace_stops_the_job(world, monkeypatch):
    weakened = tuple(word for word in bubblewrap._ISOLATION if word != "--unshare-net")
    monkeypatch.setattr(bubblewrap, "_ISOLATION", weakened)
    with pytest.raises(Refused, match=r"canaries failed: no-network\."):
        world.run("bubblewrap", "open('ran', 'w')")
    assert not (world.tree / "ran").exists()


@needs_bwrap
@pytest.mark.parametrize("name", [".venv", "tools"])
def test_nothing_is_mounted_through_the_candidates_link(world, name):
    venv = world.write(f"repository/{name}/env/x").parent
    (world.tree / name).symlink_to(world.home)
    with pytest.raises(Refused, match="sandbox-path"):
        world.run("bubblewrap", "", readable=(venv,))
    assert not any(world.home.iterdir())


def test_a_job_cannot_swap_its_tree_for_the_next_run(world, backend):
    world.tree.rmdir()
    world.tree.symlink_to(world.store)
    with pytest.raises(Refused, match="sandbox-path"):
        world.run(backend, "")


@needs_bwrap
def test_the_machines_devices_and_kernel_settings_are_read_only_to_root(world):
    code = """
        for path in ("/proc/sys/kernel/core_pattern", "/dev/null", "/dev/urandom", 0):
            assert os.statvfs(path).f_flag & os.ST_RDONLY or os.getuid() != 0, path
    """
    assert world.says("bubblewrap", code) == ""
    assert world.run("none", code).status == (1 if os.geteuid() == 0 and not world.nobody else 0)
