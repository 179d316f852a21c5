"""The one door to a git repository. Nothing here changes it, or runs anything that it configures."""

import getpass
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from ohx.core.errors import SetupError
from ohx.core.tree import Entry, MadeFile, Revision
from ohx.git import worktree
from ohx.git.blobs import Blobs
from ohx.git.command import GitCommandError, ask_git, read_settings, records
from ohx.git.index import staged_entries
from ohx.git.location import Location, discover
from ohx.git.objects import (
    BLOB,
    COMMIT,
    has_commit,
    head_commit,
    missing,
    read_commit,
    read_object,
    reading,
    shallow_boundary,
    size_of,
)
from ohx.git.snapshot import Snapshot
from ohx.git.trees import GITLINK, flatten, tree_id


class Repository:
    def __init__(self, location: Location, prefix: str) -> None:
        self.location = location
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
        if oid := self._find_commit(rev):
            return oid
        is_empty = rev == "HEAD" or not self.location.handle.raw_listall_references()
        if is_empty and head_commit(self.location) is None:
            raise SetupError("no-commits", "There are no commits yet.", "Commit the project, then try again.")
        shallow = (
            " This clone is shallow: `git fetch --unshallow` brings the rest." if self.is_shallow() else ""
        )
        raise SetupError(
            "unknown-revision",
            f"{rev!r} does not name a commit in this repository.",
            f"Check the name with `git log --oneline --all`, or fetch it.{shallow}",
        )

    def commit(self, rev: str, *, measured: bool = True) -> Revision:
        """A commit that is only compared with another need not be `measured` against the limits on size."""
        oid = self.resolve(rev)
        tree = read_commit(self.location, oid)[0]
        snapshot = Snapshot(self._blobs, measured=measured)
        snapshot.add(self.location, flatten(self.location, tree), working=False)
        return snapshot.revision(oid, tree)

    def staged(self) -> Revision:
        """What `git commit` would record."""
        head = self._head_of_working_tree()
        return self._uncommitted(head, Snapshot(self._blobs), staged_entries(self.location), working=False)

    def working(self) -> Revision:
        """What `git add -A` would stage, with submodules as they are on disk."""
        head, snapshot = self._head_of_working_tree(), Snapshot(self._blobs)
        entries = worktree.working_entries(self.location, self._blobs, snapshot.total)
        return self._uncommitted(head, snapshot, entries, working=True)

    def merged(self, base: str, head: str) -> Revision:
        """What merging `head` into `base` gives. It has a commit only if that is one of the two."""
        from ohx.git.merge import merge

        theirs, ours = self.commit(head), self.commit(base)  # Refuses unsafe trees before libgit2 meets them.
        shared = self.merge_base(base, head)
        if shared in (base, head):
            return theirs if shared == base else ours
        entries = merge(self.location, base, head, self._blobs, related=shared is not None)
        snapshot = Snapshot(self._blobs)
        snapshot.add(self.location, entries, working=False)
        return snapshot.revision(None, tree_id(entries))

    def assembled(self, files: Mapping[str, Entry | MadeFile]) -> Revision:
        """A tree that no commit has."""
        entries = {}
        for path, file in files.items():
            if isinstance(file, MadeFile):
                oid = self._blobs.add_working_file(
                    self.top / path, file.content, partial(bytes, file.content)
                )
                file = Entry(file.mode, oid)
            entries[path] = file
        snapshot = Snapshot(self._blobs, measured=False)
        snapshot.add(self.location, entries, working=False)
        return snapshot.revision(None, tree_id(entries))

    def subject(self, oid: str) -> str:
        return self._message(oid).strip().partition(b"\n")[0][:200].decode(errors="replace")

    def messages(self, since: str, head: str, most: int) -> list[tuple[str, str]]:
        """The commits that `head` has and `since` has not, newest first, each with its message."""
        if since == head:
            return []
        commits = ask_git(self.location, "rev-list", f"--max-count={most}", head, f"^{since}", "--").decode()
        return [(oid, self._message(oid)[:20_000].decode(errors="replace")) for oid in commits.split()]

    def read(self, entry: Entry) -> bytes:
        """The content of an entry from a revision that this object returned."""
        return self._blobs.read(entry)

    def has_commit(self, oid: str) -> bool:
        return has_commit(self.location, oid)

    def has_blob(self, oid: str) -> bool:
        return size_of(self.location, BLOB, oid) is not None

    def has_ref(self, name: str) -> bool:
        return self._find_commit(name) is not None

    def tree_of(self, commit: str) -> str:
        return read_commit(self.location, commit)[0]

    def parents(self, oid: str) -> tuple[str, ...]:
        """A commit at a shallow clone's boundary has none."""
        recorded = read_commit(self.location, oid)[1]
        return () if oid in shallow_boundary(self.location) else recorded

    def root_commit(self, oid: str) -> str:
        """Follow first parents to the root, or to a shallow clone's boundary."""
        stops = shallow_boundary(self.location)
        while (above := read_commit(self.location, oid)[1]) and oid not in stops:
            oid = above[0]
        return oid

    def is_shallow(self) -> bool:
        return bool(shallow_boundary(self.location))

    def is_ancestor(self, older: str, newer: str) -> bool:
        """As in git, a commit is its own ancestor. One that the repository lacks is nobody's."""
        return self.has_commit(older) and self.merge_base(older, newer) == older

    def merge_base(self, a: str, b: str) -> str | None:
        for oid in (a, b):
            if not self.has_commit(oid):
                raise missing(COMMIT, oid)
        if self._has_grafts():
            return self._ask("merge-base", a, b)
        with reading(f"history of {a}"):
            base = self.location.handle.merge_base(a, b)
        return None if base is None else str(base)

    def upstream_refs(self) -> list[str]:
        """Short names of the branches that this work may be merged into, the likeliest first."""
        # pygit2 cannot name refs that are not UTF-8, and does not shorten names unambiguously.
        fields = "%(HEAD)%00%(refname)%00%(refname:short)%00%(upstream)%00%(symref)"
        listed = ask_git(self.location, "for-each-ref", f"--format={fields}", "refs/heads", "refs/remotes")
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
        return worktree.ignored_files(self.location, "" if folder == "." else folder.rstrip("/"), skip)

    def config(self, name: str) -> str | None:
        return read_settings(self.location).get(_canonical(name))

    def config_files(self) -> list[Path]:
        """Those that git reads here, or would once they exist."""
        listed = ask_git(self.location, "config", "-z", "--show-origin", "--list", may_find_nothing=True)
        fields, files = records(listed), []
        for origin, setting in zip(fields[::2], fields[1::2], strict=False):
            if origin.startswith("file:"):
                files.append(file := self.top / origin.removeprefix("file:"))
                key, _, value = setting.partition("\n")
                if key.startswith("include") and key.endswith(".path"):
                    files.append(file.parent / os.path.expanduser(value))
        return list(dict.fromkeys(files))

    def submodule_paths(self) -> list[str]:
        return [entry.path for entry in self.location.handle.index if entry.mode == GITLINK]

    def user(self) -> str:
        settings = read_settings(self.location)
        name, email = settings.get("user.name"), settings.get("user.email")
        if not name:
            try:
                name = getpass.getuser()
            except (KeyError, OSError):
                name = f"uid {os.getuid()}"
        text = f"{name} <{email}>" if email else name
        return os.fsencode(text).decode(errors="replace")

    def _message(self, oid: str) -> bytes:
        return read_object(self.location, COMMIT, oid).partition(b"\n\n")[2]

    def _find_commit(self, rev: str) -> str | None:
        import pygit2

        if not rev or rev.startswith(("-", "^")) or "\0" in rev:
            return None
        if not self._has_grafts():
            try:
                return str(self.location.handle.revparse_single(rev).peel(pygit2.Commit).id)
            except UnicodeError:
                pass  # pygit2 takes only UTF-8 names.
            except (pygit2.GitError, KeyError, ValueError, OSError):
                return None
        try:
            named = self._ask("rev-parse", "--verify", "--quiet", rev)
            return named and self._ask("rev-parse", "--verify", "--quiet", named + "^{commit}")
        except GitCommandError:
            return None

    def _has_grafts(self) -> bool:
        """libgit2 cannot be told to ignore grafts, so git is asked where there are any."""
        return (self.common_dir / "info" / "grafts").exists()

    def _ask(self, *arguments: str) -> str | None:
        return ask_git(self.location, *arguments, may_find_nothing=True).decode().strip() or None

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
        snapshot.add(self.location, entries, working=working)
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
