"""Which files of a working tree git does not ignore."""

import os
from pathlib import Path

from msgspec import Struct

from ohx.core.paths import ancestors, join
from ohx.git.command import ask_git, records
from ohx.git.location import checked_out_at


class Visible(Struct):
    files: set[str] = set()
    folders: set[str] = set()
    git_dirs: set[str] = set()  # the `.git` of each submodule and nested repository


def visible_in(top: Path) -> Visible:
    """Git itself is asked, so every source of ignore rules counts. A nested repository has its own rules."""
    found, pending = Visible(), [""]
    while pending:
        prefix = pending.pop()
        if (location := checked_out_at(top / prefix)) is None:
            continue
        found.git_dirs |= {join(prefix, ".git")} if prefix else set()
        untracked = ("ls-files", "-z", "--others", "--exclude-standard")
        for listed in set(records(ask_git(location, *untracked, "--cached"))):
            path = join(prefix, listed)
            if os.path.isdir(top / path) and Path(os.path.realpath(top / path)) == top / path:
                pending.append(path)
                found.folders.update(ancestors(path))
            else:
                found.files.add(path)
                found.folders.update(ancestors(path)[1:])
        # Only this listing has the folders that hold no file.
        folders = records(ask_git(location, *untracked, "--directory"))
        found.folders.update(
            above for f in folders if f.endswith("/") for above in ancestors(join(prefix, f))
        )
    return found
