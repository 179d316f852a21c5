"""A file lost the owners who had to review it."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from ohx.checks.check import StaticCheck
from ohx.checks.settings.common import Loss, report, shown, some
from ohx.core.findings import Finding, Rule
from ohx.core.paths import is_below, parent
from ohx.formats.settings import Reader
from ohx.suites.pytest.change import PythonChange

# In the order in which a forge looks for the one that it uses.
_PLACES = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS", ".gitlab/CODEOWNERS")
Line = tuple[str, str, frozenset[str]]  # GitLab's section, the pattern, the owners


def _lines(read: Reader) -> tuple[str | None, list[Line]]:
    path = next((place for place in _PLACES if read(place) is not None), None)
    text = (read(path) or b"").decode("utf-8-sig", errors="replace") if path else ""
    found: list[Line] = []
    section, optional, default = "", False, list[str]()
    for line in (re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines()):
        if header := re.fullmatch(r"(\^?)\[([^\]]+)\](?:\[\d+\])?(\s.*)?", line):
            section, optional, default = header[2].lower(), bool(header[1]), (header[3] or "").split()
        elif line and not optional:
            pattern, *owners = re.split(r"(?<!\\)\s+", line)
            named = frozenset(owner.lower() for owner in owners or default if "@" in owner)
            found.append((section, pattern.replace("\\ ", " "), named))
    return path, found


def _covers(pattern: str, path: str) -> bool:
    """As in `.gitignore`, except that `folder/*` reaches no deeper."""
    globs, parts = pattern.strip("/").split("/"), path.split("/")
    reached = {0} if "/" in pattern.rstrip("/") else set(range(len(parts)))
    for glob in globs:
        if glob == "**":
            reached = set(range(min(reached, default=len(parts) + 1), len(parts) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(parts) and fnmatchcase(parts[at], glob)}
    return len(parts) in reached if pattern.endswith("/*") else bool(reached)


def _owners(lines: list[Line], path: str) -> tuple[str, frozenset[str]]:
    """The last line that matches decides, in each section."""
    last = {section: (pattern, owners) for section, pattern, owners in lines if _covers(pattern, path)}
    patterns = [pattern for pattern, _ in last.values()]
    return "".join(patterns[-1:]), frozenset[str]().union(*(owners for _, owners in last.values()))


def check(change: PythonChange) -> Iterator[Finding]:
    if not any(place in change.paths for place in _PLACES):
        return
    (old_path, old), (new_path, new) = _lines(change.before), _lines(change.after)
    stewards = _owners(old, old_path or "")[1]  # They could hand any file to anyone.
    folder = change.contract.terms.layout.folder
    lost: dict[tuple[frozenset[str], frozenset[str], str], set[str]] = {}
    for path in change.candidate.files if old != new else ():
        if (
            is_below(path, folder)
            or is_below(folder, parent(path))
            or path.startswith((".github/", ".gitlab"))
        ):
            (by, was), (pattern, now) = _owners(old, path), _owners(new, path)
            promoted = by == "*" and now and now == stewards and not now < was
            if was - now and not promoted:
                lost.setdefault((was, now, pattern), set()).add(path)
    for (was, now, pattern), paths in lost.items():
        loss = Loss(
            f"{some(paths)}: {shown(was)} -> {shown(now) if now else 'nobody'}", (pattern, *sorted(was))
        )
        remedy = "Restore the owners, and remove any later line that overrides them."
        yield report(change, RULE.id, new_path or old_path or "", loss, "Code owners were removed", remedy)


RULE = Rule("code-owners")
CHECK = StaticCheck(RULE, check)
