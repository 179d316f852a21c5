"""Git notes. Writing one is the only change that ohx makes to a repository's refs here; it runs no hook."""

from collections.abc import Iterator

from ohx.core.errors import SetupError
from ohx.git.objects import BLOB, read_object, reading, size_of
from ohx.git.repository import Repository


def read_note(repository: Repository, ref: str, commit: str) -> bytes | None:
    import pygit2

    location = repository.location
    with reading(ref):
        if ref not in location.handle.references:
            return None
        tree, rest = location.handle.references[ref].peel(pygit2.Tree), commit
        # Many notes are spread over folders, two digits at a time.
        while rest not in tree:
            if len(rest) <= 2 or rest[:2] not in tree or not isinstance(below := tree[rest[:2]], pygit2.Tree):
                return None
            tree, rest = below, rest[2:]
        blob = str(tree[rest].id)
    return read_object(location, BLOB, blob)


def all_notes(repository: Repository, notes: str, largest: int) -> Iterator[tuple[str, bytes]]:
    """Each note after its commit, which the repository need not have. `notes` is their ref or its commit."""
    import pygit2

    location = repository.location
    with reading(notes):
        if notes.startswith("refs/") and notes not in location.handle.references:
            return
        trees, blobs = [("", location.handle.revparse_single(notes).peel(pygit2.Tree))], {}
        seen = set()
        while trees:
            start, tree = trees.pop()
            for entry in tree:
                commit = start + (entry.raw_name or b"").decode(errors="replace")
                if not isinstance(entry, pygit2.Tree):
                    blobs[commit] = str(entry.id)
                elif entry.id not in seen:  # A tree that repeats itself could have no end of entries.
                    seen.add(entry.id)
                    trees.append((commit, entry))
    for commit, blob in blobs.items():
        if (size := size_of(location, BLOB, blob)) is not None and size <= largest:
            yield commit, read_object(location, BLOB, blob)


def write_note(repository: Repository, ref: str, commit: str, text: str) -> None:
    import pygit2

    name, _, address = repository.user().partition("<")
    try:
        author = pygit2.Signature(name.replace(">", "").strip() or "ohx", address.strip("<>") or "unknown")
        repository.location.handle.create_note(text, author, author, commit, ref, True)
    except (pygit2.GitError, KeyError, ValueError, OSError) as error:
        cause = f"The note on {commit[:10]} cannot be written to {ref}: {error}."
        raise SetupError("note-unwritable", cause, "Mend that, or write a file with --out.") from error
