import hashlib
import shutil

import pytest

from ohx.core.errors import SetupError, Untrusted
from ohx.store.store import Store

TREE = {"gitTree": "a" * 40}


def flip(path):
    raw = bytearray(path.read_bytes())
    raw[len(raw) // 2] ^= 1
    path.write_bytes(raw)


def empty(path):
    path.write_bytes(b"")


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def test_records_come_back_as_appended(store, project):
    record = project.append("approval", TREE, {"why": ("a", "\udcff")}, actor="\udc80")
    records = Store.open().projects()[0].records()
    assert records[-1] == record
    assert (record.sequence, record.body, record.signer) == (4, {"why": ["a", "\udcff"]}, records[0].signer)
    assert record.signer != records[1].signer
    assert record.id == hashlib.sha256((project.folder / "chain/00000004.json").read_bytes()).hexdigest()
    assert store.get(*records[0].blobs) == b"locked"


@pytest.mark.parametrize("damage", [flip, empty, remove])
@pytest.mark.parametrize(
    "name",
    [
        "chain/00000001.json",
        "chain/00000002.json",
        "chain/00000003.json",
        "chain/head.json",
        "project.json",
        "project.spare.json",
        "../../keys/owner.key",
        "../../keys/verifier.key",
    ],
)
def test_damage_is_refused_never_signed_over_and_recoverable(project, name, damage):
    damage(project.folder / name)
    (found,) = Store.open().projects()
    assert (found.id, found.anchors) == (project.id, project.anchors)
    before = {path.name: path.read_bytes() for path in project.folder.glob("chain/*")}
    with pytest.raises(Untrusted) as caught:
        found.records()
    assert "ohx store reset" in caught.value.remedy
    with pytest.raises(Untrusted):
        found.append("evidence", TREE, {}, actor="")

    aside = found.set_aside()
    assert {path.name: path.read_bytes() for path in aside.glob("*.json")} == before
    assert found.set_aside_chains() == [aside]
    assert found.records() == ()
    assert (found.append("contract", TREE, {}, actor=""),) == found.records()


@pytest.mark.parametrize(("name", "cause"), [("chain", "head .* is missing"), ("../../keys", "key is gone")])
def test_a_deleted_folder_is_not_a_fresh_start(project, name, cause):
    remove(project.folder / name)
    with pytest.raises(Untrusted, match=cause):
        project.records()
    project.set_aside()
    assert project.records() == ()


def test_a_project_with_no_readable_file_does_not_vanish(store, project):
    for path in project.folder.glob("project*.json"):
        flip(path)
    with pytest.raises(Untrusted, match="Both project files"):
        store.projects()


def test_a_project_cannot_move_to_another_id(store, project):
    project.folder.rename(project.folder.with_name("0" * 32))
    with pytest.raises(Untrusted, match="Both project files"):
        store.projects()


def test_a_file_managers_litter_is_harmless(store, project):
    for folder in (project.folder.parent, project.folder / "chain"):
        (folder / ".DS_Store").write_text("")
    assert len(store.projects()[0].records()) == 3


def test_a_check_can_refuse_an_append(project):
    def refuse(records):
        raise SetupError("no", f"saw {len(records)}", "")

    with pytest.raises(SetupError, match="saw 3"):
        project.append("contract", TREE, {}, actor="", check=refuse)
    assert project.append("contract", TREE, {}, actor="", check=lambda records: None).sequence == 4


def test_a_record_cannot_list_a_missing_blob(project):
    with pytest.raises(Untrusted, match="missing"):
        project.append("evidence", TREE, {}, blobs=["0" * 64], actor="")
    assert len(project.records()) == 3
