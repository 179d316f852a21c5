"""A file lost the owners who had to review it."""

from collections.abc import Iterator

from ohx.checks.check import StaticCheck
from ohx.checks.settings.common import Loosening, report, shown, some
from ohx.core.findings import Finding, Rule
from ohx.core.paths import is_below, parent
from ohx.formats.code_owners import PLACES, read_code_owners
from ohx.formats.text import Unreadable
from ohx.suites.pytest.change import PythonChange


def check(change: PythonChange) -> Iterator[Finding]:
    if not any(place in change.paths for place in PLACES):
        return
    try:
        old, new = read_code_owners(change.before), read_code_owners(change.after)
    except Unreadable as error:
        yield report(
            change, RULE.id, error.path, Loosening(error.cause), "Owners cannot be compared", error.remedy
        )
        return
    if old.lines == new.lines:
        return
    stewards = old.of(old.path)[1]  # They could hand any file to anyone.
    folder = change.contract.terms.layout.folder
    lost: dict[tuple[frozenset[str], frozenset[str], str], set[str]] = {}
    for path in change.candidate.files:
        if (
            is_below(path, folder)
            or is_below(folder, parent(path))
            or path.startswith((".github/", ".gitlab"))
        ):
            (by, was), (pattern, now) = old.of(path), new.of(path)
            promoted = by == "*" and now and now == stewards and not now < was
            if was - now and not promoted:
                lost.setdefault((was, now, pattern), set()).add(path)
    for (was, now, pattern), paths in lost.items():
        loss = Loosening(
            f"{some(paths)}: {shown(was)} -> {shown(now) if now else 'nobody'}", (pattern, *sorted(was))
        )
        remedy = "Restore the owners, and remove any later line that overrides them."
        yield report(change, RULE.id, new.path or old.path, loss, "Code owners were removed", remedy)


RULE = Rule("code-owners", approvable=True)
CHECK = StaticCheck(RULE, check)
