"""Make a repository from nothing, for the demo, the doctor and a trial's agents."""

from collections.abc import Iterable, Mapping
from pathlib import Path


def create_repository(folder: Path, files: Mapping[str, str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    commit_alone(folder, files)


def commit_alone(folder: Path, paths: Iterable[str]) -> None:
    """Makes `folder` a repository whose only commit has these of its files, ignored or not."""
    import pygit2

    repository = pygit2.init_repository(folder)
    for path in paths:
        repository.index.add(path)
    repository.index.write()
    author = pygit2.Signature("ohx", "ohx@example.invalid")
    repository.create_commit("HEAD", author, author, "Start", repository.index.write_tree(), [])
