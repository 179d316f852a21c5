"""The git checkout that a run gets, as the git program sees it."""

import os
import subprocess

import pytest

from ohx.core.ledger import Footprint
from ohx.core.tree import EXECUTABLE, FILE, FOLDER, SYMLINK, Entry
from ohx.git.checkout import write_files
from ohx.git.objects import BLOB, object_id
from ohx.git.throwaway import make_checkout

FILES = [
    ("a.py", FILE, b"A = 1\n"),
    ("a/b", EXECUTABLE, b"#!/bin/sh\n"),
    ("a-link", SYMLINK, b"a.py"),
    ("tests/deep/test_é.py", FILE, b"assert answer() == 4711\n"),
]
ENTRIES = {path: Entry(mode, object_id(BLOB, content)) for path, mode, content in FILES}


def git(top, *words):
    return subprocess.run(
        ["git", "-c", "core.quotePath=off", *words], cwd=top, capture_output=True, text=True
    )


@pytest.fixture
def top(tmp_path_factory):
    top = tmp_path_factory.mktemp("tree")
    write_files(top, [*FILES, ("ours.ini", FILE, b""), ("data/.ohx-folder", FOLDER, b"")])
    make_checkout(top, ENTRIES | {"left-out": ENTRIES["a-link"]}, ignored=["ours.ini"])
    return top


def test_git_takes_the_tree_for_a_clean_checkout_with_one_commit(top):
    assert git(top, "ls-files").stdout.split() == sorted(ENTRIES)
    assert git(top, "ls-tree", "-r", "--name-only", "HEAD").stdout.split() == sorted(ENTRIES)
    assert git(top / "a", "rev-parse", "--show-toplevel").stdout == f"{top}\n"
    assert git(top, "describe", "--dirty").stdout == "v0.0.0\n"
    assert git(top, "status", "--porcelain", "--branch").stdout == "## main\n"
    assert git(top, "log", "--all", "--format=%s").stdout == "The tree under test\n"
    assert os.listdir(top / "data") == []
    (top / "a.py").write_text("A = 2\n")
    assert git(top, "status", "--porcelain").stdout == " M a.py\n"


def test_the_git_folder_has_no_copy_of_a_test(top):
    shown = git(top, "show", "HEAD:tests/deep/test_é.py")
    assert shown.returncode != 0 and "4711" not in shown.stdout
    kinds = git(top, "cat-file", "--batch-all-objects", "--batch-check=%(objecttype)").stdout
    assert set(kinds.split()) == {"commit", "tag", "tree"}


def test_control_an_ordinary_git_folder_has_one(tmp_path):
    write_files(tmp_path, FILES)
    git(tmp_path, "init")
    git(tmp_path, "add", "-A")
    assert "4711" in git(tmp_path, "show", ":tests/deep/test_é.py").stdout


def test_a_run_that_asked_git_could_see_any_change():
    def footprint(*paths):
        return Footprint(frozenset(paths), frozenset(paths))

    assert footprint(".git/index").sees(["docs/a.md"], [])
    assert not footprint(".git/index").sees([], [])
    assert not footprint(".git", ".gitignore").sees(["docs/a.md"], [])
