"""A search for gaming has limits. What it did not reach is said beside the verdict."""

from ohx.core.findings import Gap, Rule

SEARCH_CUT_SHORT = Rule("search-cut-short", approvable=True)


def untried(question: str, path: str, line: int) -> Gap:
    return SEARCH_CUT_SHORT.gap(f"ohx reached a limit before it had tried {question}", path, line)
