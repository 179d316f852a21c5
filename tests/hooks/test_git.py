import os
import shutil
import sys
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from ohx.core.errors import SetupError
from ohx.hooks.git_run import pushed
from tests.support.project import BUG, SHOP, Project

ZERO = "0" * 40


def with_remote(shop):
    shop.git("init", "-q", "--bare", "../origin.git")
    shop.git("remote", "add", "origin", "../origin.git")


def test_an_earlier_hook_gets_its_arguments_and_input_and_can_refuse(shop, hook):
    with_remote(shop)
    shop.write({".git/hooks/pre-push": '#!/bin/sh\n{ echo "$@"; cat; } >../seen\n! test -e ../refuse\n'})
    (shop.root / ".git/hooks/pre-push").chmod(0o755)
    hook("install")
    head = shop.git("rev-parse", "HEAD")
    hook("run", "pre-push", "--script=.git/hooks/pre-push", status=0)
    (shop.scratch / "refuse").touch()
    hook("run", "pre-push", "--script=.git/hooks/pre-push", status=2)
    (shop.scratch / "refuse").unlink()

    shop.replace(*BUG)  # The working tree is not what is pushed.
    shop.git("tag", "-a", "-m", "One", "v1")
    shop.git("worktree", "add", "-q", "../linked")
    done = shop.run("git", "push", shop.scratch / "origin.git", "main", "v1", cwd="../linked")
    assert (done.returncode, done.stderr.count("READY")) == (0, 1), done.stderr
    seen = (shop.scratch / "seen").read_text().splitlines()
    assert seen[0].split() == [str(shop.scratch / "origin.git")] * 2
    assert seen[1] == f"refs/heads/main {head} refs/heads/main {ZERO}"


def test_deletions_and_notes_pass_and_nonsense_does_not(shop, hook):
    bad = shop.replace(*BUG).commit()
    passing = f"(delete) {ZERO} refs/heads/a {bad}\nrefs/notes/x {bad} refs/notes/x {ZERO}\n"
    assert hook("run", "pre-push", input=passing).output == ""
    hook("run", "pre-push", input=f"refs/notes/x {bad} refs/heads/main {ZERO}\n", status=10)
    hook("run", "pre-push", status=10)  # A hook manager kept the input.
    hook("run", "pre-push", "--script=.git/hooks/pre-push")  # Git had nothing to push.
    hook("run", "pre-push", input="what\n", status=2)
    hook("run", "pre-receive", status=2)
    hook("run", "pre-receive", input=f"{ZERO} {'1' * 40} refs/heads/main\n", status=2)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.binary(min_size=1).filter(lambda raw: b"\n" not in raw))
def test_no_local_name_hides_a_tip_and_no_stray_line_passes(name):
    tip = "a" * 40
    assert pushed("pre-push", name + f" {tip} refs/heads/b {ZERO}\n".encode()) == [("refs/heads/b", tip)]
    try:
        found = pushed("pre-receive", name)
    except SetupError as refusal:
        found = refusal.code
    assert found == "hook-input"


def test_every_contract_of_a_monorepo_is_judged(make_project):
    project = make_project({f"{part}/{name}": text for part in "ab" for name, text in SHOP.items()})
    project.lock(cwd="a")
    project.lock(cwd="b")
    bad = project.replace(f"a/{BUG[0]}", *BUG[1:]).commit()
    shutil.rmtree(project.root / "a")
    done = project.ohx("hook", "run", "pre-push", input=f"main {bad} refs/heads/main {ZERO}\n")
    assert done.returncode == 10
    assert "in a/\nBLOCKED" in done.stderr and "in b/\nREADY" in done.stderr


def test_the_pre_commit_framework(shop, hook, tmp_path_factory):
    manifest = (Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_bytes()
    source = Project.create(tmp_path_factory.mktemp("source"), {".pre-commit-hooks.yaml": manifest}, None)
    # This interpreter stands in for the environment that the framework would download ohx into.
    ids = "[{id: ohx, language: system}, {id: ohx-push, language: system}]"
    config = f"repos: [{{repo: '{source.root}', rev: '{source.git('rev-parse', 'HEAD')}', hooks: {ids}}}]"
    (shop.scratch / "config.yaml").write_text(config)
    shop.variables["PRE_COMMIT_HOME"] = str(shop.scratch / "pre-commit")
    shop.variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    install = (sys.executable, "-m", "pre_commit", "install", "-c", shop.scratch / "config.yaml")
    assert shop.run(*install, "-t", "pre-commit", "-t", "pre-push").returncode == 0
    with_remote(shop)

    shop.git("branch", "good")
    done = shop.replace(*BUG).run("git", "commit", "-am", "Bug")
    assert done.returncode and "BLOCKED" in done.stderr, done.stderr
    shop.git("commit", "-qam", "Bug", "--no-verify")
    shop.git("push", "-q", "origin", "good")  # has the root commit, so only its name is given
    shop.git("switch", "-q", "good")
    done = shop.run("git", "push", "origin", "main")
    assert done.returncode and "BLOCKED" in done.stdout, done.stdout

    # The framework, then ohx, then the framework again: each now thinks that the other came first.
    theirs = (shop.root / ".git/hooks/pre-push").read_bytes()
    hook("install")
    shop.run(*install, "-t", "pre-push")
    assert "pre-push.legacy" in hook("install").output
    assert "READY" in shop.run("git", "push", "origin", "good:other").stderr
    assert shop.git("ls-remote", "origin", "other")
    hook("uninstall")
    left = [path for path in shop.root.glob(".git/hooks/pre-push*") if path.suffix != ".sample"]
    assert [path.read_bytes() for path in left] == [theirs]
