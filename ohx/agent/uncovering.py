"""Which ignored files git would no longer ignore once a commit was checked out."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from ohx.agent import copies
from ohx.core.paths import ancestors, join, parent
from ohx.git.command import ask_git, read_settings, records
from ohx.git.location import Location


def uncovered(location: Location, rules: Mapping[str, bytes], scratch: Path) -> set[str]:
    """`rules` has the new content of each .gitignore that changes. Git tries them out below `scratch`."""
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
