import shutil

import pytest


@pytest.fixture
def parent(clone, new_clone):
    library = new_clone("library")
    library.commit({"lib.py": "one\n", ".gitignore": "*.log\n"})
    clone.git("submodule", "add", library.path.as_uri(), "vendor/lib")
    clone.commit()
    return clone


def test_a_clean_submodule_is_expanded(parent):
    parent.write({"vendor/lib/x.log": ""})
    revision, contents = parent.working_like_git()
    assert revision == parent.open().commit("HEAD")
    assert contents["vendor/lib/lib.py"] == b"one\n"
    for folder in ("", "vendor/lib"):
        assert parent.open().ignored_files(folder, lambda path: False) == []


def test_dirty_content_changes_the_content_but_not_the_tree(parent):
    head = parent.open().commit("HEAD")
    parent.write({"vendor/lib/lib.py": "two\n", "vendor/lib/new.py": "new\n"})
    revision, contents = parent.working_like_git()
    assert (revision.commit, revision.tree) == (None, head.tree)
    assert revision.content != head.content
    assert (contents["vendor/lib/lib.py"], contents["vendor/lib/new.py"]) == (b"two\n", b"new\n")
    assert parent.open().staged() == head


def test_a_new_commit_of_the_same_files(parent):
    parent.at("vendor/lib").commit()
    assert parent.working_like_git()[0].commit is None


def test_never_initialised_is_empty_and_distinct(parent):
    full = parent.open().commit("HEAD")
    revision, contents = parent.clone("copy").working_like_git()
    assert (revision.commit, revision.tree) == (full.commit, full.tree)
    assert revision.content != full.content
    assert not any(path.startswith("vendor") for path in contents)


def test_a_removed_submodule_is_still_read_from_its_commit(parent):
    before = parent.open().commit("HEAD")
    parent.git("submodule", "deinit", "vendor/lib")
    assert parent.open().working() == before
    shutil.rmtree(parent.path / "vendor")
    assert parent.working_like_git()[0].tree != before.tree
    assert parent.open().commit("HEAD") == before


def test_a_missing_commit_is_refused(parent, refusal):
    parent.git("update-index", "--cacheinfo", f"160000,{'1' * 40},vendor/lib")
    parent.git("commit", "-m", "bump")
    assert refusal(parent.open().commit, "HEAD") == "submodule-commit-missing"
    assert parent.working_like_git()[1]["vendor/lib/lib.py"] == b"one\n"


def test_names_and_links_do_not_reach_other_repositories(parent):
    parent.write({".gitmodules": '[submodule "../../../library/.git"]\npath = vendor/lib\n'})
    head = parent.commit()
    shutil.rmtree(parent.path / "vendor/lib")
    (parent.path / "vendor/lib").symlink_to("../../library")
    assert "vendor/lib/lib.py" not in parent.open().commit(head).files


def test_a_hooks_variables_do_not_reach_the_submodule(parent, monkeypatch):
    head = parent.open().commit("HEAD")
    monkeypatch.setenv("GIT_DIR", str(parent.path / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", ".git/index")
    assert parent.open().working() == head


def test_an_untracked_repository(clone, new_clone, refusal):
    nested = new_clone("project/nested")
    assert refusal(clone.open().working) == "empty-nested-repository"
    nested.commit({"x": "x"})
    assert clone.working_like_git()[1]["nested/x"] == b"x"
