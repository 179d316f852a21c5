"""What a run gets besides its tree: the files and folders that the settings lend, and a git checkout."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from ohx.core.commands import Command
from ohx.core.errors import SetupError
from ohx.core.paths import join, name, parent
from ohx.core.tree import SYMLINK, Entry, MadeFile, Tree
from ohx.git.repository import Repository
from ohx.git.throwaway import make_checkout
from ohx.lab.jobs import Launcher
from ohx.lab.loans import Loan, find_loans
from ohx.sandbox.view import real

# A larger file of the repository is shown in place, and not copied for each run.
_LARGEST_COPY = 8 * 1024 * 1024
_OWN_COPY = ".ohx-"  # begins the name under which a run gets the locked settings of its runner


def lend(launcher: Launcher, command: Command, folder: Path) -> tuple[Launcher, Command]:
    """The tree is already in `folder`, and none of the job has run."""
    _make_checkout(folder / "tree", command.tree)
    loans = [loan for loan in loans_of(launcher) if not loan.is_absent]
    if not loans:
        return launcher, command
    inside = [loan for loan in loans if loan.in_repository]
    outside = [loan for loan in loans if not loan.in_repository]
    try:
        in_place, links = _fill_tree(launcher, command.tree, folder / "tree", inside)
        home = _fill_home(launcher.home or folder / "home", outside) or launcher.home
    except OSError as error:
        raise SetupError(
            "cannot-write",
            f"Could not give the run what `lend` names: {error}.",
            "Check that you can read it, and the free space on the disk.",
        ) from error
    readable = (*launcher.readable, *in_place, *(loan.path for loan in outside))
    # The ledger follows links only in a tree that is known to have some.
    return replace(launcher, readable=readable, home=home), replace(command, tree=command.tree | links)


def loans_of(launcher: Launcher) -> list[Loan]:
    if not launcher.settings.lend:
        return []
    repository = Repository.open(launcher.repository)
    return find_loans(launcher.settings.lend, repository, launcher.folder, launcher.hidden[0])


def _make_checkout(top: Path, tree: Tree) -> None:
    """What was built or generated is not tracked, as in the real checkout."""
    ours = [path for path in tree if _OWN_COPY in path and _is_own_copy(path, tree)]
    tracked = {
        path: Entry(source.mode, source.oid)
        for path, source in tree.items()
        if not isinstance(source, MadeFile) and source.oid and path not in ours
    }
    make_checkout(top, tracked, ignored=ours)


def _is_own_copy(path: str, tree: Tree) -> bool:
    original = join(parent(path), name(path).removeprefix(_OWN_COPY))
    return name(path).startswith(_OWN_COPY) and (original in tree or isinstance(tree[path], MadeFile))


def _fill_tree(launcher: Launcher, tree: Tree, top: Path, loans: Sequence[Loan]) -> tuple[list[Path], Tree]:
    """Return the files that the sandbox must show in place, and the links that were made."""
    repository, in_place, links = launcher.repository, list[Path](), Tree()
    is_mounted = launcher.sandbox.place(top, repository) == real(repository)

    def free(paths: Sequence[Path]) -> Iterator[tuple[Path, str]]:
        """The run's own files win, and nothing is written through its links."""
        for source in paths:
            if any(source.is_relative_to(mount) for mount in launcher.environment.readable):
                continue
            path = str(source.relative_to(repository))
            if _make_folder(top, parent(path)):
                if isinstance(tree.get(path), MadeFile) and path not in links and not source.is_dir():
                    (top / path).unlink(missing_ok=True)  # A build was lent it too, and may have altered it.
                if not os.path.lexists(top / path):
                    yield source, path

    for _, path in free(sorted({folder for loan in loans for folder in loan.folders})):
        (top / path).mkdir()
    for source, path in free(sorted({file for loan in loans for file in loan.files})):
        if source.is_symlink():
            target = source.readlink()
        elif source.stat().st_size <= _LARGEST_COPY:
            shutil.copy2(source, top / path)
            continue
        else:
            in_place.append(target := source)
            if is_mounted:
                continue
        (top / path).symlink_to(target)
        links[path] = MadeFile(SYMLINK, os.fsencode(target))
    return in_place, links


def _make_folder(top: Path, folder: str) -> bool:
    """False if a file or a link is in the way."""
    if not folder:
        return True
    if not _make_folder(top, parent(folder)):
        return False
    if not os.path.lexists(top / folder):
        (top / folder).mkdir()
    return not (top / folder).is_symlink() and (top / folder).is_dir()


def _fill_home(home: Path, loans: Sequence[Loan]) -> Path | None:
    """The sandbox replaces the home folder, so its own gets a link to each loan. None if it needs none."""
    links = {loan.in_home: loan.path for loan in loans if loan.in_home}
    for path in sorted(links):
        home.mkdir(exist_ok=True)
        if _make_folder(home, parent(path)):  # Otherwise a loan around it has a link already.
            (home / path).symlink_to(links[path])
    return home if links else None
