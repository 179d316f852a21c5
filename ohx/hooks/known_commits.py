"""Whether the receiver of a push already has a commit. Remote-tracking refs prove nothing: anyone can move them."""

import os

from ohx.core.errors import SetupError
from ohx.git.command import ask_git, refs_in, run_git
from ohx.git.repository import Repository

_SECONDS = 60
# A forge's other refs, such as refs/pull/, hold commits that anyone may have sent.
_PUBLISHED = ("refs/heads/", "refs/tags/")


def own_tips(git: Repository) -> list[str]:
    return list(
        refs_in(
            ask_git(git.location, "for-each-ref", "--format=%(objectname) %(refname)", *_PUBLISHED)
        ).values()
    )


def remote_tips(git: Repository, url: str) -> list[str]:
    """Empty if the remote does not answer, so that everything is judged."""

    def ls_remote(*options: str) -> bytes:
        arguments, variables = ("ls-remote", *options, "--", url), os.environ | {"GIT_DIR": str(git.git_dir)}
        return run_git(
            arguments, ("protocol.ext.allow=never",), git.top, variables, ConnectionError, _SECONDS
        )

    try:
        # With `insteadOf`, another repository than the one that is pushed to could answer.
        if not url or os.fsdecode(ls_remote("--get-url")).rstrip("\n") != url:
            return []
        listed = refs_in(ls_remote("--heads", "--tags"))
    except (ConnectionError, SetupError):
        return []
    return [tip for ref, tip in listed.items() if ref.startswith(_PUBLISHED)]


def is_reached(git: Repository, commit: str, tips: list[str]) -> bool:
    """A tip that was never fetched reaches nothing."""
    if not tips or not git.has_commit(commit):
        return False
    stdin = "".join(f"^{tip}\n" for tip in tips).encode()
    return not ask_git(git.location, "rev-list", "-1", "--ignore-missing", commit, "--stdin", stdin=stdin)
