import hashlib
import os
import random
import shutil
import sys

import pytest

from ohx.git import blobs, limits, worktree


def test_a_clean_tree_is_head_and_no_file_is_read(clone, monkeypatch):
    for file in clone.path.rglob("*.*"):
        os.utime(file, (1, 1))
    clone.git("add", "-A")
    monkeypatch.setattr(worktree, "read_file", None)
    repository = clone.open()
    assert repository.working() == repository.staged() == repository.commit("HEAD")


def test_edits_of_every_kind(clone):
    clone.commit({"gone": "", "to_folder": "", "to_file/x": "", "to_link/b.py": "b\n", "run": ""})
    for name in ("gone", "to_folder"):
        (clone.path / name).unlink()
    for name in ("to_file", "to_link"):
        shutil.rmtree(clone.path / name)
    (clone.path / "to_link").symlink_to("src")
    (clone.path / "run").chmod(0o755)
    os.mkfifo(clone.path / "pipe")
    odd = os.fsdecode(b"odd \n\xff" if sys.platform == "linux" else b"odd \n")
    clone.write(
        {"a.py": "A\n", "to_folder/x": "", "to_file": "", "src.x": "", "src0": "", odd: "odd", "é": ""}
    )
    revision, contents = clone.working_like_git()
    assert revision.commit is None
    assert (contents["a.py"], contents["to_link"], contents[odd]) == (b"A\n", b"src", b"odd")
    assert clone.open().commit(clone.commit()).content == revision.content


def test_an_edit_that_keeps_the_size_and_the_time(clone):
    os.utime(clone.path / "a.py", (1, 1))
    clone.git("add", "-A")
    stamp = (clone.path / "a.py").stat().st_ctime_ns
    while (clone.path / "a.py").stat().st_ctime_ns == stamp:
        clone.write({"a.py": "z\n"})
        os.utime(clone.path / "a.py", (1, 1))
    repository = clone.open()
    assert repository.read(repository.working().files["a.py"]) == b"z\n"


def test_files_as_new_as_the_index_are_read(clone, monkeypatch):
    os.utime(clone.path / ".git/index", (1, 1))
    monkeypatch.setattr(worktree, "read_file", lambda path: b"edited")
    assert clone.open().working().commit is None


def test_ignore_rules(clone):
    clone.commit({"tracked.log": "1"})
    clone.write(
        {".gitignore": "*.log\nbuild/\n", "src/.gitignore": "!keep.log\n", ".git/info/exclude": "own\n"}
    )
    clone.write(dict.fromkeys(["x.log", "src/keep.log", "src/y.log", "build/a/b", "own", "tracked.log"], "2"))
    (clone.path / "link.log").symlink_to("src")
    repository = clone.open()
    assert repository.ignored_files("", lambda path: False) == [
        "build/a/b",
        "link.log",
        "own",
        "src/y.log",
        "x.log",
    ]
    assert repository.ignored_files("build", lambda path: path == "build/a") == []
    assert repository.ignored_files("src", lambda path: False) == ["src/y.log"]
    assert repository.ignored_files("link.log", lambda path: False) == []
    revision, contents = clone.working_like_git()
    assert "src/keep.log" in revision.files and contents["tracked.log"] == b"2"


@pytest.mark.parametrize("autocrlf", ["false", "true", "input"])
def test_line_ends_and_ident(clone, autocrlf):
    rules = [
        "",
        "text",
        "-text",
        "text=auto",
        "eol=lf",
        "eol=crlf",
        "text=auto eol=lf",
        "crlf",
        "binary",
        "ident",
    ]
    pieces = [
        b"a" * 70,
        b"b",
        b"\r\n",
        b"\r\n",
        b"\r\n",
        b"\n",
        b"\r",
        b"\0",
        b"\x01",
        b"\x1a",
        b"$Id: x $",
        b"$",
    ]
    chance = random.Random(0)

    def files(count):
        names = (f"f{number}.{rule}" for rule in range(len(rules)) for number in range(count))
        return {name: b"".join(chance.choices(pieces, k=chance.randrange(6))) for name in names}

    clone.commit(files(20))
    clone.git("config", "core.autocrlf", autocrlf)
    clone.write({".gitattributes": "".join(f"*.{n} {rule}\n" for n, rule in enumerate(rules))} | files(40))
    clone.working_like_git()


def test_disks_without_modes_or_links(clone):
    (clone.path / "link").symlink_to("a.py")
    (clone.path / "a.py").chmod(0o755)
    clone.commit()
    clone.git("config", "core.fileMode", "false")
    clone.git("config", "core.symlinks", "false")
    (clone.path / "link").unlink()
    clone.write({"link": "src", "new": ""})
    (clone.path / "a.py").chmod(0o644)
    (clone.path / "new").chmod(0o755)
    clone.working_like_git()


def test_index_flags(clone):
    clone.git("update-index", "--assume-unchanged", "a.py")
    clone.git("update-index", "--skip-worktree", "src/b.py")
    clone.write({"a.py": "hidden", "src/b.py": "hidden", "later": "later"})
    clone.git("add", "--intent-to-add", "later")
    assert clone.open().staged() == clone.open().commit("HEAD")
    assert clone.working_like_git()[1]["later"] == b"later"


