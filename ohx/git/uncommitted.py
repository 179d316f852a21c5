"""The only copy of someone's uncommitted work may be in the files that an agent is about to change."""

import os
from collections.abc import Iterator, Sequence

import pygit2
from pygit2.enums import FileMode

from ohx.git.blobs import read_file, read_link
from ohx.git.command import read_settings
from ohx.git.convert import conversions
from ohx.git.index import read_index
from ohx.git.location import Location
from ohx.git.objects import BLOB, head_commit, object_id, read_commit
from ohx.git.private import keep
from ohx.git.trees import file_mode, flatten


def uncommitted(location: Location, paths: Sequence[str]) -> Iterator[str]:
    """Those of the files whose content on disk is not HEAD's, whatever flags the index has for them."""
    head = head_commit(location)
    committed = flatten(location, read_commit(location, head)[0]) if head else {}
    index = read_index(location)
    for path, conversion in conversions(location, paths, read_settings(location)).items():
        file, entry, indexed = location.top / path, committed.get(path), index.get(path)
        if entry is None:
            yield path
        elif not (indexed and indexed.entry == entry and indexed.is_fresh(file.lstat())):
            content = read_link(file) if file.is_symlink() else read_file(file)
            forms = (content, conversion.apply(content, bytes))
            if all(object_id(BLOB, form) != entry.oid for form in forms):
                yield path


def keep_files(location: Location, paths: Sequence[str]) -> str:
    """Commits the files as they are on disk on top of HEAD, and returns the ref that holds that commit."""
    handle, head, index = location.handle, head_commit(location), pygit2.Index()
    if head:
        index.read_tree(handle[head].peel(pygit2.Tree))
    for path in paths:
        file = location.top / path
        if file.is_symlink():
            content, mode = read_link(file), FileMode.LINK
        else:
            content, mode = file.read_bytes(), FileMode(file_mode(os.stat(file).st_mode))
        index.add(pygit2.IndexEntry(path, handle.create_blob(content), mode))
    who, tree = pygit2.Signature("ohx", "ohx@example.invalid"), index.write_tree(handle)
    parents = [head] if head else []
    commit = handle.create_commit(None, who, who, "Uncommitted before `ohx run`\n", tree, parents)
    return keep(handle, str(commit))
