"""Put together what has one cause. Only the views for people do; the formats for machines list everything."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec import Struct

from ohx.core.contract import Unprotected
from ohx.core.findings import Finding
from ohx.core.rules import FAILED_RESULTS
from ohx.output import wording

_VALUE = re.compile(r"\d+|'[^']*'|\"[^\"]*\"")


class Group(Struct, frozen=True):
    """A finding to show in full, and those that say the same of other tests or files."""

    first: Finding
    others: tuple[Finding, ...]

    @property
    def more(self) -> str:
        return f"And {len(self.others):,} more like it"

    def named(self) -> list[str]:
        """A line for each of the others. An owner approves from these, so none is left out."""
        said = []
        for finding in self.others:
            name, error = finding.test or wording.place(finding) or finding.message, _error(finding)
            said.append(name if error == _error(self.first) else f"{name}: {error}")
        return said


def findings(every: Sequence[Finding]) -> list[Group]:
    """Each rule comes once before any comes again, so that forty failures do not bury the one edited test."""
    by_cause: dict[object, list[Finding]] = defaultdict(list)
    for finding in every:
        if not wording.is_about_the_base(finding):
            by_cause[_cause(finding)].append(finding)
    seen, ranked = Counter[str](), []
    for first, *others in by_cause.values():
        rank = (first.severity == "note", first.severity != "invalid", seen[first.rule])
        ranked.append((rank, Group(first, tuple(others))))
        seen[first.rule] += 1
    return [group for _, group in sorted(ranked, key=lambda each: each[0])]


def unprotected(entries: Sequence[Unprotected]) -> dict[str, list[str]]:
    """The tests under each cause, the gravest first."""
    by_cause = defaultdict(list)
    for entry in wording.by_concern(entries):
        by_cause[wording.unprotected_cause(entry)].append(entry.test)
    return by_cause


def _cause(finding: Finding) -> object:
    subject = finding.test or finding.path
    said = finding.message.replace(subject, "") if subject else finding.message
    # One bug gives each test another wrong value.
    detail = _VALUE.sub("", _error(finding)) if finding.rule in FAILED_RESULTS else finding.detail
    return finding.rule, finding.severity, finding.approvable, finding.remedy, said, detail


def _error(finding: Finding) -> str:
    return " ".join(finding.detail.partition("\n")[0].removeprefix("E ").split())
