import functools

import pytest

from ohx.cli import trial
from tests.support.trials import Folder


@pytest.fixture(autouse=True)
def no_ambient_service(monkeypatch):
    """No test can use the caller's key, or go through their proxy."""
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture(autouse=True, scope="module")
def one_trial_launch():
    """Each sandbox is tried once, not once a command. Every start proves itself all the same."""
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(trial, "choose_sandbox", functools.cache(trial.choose_sandbox))
        yield
