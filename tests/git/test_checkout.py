import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ohx.core.tree import EXECUTABLE, FILE, SYMLINK
from ohx.git import limits
from ohx.git.checkout import write_files


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def test_content_modes_and_times(out):
    files = [
        ("a/b/c", FILE, b"c"),
        ("run", EXECUTABLE, b""),
        (".github/..x", FILE, b"x"),
        (".gitx", FILE, b""),
    ]
    assert write_files(out, iter(files)) == []
    for path, mode, content in files:
        assert (out / path).read_bytes() == content
        assert (out / path).stat().st_mtime == 1_600_000_000
        assert os.access(out / path, os.X_OK) == (mode == EXECUTABLE)


@pytest.mark.parametrize(
    "path",
    ["../x", "a/../../x", "a//x", "", ".git/x", "a/.GIT", ".g\u200cit/x", "git~1/x", "a\0", "d/" * 100 + "x"],
)
def test_forbidden_paths(out, refusal, path):
    assert refusal(write_files, out, [(path, FILE, b"")]) == "unsafe-tree"
    assert not list(out.iterdir()) and not (out.parent / "x").exists()


@pytest.mark.parametrize(
    "entries",
    [
        [("a", FILE), ("a", FILE)],
        [("a", SYMLINK), ("a/x", FILE)],
        [("a/x", FILE), ("a", SYMLINK)],
        [("a", 0o160000)],
    ],
)
def test_conflicting_entries(out, refusal, entries):
    assert refusal(write_files, out, [(path, mode, b"..") for path, mode in entries]) == "unsafe-tree"
    assert not (out.parent / "x").exists()


@pytest.mark.parametrize("paths", [("a", "A"), ("d/x", "D/y"), ("d", "D/y")])
def test_collisions_on_a_case_insensitive_disk(out, refusal, monkeypatch, paths):
    def folding(call):
        return lambda path, *rest: call(str(out) + path.removeprefix(str(out)).lower(), *rest)

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", folding(os.open))
        patch.setattr(os, "mkdir", folding(os.mkdir))
        assert refusal(write_files, out, [(path, FILE, path.encode()) for path in paths]) == "name-collision"
    assert (out / paths[0]).read_text() == paths[0]


def test_links_that_leave_are_left_out(out):
    inside = {"d/up": "..", "d/peer": "../f", "dangling": "nothing", "chain": "d/up/f"}
    leaving = {
        "absolute": str(out / "f"),
        "parent": "../out/f",
        "by_link": "d/up/..",
        "by_case": "D/UP/..",
        "by_dropped": "parent",
        "loop": "loop",
        "empty": "",
    }
    links = [(path, SYMLINK, target.encode()) for path, target in (leaving | inside).items()]
    assert write_files(out, [*links, ("f", FILE, b"f")]) == sorted(leaving)
    assert not any(os.path.lexists(out / path) for path in leaving)
    assert {path: os.readlink(out / path) for path in inside} == inside


targets = st.lists(st.sampled_from(["..", ".", "d", "e", "x", "y"]), min_size=1, max_size=4).map("/".join)


@settings(derandomize=True, deadline=None, database=None)
@given(st.dictionaries(st.sampled_from(["x", "y", "d/x", "d/y", "d/e/x"]), targets))
def test_no_created_link_resolves_outside(links):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        left_out = write_files(root, [(path, SYMLINK, target.encode()) for path, target in links.items()])
        for path in links.keys() - left_out:
            assert Path(os.path.realpath(root / path)).is_relative_to(root)


def test_total_size_is_bounded(out, refusal, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TREE_BYTES", 5)
    assert refusal(write_files, out, [("a", FILE, b"12345"), ("b", FILE, b"6")]) == "tree-too-large"
    assert os.listdir(out) == ["a"]


def test_a_name_that_the_disk_refuses(out, refusal):
    assert refusal(write_files, out, [("n" * 300, FILE, b"")]) == "cannot-write"
