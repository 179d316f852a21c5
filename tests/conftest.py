import os

import pytest

from ohx.core.progress import no_progress
from ohx.gate.context import Context, Target
from ohx.gate.options import Options
from ohx.gate.verify import verify
from ohx.lab import retry
from tests.support import go_cache
from tests.support.environments import make_venv
from tests.support.project import SHOP, Project


@pytest.fixture(autouse=True)
def scratch_home(tmp_path_factory, monkeypatch):
    """No test can reach the user's store, keys or git settings."""
    monkeypatch.setenv("OHX_HOME", str(tmp_path_factory.getbasetemp() / "unused-store"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)


@pytest.fixture(scope="session", autouse=True)
def session_folder(tmp_path_factory):
    own = tmp_path_factory.getbasetemp()
    os.environ[go_cache.SESSION_FOLDER] = str(own.parent if "PYTEST_XDIST_WORKER" in os.environ else own)


@pytest.fixture(scope="session")
def venv(tmp_path_factory):
    """Has pytest and nothing else. Shared, so never change it: `make_venv` gives a private one."""
    return make_venv(tmp_path_factory.mktemp("environment") / "venv")


@pytest.fixture(scope="session")
def locked_shop(tmp_path_factory, venv):
    project = Project.create(tmp_path_factory.mktemp("shop"), SHOP, venv)
    project.lock()
    return project


@pytest.fixture
def shop(locked_shop, tmp_path):
    """A private copy of a small locked project, store included."""
    return locked_shop.copy(tmp_path)


@pytest.fixture(scope="session")
def make_project(tmp_path_factory, venv, locked_shop):
    """`make_project(files)` commits them to a new repository with a new store. It is not locked yet."""

    def make(files, venv=venv):
        return Project.create(tmp_path_factory.mktemp("project"), files, venv).warmed_by(locked_shop)

    return make


@pytest.fixture(scope="session")
def make_locked(make_project):
    """`make_locked(files, **variables)` is for a module's tests to copy."""

    def make(files, **variables):
        project = make_project(files)
        project.variables |= variables
        project.lock()
        return project

    return make


@pytest.fixture
def verified(locked, tmp_path):
    """`verified(path, (old, new), ...)` edits a copy of the module's `locked` project, which plain pytest must pass."""

    def verify(path, *edits):
        project = locked.copy(tmp_path)
        for old, new in edits:
            project.replace(path, old, new)
        assert project.pytest("-q").returncode == 0, "the control: plain pytest passes"
        return project.verify()

    return verify


@pytest.fixture
def failing_in(monkeypatch):
    """The files whose tests block a project at two jobs. It spends two rounds, not twenty, on ruling out chance."""
    monkeypatch.setattr(retry, "FEWEST_ROUNDS", 2)
    monkeypatch.setattr(retry, "MOST_ROUNDS", 2)

    def files(project):
        for name, value in {"OHX_HOME": str(project.home), **project.variables}.items():
            monkeypatch.setenv(name, value)
        report = verify(Context(project.root), Target(), Options(jobs=2), no_progress)
        blocking = [finding for finding in report.findings if finding.severity != "note"]
        assert (report.verdict, {finding.rule for finding in blocking}) == ("BLOCKED", {"test-failed"})
        return {finding.path for finding in blocking}

    return files


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI, a test that cannot run has failed."""
    report = yield
    if report.skipped and os.environ.get("OHX_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"Skipped, and CI skips nothing: {report.longrepr}"
    return report


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are processors, since some tests wait for a time limit."""
    return (os.cpu_count() or 1) + 1
