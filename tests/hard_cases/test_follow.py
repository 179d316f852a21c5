import pytest

from tests.support.environments import make_venv, site_packages
from tests.support.project import BUG, SHOP


@pytest.fixture
def follower(make_project, tmp_path):
    """Locked, with a teammate's change of behaviour and of its test committed locally only."""
    project = make_project(SHOP | {"ohx.toml": 'follow = "origin/main"\n'}, make_venv(tmp_path / "venv"))
    project.git("init", "-q", "--bare", str(tmp_path / "origin"))
    project.git("remote", "add", "origin", str(tmp_path / "origin"))
    project.git("push", "-q", "-u", "origin", "main")
    project.lock()
    project.replace(*BUG).replace("tests/test_prices.py", "2700", "3000").commit()
    return project


def test_only_a_tip_that_the_remote_confirms_is_followed(follower, tmp_path):
    follower.git("update-ref", "refs/remotes/origin/main", "HEAD")
    assert follower.verify().verdict == "BLOCKED"

    follower.git("init", "-q", "--bare", str(tmp_path / "decoy"))
    follower.git("remote", "set-url", "origin", str(tmp_path / "decoy"))
    follower.git("push", "-q", "origin", "main")
    assert follower.verify().verdict == "BLOCKED"

    follower.git("remote", "set-url", "origin", str(tmp_path / "origin"))
    follower.git("push", "-q", "origin", "main")
    result = follower.verify()
    assert result.verdict == "READY"
    assert result.data["replacements"]


def test_following_does_not_take_a_changed_environment(follower):
    follower.git("push", "-q", "origin", "main")
    (site_packages(follower.venv) / "extra.py").touch()
    assert follower.verify().rules == {"environment-changed"}
