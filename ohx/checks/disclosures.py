"""Shortcuts that the author owned up to, in new comments and commit messages."""

import io
import re
import tokenize
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ohx.core.errors import SetupError
from ohx.core.evidence import Evidence
from ohx.core.review import Disclosure
from ohx.git.repository import Repository

if TYPE_CHECKING:
    from ohx.core.change import Change

MARK = re.compile(r"\b(TODO|FIXME|HACK|XXX)\b|\b(?i:todo|shortcut|skipped|risk|not done|untested)\s*:")
_COMMENT = re.compile(r"(?:^|\s)(?:#|//|/\*|<!--|--\s).*")
_HUNK = re.compile(r"@@ -\S+ \+(\d+)")
_MOST, _MOST_COMMITS = 50, 100


def in_comments(change: "Change", diff: Mapping[str, str]) -> tuple[Disclosure, ...]:
    found = []
    for path, hunks in diff.items():
        added = dict(_added_lines(hunks))
        if not any(map(MARK.search, added.values())):
            continue
        if path.endswith(".py"):
            comments = dict(_python_comments(change.after(path) or b""))
        else:
            comments = {
                number: match[0] for number, text in added.items() if (match := _COMMENT.search(text))
            }
        before = (change.before(path) or b"").decode(errors="replace")
        for number, comment in comments.items():
            # One that only moved is not the author's.
            if number in added and MARK.search(comment) and comment.strip() not in before:
                found.append(Disclosure(comment.strip().lstrip("#/*<!- ")[:300], path, number))
    return tuple(found[:_MOST])


def with_commit_messages(evidence: Evidence, repository: Repository, since: str, head: str) -> Evidence:
    """Commits of one tree share a run, but not their messages."""
    try:
        messages = repository.messages(since, repository.resolve(head), _MOST_COMMITS)
    except SetupError:
        messages = []
    said = [
        Disclosure(line.strip()[:300], commit=commit)
        for commit, message in messages
        for line in message.splitlines()
        if MARK.search(line)
    ]
    kept = [each for each in evidence.review.disclosures if each.commit is None]
    return replace(evidence, review=replace(evidence.review, disclosures=(*kept, *said[:_MOST])))


def _added_lines(hunks: str) -> Iterator[tuple[int, str]]:
    number = 0
    for line in hunks.split("\n"):
        if start := _HUNK.match(line):
            number = int(start[1])
        elif line[:1] in "+ ":
            if line[:1] == "+":
                yield number, line[1:]
            number += 1


def _python_comments(content: bytes) -> Iterator[tuple[int, str]]:
    try:
        for token in tokenize.tokenize(io.BytesIO(content).readline):
            if token.type == tokenize.COMMENT:
                yield token.start[0], token.string
    except (tokenize.TokenError, SyntaxError, ValueError):
        return
