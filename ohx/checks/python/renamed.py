"""Say which names the locked tests were made to follow."""

from collections.abc import Iterator, Sequence

from ohx.checks.check import StaticCheck
from ohx.core.findings import Finding, Rule
from ohx.suites.pytest.change import PythonChange

NAMES_FOLLOWED = Rule("names-followed", "note", may_be_a_note=False)
_IN_THE_MESSAGE = 3


def check(change: PythonChange) -> Iterator[Finding]:
    followed = change.followed
    if followed.tests or followed.old_tests:
        yield names_followed(followed.names)


def names_followed(names: Sequence[str]) -> Finding:
    first, rest = names[:_IN_THE_MESSAGE], names[_IN_THE_MESSAGE:]
    more = f", and {len(rest)} more" if rest else ""
    return NAMES_FOLLOWED.finding(
        f"The locked tests ran with new names: {', '.join(first)}{more}", detail="\n".join(rest)
    )


CHECK = StaticCheck(NAMES_FOLLOWED, check)
