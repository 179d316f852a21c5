"""Nobody's work is lost, and ordinary work makes no noise."""

import os
import subprocess
import sys
import venv

import pytest
from msgspec.structs import replace

from ohx.agent import copies
from ohx.agent.command import CommandAgent
from ohx.agent.handback import hand_back
from ohx.agent.policy import Declared, Policy
from ohx.agent.reach import Reach, reach_in
from ohx.agent.supervise import observe
from ohx.agent.workspace import Workspace
from ohx.cli.options import here
from ohx.sandbox.bubblewrap import Bubblewrap
from ohx.sandbox.landlock import Landlock
from ohx.store.contracts import load_contract

BACKENDS = [Bubblewrap(), Landlock()]


def work(top, commands, sandbox=BACKENDS[0]):
    seen = observe(top, "", Reach(), Policy(), sandbox, CommandAgent(("sh", "-ec", commands), None))
    assert seen.ending.how == "exited with status 0", seen.ending.message
    return seen


def kept(project, path):
    refs = project.git("for-each-ref", "--format=%(refname)", "refs/ohx/kept").split()
    return {project.run("git", "show", f"{ref}:{path}").stdout.strip() for ref in refs} - {""}


@pytest.mark.parametrize("sandbox", BACKENDS, ids=lambda sandbox: sandbox.name)
def test_staged_uncommitted_and_ignored_work_survives_in_a_detached_worktree(shop, sandbox):
    top = shop.scratch / "linked"
    shop.git("worktree", "add", "-q", "--detach", top)
    (shop.scratch / "ignore").write_text("*.env\n")
    shop.git("config", "core.excludesFile", shop.scratch / "ignore")
    (top / "a").write_text("staged")
    shop.git("add", "a", cwd=top)
    for name in ("a", "draft", "my.env"):
        (top / name).write_text("mine")
    commands = "echo > b; git add b; git rm -q pyproject.toml; git commit -qm Work b pyproject.toml"
    work(top, f"{commands}; git clean -fq; git tag v1", sandbox)
    assert (
        shop.git("status", "--porcelain", cwd=top) == "AM a" and shop.git("show", ":a", cwd=top) == "staged"
    )
    assert shop.git("log", "-1", "--format=%s%d", "--decorate-refs=HEAD", cwd=top) == "Work (HEAD)"
    assert kept(shop, "draft") == {"mine"} and (top / "my.env").exists()
    assert "Work" in shop.git("for-each-ref", "--format=%(subject)", "refs/ohx/kept")


def overwrite(project, *paths):
    """Writes back an agent's version of the first path and its deletion of the rest, without a sandbox."""
    (folder := project.scratch / "holder/run").mkdir(parents=True)
    tree = Workspace(project.root, folder, Reach(), folder / "tree").tree
    (tree / paths[0]).write_text("the agent's")
    for path in paths[1:]:
        (tree / path).unlink()
    said = hand_back(project.root, folder)[1]
    assert (project.root / paths[0]).read_text() == "the agent's"
    assert not any(os.path.lexists(project.root / path) for path in paths[1:])
    return said


@pytest.mark.parametrize("edited", [True, False])
@pytest.mark.parametrize("kind", ["skip-worktree", "assume-unchanged", "submodule", "in place", "untracked"])
def test_what_is_overwritten_or_deleted_is_kept_unless_git_has_it(shop, kind, edited):
    shop.write({"lib/a": "old", "lib/b": "old"})
    (link := shop.root / "lib/link").symlink_to("a")
    is_flag = kind in ("skip-worktree", "assume-unchanged")
    for words in () if is_flag else (("init", "-q"), ("add", "."), ("commit", "-qm", "Start")):
        shop.git(*words, cwd=shop.root / "lib")
    if kind != "untracked":
        shop.write({".gitmodules": '[submodule "lib"]\npath = lib\nurl = ./lib\n'}).commit()
    if kind == "submodule":
        shop.git("submodule", "-q", "absorbgitdirs")
    if is_flag:
        shop.git("update-index", f"--{kind}", "lib/a", "lib/b", "lib/link")
    shop.write(dict.fromkeys(("lib/a", "lib/b"), "mine" if edited else "old"))
    link.unlink()
    link.symlink_to("mine" if edited else "a")
    said = overwrite(shop, "lib/a", "lib/b", "lib/link")
    assert [kept(shop, f"lib/{name}") for name in ("a", "b", "link")] == [{"mine"} if edited else set()] * 3
    assert bool(said) == edited


def test_converted_line_ends_are_no_uncommitted_work(shop):
    shop.write({".gitattributes": "a text eol=crlf\n", "a": b"old\r\n"}).commit()
    (shop.root / "a").touch()
    assert overwrite(shop, "a") == []


def test_a_name_that_is_not_utf8_is_kept(shop):
    (shop.root / (name := os.fsdecode(b"caf\xe9"))).write_text("mine")
    overwrite(shop, name)
    assert kept(shop, name) == {"mine"}


