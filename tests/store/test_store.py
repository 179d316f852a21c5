import base64
import hashlib
import json
import os
from pathlib import Path

import jsonschema
import pytest

from ohx.core.errors import SetupError, Untrusted
from ohx.store import disk
from ohx.store.check import StoreReport, check_store
from ohx.store.store import Store


def test_reading_creates_nothing(store):
    assert store.projects() == []
    assert check_store(store) == StoreReport(0, 0, 0, ())
    assert not store.home.exists()


def test_the_default_is_the_users_data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("OHX_HOME", "")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    assert Store.open().home.is_relative_to(tmp_path.resolve())


def test_a_store_inside_the_repository_is_refused(tmp_path, monkeypatch):
    repository = tmp_path / "repo"
    repository.mkdir()
    (tmp_path / "link").symlink_to(repository)
    for inside in ("repo", "repo/deep/store", "link/store"):
        monkeypatch.setenv("OHX_HOME", str(tmp_path / inside))
        with pytest.raises(SetupError, match="lies inside"):
            Store.open(outside=[repository])
    monkeypatch.setenv("OHX_HOME", str(tmp_path / "repo-store"))
    assert Store.open(outside=[repository]).home.name == "repo-store"


@pytest.mark.parametrize(("text", "error"), [("3\n", SetupError), ("q\n", Untrusted), ("", Untrusted)])
def test_an_unknown_format_is_refused(store, project, text, error):
    (store.home / "format").write_text(text)
    with pytest.raises(error, match="format"):
        Store.open()


def test_somebody_elses_folder_is_not_taken_over(store):
    (store.home / "notes").mkdir(parents=True)
    assert Store.open().projects() == []
    (store.home / "tmp").mkdir()
    with pytest.raises(SetupError, match="not an ohx store"):
        Store.open()


def test_a_file_in_the_stores_place_is_refused(store):
    store.home.write_text("")
    with pytest.raises(SetupError, match="cannot be used"):
        Store.open().put(b"x")


def test_everything_is_private_whatever_the_umask(store, request):
    before = os.umask(0)
    try:
        request.getfixturevalue("project")
        store.cache("environments")
    finally:
        os.umask(before)
    for path in (store.home, *store.home.rglob("*")):
        assert path.stat().st_mode & 0o777 == (0o700 if path.is_dir() else 0o600), path


def test_blobs_are_stored_once_checked_and_mended(store):
    digest = hashlib.sha256(b"x").hexdigest()
    assert store.put_all([b"x", b"x"]) == [digest, digest]
    (path,) = store.home.glob("blobs/*/*")
    for damage, cause in [(lambda: path.write_bytes(b"y"), "changed"), (path.unlink, "missing")]:
        damage()
        with pytest.raises(Untrusted, match=cause):
            store.get(digest)
        assert store.get(store.put(b"x")) == b"x"


def test_names_are_not_paths(store):
    with pytest.raises(Untrusted, match="not the SHA-256"):
        store.get("..format")
    with pytest.raises(ValueError, match="name"):
        store.cache("../keys")


@pytest.mark.parametrize("count", [2, 100])
def test_blobs_are_flushed_before_a_record_names_them(store, project, monkeypatch, count):
    digests = store.put_all(b"%d" % number for number in range(count))
    flushed = []
    for name in ("sync", "sync_file_system"):
        real = getattr(disk, name)
        monkeypatch.setattr(disk, name, lambda path, real=real: (real(path), flushed.append(path)))

    def check(records):
        one_by_one = [store.home / "blobs" / digest[:2] / digest[2:] for digest in digests]
        assert flushed == [store.home / "blobs"] if count == 100 else set(one_by_one) <= set(flushed)

    project.append("evidence", {"gitTree": "a"}, {}, blobs=digests, actor="", check=check)


def test_creating_a_project_is_idempotent(store, project):
    again = store.create_project("", ["c" * 40, "d" * 40], "other")
    assert (again.id, again.name, len(again.records())) == (project.id, "sample", 3)
    project.add_anchor("e" * 40)
    assert store.projects()[0].anchors == ("c" * 40, "d" * 40, "e" * 40)
    assert store.create_project("sub\udc80", ["c" * 40], "sample").records() == ()


def test_the_check_lists_every_problem(store, project):
    assert check_store(store) == StoreReport(1, 3, 1, ())
    other = store.create_project("other", ["c" * 40], "second")
    (other.folder / "chain/head.json").unlink()
    next(store.home.glob("blobs/*/*")).write_bytes(b"edited")
    (store.home / "keys/owner.key").chmod(0o644)
    problems = check_store(store).problems
    assert [problem.code for problem in problems] == ["key-exposed", "head-missing", "blob-changed"]
    assert "second" in problems[1].cause


def test_real_files_fit_the_schemas(project):
    def fits(name, raw):
        schema = Path(__file__).parents[2] / f"store/schemas/{name}.schema.json"
        validator = jsonschema.Draft202012Validator(json.loads(schema.read_text()))
        return validator.is_valid(json.loads(raw)) and not validator.is_valid({})

    assert fits("project", (project.folder / "project.json").read_bytes())
    paths = list(project.folder.glob("chain/*"))
    assert len(paths) == 4
    for path in paths:
        assert fits("envelope", path.read_bytes())
        payload = base64.b64decode(json.loads(path.read_bytes())["payload"])
        assert fits("head" if path.stem == "head" else "statement", payload)
