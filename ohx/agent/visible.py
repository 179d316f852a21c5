"""Which files of a working tree git does not ignore, now or under other rules."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ohx.agent import copies
from ohx.core.paths import ancestors, join, parent
from ohx.git.command import ask_git, read_settings, records
from ohx.git.location import Location, checked_out_at


class Visible(Struct):
    files: set[str] = set()
    folders: set[str] = set()
    git_dirs: set[str] = set()  # the `.git` of each submodule and nested repository


def visible_in(top: Path) -> Visible:
    """Git itself is asked, so every source of ignore rules counts. A nested repository has its own rules."""
    found, pending = Visible(), [""]
    while pending:
        prefix = pending.pop()
        if (location := checked_out_at(top / prefix)) is None:
            continue
        if prefix:
            found.git_dirs.add(join(prefix, ".git"))
        untracked = ("ls-files", "-z", "--others", "--exclude-standard")
        for listed in set(records(ask_git(location, *untracked, "--cached"))):
            path = join(prefix, listed)
            if os.path.isdir(top / path) and Path(os.path.realpath(top / path)) == top / path:
                pending.append(path)
                found.folders.update(ancestors(path))
            else:
                found.files.add(path)
                found.folders.update(ancestors(path)[1:])
        # Only this listing has the folders that hold no file.
        for listed in records(ask_git(location, *untracked, "--directory")):
            if listed.endswith("/"):
                found.folders.update(ancestors(join(prefix, listed)))
    return found


def uncovered(location: Location, rules: Mapping[str, bytes], scratch: Path) -> set[str]:
    """Returns what git would stop ignoring if these .gitignore files had this content, tried in `scratch`."""
    if not rules:
        return set()
    ignored = records(ask_git(location, "ls-files", "-z", "--others", "--ignored", "--exclude-standard"))
    folders = {above for path in ignored for above in ancestors(parent(path.rstrip("/")))}
    present = {join(folder, ".gitignore") for folder in folders}
    personal = join(read_settings(location).get("core.excludesfile", ""))
    if personal and not personal.startswith(("/", "../")):  # Git looks for it in the working tree.
        present.add(personal)
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        tree = Path(name)
        copies.copy(location.top, tree, [path for path in present if copies.is_file(location.top, path)])
        for path, content in rules.items():
            if parent(path) in folders:
                (tree / path).parent.mkdir(parents=True, exist_ok=True)
                (tree / path).unlink(missing_ok=True)  # It may be a link.
                (tree / path).write_bytes(content)
        # With `./` before it, a name that starts with `:` is no pathspec magic.
        question = b"".join(os.fsencode(f"./{path}\0") for path in ignored)
        check = ("check-ignore", "-z", "--no-index", "--stdin")
        still = ask_git(replace(location, top=tree), *check, stdin=question, may_find_nothing=True)
    return set(ignored).difference(path.removeprefix("./") for path in records(still))
