"""Shortcuts that an author owns up to. Reports show them as gaps: they are claims, never evidence."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from ohx.core.evidence import Evidence
from ohx.core.findings import Gap, Rule

SHORTCUT = re.compile(r"\b(TODO|FIXME|HACK|XXX)\b|\b(?i:todo|shortcut|skipped|risk|not done|untested)\s*:")
SHORTCUT_DISCLOSED = Rule("shortcut-disclosed", "note", may_be_a_note=False)
_MOST = 50


def disclosed(where: str, words: str, path: str | None = None, line: int | None = None) -> Gap:
    text = f"The author says, {where} (a claim, not evidence):"
    return replace(SHORTCUT_DISCLOSED.gap(text, path, line), quote=words[:300])


def with_commit_messages(evidence: Evidence, messages: Iterable[tuple[str, str]]) -> Evidence:
    """Commits of one tree share a run, but not their messages. Each of `messages` comes after its commit."""
    said = [
        disclosed(f"in commit {commit[:10]}", line.strip())
        for commit, message in messages
        for line in message.splitlines()
        if SHORTCUT.search(line)
    ]
    kept = [gap for gap in evidence.gaps if gap.kind != SHORTCUT_DISCLOSED.id or gap.path is not None]
    return replace(evidence, gaps=(*kept, *said[:_MOST]))
