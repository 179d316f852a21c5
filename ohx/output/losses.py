"""What an approval or a new contract gives up, with the old and the new side by side in 80 columns."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from click import style

from ohx.core.losses import Cause, Loss, Row
from ohx.formats.escape import line, lines
from ohx.output.wording import count

_WIDTH, _COLUMN = 80, 36
_ROWS_OF_A_FILE = 40  # A test's rows are never cut, but a snapshot may have thousands.
_UNCOUNTED = 20  # A longer list ends with a count for each file.


def render(causes: Sequence[Cause]) -> str:
    paragraphs = [list(_cause(cause)) for cause in causes]
    files = Counter(loss.path or "(no file)" for cause in causes for loss in cause.losses if loss.findings)
    if files.total() > _UNCOUNTED:
        counts = [f"  {number:>7,}  {line(path)}" for path, number in files.most_common()]
        paragraphs.append([style(f"  {files.total():,} in all:", bold=True), *counts])
    return "\n\n".join(map("\n".join, paragraphs))


def _cause(cause: Cause) -> Iterator[str]:
    number = f" ({len(cause.losses):,})" if len(cause.losses) > 1 else ""
    yield from (style(text, bold=True) for text in _wrapped(f"{cause.title}{number}:", "  "))
    if any(map(_fits, (row for loss in cause.losses for row in loss.rows))):
        yield style(f"    {'was':<{_COLUMN}} | now", dim=True)
    for loss in cause.losses:
        yield from _loss(loss)


def _loss(loss: Loss) -> Iterator[str]:
    rules = ", ".join(dict.fromkeys(finding.rule for finding in loss.findings))
    yield from _wrapped(f"{loss.subject} ({rules})" if rules else loss.subject, "  - ")
    rows = (
        loss.rows[:_ROWS_OF_A_FILE]
        if loss.subject == loss.path and not loss.path.endswith(".py")
        else loss.rows
    )
    for row in rows:
        yield from _row(row)
    if more := len(loss.rows) - len(rows):
        yield f"    ... and {count(more, 'more line')}, which `git diff` shows"
    for finding in loss.findings:
        text = finding.message.removeprefix(f"{loss.subject} ")
        where = f"line {finding.line}: " if finding.line and not finding.test else ""
        yield from (style(each, dim=True) for each in _wrapped(where + text, "    > "))
        if not (loss.rows and finding.test):
            yield from (each for text in lines(finding.detail) for each in _wrapped(text, "      | "))


def _fits(row: Row) -> bool:
    return max(len(line(row.old)), len(line(row.new))) <= _COLUMN


def _row(row: Row) -> Iterator[str]:
    """A long statement is easier to compare with the one below it than in a narrow column."""
    old, new = row.old, row.new or "(gone)"
    if old == new:
        new = "(the same, indented otherwise)"
    if _fits(row):
        yield f"    {style(f'{line(old):<{_COLUMN}}', fg='red')} | {style(line(new), fg='green')}"
    else:
        yield from (style(text, fg="red") for text in _wrapped(old, "    was  "))
        yield from (style(text, fg="green") for text in _wrapped(new, "    now  "))


def _wrapped(text: str, start: str) -> list[str]:
    """A long name stays whole, so that it can be copied."""
    wrapper = textwrap.TextWrapper(
        _WIDTH, start, " " * len(start), break_long_words=False, break_on_hyphens=False
    )
    return wrapper.wrap(line(text))
