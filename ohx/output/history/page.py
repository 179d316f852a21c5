"""History as one self-contained page, with a plot of one column for each commit."""

from collections.abc import Sequence

from ohx.core.replay import Replayed, Summary
from ohx.output import html
from ohx.output.history import words

# Each outcome has a sign too, for those who cannot tell the colours apart.
_MARKS = {
    "ready": ("good", "\N{CHECK MARK}"),
    "needs_approval": ("warn", "!"),
    "blocked": ("bad", "\N{MULTIPLICATION SIGN}"),
    "not_judged": ("dim", "?"),
}


def render(summary: Summary, commits: Sequence[Replayed], name: str) -> str:
    return html.page("history.html", summary=summary, commits=commits, name=name, words=words, marks=_MARKS)
