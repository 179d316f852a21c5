"""Workspaces that outlive a killed `ohx run`, and bringing their work back."""

import errno
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pygit2 import GitError

from ohx.agent import copies
from ohx.agent.handback import hand_back
from ohx.agent.interrupts import Interrupts
from ohx.agent.workspace import START
from ohx.core.errors import Refusal, SetupError
from ohx.git.repository import Repository
from ohx.output.wording import count
from ohx.sandbox.folder import PREFIX
from ohx.sandbox.view import real

_LINKS = "ohx/workspaces"  # in the git directory: a link to each workspace's holder
_INNER = "r"  # The agent can write here, and not in the holder around it.


@contextmanager
def lasting_folder(git_dir: Path) -> Iterator[Path]:
    """A folder for a workspace. It is removed only once its work is back in the real tree."""
    base = real(os.environ.get("TMPDIR") or "/var/tmp")  # Many systems empty /tmp when they start.
    try:
        # The suffix keeps it from being swept with the folders of killed test runs.
        holder = Path(tempfile.mkdtemp(prefix=PREFIX, suffix=".work", dir=base))
    except OSError as error:
        cause = f"The agent's workspace cannot be made in {base}: {error.strerror}."
        raise SetupError("run-folder", cause, "Point TMPDIR at a folder with room for a copy.") from error
    link = git_dir / _LINKS / holder.name
    with _claimed(holder):
        try:
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(holder)
            (holder / _INNER).mkdir(0o700)
            yield holder / _INNER
        finally:
            if not (holder / START).exists():
                _discard(holder, link)


@contextmanager
def naming_a_full_disk(folder: Path) -> Iterator[None]:
    """Says that the temporary folder's disk is the full one, since a user would look at the repository's."""
    try:
        yield
    except (OSError, GitError) as error:
        # libgit2 keeps only the text of the system's error.
        full = [text for text in map(os.strerror, (errno.ENOSPC, errno.EDQUOT)) if text in str(error)]
        if not full:
            raise
        cause = (
            f"{full[0]}: {folder.parent.parent} cannot hold the agent's copy of the files and their history."
        )
        remedy = "Free some space there, or point TMPDIR at a folder with more room."
        raise SetupError("run-folder", cause, remedy) from error


def finish(top: Path, folder: Path, late: bool = False) -> tuple[list[str], list[str]]:
    """Hands the work back, and marks the workspace as done with."""
    try:
        result = hand_back(top, folder, late)
    except (OSError, Refusal, GitError) as error:
        why = error.cause if isinstance(error, Refusal) else f"{error}."
        cause = f"The agent's work could not be written back: {why}\nIt is kept in {folder}."
        remedy = (
            "Mend that, then run `ohx runs recover`. To give the work up, delete the folder above that one."
        )
        raise SetupError("work-kept", cause, remedy) from error
    (folder.parent / START).unlink()
    return result


def waiting(repository: Repository) -> int:
    """How many killed runs have work to recover."""
    return sum((link / START).exists() for link in _abandoned(repository))


def recover(repository: Repository) -> list[str]:
    """Brings back the work of each killed run in this working tree, and says what was done."""
    said = []
    with ExitStack() as stack:
        Interrupts(stack).heeded = False
        for link in _abandoned(repository):
            holder = link.readlink()
            if (holder / START).exists():
                changed, notes = finish(repository.top, holder / _INNER, late=True)
                said.append(
                    f"Recovered the work of a killed `ohx run`: {count(len(changed), 'file')} changed."
                )
                said += [f"  Afterwards: {note}." for note in notes]
            elif not holder.exists():
                said.append(
                    f"The workspace of a killed `ohx run` was deleted before it was recovered: {holder}."
                )
            _discard(holder, link)
    return said


def _abandoned(repository: Repository) -> Iterator[Path]:
    """The links of runs that no longer live, oldest first. Each is locked while the caller has it."""
    links = (repository.git_dir / _LINKS).glob(f"{PREFIX}*.work")
    for link in sorted(links, key=lambda link: link.lstat().st_mtime_ns):
        if not link.exists():
            yield link
        elif link.stat().st_uid == os.geteuid():  # Anyone can make a folder where a deleted one was.
            with _claimed(link) as ours:
                if ours:
                    yield link


@contextmanager
def _claimed(path: Path) -> Iterator[bool]:
    """Tries to lock a folder. The lock ends with its process, which tells a killed run from a live one."""
    lock = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        ours = False
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            ours = True
        yield ours
    finally:
        os.close(lock)


def _discard(holder: Path, link: Path) -> None:
    with suppress(OSError):
        copies.open_up(holder)
    shutil.rmtree(holder, ignore_errors=True)
    with suppress(OSError):
        link.unlink()
