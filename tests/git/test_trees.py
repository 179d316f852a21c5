import zlib

import pytest


def tree(clone, *rows):
    raw = b"".join(b"%s %s\0%s" % (mode, name, bytes.fromhex(oid)) for mode, name, oid in rows)
    return clone.git("hash-object", "-w", "-t", "tree", "--literally", "--stdin", stdin=raw)


def read(clone, oid):
    return clone.open().commit(clone.git("commit-tree", "-m", "crafted", oid))


@pytest.fixture
def blob(clone):
    return clone.git("rev-parse", "HEAD:a.py")


@pytest.mark.parametrize("names", [[b".."], [b".git"], [b".Git "], [b"a/b"], [b""], [b"x", b"x"]])
def test_forbidden_names(clone, blob, refusal, names):
    inner = tree(clone, *[(b"100644", name, blob) for name in names])
    assert refusal(read, clone, tree(clone, (b"40000", b"d", inner))) == "unsafe-tree"


def test_old_modes_are_read_and_unknown_ones_refused(clone, blob, refusal):
    assert read(clone, tree(clone, (b"100664", b"...", blob))).files["..."].mode == 0o100644
    assert refusal(read, clone, tree(clone, (b"20644", b"x", blob))) == "unsafe-tree"


def test_nesting(clone, blob, refusal):
    oid = tree(clone, (b"100644", b"x", blob))
    for _ in range(99):
        oid = tree(clone, (b"40000", b"d", oid))
    assert list(read(clone, oid).files) == ["d/" * 99 + "x"]
    assert refusal(read, clone, tree(clone, (b"40000", b"d", oid))) == "unsafe-tree"


def test_a_bomb_of_empty_folders(clone, refusal):
    oid = tree(clone)
    for _ in range(12):
        oid = tree(clone, *[(b"40000", b"%d" % number, oid) for number in range(10)])
    assert refusal(read, clone, oid) == "tree-too-large"


def test_a_truncated_tree(clone, blob, refusal):
    assert refusal(read, clone, tree(clone, (b"100644", b"x", blob[:20]))) == "broken-repository"


def test_an_object_with_swapped_content(clone, blob, refusal):
    file = clone.path / ".git/objects" / blob[:2] / blob[2:]
    file.unlink()
    file.write_bytes(zlib.compress(b"blob 2\0z\n"))
    repository = clone.open()
    assert refusal(repository.read, repository.commit("HEAD").files["a.py"]) == "broken-repository"
