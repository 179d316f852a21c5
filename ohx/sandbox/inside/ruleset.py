"""Landlock itself: confines this process and its descendants to a list of paths."""

import os
import stat
import struct

from .kernel import call
from .syscalls import NUMBERS

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 1 << 1, 1 << 2, 1 << 3
_REMOVE_FILE, _MAKE_CHAR, _MAKE_REG, _MAKE_BLOCK = 1 << 5, 1 << 6, 1 << 8, 1 << 11
_REFER, _TRUNCATE, _IOCTL_DEV, _RESOLVE_UNIX = 1 << 13, 1 << 14, 1 << 15, 1 << 16
_ADDED_IN = {1: _REFER - 1, 2: _REFER, 3: _TRUNCATE, 5: _IOCTL_DEV, 9: _RESOLVE_UNIX}
_FOR_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV
_CONNECT_TCP, _SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS, _PATH_BENEATH = 2, 3, 1
_RIGHTS = {
    "list": _READ_DIR,
    "read": _EXECUTE | _READ_FILE | _READ_DIR,
    "device": _READ_FILE | _WRITE_FILE | _TRUNCATE | _IOCTL_DEV,
    "semaphores": _READ_FILE | _WRITE_FILE | _TRUNCATE | _MAKE_REG | _REMOVE_FILE,
    "write": ~(_MAKE_CHAR | _MAKE_BLOCK),
}


def kernel_abi() -> int:
    return call("syscall", NUMBERS["landlock_create_ruleset"], None, 0, 1)


def restrict(grants: list[tuple[bytes, str]], abi: int, supervisor_connects: bool) -> None:
    handled = sum(rights for version, rights in _ADDED_IN.items() if version <= abi)
    network = _CONNECT_TCP if abi >= 4 and supervisor_connects else 0
    scopes = _SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS if abi >= 6 else 0
    attributes = struct.pack("3Q", handled, network, scopes)
    ruleset = call("syscall", NUMBERS["landlock_create_ruleset"], attributes, len(attributes), 0)
    for path, kind in grants:
        try:
            descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except (FileNotFoundError, PermissionError):
            continue  # the job could not reach it either
        rights = _RIGHTS[kind] & handled
        if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
            rights &= _FOR_FILES
        rule = struct.pack("=Qi", rights, descriptor)
        call("syscall", NUMBERS["landlock_add_rule"], ruleset, _PATH_BENEATH, rule, 0)
        os.close(descriptor)
    call("syscall", NUMBERS["landlock_restrict_self"], ruleset, 0)
    os.close(ruleset)
