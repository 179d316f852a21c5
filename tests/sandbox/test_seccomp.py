"""The filter is run here by a small interpreter, so that both machines' versions are tested on either."""

import errno
import re
import socket
import struct
from pathlib import Path

import pytest

from ohx.sandbox.inside import policy, seccomp, syscalls
from ohx.sandbox.inside.family import Family
from ohx.sandbox.inside.files import Files
from ohx.sandbox.inside.network import Network
from ohx.sandbox.inside.seccomp import ALLOW, ASK, fail

MACHINES = list(syscalls.AUDIT_ARCHITECTURES)


@pytest.fixture(params=MACHINES)
def decide(request, monkeypatch):
    column = MACHINES.index(request.param)
    numbers = {name: row[column] for name, row in syscalls.TABLE.items() if row[column] is not None}
    monkeypatch.setattr(seccomp, "NUMBERS", numbers)
    monkeypatch.setattr(seccomp, "MACHINE", request.param)

    def run(rules, call, *arguments, architecture=syscalls.AUDIT_ARCHITECTURES[request.param]):
        data = struct.pack("<IIQ6Q", numbers.get(call, call), architecture, 0, *(*arguments, *[0] * 6)[:6])
        program, at, value = list(struct.iter_unpack("HBBI", seccomp.compile_filter(rules))), 0, 0
        while True:
            code, if_true, if_false, constant = program[at]
            at += 1
            if code == 0x06:
                return constant
            if code == 0x20:
                (value,) = struct.unpack_from("<I", data, constant)
            elif code == 0x54:
                value &= constant
            else:
                at += if_true if {0x15: value == constant, 0x35: value >= constant}[code] else if_false

    return run


def test_what_every_backend_refuses(decide):
    rules = policy.for_any_backend()
    assert decide(rules, "socket", socket.AF_INET) == decide(rules, "openat") == ALLOW
    assert decide(rules, "socket", 40) == decide(rules, "socket", 40 + 2**32) == fail(errno.EAFNOSUPPORT)
    assert decide(rules, "keyctl") == fail(errno.EPERM)
    for call in ("io_uring_setup", 463, 0x40000000 + 41):
        assert decide(rules, call) == fail(errno.ENOSYS)
    assert decide(rules, "openat", architecture=0x40000003) == fail(errno.ENOSYS)


def test_what_depends_on_landlocks_version(decide):
    old, new = policy.beside_landlock(2), policy.beside_landlock(9)
    for call, before in [
        (("kill", 5), ASK),
        (("truncate",), ASK),
        (("openat", 0, 0, 0o1000), fail(errno.EACCES)),
        (("socketpair", socket.AF_UNIX, socket.SOCK_DGRAM), fail(errno.EACCES)),
        (("pidfd_send_signal",), fail(errno.ENOSYS)),
        (("openat", 0, 0, 0o1001), ALLOW),
    ]:
        assert (decide(old, *call), decide(new, *call)) == (before, ALLOW)
    assert decide(new, "socket", socket.AF_INET6, socket.SOCK_STREAM | socket.SOCK_CLOEXEC) == ASK
    assert decide(new, "socket", socket.AF_NETLINK, socket.SOCK_RAW) == fail(errno.EACCES)
    assert decide(new, "ioctl", 3, 0x40086602) == fail(errno.EOPNOTSUPP)
    assert decide(new, "setpriority", 2, 0) == fail(errno.EPERM)  # every process of the user


def test_the_filter_is_in_force(world, any_backend):
    code = f"""
        import ctypes
        libc = ctypes.CDLL(None, use_errno=True)
        libc.syscall({syscalls.NUMBERS["keyctl"]}, 9999); print(ctypes.get_errno())
    """
    assert (world.says(any_backend, code) == str(errno.EPERM)) == (any_backend != "none")


def test_every_rule_names_a_known_call_and_every_question_has_a_handler():
    rules = policy.for_any_backend() + policy.beside_landlock(1)
    assert {name for name, _, _ in rules} <= set(syscalls.TABLE)
    asked = {name for name, action, _ in rules if action == ASK}
    assert asked == set(
        policy.handlers_beside_landlock(Files([]), Network(Family(), Files([]), True, b""), Family())
    )


def test_the_numbers_match_the_kernels_headers():
    include = Path("/usr/include")
    headers = {0: next(include.glob("**/asm/unistd_64.h"), None), 1: include / "asm-generic/unistd.h"}
    if not headers[1].exists():
        pytest.skip("the kernel's headers are not installed")
    if syscalls.MACHINE != "x86_64":
        del headers[0]
    for column, header in headers.items():
        defined = dict(re.findall(r"#define __NR(?:3264)?_(\w+)\s+(\d+)", header.read_text()))
        defined.setdefault("newfstatat", defined.get("fstatat"))
        for name, row in syscalls.TABLE.items():
            if name in defined:
                assert row[column] == int(defined[name]), name
            else:
                assert row[column] is None or row[column] >= 424, name  # newer than these headers
