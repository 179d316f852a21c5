import getpass
import os
import shlex
import sys
from pathlib import Path

import pytest

import ohx
from ohx.git.repository import Repository


def test_places(clone):
    repository = Repository.open(clone.path / "docs/deep")
    assert (repository.top, repository.prefix, repository.bare) == (clone.path, "docs/deep", False)
    assert repository.git_dir == repository.common_dir == clone.path / ".git"
    assert repository.working() == clone.open().commit("HEAD")
    assert clone.open().prefix == ""


def test_a_linked_worktree(clone):
    clone.git("worktree", "add", "../linked")
    linked = clone.at("../linked")
    linked.commit({"new": ""})
    repository = linked.open()
    assert (repository.top, repository.common_dir) == (linked.path, clone.path / ".git")
    assert repository.git_dir != repository.common_dir
    assert repository.working().commit == linked.git("rev-parse", "HEAD")


def test_a_top_folder_with_an_odd_name(new_clone):
    clone = new_clone(os.fsdecode(b"caf\xe9 x" if sys.platform == "linux" else b"caf x"))
    head = clone.commit({"a": ""})
    assert (clone.open().top, clone.open().working().commit) == (clone.path, head)


def test_a_bare_repository(clone, refusal):
    repository = clone.clone("bare.git", "--bare").open()
    assert repository.bare and repository.top == repository.git_dir
    assert repository.commit("main") == clone.open().commit("HEAD")
    assert refusal(repository.working) == refusal(repository.staged) == "bare-repository"


def test_no_repository_and_no_commits(tmp_path, new_clone, refusal):
    assert (
        refusal(Repository.open, tmp_path) == refusal(Repository.open, tmp_path / "x") == "not-a-repository"
    )
    empty = new_clone("empty").open()
    assert refusal(empty.resolve, "HEAD") == refusal(empty.working) == refusal(empty.staged) == "no-commits"


@pytest.mark.parametrize("grafts", [False, True])
def test_revision_names(clone, refusal, grafts):
    if grafts:
        clone.write({".git/info/grafts": ""})
    clone.git("tag", "-m", "release", "v1")
    repository, head = clone.open(), clone.git("rev-parse", "HEAD")
    assert {repository.resolve(rev) for rev in ("v1", "main", head[:8], ":/change")} == {head}
    for rev in (
        "nope",
        "",
        "--all",
        "^HEAD",
        "HEAD~9",
        "HEAD:a.py",
        "HEAD..HEAD",
        "1" * 40,
        "HEAD\0x",
        "\udcff",
    ):
        assert refusal(repository.resolve, rev) == "unknown-revision"


@pytest.mark.parametrize(
    ("setting", "named"), [("objectformat = sha256", "SHA-256"), ("refstorage = reftable", "reftable")]
)
def test_unsupported_formats_are_named(clone, refusal, setting, named):
    clone.write({".git/config": f"[core]\nrepositoryformatversion = 1\n[extensions]\n{setting}\n"})
    assert refusal(clone.open) == "unsupported-repository"
    with pytest.raises(Exception, match=named):
        clone.open()


@pytest.mark.parametrize("rewrite", ["none", "graft", "replace"])
def test_history_is_what_the_commits_record(clone, rewrite):
    root = clone.git("rev-parse", "HEAD")
    left = clone.commit({"left": ""})
    clone.git("switch", "--detach", root)
    right = clone.commit({"right": ""})
    stranger = clone.git("commit-tree", "-m", "unrelated", "HEAD^{tree}")
    if rewrite == "graft":
        clone.write({".git/info/grafts": f"{left} {stranger}\n"})
    elif rewrite == "replace":
        clone.git("replace", left, stranger)
    repository = clone.open()
    assert "left" in repository.commit(left).files
    assert repository.parents(left) == (root,)
    assert repository.resolve("main~1") == repository.root_commit(left) == root
    assert repository.merge_base(left, right) == root
    assert repository.merge_base(left, stranger) is None
    assert repository.is_ancestor(root, left) and repository.is_ancestor(left, left)
    assert not any(repository.is_ancestor(oid, left) for oid in (right, stranger, "1" * 40))
    assert repository.has_commit(left)
    assert not any(map(repository.has_commit, ["0" * 40, "x", clone.git("rev-parse", "HEAD^{tree}")]))


