"""macOS calls that the standard library lacks."""

import ctypes
import struct

_system = ctypes.CDLL("/usr/lib/libSystem.B.dylib")
# Only the fixed arguments: on arm64 ctypes must know where the variable ones begin.
_system.sandbox_check.argtypes = (ctypes.c_int, ctypes.c_char_p, ctypes.c_int)
_system.proc_pidinfo.argtypes = (ctypes.c_int, ctypes.c_int, ctypes.c_uint64, ctypes.c_void_p, ctypes.c_int)
_BY_PATH_UNLOGGED = 1 | 0x40000000  # SANDBOX_FILTER_PATH, SANDBOX_CHECK_NO_REPORT
_PROC_PIDTASKINFO = 4
_TASK_INFO = struct.Struct("6Q12i")  # struct proc_taskinfo
_RESIDENT, _THREADS = 1, 15


def process_ids() -> list[int]:
    found = (ctypes.c_int * 100_000)()  # one for every number that macOS gives out
    count = _system.proc_listallpids(found, ctypes.sizeof(found))
    if count <= 0:
        raise OSError("the processes cannot be listed")
    return [pid for pid in found[:count] if pid > 1]


def may_read(pid: int, path: bytes) -> bool | None:
    """What that process's sandbox would say. None if there is no answer."""
    answer = _system.sandbox_check(pid, b"file-read-data", _BY_PATH_UNLOGGED, ctypes.c_char_p(path))
    return None if answer < 0 else bool(answer == 0)


def usage(pid: int) -> tuple[int, int]:
    """Threads and resident bytes."""
    info = ctypes.create_string_buffer(_TASK_INFO.size)
    if _system.proc_pidinfo(pid, _PROC_PIDTASKINFO, 0, info, _TASK_INFO.size) != _TASK_INFO.size:
        return 1, 0
    fields = _TASK_INFO.unpack(info.raw)
    return fields[_THREADS], fields[_RESIDENT]
