"""The tag from which a build backend would take a project's version."""

from ohx.git.command import ask_git
from ohx.git.repository import Repository


def latest_tag(repository: Repository, rev: str) -> str:
    """The nearest tag with a digit in its name. Without one, git gives the commit's id, and this gives ""."""
    commit = repository.resolve(rev)
    arguments = ("describe", "--tags", "--always", "--abbrev=0", "--match=*[0-9]*", commit)
    found = ask_git(repository.location, *arguments).decode(errors="replace").strip()
    return "" if found == commit else found
