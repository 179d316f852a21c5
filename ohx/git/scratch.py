"""Make a repository from nothing, for the demo and the doctor."""

from collections.abc import Mapping
from pathlib import Path


def create_repository(folder: Path, files: Mapping[str, str]) -> None:
    import pygit2

    repository = pygit2.init_repository(folder)
    for name, text in files.items():
        (folder / name).write_text(text)
        repository.index.add(name)
    repository.index.write()
    author = pygit2.Signature("ohx", "ohx@example.invalid")
    repository.create_commit("HEAD", author, author, "Start", repository.index.write_tree(), [])
