import pytest

from ohx.git.repository import Repository


@pytest.mark.parametrize("name", ["incoming", 'a:b "c" \\d'])
def test_git_finds_pushed_objects_whatever_their_folder_is_called(shop, monkeypatch, name):
    base = shop.git("rev-parse", "HEAD")
    (folder := shop.scratch / name).mkdir()
    shop.variables["GIT_OBJECT_DIRECTORY"] = str(folder)
    shop.variables["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = str(shop.root / ".git/objects")
    pushed = shop.git("commit-tree", "-p", base, "-m", "Pushed", "HEAD^{tree}")
    monkeypatch.setenv("GIT_OBJECT_DIRECTORY", str(folder))
    assert Repository.open(shop.root).messages(base, pushed, 5) == [(pushed, "Pushed\n")]
