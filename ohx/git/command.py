"""Asks the git program what pygit2 cannot answer, or answers differently from git.

Only commands that convert no file belong here. `status`, `add`, `diff`, `hash-object` and
`ls-files --modified` all run the repository's filters.
"""

import errno
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from ohx.core.errors import SetupError
from ohx.git.location import Location

_TIMEOUT_SECONDS = 120
_SETTINGS = (
    "advice.graftFileDeprecated=false",  # GIT_GRAFT_FILE below would put a hint before every error
    "core.fsmonitor=",
    f"core.hooksPath={os.devnull}",
    "core.untrackedCache=false",
    "sparse.expectFilesOutsideOfPatterns=true",  # `git add` leaves such files alone
)
_VARIABLES = {
    "GIT_ALLOW_PROTOCOL": "",  # stops lazy fetches in versions that lack GIT_NO_LAZY_FETCH
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_GRAFT_FILE": os.devnull,
    "GIT_OPTIONAL_LOCKS": "0",
    "LC_ALL": "C",  # `_NO_ROOM` is in English
}
# The end of git's last line when it could not write, and the system's error behind it.
_NO_ROOM = {
    "Out of diskspace": errno.ENOSPC,
    signal.strsignal(signal.SIGXFSZ) or "SIGXFSZ": errno.EFBIG,
    **{os.strerror(number): number for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)},
}


class GitCommandError(SetupError):
    """The git program ran and failed."""


def ask_git(location: Location, *arguments: str, stdin: bytes = b"", may_find_nothing: bool = False) -> bytes:
    """Return git's output in this repository. With `may_find_nothing`, exit status 1 is an empty answer."""
    # `git config` runs nothing, and would report our overrides as the user's settings.
    settings = () if arguments[0] == "config" else _SETTINGS
    failure = partial(_failed, location, arguments[0])
    return run_git(
        arguments,
        settings,
        location.top,
        _environment(location),
        failure,
        _TIMEOUT_SECONDS,
        stdin,
        may_find_nothing,
    )


def run_git(
    arguments: Sequence[str],
    settings: Sequence[str],
    folder: Path,
    variables: Mapping[str, str],
    failure: Callable[[str], Exception],
    seconds: int,
    stdin: bytes = b"",
    may_find_nothing: bool = False,
) -> bytes:
    """Return git's output, or raise what `failure` makes of the reason."""
    argv = [_program(), "--no-pager", *(word for setting in settings for word in ("-c", setting)), *arguments]
    try:
        done = subprocess.run(
            argv, cwd=folder, env=variables, input=stdin, capture_output=True, timeout=seconds
        )
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise failure(str(error)) from error
    if done.returncode == 1 and may_find_nothing:
        return b""
    if done.returncode < 0:  # Git says nothing when a signal ends it, as at a resource limit.
        raise failure(f"it was ended by a signal: {signal.strsignal(-done.returncode)}")
    if done.returncode:
        raise failure(done.stderr.decode(errors="replace").strip()[-500:])
    return done.stdout


def records(output: bytes) -> list[str]:
    """Split the output of a command that was given `-z`."""
    return os.fsdecode(output).split("\0")[:-1]


def refs_in(output: bytes) -> dict[str, str]:
    """Map each ref to its object, from lines that give an id and then a name."""
    return {ref: oid for oid, ref in re.findall(r"(?m)^([0-9a-f]{40})[ \t](.+)$", os.fsdecode(output))}


def settings_in(output: bytes) -> dict[str, str]:
    """Parse `git config -z --list`. The last value wins, and a name alone means true."""
    pairs = (record.partition("\n") for record in records(output))
    return {name: value if separator else "true" for name, separator, value in pairs}


def read_settings(location: Location) -> dict[str, str]:
    # pygit2 misses `git -c`, GIT_CONFIG_GLOBAL and some conditional includes.
    return settings_in(ask_git(location, "config", "-z", "--list"))


def is_true(value: str) -> bool:
    """Read a boolean that git has already accepted, as it does at the start of any command but `config`."""
    import pygit2

    return pygit2.Config.parse_bool(value)


def _program() -> str:
    # A relative folder on PATH would find a `git` in the working tree.
    program = shutil.which("git", path=os.pathsep.join(filter(os.path.isabs, os.get_exec_path())))
    if program is None:
        raise SetupError("git-missing", "The git program is not on PATH.", "Install git.")
    return program


def _environment(location: Location) -> dict[str, str]:
    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(("GIT_CONFIG_", "GIT_ATTR_"))
    }
    variables |= _VARIABLES
    variables["GIT_DIR"] = str(location.git_dir)
    variables["GIT_INDEX_FILE"] = str(location.index_file)
    variables["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = os.pathsep.join(map(_quoted, location.extra_objects))
    if not location.bare:
        variables["GIT_WORK_TREE"] = str(location.top)
    return variables


def _quoted(folder: Path) -> str:
    """In git's quotes, a `:` does not end the path."""
    return '"' + str(folder).replace("\\", "\\\\").replace('"', '\\"') + '"'


def _failed(location: Location, command: str, reason: str) -> Exception:
    for ending, number in _NO_ROOM.items():
        if reason.endswith(ending):
            return OSError(number, os.strerror(number))  # The machine is at fault, not the repository.
    return GitCommandError(
        "git-failed",
        f"`git {command}` failed in {str(location.top)!r}: {reason}",
        "Mend what `git status` reports there, then try again.",
    )
