"""Which lines differ between two versions of a file."""


def changed_lines(before: bytes, after: bytes) -> tuple[frozenset[int], frozenset[int]]:
    """The lines removed from `before` and added in `after`, numbered from 1 as Python numbers them."""
    import pygit2

    old, new = _with_plain_line_ends(before), _with_plain_line_ends(after)
    if old == new:
        return frozenset(), frozenset()
    patch = pygit2.Patch.create_from(old, new, flag=pygit2.enums.DiffOption.FORCE_TEXT, context_lines=0)
    removed: set[int] = set()
    added: set[int] = set()
    for hunk in patch.hunks:
        removed.update(range(hunk.old_start, hunk.old_start + hunk.old_lines))
        added.update(range(hunk.new_start, hunk.new_start + hunk.new_lines))
    return frozenset(removed), frozenset(added)


def hunks(before: bytes, after: bytes) -> tuple[str, int, int]:
    """The difference in unified form, and how many lines it adds and removes."""
    import pygit2

    old, new = _with_plain_line_ends(before), _with_plain_line_ends(after)
    if old == new:
        return "", 0, 0
    patch = pygit2.Patch.create_from(old, new, flag=pygit2.enums.DiffOption.FORCE_TEXT)
    _, added, removed = patch.line_stats
    return patch.data[patch.data.find(b"\n@@") + 1 :].decode(errors="replace"), added, removed


def added_lines(unified: str) -> dict[int, str]:
    """The lines that these hunks add, by their numbers in the new version."""
    added, number = {}, 0
    for line in unified.split("\n"):
        if line.startswith("@@ "):
            number = int(line.split()[2].partition(",")[0])
        elif line.startswith(("+", " ")):
            if line.startswith("+"):
                added[number] = line[1:]
            number += 1
    return added


def _with_plain_line_ends(text: bytes) -> bytes:
    # A lone CR ends a line for Python but not for git: left in, it would shift every later number.
    text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return text if not text or text.endswith(b"\n") else text + b"\n"
