"""Which system calls a job may make, and who answers those that need a closer look."""

import errno
import os
from socket import AF_INET, AF_INET6, AF_UNIX, SOCK_SEQPACKET, SOCK_STREAM

from .family import GROUP, Family
from .files import Files, open_terminal
from .network import Network
from .seccomp import ALLOW, ASK, Rule, argument, fail, rules
from .supervisor import PROCEED, Call, Handler, process_of, refusal

_AF_VSOCK, _SOCKET_TYPE, _MSG_FASTOPEN = 40, 0xF, 0x20000000
_TIOCGPTPEER, _F_SETOWN, _F_SETOWN_EX, _FIOSETOWN, _SIOCSPGRP = 0x5441, 8, 15, 0x8901, 0x8902
# FS_IOC_SETFLAGS, FSSETXATTR, SETVERSION, ENABLE_VERITY and SET_ENCRYPTION_POLICY need no write access.
_FILE_IOCTLS = (0x40086602, 0x401C5820, 0x40087602, 0x40806685, 0x800C6613)
_SIGNALLING = "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo"
_TUNING = "prlimit64 sched_setaffinity sched_setparam sched_setscheduler sched_setattr"
_METADATA = (
    "chmod fchmod fchmodat fchmodat2 chown lchown fchown fchownat utime utimes futimesat utimensat "
    "setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr"
)
_SHARED_IPC = (
    "shmget shmat shmctl semget semop semctl semtimedop msgget msgsnd msgrcv msgctl mq_open mq_unlink"
)


def for_any_backend() -> list[Rule]:
    """No namespace separates these: the caller's keyrings, the kernel's log, a virtual machine's host."""
    return [
        *rules("add_key request_key keyctl syslog bpf perf_event_open", fail(errno.EPERM)),
        *rules("io_uring_setup", fail(errno.ENOSYS)),  # its operations bypass seccomp
        *rules("socket", fail(errno.EAFNOSUPPORT), argument(0, _AF_VSOCK)),
    ]


def beside_landlock(abi: int) -> list[Rule]:
    """Whatever Landlock of this version leaves open."""
    return [*_sockets(abi), *_files(abi), *_processes(abi), *rules(_SHARED_IPC, fail(errno.ENOSYS))]


def _sockets(abi: int) -> list[Rule]:
    policy: list[Rule] = []
    for family in (AF_INET, AF_INET6):
        policy += rules("socket", ASK, argument(0, family), argument(1, SOCK_STREAM, _SOCKET_TYPE))
    # A datagram needs no connect, so only Landlock can check where it goes.
    for kind in (SOCK_STREAM, SOCK_SEQPACKET):
        policy += rules("socket socketpair", ALLOW, argument(0, AF_UNIX), argument(1, kind, _SOCKET_TYPE))
    if abi >= 9:
        policy += rules("socket socketpair", ALLOW, argument(0, AF_UNIX))
    return [
        *policy,
        *rules("socket socketpair", fail(errno.EACCES)),
        *rules("connect", ASK),
        *rules("sendto sendmmsg", fail(errno.EOPNOTSUPP), argument(3, _MSG_FASTOPEN, _MSG_FASTOPEN)),
        *rules("sendmsg", fail(errno.EOPNOTSUPP), argument(2, _MSG_FASTOPEN, _MSG_FASTOPEN)),
    ]


def _files(abi: int) -> list[Rule]:
    policy = [*rules(_METADATA, ASK), *rules("ioctl", ASK, argument(1, _TIOCGPTPEER))]
    for request in _FILE_IOCTLS:
        policy += rules("ioctl", fail(errno.EOPNOTSUPP), argument(1, request))
    if abi < 3:
        policy += [*rules("truncate", ASK), *rules("openat2", fail(errno.ENOSYS))]
        for name, index in (("open", 1), ("openat", 2)):
            for unwritable in (os.O_RDONLY, os.O_ACCMODE):
                truncating = argument(index, unwritable | os.O_TRUNC, os.O_ACCMODE | os.O_TRUNC)
                policy += rules(name, fail(errno.EACCES), truncating)
    return policy


def _processes(abi: int) -> list[Rule]:
    policy = [*rules(_TUNING, ALLOW, argument(0, 0)), *rules(_TUNING, ASK)]
    for name, one_process in (("setpriority", 0), ("ioprio_set", 1)):
        policy += [*rules(name, ASK, argument(0, one_process)), *rules(name, fail(errno.EPERM))]
    if abi < 6:
        policy += [*rules(_SIGNALLING, ASK), *rules("pidfd_send_signal", fail(errno.ENOSYS))]
        # A descriptor's owner is sent signals too.
        policy += rules("fcntl", ASK, argument(1, _F_SETOWN))
        for name, request in (("fcntl", _F_SETOWN_EX), ("ioctl", _FIOSETOWN), ("ioctl", _SIOCSPGRP)):
            policy += rules(name, fail(errno.EPERM), argument(1, request))
    return policy


def handlers_beside_landlock(files: Files, network: Network, family: Family) -> dict[str, Handler]:
    def within_family(call: Call) -> int:
        """The target is in a register, so it cannot change after this check."""
        target = call.integer({"setpriority": 1, "ioprio_set": 1, "fcntl": 2}.get(call.name, 0))
        if target < -1:
            # The job has a session of its own, so a group with one of its processes has no others.
            if not any(int(fields[GROUP]) == -target for fields in family.members().values()):
                os.killpg(-target, 0)  # for ESRCH, if there is no such group
                raise refusal(errno.EPERM)
        elif target == -1 or (target and process_of(target) not in family.members()):
            raise refusal(errno.EPERM)
        return PROCEED

    return {
        **dict.fromkeys(f"{_SIGNALLING} {_TUNING} setpriority ioprio_set fcntl".split(), within_family),
        **files.handlers(),
        **network.handlers(),
        "ioctl": open_terminal,
    }
