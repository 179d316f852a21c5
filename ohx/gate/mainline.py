"""Which branch is main, and where it is. Anyone can move a local ref, so only the remote's answer is proof."""

import hashlib
import time
from contextlib import suppress

import msgspec

from ohx.core.contract import Mainline
from ohx.core.errors import SetupError
from ohx.gate.context import Context
from ohx.git.command import ask_git
from ohx.git.remote import pinned_url, remote_tip
from ohx.git.repository import Repository

_USUAL_NAMES = ("main", "master", "trunk")
_DEADLINE_SECONDS, _ASK_AGAIN_SECONDS = 5, 600
_MOST_COMMITS = 200


class _Answer(msgspec.Struct, frozen=True):
    tip: str | None = None  # the last one that this repository had too
    tracking: str | None = None  # where the remote-tracking ref was when ohx asked
    time: float = 0.0


def find_mainline(repository: Repository, follow: str | None = None) -> Mainline | None:
    """The remote's default branch, or one with a usual name, or else the one that is checked out."""
    remote, _, branch = (follow or "").partition("/")
    if not branch:
        listed = remote_names(repository)
        remote = next((name for name in ("origin", "upstream", *listed) if name in listed), "")
        homes = [f"refs/remotes/{remote}/"] * bool(remote) + ["refs/heads/"]
        usual = (name for home in homes for name in _USUAL_NAMES if _commit(repository, home + name))
        branch = (
            _named_by(repository, "HEAD" if repository.bare else f"{homes[0]}HEAD", homes[0])
            or next(usual, "")
            or _named_by(repository, "HEAD", "refs/heads/")
        )
    if not branch:
        return None
    url = repository.config(f"remote.{remote}.url") if remote else None
    if not url:
        return Mainline(branch)
    main = Mainline(branch, remote, pinned_url(url, repository.top))
    # ohx calls no host from which git has never had the branch.
    return main if _is_on_disk(main) or tracking_tip(repository, main) else Mainline(branch)


def remote_names(repository: Repository) -> list[str]:
    """A server's repository is the shared one, whatever it was cloned from."""
    return [] if repository.bare else [name for name in repository.location.handle.remotes.names() if name]


def local_tips(repository: Repository, main: Mainline) -> list[str]:
    """Where this repository says that main is."""
    tips = (_commit(repository, f"refs/heads/{main.branch}"), tracking_tip(repository, main))
    return list(dict.fromkeys(filter(None, tips)))


def tracking_tip(repository: Repository, main: Mainline) -> str | None:
    return _commit(repository, f"refs/remotes/{main.remote}/{main.branch}") if main.remote else None


def shared_tip(context: Context, main: Mainline) -> str | None:
    """Where main is for everybody. With no remote, that is the local branch."""
    repository = context.repository
    if main.url is None:
        return _commit(repository, f"refs/heads/{main.branch}")
    name = hashlib.sha256(f"{main.url}\0{main.branch}".encode(errors="replace")).hexdigest()
    file, last = context.store.cache("remotes") / name, _Answer()
    with suppress(OSError, msgspec.DecodeError):
        last = msgspec.json.decode(file.read_bytes(), type=_Answer)
    tracking, now = tracking_tip(repository, main), time.time()
    if _is_on_disk(main) or tracking != last.tracking or not 0 <= now - last.time < _ASK_AGAIN_SECONDS:
        tip = remote_tip(main.url, main.branch, _DEADLINE_SECONDS)
        last = _Answer(tip if tip and repository.has_commit(tip) else last.tip, tracking, now)
        with suppress(OSError):  # It only saves asking.
            file.write_bytes(msgspec.json.encode(last))
    return last.tip if last.tip and repository.has_commit(last.tip) else None


def fork_point(repository: Repository, main: Mainline, commit: str) -> str | None:
    """Where the commit's branch left main. None if main has the commit."""
    tips = local_tips(repository, main)
    if any(repository.is_ancestor(commit, tip) for tip in tips):
        return None
    forks = [fork for tip in tips if (fork := repository.merge_base(commit, tip))]
    return next((f for f in forks if all(repository.is_ancestor(other, f) for other in forks)), None)


def first_parents(repository: Repository, tip: str, *known: str) -> list[str]:
    """The commits of the tip's own line that none of `known` has, newest first."""
    if tip in known:
        return []
    options = ("--first-parent", "--ignore-missing", f"--max-count={_MOST_COMMITS}")
    listed = ask_git(repository.location, "rev-list", *options, tip, *(f"^{each}" for each in known), "--")
    return listed.decode().split()


def _is_on_disk(main: Mainline) -> bool:
    return main.url is not None and main.url.startswith(("/", "file:"))


def _commit(repository: Repository, ref: str) -> str | None:
    try:
        return repository.resolve(ref)
    except SetupError:
        return None


def _named_by(repository: Repository, ref: str, home: str) -> str:
    """The branch that a symbolic ref names."""
    named = ask_git(repository.location, "symbolic-ref", "--quiet", ref, may_find_nothing=True)
    return named.decode(errors="replace").strip().removeprefix(home)
