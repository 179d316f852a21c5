"""Real git, with hooks as `ohx hook install` writes them."""

import shutil
import sys

import pytest

from tests.support.project import BUG

STAND_IN = {"ohx/__init__.py": "", "ohx/__main__.py": ""}


def install(project, *argv, **options):
    done = project.ohx("hook", "install", *argv, **options)
    assert done.returncode == 0, done.stderr


def refused(done):
    return done.returncode != 0 and "BLOCKED" in done.stderr


@pytest.fixture
def forked(shop):
    """`main` is sound and checked out, the branch and the annotated tag `bug` are not, and `origin` is empty."""
    shop.git("init", "-q", "--bare", "-b", "main", "../origin.git")
    shop.git("remote", "add", "origin", "../origin.git")
    shop.git("switch", "-qc", "bug")
    shop.replace(*BUG).commit()
    shop.git("tag", "-am", "Bug", "v1")
    shop.git("switch", "-q", "main")
    shop.commit("Move on")
    return shop


def test_a_bad_tip_cannot_be_pushed_behind_a_good_one(forked):
    install(forked)
    done = forked.run("git", "push", "origin", "main", "v1")
    assert refused(done) and "READY" in done.stderr
    assert forked.git("ls-remote", "origin") == ""


def test_a_tag_is_free_only_if_the_remote_says_that_it_has_the_commit(forked):
    forked.git("push", "origin", "bug:refs/pull/1/head")
    forked.git("update-ref", "refs/remotes/origin/bug", "bug")
    install(forked)
    assert refused(forked.run("git", "push", "origin", "v1"))
    forked.git("push", "--no-verify", "origin", "bug")
    assert refused(forked.run("git", "push", "origin", "v1", "bug:main"))
    done = forked.run("git", "push", "origin", "v1")
    assert done.returncode == 0 and "not judged" in done.stderr and "READY" not in done.stderr


def test_control_with_no_hook_a_bad_tip_is_pushed(forked):
    forked.git("push", "origin", "main", "v1")
    assert "refs/tags/v1" in forked.git("ls-remote", "origin")


def test_a_package_called_ohx_cannot_answer_for_the_hook(shop):
    install(shop, "--git", "pre-commit")
    shop.write(STAND_IN).replace(*BUG).variables["PYTHONPATH"] = "."
    assert refused(shop.run("git", "commit", "-am", "Bug"))  # `-a` stages in an index of its own
    shop.git("commit", "--allow-empty", "-m", "The bug is not staged")


def test_control_plain_python_runs_the_package_called_ohx(shop):
    assert shop.write(STAND_IN).replace(*BUG).run(sys.executable, "-m", "ohx", "verify").returncode == 0


def test_a_refused_merge_cannot_be_finished_with_a_commit(forked):
    install(forked, "--git", "pre-merge-commit")
    before = forked.git("rev-parse", "HEAD")
    assert refused(forked.run("git", "merge", "--no-edit", "bug"))
    assert refused(forked.run("git", "commit", "--no-edit"))
    assert forked.git("rev-parse", "HEAD") == before


def test_control_with_only_the_merge_hook_a_commit_finishes_the_merge(forked):
    forked.write({".git/hooks/pre-merge-commit": "#!/bin/sh\nexit 1\n"})
    (forked.root / ".git/hooks/pre-merge-commit").chmod(0o755)
    assert forked.run("git", "merge", "--no-edit", "bug").returncode != 0
    forked.git("commit", "--no-edit")
    assert forked.git("rev-parse", "HEAD^2") == forked.git("rev-parse", "bug")


def test_a_server_refuses_what_skipped_the_local_hook(forked):
    install(forked, "--git", "pre-receive", cwd="../origin.git")
    forked.variables["OHX_HOME"] = str(forked.scratch / "the pusher's own")
    forked.git("push", "origin", "main")
    assert refused(forked.run("git", "push", "--no-verify", "--force", "origin", "bug:main"))
    assert forked.git("rev-parse", "main", cwd="../origin.git") == forked.git("rev-parse", "main")


def test_control_with_only_the_local_hook_no_verify_pushes_a_bad_tip(forked):
    install(forked)
    forked.git("push", "--no-verify", "--force", "origin", "bug:main")
    assert forked.git("rev-parse", "main", cwd="../origin.git") == forked.git("rev-parse", "bug")


def test_a_hook_that_cannot_judge_refuses(forked):
    install(forked)
    shutil.rmtree(forked.home / "projects")
    done = forked.run("git", "push", "origin", "main")
    assert "no contract" in done.stderr
    forked.replace(".git/hooks/pre-push", "-m ohx", "-m ohx_is_gone")
    assert "No module named" in forked.run("git", "push", "origin", "main").stderr
    forked.replace(".git/hooks/pre-push", sys.executable, str(forked.scratch / "gone"))
    assert "is gone" in forked.run("git", "push", "origin", "main").stderr
    assert forked.git("ls-remote", "origin") == ""
