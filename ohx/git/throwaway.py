"""Make a run's tree a git checkout, for the tests and tools that ask git about their files.

It has one commit and one tag, which depend on the tree alone. It holds the files' names and ids but not their
content, so git can read a locked test only from the tree, where the ledger sees it.
"""

import hashlib
import os
import struct
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from ohx.core.tree import Entry
from ohx.git.checkout import MTIME
from ohx.git.objects import COMMIT, TAG, TREE, object_id
from ohx.git.trees import listings

_TAG_NAME = "v0.0.0"  # Without one, `git describe` fails.
_PERSON = f"ohx <ohx@example.invalid> {MTIME} +0000"
# A file with the size and the time that the index has counts as unchanged, so `git status` opens none.
_CONFIG = b"[core]\nrepositoryformatversion = 0\ncheckStat = minimal\ntrustctime = false\n"
_INDEX_ROW = struct.Struct(">8xL12xL8xL20sH")  # time, mode, size, id, length of the name
_LONGEST_NAME = 0xFFF


def make_checkout(top: Path, files: Mapping[str, Entry], ignored: Iterable[str] = ()) -> None:
    """`write_files` has put the files in `top`. One that it left out is not tracked."""
    sizes = {}
    for path in files:
        with suppress(OSError):
            sizes[path] = os.lstat(f"{top}/{path}").st_size
    tracked = {path: files[path] for path in sizes}
    trees = listings(tracked)
    commit = (
        f"tree {object_id(TREE, trees[-1])}\nauthor {_PERSON}\ncommitter {_PERSON}\n\nThe tree under test\n"
    ).encode()
    head = object_id(COMMIT, commit)
    tag = f"object {head}\ntype commit\ntag {_TAG_NAME}\ntagger {_PERSON}\n\n{_TAG_NAME}\n".encode()
    pack, pack_index = _pack([(COMMIT, commit), (TAG, tag), *((TREE, tree) for tree in trees)])
    refs = f"{head} refs/heads/main\n{object_id(TAG, tag)} refs/tags/{_TAG_NAME}\n"
    content = {
        "HEAD": b"ref: refs/heads/main\n",
        "config": _CONFIG,
        "index": _index(tracked, sizes),
        "packed-refs": refs.encode(),
        "info/exclude": b"".join(os.fsencode(f"/{path}\n") for path in ignored),
        "objects/pack/pack-tree.pack": pack,
        "objects/pack/pack-tree.idx": pack_index,
    }
    for folder in ("", "refs", "info", "objects", "objects/pack"):
        os.mkdir(f"{top}/.git/{folder}")
    for name, data in content.items():
        with open(f"{top}/.git/{name}", "xb") as file:
            file.write(data)


def _index(files: Mapping[str, Entry], sizes: Mapping[str, int]) -> bytes:
    """Version 2 of the format in `man gitformat-index`. libgit2 would write the files' content as well."""
    rows = [b"DIRC" + struct.pack(">LL", 2, len(files))]
    for name, path in sorted((os.fsencode(path), path) for path in files):
        entry, length = files[path], min(len(name), _LONGEST_NAME)
        row = _INDEX_ROW.pack(MTIME, entry.mode, sizes[path], bytes.fromhex(entry.oid), length) + name
        rows.append(row + bytes(8 - len(row) % 8))
    return _with_checksum(b"".join(rows))


def _pack(objects: Iterable[tuple[int, bytes]]) -> tuple[bytes, bytes]:
    """A pack and version 1 of its index, as in `man gitformat-pack`. A file for each object would be slower."""
    by_id = {bytes.fromhex(object_id(kind, content)): (kind, content) for kind, content in objects}
    pack, rows = bytearray(b"PACK" + struct.pack(">LL", 2, len(by_id))), []
    for oid, (kind, content) in sorted(by_id.items()):
        rows.append(struct.pack(">L", len(pack)) + oid)
        byte, rest = kind << 4 | len(content) & 0xF, len(content) >> 4
        while rest:
            pack.append(byte | 0x80)
            byte, rest = rest & 0x7F, rest >> 7
        pack.append(byte)
        pack += zlib.compress(content, 0)
    whole, first_bytes = _with_checksum(bytes(pack)), Counter(oid[0] for oid in by_id)
    fan_out = struct.pack(">256L", *accumulate(first_bytes[byte] for byte in range(256)))
    return whole, _with_checksum(fan_out + b"".join(rows) + whole[-20:])


def _with_checksum(content: bytes) -> bytes:
    return content + hashlib.sha1(content).digest()
