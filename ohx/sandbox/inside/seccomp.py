"""Compiles rules into a seccomp filter, and installs it."""

import ctypes
import errno
import struct

from .kernel import call
from .syscalls import AUDIT_ARCHITECTURES, FIRST_UNKNOWN, MACHINE, NUMBERS

ALLOW, ASK = 0x7FFF0000, 0x7FC00000  # ASK: the supervisor decides
Condition = tuple[int, int, int]  # an argument's index, a mask for its low 32 bits, and the masked value
Rule = tuple[str, int, tuple[Condition, ...]]

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16  # offsets in struct seccomp_data
_HIGH = 8  # added to an index for the argument's high 32 bits
_SET_MODE_FILTER, _SPEC_ALLOW, _NEW_LISTENER, _WAIT_KILLABLE_RECV = 1, 4, 8, 32


class Occupied(RuntimeError):
    """A process can have only one supervisor."""


def fail(number: int) -> int:
    return 0x00050000 | number


def argument(index: int, value: int, mask: int = 0xFFFFFFFF) -> Condition:
    return index, mask, value


def high_word(index: int, value: int) -> Condition:
    return index + _HIGH, 0xFFFFFFFF, value


def rules(names: str, action: int, *conditions: Condition) -> list[Rule]:
    return [(name, action, conditions) for name in names.split()]


def compile_filter(policy: list[Rule]) -> bytes:
    """The first rule that matches decides. A call that matches none is allowed."""
    program = [
        (_LOAD, 0, 0, _ARCHITECTURE),
        (_IF_EQUAL, 0, 2, AUDIT_ARCHITECTURES[MACHINE]),
        (_LOAD, 0, 0, _NUMBER),
        (_IF_AT_LEAST, 0, 1, FIRST_UNKNOWN),
        (_RETURN, 0, 0, fail(errno.ENOSYS)),
    ]
    for name, action, conditions in policy:
        if name not in NUMBERS:  # an old call that this machine never had
            continue
        block = [(_RETURN, 0, 0, action)]
        for index, mask, value in conditions:
            load = (_LOAD, 0, 0, _ARGUMENTS + 8 * (index % _HIGH) + 4 * (index // _HIGH))
            block[:0] = [load, (_AND, 0, 0, mask), (_IF_EQUAL, 0, len(block), value)]
        program += [(_LOAD, 0, 0, _NUMBER), (_IF_EQUAL, 0, len(block), NUMBERS[name]), *block]
    program.append((_RETURN, 0, 0, ALLOW))
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)


def install(policy: list[Rule]) -> int | None:
    """The descriptor on which questions arrive, if the policy asks any."""
    code = compile_filter(policy)
    buffer = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))

    def load(flags: int) -> int:
        return call("syscall", NUMBERS["seccomp"], _SET_MODE_FILTER, flags | _SPEC_ALLOW, program)

    if all(action != ASK for _, action, _ in policy):
        load(0)
        return None
    try:
        return load(_NEW_LISTENER | _WAIT_KILLABLE_RECV)
    except OSError as error:
        if error.errno == errno.EBUSY:
            raise Occupied("another seccomp supervisor already watches this process") from error
        return load(_NEW_LISTENER)  # before Linux 5.19
