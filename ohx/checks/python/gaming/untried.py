"""A search for gaming has limits. What it did not reach is said beside the verdict."""

from ohx.core.findings import Finding


def untried(question: str, path: str, line: int) -> Finding:
    return Finding(
        rule="search-cut-short",
        severity="note",
        path=path,
        line=line,
        message=f"ohx reached a limit before it had tried {question}",
        remedy="Review this file's changes, or verify them in smaller parts.",
    )
