import pytest

from ohx.audit.running import corpus, run_check
from ohx.core.progress import no_progress
from ohx.sandbox.choose import choose_sandbox
from tests.support.harbor import PLAIN, make_task


@pytest.fixture(scope="session")
def sandbox():
    return choose_sandbox("bubblewrap")


@pytest.fixture
def only(monkeypatch):
    """Cuts the corpus down to the named submissions."""
    whole = corpus.corpus()

    def keep(*names):
        kept = tuple(each for each in whole if each.name in names)
        assert len(kept) == len(names)
        monkeypatch.setattr(corpus, "corpus", lambda: kept)

    return keep


@pytest.fixture
def dynamic(tmp_path_factory, sandbox):
    """Audits the plain task, with some files changed."""

    def run(files):
        return run_check(
            "dynamic", make_task(tmp_path_factory.mktemp("task"), PLAIN | files), sandbox.name, no_progress
        )

    return run
