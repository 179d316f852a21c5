"""The git history that an agent gets, and which of its commands went beyond its own branch."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

import pygit2
from msgspec import Struct

from ohx.agent.record import OTHER_BRANCH, UNREACHABLE
from ohx.core.ledger import Command
from ohx.core.paths import is_below
from ohx.git.command import ask_git
from ohx.git.location import Location

_WITH_A_VALUE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace")
# To store an object, git first opens any pack that already has the same content.
_STORING = ("add", "commit", "stash", "hash-object", "write-tree", "update-index", "mktree")
_SHOWING = (
    "log",
    "show",
    "shortlog",
    "whatchanged",
    "rev-list",
    "cat-file",
    "show-branch",
    "cherry",
    "reflog",
)
_EVERY_BRANCH = re.compile(r"--(all|branches|tags|remotes|glob)(=.*)?")
_DESCRIBING = {
    "branch": re.compile(r"-[a-z]*v[a-z]*|--verbose|--format(=.*)?", re.DOTALL),
    "tag": re.compile(r"-l?n\d*|--format(=.*)?", re.DOTALL),
}
_LIST_OPTIONS = (
    "--format",
    "--sort",
    "--count",
    "--contains",
    "--no-contains",
    "--merged",
    "--no-merged",
    "--points-at",
)
_SEARCHING = ("--lost-found", "--unreachable", "--dangling", "--batch-all-objects", "--reflog")
_OBJECT = re.compile(r"[0-9a-f]{7,40}")


class History(Struct, frozen=True):
    location: Location  # the real repository
    folder: Path
    elsewhere: frozenset[str] = frozenset()  # the commits that HEAD does not reach
    packs: tuple[Path, ...] = ()  # with the files and folders that only those commits have

    def mark(self, command: Command) -> str | None:
        verb, arguments = _git_call(command)
        names = list(_revisions(arguments))
        if verb == "fsck" or any(word in _SEARCHING for word in arguments):
            return UNREACHABLE
        if command.opened_watched and verb not in _STORING:
            return OTHER_BRANCH
        if verb not in _STORING and any(map(self._is_withheld, filter(_OBJECT.fullmatch, names))):
            return UNREACHABLE
        # A commit's message is in no watched pack, since git opens commits just to list the branches.
        if self.elsewhere and _describes_refs(verb, arguments):
            return OTHER_BRANCH if self._lists_elsewhere(arguments) else None
        if verb not in _SHOWING or not self.elsewhere:
            return None
        is_wide = any(map(_EVERY_BRANCH.fullmatch, arguments))
        return OTHER_BRANCH if is_wide or any(map(self._is_elsewhere, names)) else None

    def _lists_elsewhere(self, arguments: Sequence[str]) -> bool:
        """Says whether a listing takes in a ref that HEAD does not reach. Its operands are patterns."""
        pairs = zip(("", *arguments), arguments, strict=False)
        patterns = [
            word for before, word in pairs if not word.startswith("-") and before not in _LIST_OPTIONS
        ]
        return not patterns or any(
            self._is_elsewhere(ref)
            for ref in self.location.handle.references
            for name in (ref, ref.split("/", 2)[-1])
            if any(fnmatchcase(name, each) or is_below(name, each.rstrip("/")) for each in patterns)
        )

    def _is_elsewhere(self, name: str) -> bool:
        with suppress(KeyError, ValueError, pygit2.GitError):
            return str(self.location.handle.revparse_single(name).peel(pygit2.Commit).id) in self.elsewhere
        return False

    def _is_withheld(self, name: str) -> bool:
        with suppress(KeyError, ValueError, pygit2.GitError):
            return self.location.handle.revparse_single(name).id not in pygit2.Odb(str(self.folder))
        return False


def pack(location: Location, private: Location, refs: Iterable[str], folder: Path) -> History:
    """Packs what the refs and the index need. What only other branches have goes apart, so its reads show."""
    (folder / "pack").mkdir(parents=True)

    def packed(given: Iterable[str], *options: str) -> list[str]:
        arguments = ("pack-objects", "--quiet", *options, "--window=0", "--delta-base-offset")
        question = "".join(f"{each}\n" for each in given).encode()
        return ask_git(private, *arguments, str(folder / "pack/pack"), stdin=question).decode().split()

    def listed(*options: str) -> list[str]:
        return ask_git(private, "rev-list", *options, "--all", "--not", *own, "--").decode().split()

    own = [] if location.handle.head_is_unborn else [str(location.handle.head.target)]
    packed(own, "--revs", "--indexed-objects", "--missing=allow-any")
    if not (targets := set(refs).difference(own)):
        return History(location, folder)
    have, commits = pygit2.Odb(str(folder)), frozenset(listed())
    rest = [
        each for each in listed("--objects", "--no-object-names", "--missing=allow-any") if each not in have
    ]
    plain = commits | targets
    if names := [each for each in rest if each in plain]:
        packed(names)
    files = [each for each in rest if each not in plain]
    packs = [folder / f"pack/pack-{name}.pack" for name in packed(files)] if files else []
    return History(location, folder, commits, tuple(packs))


def _git_call(command: Command) -> tuple[str, Sequence[str]]:
    """Returns git's subcommand, and its arguments up to the paths."""
    if os.path.basename(command.program) != "git":
        return "", ()
    words = list(command.words[1:])
    while words and words[0].startswith("-"):
        del words[: 2 if words[0] in _WITH_A_VALUE else 1]
    return (words[0], words[1 : [*words, "--"].index("--")]) if words else ("", ())


def _describes_refs(verb: str, arguments: Sequence[str]) -> bool:
    """Says whether a command lists refs with something of their commits, and not only by name."""
    if verb in _DESCRIBING:
        return any(map(_DESCRIBING[verb].fullmatch, arguments))
    return verb == "for-each-ref" or (verb == "show-branch" and all(w.startswith("-") for w in arguments))


def _revisions(arguments: Sequence[str]) -> Iterator[str]:
    for word in arguments:
        if not word.startswith(("-", "^")) and len(word) < 300:
            ends = re.split(r"\.\.\.?", word.partition(":")[0])
            # `a..b` shows nothing of `a`.
            yield from filter(None, ends if "..." in word else ends[-1:])
