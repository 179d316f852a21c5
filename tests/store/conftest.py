import pytest

from ohx.store.store import Store


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("OHX_HOME", str(tmp_path / "store"))
    return Store.open()


@pytest.fixture
def project(store):
    """A contract that lists the blob `locked`, then two pieces of evidence."""
    project = store.create_project("", ["c" * 40], "sample")
    subject = {"gitTree": "a" * 40, "gitCommit": "c" * 40}
    project.append("contract", subject, {"path": "\udc80"}, blobs=[store.put(b"locked")], actor="owner")
    for _ in range(2):
        project.append("evidence", {"gitTree": "b" * 40}, {}, actor="agent")
    return project
