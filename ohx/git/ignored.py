"""What the working tree has and git ignores."""

from ohx.core.paths import is_below, parent
from ohx.git.command import GitCommandError, ask_git, records
from ohx.git.repository import Repository
from ohx.git.worktree import Disk


def ignored_at(repository: Repository, path: str) -> tuple[list[str], list[str]]:
    """The ignored files at or below `path`, and the folders there. No symbolic link is followed."""
    folders = []

    def skip(folder: str) -> bool:
        if is_below(folder, path):
            folders.append(folder)
        return not is_below(folder, path)

    return [file for file in repository.ignored_files(parent(path), skip) if is_below(file, path)], folders


def ignoring_rule(repository: Repository, path: str) -> str | None:
    """The line that makes git ignore `path`, as in `.gitignore:3`. None unless that is on disk, and ignored."""
    if repository.bare or Disk(repository.location).status(path) is None:
        return None
    try:
        # With `./`, git reads no name as a pathspec's magic.
        asked = f"./{path}\0".encode(errors="surrogateescape")
        said = ask_git(
            repository.location, "check-ignore", "-z", "-v", "--stdin", stdin=asked, may_find_nothing=True
        )
    except GitCommandError:
        return None  # It lies in a submodule.
    if not said:
        return None
    file, line, pattern, _ = records(said)
    return None if pattern.startswith("!") else f"{file}:{line}"
