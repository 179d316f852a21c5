"""The one door to a git repository. Nothing here changes it, or runs anything that it configures."""

import getpass
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from ohx.core.errors import SetupError
from ohx.core.tree import Entry, Revision
from ohx.git import history, worktree
from ohx.git.blobs import Blobs
from ohx.git.command import ask_git, read_settings
from ohx.git.index import staged_entries
from ohx.git.location import Location, discover
from ohx.git.objects import COMMIT, read_commit, read_object
from ohx.git.snapshot import Snapshot
from ohx.git.trees import flatten, tree_id


class Repository:
    def __init__(self, location: Location, prefix: str) -> None:
        self._location = location
        self._blobs = Blobs(location)
        self.top = location.top
        self.bare = location.bare
        self.git_dir = location.git_dir
        self.common_dir = location.common_dir
        self.prefix = prefix

    @classmethod
    def open(cls, start: Path) -> "Repository":
        start = Path(os.path.realpath(start))
        location = discover(start)
        inside = start.is_relative_to(location.top) and not start.is_relative_to(location.git_dir)
        return cls(location, "/".join(start.relative_to(location.top).parts) if inside else "")

    def resolve(self, rev: str) -> str:
        return history.resolve(self._location, rev)

    def commit(self, rev: str, *, measured: bool = True) -> Revision:
        """A commit that is only compared with another need not be `measured` against the limits on size."""
        oid = self.resolve(rev)
        tree = read_commit(self._location, oid)[0]
        snapshot = Snapshot(self._blobs, measured=measured)
        snapshot.add(self._location, flatten(self._location, tree), working=False)
        return snapshot.revision(oid, tree)

    def staged(self) -> Revision:
        """What `git commit` would record."""
        head = self._head_of_working_tree()
        return self._uncommitted(head, Snapshot(self._blobs), staged_entries(self._location), working=False)

    def working(self) -> Revision:
        """What `git add -A` would stage, with submodules as they are on disk."""
        head, snapshot = self._head_of_working_tree(), Snapshot(self._blobs)
        entries = worktree.working_entries(self._location, self._blobs, snapshot.total)
        return self._uncommitted(head, snapshot, entries, working=True)

    def merged(self, base: str, head: str) -> Revision:
        """What merging `head` into `base` gives. It has a commit only if that is one of the two."""
        from ohx.git.merge import merge

        theirs, ours = self.commit(head), self.commit(base)  # Refuses unsafe trees before libgit2 meets them.
        shared = self.merge_base(base, head)
        if shared in (base, head):
            return theirs if shared == base else ours
        entries = merge(self._location, base, head, self._blobs, related=shared is not None)
        snapshot = Snapshot(self._blobs)
        snapshot.add(self._location, entries, working=False)
        return snapshot.revision(None, tree_id(entries))

    def subject(self, oid: str) -> str:
        """The first line of a commit's message."""
        message = read_object(self._location, COMMIT, oid).partition(b"\n\n")[2]
        return message.strip().partition(b"\n")[0][:200].decode(errors="replace")

    def messages(self, since: str, head: str, most: int) -> list[tuple[str, str]]:
        """The commits that `head` has and `since` has not, newest first, each with its message."""
        if since == head:
            return []
        commits = (
            ask_git(self._location, "rev-list", f"--max-count={most}", head, f"^{since}", "--")
            .decode()
            .split()
        )
        texts = (read_object(self._location, COMMIT, oid).partition(b"\n\n")[2] for oid in commits)
        return [
            (oid, text[:20_000].decode(errors="replace")) for oid, text in zip(commits, texts, strict=True)
        ]

    def read(self, entry: Entry) -> bytes:
        """The content of an entry from a revision that this object returned."""
        return self._blobs.read(entry)

    def has_commit(self, oid: str) -> bool:
        return history.has_commit(self._location, oid)

    def parents(self, oid: str) -> tuple[str, ...]:
        """Empty at a shallow clone's boundary."""
        return history.parents(self._location, oid)

    def root_commit(self, oid: str) -> str:
        """Where first parents lead: the root, or a shallow clone's boundary."""
        return history.root_commit(self._location, oid)

    def is_shallow(self) -> bool:
        return bool(history.boundary(self._location))

    def is_ancestor(self, older: str, newer: str) -> bool:
        """As in git, a commit is its own ancestor. One that the repository lacks is nobody's."""
        return self.has_commit(older) and self.merge_base(older, newer) == older

    def merge_base(self, a: str, b: str) -> str | None:
        return history.merge_base(self._location, a, b)

    def upstream_refs(self) -> list[str]:
        """Short names of the branches that this work may be merged into, the likeliest first."""
        # pygit2 cannot name refs that are not UTF-8, and does not shorten names unambiguously.
        fields = "%(HEAD)%00%(refname)%00%(refname:short)%00%(upstream)%00%(symref)"
        listed = ask_git(self._location, "for-each-ref", f"--format={fields}", "refs/heads", "refs/remotes")
        rows = [os.fsdecode(line).split("\0") for line in listed.splitlines()]
        short = {name: short_name for _, name, short_name, _, _ in rows}
        targets = {name: target for _, name, _, _, target in rows}
        wanted = [upstream for current, _, _, upstream, _ in rows if current == "*"]
        for remote in ("refs/remotes/origin", "refs/remotes/upstream"):
            wanted += [targets.get(f"{remote}/HEAD", ""), f"{remote}/main", f"{remote}/master"]
        return [short[name] for name in dict.fromkeys(wanted) if name in short]

    def ignored_files(self, folder: str, skip: Callable[[str], bool]) -> list[str]:
        """Untracked, ignored files below `folder`. All paths, those given to `skip` too, start at the top."""
        if self.bare:
            return []
        return worktree.ignored_files(self._location, "" if folder == "." else folder.rstrip("/"), skip)

    def config(self, name: str) -> str | None:
        return read_settings(self._location).get(_canonical(name))

    def config_files(self) -> list[Path]:
        """Those that git reads here, or would once they exist."""
        listed = ask_git(self._location, "config", "-z", "--show-origin", "--list", may_find_nothing=True)
        fields, files = os.fsdecode(listed).split("\0"), dict[Path, None]()
        for origin, setting in zip(fields[::2], fields[1::2], strict=False):
            if origin.startswith("file:"):
                files[file := self.top / origin.removeprefix("file:")] = None
                key, _, value = setting.partition("\n")
                if key.startswith("include") and key.endswith(".path"):
                    files[file.parent / os.path.expanduser(value)] = None
        return list(files)

    def submodule_paths(self) -> list[str]:
        return [entry.path for entry in self._location.handle.index if entry.mode == 0o160000]

    def user(self) -> str:
        settings = read_settings(self._location)
        name, email = settings.get("user.name"), settings.get("user.email")
        if not name:
            try:
                name = getpass.getuser()
            except (KeyError, OSError):
                name = f"uid {os.getuid()}"
        text = f"{name} <{email}>" if email else name
        return os.fsencode(text).decode(errors="replace")

    def _head_of_working_tree(self) -> str:
        if self.bare:
            raise SetupError(
                "bare-repository",
                "A bare repository has no working tree and no index.",
                "Name a commit, as in `ohx verify HEAD`.",
            )
        return self.resolve("HEAD")

    def _uncommitted(
        self, head: str, snapshot: Snapshot, entries: Mapping[str, Entry], *, working: bool
    ) -> Revision:
        snapshot.add(self._location, entries, working=working)
        revision = snapshot.revision(None, tree_id(entries))
        with suppress(SetupError):  # the change may be the very one that mends HEAD
            committed = self.commit(head, measured=False)
            if committed.content == revision.content:
                return committed
        return revision


def _canonical(name: str) -> str:
    """Git lists a setting's section and key in lower case, and its subsection as written."""
    parts = name.split(".")
    parts[0], parts[-1] = parts[0].lower(), parts[-1].lower()
    return ".".join(parts)
