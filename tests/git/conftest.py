import os
import subprocess
from pathlib import Path

import pytest

from ohx.core.errors import SetupError
from ohx.git.repository import Repository

SETTINGS = """
[user]
name = Owner
email = owner@example.invalid
[init]
defaultBranch = main
[protocol "file"]
allow = always
[uploadpack]
allowFilter = true
[maintenance]
auto = false
"""


class Clone:
    def __init__(self, path):
        self.path = path

    def git(self, *arguments, stdin=b"", check=True):
        done = subprocess.run(["git", *arguments], cwd=self.path, input=stdin, capture_output=True)
        assert done.returncode == 0 or not check, done.stderr
        return os.fsdecode(done.stdout).strip()

    def write(self, files):
        for name, content in files.items():
            file = self.path / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, files=None):
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "--allow-empty", "-m", "change")
        return self.git("rev-parse", "HEAD")

    def clone(self, name, *options):
        self.git("clone", *options, self.path.as_uri(), f"../{name}")
        return Clone(self.path.parent / name)

    def at(self, relative):
        return Clone((self.path / relative).resolve())

    def open(self):
        return Repository.open(self.path)

    def on_disk(self):
        return {path: path.read_bytes() for path in self.path.rglob("*") if path.is_file()}

    def working_like_git(self):
        """The working revision, once it is shown to change nothing and to agree with `git add -A`."""
        before = self.on_disk()
        repository = self.open()
        revision = repository.working()
        assert self.on_disk() == before
        contents = {path: repository.read(entry) for path, entry in revision.files.items()}
        self.git("add", "-A")
        assert revision.tree == self.git("write-tree")
        assert self.open().staged().tree == revision.tree
        return revision, contents


@pytest.fixture(autouse=True)
def private_git_settings(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    (tmp_path / "gitconfig").write_text(SETTINGS)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "xdg"))


@pytest.fixture
def new_clone(tmp_path):
    def make(name, *options):
        clone = Clone(Path(tmp_path / name).resolve())
        clone.path.mkdir(parents=True)
        clone.git("init", *options)
        return clone

    return make


@pytest.fixture
def clone(new_clone):
    clone = new_clone("project")
    clone.commit({"a.py": "a\n", "src/b.py": "b\n", "docs/deep/c.txt": "c\n"})
    return clone


@pytest.fixture
def refusal():
    def code_of(function, *arguments):
        with pytest.raises(SetupError) as caught:
            function(*arguments)
        assert caught.value.cause and caught.value.remedy
        return caught.value.code

    return code_of
