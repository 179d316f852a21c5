import pytest

from ohx.core.errors import SetupError, Untrusted
from ohx.store.gc import Freed, collect
from ohx.store.store import Store


def keep_all(path):
    return True


def test_no_store_stays_no_store(store):
    assert collect(store, keep_caches=keep_all) == Freed(0, 0)
    assert not store.home.exists()


def test_only_what_nothing_needs_goes(store, project, tmp_path):
    store.put(b"unlisted")
    (store.home / "tmp/.new-left").write_bytes(b"12")
    cache = store.cache("environments")
    for name in ("kept", "old"):
        (cache / name / "lib").mkdir(parents=True)
        (cache / name / "lib/file").write_bytes(b"123")
        (cache / name / "lib").chmod(0o500)
    assert collect(store, keep_caches=lambda path: path.name == "kept") == Freed(3, 13)
    assert list(cache.iterdir()) == [cache / "kept"]
    assert store.get(*project.records()[0].blobs) == b"locked"
    assert collect(store, keep_caches=keep_all) == Freed(0, 0)


def test_links_are_removed_but_not_followed(store, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/file").write_text("")
    cache = store.cache("environments")
    (cache / "old").mkdir()
    for link in (cache / "link", cache / "old/link"):
        link.symlink_to(tmp_path / "mine")
    assert collect(store, keep_caches=lambda path: False).files == 2
    assert (tmp_path / "mine/file").exists()


@pytest.mark.parametrize("at", range(40, 44))
def test_a_damaged_chain_keeps_its_blobs_before_and_after_a_reset(store, project, at):
    (digest,) = project.records()[0].blobs
    store.put(b"unlisted")
    path = project.folder / "chain/00000001.json"
    raw = path.read_bytes()
    path.write_bytes(raw[:at] + b'"' + raw[at + 1 :])
    with pytest.raises(Untrusted, match="Record 1"):
        collect(store, keep_caches=keep_all)
    project.set_aside()
    assert collect(store, keep_caches=keep_all) == Freed(1, len(b"unlisted"))
    assert store.get(digest) == b"locked"


@pytest.mark.parametrize("use", [lambda store: store.put(b"soon"), lambda store: store.cache("runs")])
def test_clean_up_refuses_while_a_writer_lives_but_not_a_reader(store, use):
    other = Store.open()
    use(other)
    with pytest.raises(SetupError, match="Another ohx command"):
        collect(store, keep_caches=keep_all)
    other = Store.open()
    assert other.projects() == []
    assert collect(store, keep_caches=keep_all).files <= 1