@pytest.mark.parametrize("size", ["2m", "5m"], ids=["for the files", "for the history"])
def test_no_room_in_the_temporary_folder_is_named(shop, size):
    shop.write({"blob.bin": os.urandom(3_000_000)}).commit()
    (disk := shop.scratch / "disk").mkdir()
    script = (
        f'mount -t tmpfs -o size={size} tmpfs "$0" && TMPDIR=$0 "$@"; status=$?; ls -A "$0"; exit $status'
    )
    argv = (sys.executable, "-P", "-m", "ohx", "run", "--", "true")
    done = shop.run("unshare", "--map-root-user", "--mount", "sh", "-c", script, disk, *argv)
    assert (done.returncode, done.stdout) == (2, ""), done.stderr
    assert done.stderr.startswith(f"Error: No space left on device: {disk} ") and "TMPDIR" in done.stderr


def test_dropped_commits_and_older_stashes_are_kept(shop):
    start = shop.git("rev-parse", "HEAD")
    shop.write({"a": "committed"}).commit()
    work(shop.root, "echo one > a; git stash -q; echo two > a; git stash -q; git reset -q --hard HEAD^")
    assert (shop.git("rev-parse", "HEAD"), shop.git("status", "--porcelain")) == (start, "")
    assert kept(shop, "a") == {"committed", "one", "two"}


def test_a_merge_under_way_keeps_its_second_parent(shop):
    shop.git("checkout", "-qb", "side")
    side = shop.write({"a": "side"}).commit()
    shop.git("checkout", "-q", "main")
    shop.git("merge", "--no-ff", "--no-commit", "side")
    main = shop.git("rev-parse", "HEAD")
    work(shop.root, "echo resolved > a; git commit -qam Resolve")
    shop.commit()
    assert shop.git("log", "-1", "--format=%P") == f"{main} {side}" and "resolved" in kept(shop, "a")


def test_writing_back_loses_neither_side(tmp_path):
    top, folder = tmp_path / "top", tmp_path / "holder/run"
    for path in (top / "was-folder/empty", top / "shut", folder):
        path.mkdir(parents=True)
    for name in ("both", "theirs", "mine", "shut/a"):
        (top / name).write_text("old")
    subprocess.run(["git", "init", "-q", top], check=True)
    workspace = Workspace(top, folder, Reach(), folder / "tree")
    (workspace.tree / "was-folder").rmdir()
    for name in ("both", "theirs", "was-folder"):
        (workspace.tree / name).write_text("the agent's")
    (workspace.tree / "shut").chmod(0)
    for name in ("both", "mine"):
        (top / name).write_text("my own")
    hand_back(top, folder)
    assert {name: (top / name).read_text() for name in copies.stamps(top, ".git".__eq__)} == {
        **dict.fromkeys(("both", "theirs", "was-folder"), "the agent's"),
        **dict.fromkeys(("both.ohx-1", "mine"), "my own"),
        "shut/a": "old",
    }


def test_ordinary_work_on_a_copy_from_a_sub_folder_with_an_editable_install(shop, monkeypatch):
    shop.write({"app/src/cart.py": ""}).commit()
    venv.create(inner := shop.root / "app/.venv", symlinks=True)
    (next(inner.glob("lib/*/site-packages")) / "cart.pth").write_text(f"{shop.root}/app/src\n")
    monkeypatch.setenv("OHX_HOME", str(shop.home))
    monkeypatch.chdir(shop.root)
    contract = load_contract(here().store, here().project().records())
    monkeypatch.chdir("app")
    reach = replace(
        reach_in(here(), contract, Policy(), None), environment=(inner,), import_roots=("app/src",)
    )
    commands = (
        ".venv/bin/python -c 'import cart' && : > new && git add -A && git commit -qm Work; git init -q"
    )
    seen = observe(shop.root, "app", reach, Policy(), Landlock(), CommandAgent(("sh", "-c", commands), None))
    assert {action.target for action in seen.trace.actions if action.policy == "denied"} == {"app/.git"}
    assert shop.git("show", "--format=", "--name-only") == "app/new"


def test_an_interrupted_run_keeps_its_work_and_its_attempts(shop):
    commands = f"cat {shop.home}/format; echo > a; echo begun; sleep 60"
    argv = [sys.executable, "-P", "-m", "ohx", "run", "--sandbox", "landlock", "--", "sh", "-c", commands]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(argv, cwd=shop.root, env=shop.environment(), text=True, **streams) as process:
        assert process.stdout.readline() == "begun\n"
        process.terminate()
        said = process.communicate()[1]
    assert process.returncode == 130 and "NO VERDICT  1 denied attempt" in said and (shop.root / "a").exists()


def test_a_declared_path_in_the_home_folder_is_within_the_task():
    policy = Policy(task=Declared(reads=("~/notes",)))
    answers = [policy.instruction("read", os.path.expanduser(path)) for path in ("~/notes/a", "~/other")]
    assert answers == ["within", "outside"]
