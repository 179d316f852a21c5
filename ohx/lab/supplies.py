"""Give a run the toolchains and packages that its command needs."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from ohx.core.commands import Command
from ohx.core.paths import ancestors, is_below
from ohx.core.tree import Tree
from ohx.environments.providers import Supply
from ohx.lab.jobs import Launcher
from ohx.sandbox.interface import Mount
from ohx.sandbox.view import require_no_links


def without_shadows(launcher: Launcher, tree: Tree, supplies: Sequence[Supply]) -> Tree:
    """No file of a side takes the place of a package. Those that were locked in such a folder, as data, stay."""
    reserved = {name for supply in supplies for name in supply.reserved}
    taken = {folder for supply in supplies for folder in supply.folders}
    if not reserved and not taken:
        return tree
    above, locked = {each for folder in taken for each in ancestors(folder)}, launcher.locked
    kept: Tree = {}
    for path, source in tree.items():
        if path in above or any(is_below(path, folder) for folder in taken):
            continue
        if locked is None or reserved.isdisjoint(path.lower().split("/")):
            kept[path] = source
        elif path in locked:
            kept[path] = locked[path]
    return kept


def supplied(
    launcher: Launcher, command: Command, folder: Path, supplies: Sequence[Supply]
) -> tuple[Launcher, Command]:
    """The tree is already in `folder`, and none of the job has run."""
    tree, mounts, variables = folder / "tree", list[Mount](), dict[str, str]()
    top = launcher.sandbox.place(tree, launcher.repository)
    folders = {path: source for supply in supplies for path, source in supply.folders.items()}
    for path, source in folders.items():
        require_no_links(tree, tree / path)
        if top == tree:  # This sandbox cannot mount, and through a link the workspace's would miss the tree.
            shutil.rmtree(tree / path, ignore_errors=True)
            shutil.copytree(source, tree / path, symlinks=True)
        else:
            (tree / path).mkdir(parents=True, exist_ok=True)
            mounts.append(Mount(source, top / path))
    for path in dict.fromkeys(path for supply in supplies for path in supply.writable) if mounts else ():
        (empty := folder / "writable" / str(len(mounts))).mkdir(parents=True)
        mounts.append(Mount(empty, top / path, writable=True))
    for name, source in {name: each for supply in supplies for name, each in supply.copies.items()}.items():
        shutil.copytree(source, folder / name, symlinks=True)
    for supply in supplies:
        variables |= {name: value.replace("{run}", str(folder)) for name, value in supply.variables.items()}
    launcher = replace(
        launcher,
        readable=(*launcher.readable, *(path for supply in supplies for path in supply.readable)),
        path=tuple(path for supply in supplies for path in supply.path),
        mounts=tuple(mounts),
    )
    return launcher, replace(command, variables=variables | dict(command.variables))