@pytest.mark.parametrize(
    "command",
    [
        "sparse-checkout set --cone src",
        "sparse-checkout set --cone --sparse-index src",
        "update-index --split-index",
        "update-index --index-version 4",
    ],
)
def test_index_formats(clone, command):
    clone.git(*command.split())
    assert clone.open().working().commit == clone.git("rev-parse", "HEAD")
    clone.write({"src/b.py": "B\n", "src/new": ""})
    assert clone.working_like_git()[1]["docs/deep/c.txt"] == b"c\n"


def test_a_conflict_stops_the_index_and_the_working_tree(clone, refusal):
    clone.git("switch", "-c", "other")
    clone.commit({"a.py": "theirs\n"})
    clone.git("switch", "main")
    clone.commit({"a.py": "ours\n"})
    clone.git("merge", "other", check=False)
    assert refusal(clone.open().staged) == refusal(clone.open().working) == "unmerged"
    clone.write({"a.py": "both\n"})
    clone.git("add", "a.py")
    assert clone.working_like_git()[1]["a.py"] == b"both\n"


def test_nothing_configured_runs(clone, tmp_path, refusal):
    mark, script = tmp_path / "ran", tmp_path / "hooks/post-index-change"
    script.parent.mkdir()
    script.write_text(f"#!/bin/sh\necho >> '{mark}'\nexit 1\n")
    script.chmod(0o755)
    clone.commit({".gitattributes": "*.txt filter=own\n*.py filter=unconfigured\n"})
    for name in ("core.fsmonitor", "filter.own.clean", "filter.own.smudge", "core.pager"):
        clone.git("config", name, str(script))
    clone.git("config", "core.hooksPath", str(script.parent))
    clone.write({"a.py": "edited", "docs/deep/c.txt": "c\n"})
    repository = clone.open()
    assert repository.working().commit is None and repository.staged().commit
    assert repository.config("core.fsmonitor") == str(script)
    clone.write({"docs/deep/c.txt": "edited"})
    assert refusal(repository.working) == "needs-filter"
    assert not mark.exists()
    clone.git("ls-files")
    assert mark.exists()


def test_a_git_in_the_working_tree_is_not_run(clone, monkeypatch):
    clone.write({"git": "#!/bin/sh\nexit 1\n"})
    (clone.path / "git").chmod(0o755)
    monkeypatch.chdir(clone.path)
    monkeypatch.setenv("PATH", "." + os.pathsep + os.environ["PATH"])
    assert "git" in clone.open().working().files


def test_another_encoding_is_refused(clone, refusal):
    clone.write(
        {".gitattributes": "*.8 working-tree-encoding=UTF-8\n*.16 working-tree-encoding=UTF-16\n", "x.8": "x"}
    )
    clone.working_like_git()
    clone.write({"x.16": "x".encode("utf-16")})
    assert refusal(clone.open().working) == "needs-filter"


def test_lfs(clone, refusal):
    digest = hashlib.sha256(b"real").hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize 4\n"
    head = clone.commit(
        {".gitattributes": "*.bin filter=lfs -text\n", "x.bin": pointer, "about": pointer + "x"}
    )
    clone.git("config", "filter.lfs.clean", "git-lfs clean -- %f")
    files = clone.open().commit(head).files
    assert clone.open().read(files["about"]) == pointer.encode() + b"x"
    assert refusal(clone.open().read, files["x.bin"]) == "lfs-content-missing"
    stored = f".git/lfs/objects/{digest[:2]}/{digest[2:4]}/{digest}"
    clone.write({stored: "fake"})
    assert refusal(clone.open().read, files["x.bin"]) == "lfs-content-missing"
    clone.write({stored: "real", "x.bin": "real"})
    assert clone.open().read(files["x.bin"]) == b"real"
    assert clone.open().working().commit == head
    clone.write({"x.bin": "edited"})
    repository = clone.open()
    assert repository.read(repository.working().files["x.bin"]) == b"edited"


def test_a_file_read_late_is_checked(clone, refusal, monkeypatch):
    monkeypatch.setattr(blobs, "MEMORY_BYTES", 0)
    clone.write({"a.py": "first"})
    repository = clone.open()
    entry = repository.working().files["a.py"]
    assert repository.read(entry) == b"first"
    clone.write({"a.py": "later"})
    assert refusal(repository.read, entry) == "working-tree-changed"


def test_large_files_are_refused(clone, refusal, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1000)
    clone.commit({"fits": "x" * 1000, "large": "x" * 1001})
    repository = clone.open()
    assert refusal(repository.commit, "HEAD") == "file-too-large"
    files = repository.commit("HEAD", measured=False).files
    assert len(repository.read(files["fits"])) == 1000
    assert refusal(repository.read, files["large"]) == "file-too-large"
    clone.write({"large": "y" * 1001})
    assert refusal(repository.working) == "file-too-large"


def test_a_tracked_file_outside_the_sparse_cone_is_left_alone(clone):
    clone.git("sparse-checkout", "set", "--cone", "src")
    clone.write({"docs/deep/c.txt": "edited"})
    assert clone.working_like_git()[1]["docs/deep/c.txt"] == b"c\n"


def test_booleans_are_read_as_git_reads_them(clone, refusal):
    clone.git("config", "core.filemode", "0k")
    before = clone.open().working().tree
    (clone.path / "a.py").chmod(0o755)
    assert clone.open().working().tree == before
    clone.git("config", "core.filemode", "perhaps")
    assert refusal(clone.open().working) == "git-failed"
