import pytest

from tests.support.trials import Folder


@pytest.fixture(autouse=True)
def no_ambient_service(monkeypatch):
    """No test can use the caller's key, or go through their proxy."""
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)
