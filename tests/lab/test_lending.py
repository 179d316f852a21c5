"""What `lend` gives a run, and what it refuses. Every secret here is a dummy."""

import os
import socket
from types import SimpleNamespace

import pytest

from ohx.core.commands import Command, TimeLimits, Unread
from ohx.core.errors import SetupError
from ohx.core.settings import Settings
from ohx.core.tree import FILE, SYMLINK, MadeFile
from ohx.git.repository import Repository
from ohx.lab import lending
from ohx.lab.jobs import Launcher
from ohx.lab.loans import find_loans
from ohx.sandbox.choose import choose_sandbox
from ohx.sandbox.folder import run_folder
from tests.support.project import Project


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project.create(tmp_path, {".gitignore": ".env\ndata/\n", "app.py": ""}, tmp_path / "venv")
    (tmp_path / "home/.cache/words").mkdir(parents=True)
    (tmp_path / "home/.cache/words/list").write_text("red\n")
    (tmp_path / "home/.cache/other").write_text("unasked\n")
    project.home.mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return project.write({".env": "dummy\n", "data/sub/rows": "1\n"})


def loans(project, *entries):
    return find_loans(entries, Repository.open(project.root), "", project.home)


def shell(project, script, entries, tree={}, sandbox="auto"):  # noqa: B006
    launcher = Launcher(
        sandbox=choose_sandbox(sandbox),
        environment=SimpleNamespace(python="/usr/bin/python3", readable=()),
        settings=Settings(lend=entries),
        folder="",
        repository=project.root,
        hidden=(project.home, project.root / ".git"),
        read=lambda source: source.content,
    )
    argv = ("/bin/sh", "-c", f"exec 2>/dev/null; {script}")
    command = Command(tree=tree, argv=argv, reader=Unread(), limits=TimeLimits(60, 60))
    with run_folder() as folder:
        launcher.write_tree(folder, tree)
        launcher, command = lending.lend(launcher, command, folder)
        return launcher.start(launcher.place(folder, 0, {}), command, command.reader.feed).output.decode()


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_a_run_reads_what_is_lent_and_cannot_change_it(project, sandbox, monkeypatch):
    monkeypatch.setattr(lending, "_LARGEST_COPY", 3)
    files = ".env data/sub/rows ~/.cache/words/list"
    script = f"cat {files} ~/.cache/other; for file in {files}; do echo spoiled >$file; done"
    entries = (".env", "data", "data/sub", "~/.cache/words", "~/.cache/words/list", "absent")
    assert shell(project, script, entries, sandbox=sandbox) == "dummy\n1\nred\n"
    originals = (".env", "data/sub/rows", "../home/.cache/words/list")
    assert [(project.root / path).read_text() for path in originals] == ["dummy\n", "1\n", "red\n"]
    assert shell(project, script, (), sandbox=sandbox) == ""


def test_nothing_is_lent_through_a_link_of_the_change(project):
    tree = {"data": MadeFile(SYMLINK, b"public"), "public/page": MadeFile(FILE, b"")}
    assert shell(project, "ls public", ("data",), tree) == "page\n"


def test_a_checked_out_change_cannot_redirect_a_loan(project):
    (project.root / "link").symlink_to(project.scratch / "home/.cache")
    project.git("add", "-f", ".env", "link")
    assert all(loan.is_absent for loan in loans(project, ".env", "link", "link/words", "app.py"))
    (project.scratch / "outer").symlink_to(project.root / "link")
    with pytest.raises(SetupError, match="symbolic link in the repository"):
        loans(project, "../outer/words")


def test_control_an_ignored_file_and_a_link_of_the_owner_are_lent(project):
    (project.scratch / "outer").symlink_to(project.scratch / "home/.cache")
    assert [len(loan.files) for loan in loans(project, ".env", "../outer/words")] == [1, 1]


def test_the_store_the_git_folder_and_the_whole_home_are_never_lent(project):
    (project.scratch / "home/alias").symlink_to(project.home)
    reasons = {
        str(project.home / "keys"): "into the store",
        "~/alias": "into the store",
        ".git": "git folder",
        "data/../.git/config": "git folder",
        "~": "whole of the home",
        "~/.cache/..": "whole of the home",
        "..": "whole of",
        "/": "whole of",
        ".": "every ignored file",
        "~someone/x": "no path",
        "": "no path",
    }
    for entry, reason in reasons.items():
        with pytest.raises(SetupError, match=reason):
            loans(project, entry)


def test_a_folder_with_a_socket_is_not_lent(project, monkeypatch):
    monkeypatch.chdir(os.path.expanduser("~/.cache/words"))
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("server")
        with pytest.raises(SetupError, match="is a socket"):
            loans(project, "~/.cache/words")