def test_a_shallow_clone(clone):
    older, newer = clone.commit({"x": "1"}), clone.commit({"x": "2"})
    repository = clone.clone("shallow", "--depth=2").open()
    assert repository.root_commit(newer) == repository.merge_base(older, newer) == older
    assert repository.parents(older) == ()
    assert repository.working().commit == newer


def test_a_partial_clone_never_fetches(clone, refusal):
    clone.commit({"a.py": "newer"})
    partial = clone.clone("partial", "--filter=blob:none")
    before = partial.on_disk()
    repository = partial.open()
    assert repository.read(repository.working().files["a.py"]) == b"newer"
    old = repository.commit("HEAD~1").files["a.py"]
    assert refusal(repository.read, old) == "missing-object"
    assert partial.on_disk() == before
    partial.git("fetch", "--refetch", "--no-filter")
    assert partial.open().read(old) == b"a\n"


def test_git_is_not_let_fetch_either(clone, refusal):
    clone.commit({"a.py": "newer"})
    partial = clone.clone("partial", "--filter=tree:0")
    partial.write({".git/info/grafts": ""})
    before = partial.on_disk()
    assert refusal(partial.open().resolve, "HEAD~1:src") == "unknown-revision"
    assert partial.on_disk() == before


def test_upstream_refs(clone):
    clone.git("branch", "release")
    assert clone.open().upstream_refs() == []
    copy = clone.clone("copy")
    copy.git("switch", "release")
    assert copy.open().upstream_refs() == ["origin/release", "origin/main"]


def test_settings_and_user(clone, monkeypatch):
    clone.git("config", "ohx.Sub.someKey", "a\nb")
    repository = clone.open()
    assert (repository.config("OHX.Sub.someKey"), repository.config("ohx.sub.someKey")) == ("a\nb", None)
    assert repository.user() == "Owner <owner@example.invalid>"
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    assert repository.user() == getpass.getuser()


def install_hook(file, expression):
    """A hook that writes the value of `expression` to the file that is returned."""
    seen = file.with_name("seen")
    program = (
        f"import sys, pathlib; sys.path.insert(0, {str(Path(ohx.__file__).parent.parent)!r});"
        "from ohx.git.repository import Repository; repository = Repository.open(pathlib.Path.cwd());"
        f"pathlib.Path({str(seen)!r}).write_text({expression})"
    )
    file.parent.mkdir(exist_ok=True)
    file.write_text(f"#!/bin/sh\nexec {shlex.join([sys.executable, '-c', program])}\n")
    file.chmod(0o755)
    return seen


@pytest.mark.parametrize("arguments", [["-a"], ["a.py"], []])
def test_the_index_of_a_commit_in_progress(clone, arguments):
    seen = install_hook(clone.path / ".git/hooks/pre-commit", "repository.staged().tree")
    clone.write({"a.py": "1", "src/b.py": "2", "new": "3"})
    clone.git("add", "new")
    clone.git("commit", "-m", "change", *arguments)
    assert seen.read_text() == clone.git("rev-parse", "HEAD^{tree}")


def test_quarantined_objects_of_a_push(clone):
    server = clone.clone("server.git", "--bare")
    pushed = "repository.read(repository.commit(input().split()[1]).files['new']).decode()"
    seen = install_hook(server.path / "hooks/pre-receive", pushed)
    clone.commit({"new": "pushed"})
    clone.git("push", str(server.path), "main")
    assert seen.read_text() == "pushed"


def test_git_dir_names_a_repository_elsewhere(clone, tmp_path, monkeypatch):
    (clone.path / ".git").rename(tmp_path / "elsewhere")
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "elsewhere"))
    assert clone.open().top == clone.path
    assert clone.open().working().commit == clone.git("rev-parse", "HEAD")
