"""Answers `fsync` at once for a job whose files are thrown away. Tests on a database file spend most of their time there."""

import os
import stat

from .seccomp import ASK, Rule, rules
from .supervisor import PROCEED, Call, Handler

_CALLS = "fsync fdatasync"


def policy() -> list[Rule]:
    return rules(_CALLS, ASK)


def handlers(folders: list[bytes]) -> dict[str, Handler]:
    """The kernel still answers each call that could be an error, as on a pipe or a closed descriptor."""
    disks = {os.stat(folder).st_dev for folder in folders}

    def flush(call: Call) -> int:
        link = b"/proc/%d/fd/%d" % (call.thread, call.integer(0))
        try:
            access, file = os.lstat(link).st_mode, os.stat(link)
        except OSError:
            return PROCEED
        is_open = access & (stat.S_IRUSR | stat.S_IWUSR)  # One from O_PATH has neither.
        is_stored = stat.S_ISREG(file.st_mode) or stat.S_ISDIR(file.st_mode)
        return 0 if is_open and is_stored and file.st_dev in disks else PROCEED

    return dict.fromkeys(_CALLS.split(), flush)
