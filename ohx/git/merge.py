"""Merges two commits with libgit2, and writes nothing to their repository."""

import errno
import functools
import os
import tempfile
from pathlib import Path

from ohx.core.errors import SetupError
from ohx.core.tree import Entry
from ohx.git.blobs import Blobs
from ohx.git.location import Location, stored_at
from ohx.git.objects import BLOB, read_object, shallow_boundary, size_of
from ohx.git.trees import GITLINK, flatten

_NAMED = 8
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def merge(location: Location, base: str, head: str, blobs: Blobs, *, related: bool) -> dict[str, Entry]:
    """The merged tree. `blobs` is given the files that only the merge has."""
    import pygit2

    if not related:
        shallow = bool(shallow_boundary(location))
        raise SetupError(
            "no-merge-base",
            f"{head[:10]} and {base[:10]} share no history" + (" in this shallow clone." if shallow else "."),
            "Run `git fetch --unshallow`; in GitHub Actions, check out with `fetch-depth: 0`."
            if shallow
            else "Name the branch that the change is to be merged into.",
        )
    with tempfile.TemporaryDirectory(prefix="ohx-merge-") as folder:
        scratch = _borrowing(location, Path(folder))
        try:
            index = scratch.handle.merge_commits(pygit2.Oid(hex=base), pygit2.Oid(hex=head))
            if index.conflicts is not None:
                paths = {side.path for sides in index.conflicts for side in sides if side is not None}
                raise _conflict(base, head, sorted(paths))
            entries = flatten(scratch, str(index.write_tree(scratch.handle)))
        except (pygit2.GitError, KeyError, ValueError, OSError) as error:
            if any(os.strerror(number) in str(error) for number in _NO_ROOM):
                raise  # The machine is at fault, and the command line says so.
            raise SetupError(
                "merge-failed",
                f"{head[:10]} could not be merged into {base[:10]}: {error}.",
                "Merge the base into the change, or rebase it. A partial clone needs `git fetch --refetch --no-filter`.",
            ) from error
        for path, entry in entries.items():
            if entry.mode != GITLINK and size_of(location, BLOB, entry.oid) is None:
                content = read_object(scratch, BLOB, entry.oid)
                blobs.add_working_file(Path(folder) / path, content, functools.partial(bytes, content))
    return entries


def _borrowing(location: Location, folder: Path) -> Location:
    """The same objects, without the settings, grafts and `.gitattributes`: `merge=union` would hide a conflict."""
    import pygit2

    pygit2.init_repository(folder, bare=True)
    if stops := shallow_boundary(location):
        (folder / "shallow").write_text("".join(f"{oid}\n" for oid in sorted(stops)))
    scratch = stored_at(folder)
    assert scratch is not None
    for objects in (location.common_dir / "objects", *location.extra_objects):
        scratch.handle.odb.add_disk_alternate(str(objects))
    return scratch


def _conflict(base: str, head: str, paths: list[str]) -> SetupError:
    named = ", ".join(paths[:_NAMED]) + (f" and {len(paths) - _NAMED} more" if len(paths) > _NAMED else "")
    return SetupError(
        "merge-conflict",
        f"{head[:10]} does not merge cleanly into {base[:10]}, so there is no result to judge. In conflict: {named}.",
        "Merge the base into the change, or rebase it, and resolve the conflicts.",
    )
