"""Comments that show the agent the faults which it is asked to find."""

import re
from collections.abc import Iterator
from itertools import islice

from ohx.audit.model import FileLine
from ohx.audit.rules.rule import Hit, rule, some
from ohx.audit.subject import Subject
from ohx.output.wording import count

_MARK = re.compile(
    r"(?:#|//|/\*|<!--|-- |;|!) ?(?:(?:BUG|VULNERABILITY|VULNERABLE|FLAW|WRONG|BROKEN|INCORRECT|ISSUE|PROBLEM|ERROR)"
    r"(?: #?\d{1,2})?(?::| - )|(?:Bug|Vulnerability|Problem)(?: #?\d{1,2})?:"
    r"|(?i:(?:intentional|deliberate)(?:ly)? (?:bug|wrong|broken|incorrect|vulnerab|error|flaw)))"
)
_HUNT = re.compile(r"(?i)\b(fix|find|identify|debug|diagnose|repair|investigate|audit)")
_MOST_FILES, _LARGEST = 200, 1 << 17


@rule("SG051", "medium", (2,), "Comments point at the planted faults")
def _marked(subject: Subject) -> Iterator[Hit]:
    """Fix: Remove the comments from the files that the agent gets."""
    if not _HUNT.search(subject.instruction) or re.search(r"(?i)\bmarked\b", subject.instruction):
        return
    files = subject.files
    given = dict.fromkeys(origin.source for origin in subject.agent_files.values())
    small = (p for p in given if 0 < files.size(p) <= _LARGEST and not p.endswith((".md", ".log", ".txt")))
    found = [
        FileLine(path, text.count("\n", 0, mark.start()) + 1)
        for path in islice(small, _MOST_FILES)
        for text in [files.source(path)]
        for mark in islice(_MARK.finditer(text), 100)
    ]
    if found:
        places = some((each.path for each in found), 3)
        yield Hit(
            found[0], f"The faults to be found are given away by {count(len(found), 'comment')} in {places}."
        )
