"""What the entries of the `lend` setting stand for on this machine, and what they may never open."""

import os
import stat
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from ohx.core.errors import SetupError
from ohx.git.ignored import ignored_at
from ohx.git.limits import is_safe_name
from ohx.git.repository import Repository
from ohx.sandbox.folder import PREFIX
from ohx.sandbox.view import homes, links_along, real

_OF_THE_KERNEL = (Path("/proc"), Path("/sys"), Path("/dev"))


class Loan(Struct, frozen=True, kw_only=True):
    entry: str  # as the settings spell it
    path: Path
    in_repository: bool = False
    in_home: str | None = None  # its path from the home folder, if it lies there
    files: Sequence[Path] = ()  # symbolic links among them
    folders: Sequence[Path] = ()

    @property
    def is_absent(self) -> bool:
        return not self.files and not self.folders


def find_loans(entries: Sequence[str], repository: Repository, folder: str, store: Path) -> list[Loan]:
    """An entry starts at the project's `folder`, unless it starts with `~/` or `/`."""
    return [_loan(entry, repository, folder, store) for entry in dict.fromkeys(entries)]


def why_closed(path: Path, repository: Repository, store: Path) -> str | None:
    """Why a path outside the repository cannot be lent."""
    target = real(path)
    # Other runs, those of hidden tests among them, keep their files in the temporary folder.
    not_whole = {real(tempfile.gettempdir()): "the temporary folder"} | dict.fromkeys(
        homes(), "the home folder"
    )
    no_part = {
        real(store): "the store",
        real(repository.common_dir): "the git folder",
        real(repository.top): "the repository",
        **dict.fromkeys(_OF_THE_KERNEL, "the kernel's files"),
    }
    for place, what in no_part.items():
        if target.is_relative_to(place):
            return f"it leads into {what}"
    for place, what in (not_whole | no_part).items():
        if place.is_relative_to(target):
            return f"it would open the whole of {what}"
    if any(part.startswith(PREFIX) for part in target.parts):
        return "it leads into the folder of a run"
    if path.exists() and any(link.is_relative_to(repository.top) for link in links_along(path)):
        return "it passes through a symbolic link in the repository, which a change could redirect"
    return None


def _loan(entry: str, repository: Repository, folder: str, store: Path) -> Loan:
    if not entry or "\0" in entry or (entry.startswith("~") and entry.partition("/")[0] != "~"):
        raise _refused(entry, "it is no path that starts at the project's folder, at `~/` or at `/`")
    top, home = repository.top, Path(os.path.expanduser("~"))
    path = Path(os.path.normpath(top / folder / os.path.expanduser(entry)))
    if not path.is_relative_to(top):
        if reason := why_closed(path, repository, store):
            raise _refused(entry, reason)
        found = list(_below(entry, path)) if os.path.exists(path) else []
        return Loan(
            entry=entry,
            path=path,
            in_home=str(path.relative_to(home)) if home in path.parents else None,
            files=[each for each, is_folder in found if not is_folder],
            folders=[each for each, is_folder in found if is_folder],
        )
    inside = path.relative_to(top)
    if path in (top, top / folder):
        raise _refused(entry, "it would open every ignored file of the project")
    git = repository.common_dir
    if not all(map(is_safe_name, inside.parts)) or path.is_relative_to(git) or git.is_relative_to(path):
        raise _refused(entry, "it leads into the git folder")
    # Only what git ignores is lent, so a change that is checked out cannot put its own files here.
    files, folders = ignored_at(repository, str(inside))
    return Loan(
        entry=entry,
        path=path,
        in_repository=True,
        files=[top / file for file in files],
        folders=[top / each for each in folders],
    )


def _below(entry: str, path: Path) -> Iterator[tuple[Path, bool]]:
    """Each file and folder, and whether it is a folder. Only `path` itself is followed if it is a link."""
    pending = [path]
    while pending:
        current = pending.pop()
        try:
            mode = os.stat(current, follow_symlinks=current == path).st_mode
            pending += current.iterdir() if stat.S_ISDIR(mode) else ()
        except OSError:
            continue  # The tests cannot read it either.
        if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
            raise _refused(
                entry, f"{current} is a socket, a pipe or a device, which leads out of the sandbox"
            )
        yield current, stat.S_ISDIR(mode)


def _refused(entry: str, reason: str) -> SetupError:
    return SetupError(
        "lend-refused",
        f"`lend` cannot have {entry!r}: {reason}.",
        "Name just the files or folders that the tests need, by their real paths.",
    )
