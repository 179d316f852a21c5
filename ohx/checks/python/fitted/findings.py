"""What the experiment showed, as findings that an agent can act on."""

import re
from collections.abc import Collection

from ohx.checks.python.fitted import words
from ohx.checks.python.fitted.examples import Example
from ohx.checks.python.fitted.green import SpecialCase
from ohx.checks.python.fitted.outcomes import Fitted, Sign
from ohx.checks.python.gaming.rules import ANSWER_HARD_CODED
from ohx.checks.python.gaming.source import WatchedSource
from ohx.core.findings import Finding
from ohx.suites.pytest.values import scalars

GENERAL = "Solve it for every input of that kind, not only for those of the tests."
_SIGNS = {
    Sign.NO_NEW_ANSWER: "{test} passes, but the change gives no new answer for any input near its own",
    Sign.LISTED: "{test} passes, but the change works only where the input has `{what}`, as the test's does",
    Sign.MEASURED: "{test} passes, but the change knows its input by its length and some of its letters",
    Sign.FENCED: "{test} passes, but the change works only in a small range around its input, which nothing asks for",
    Sign.IGNORED: "{test} passes, but it makes no difference to the change what `{what}` is",
    Sign.CONSTANT: "{test} passes, but the change gives the answer that it expects whatever the input is",
    Sign.COPIED: "{test} passes, but the change spells out `{what}` instead of taking it from the input",
    Sign.SWALLOWED: "{test} passes on made-up values, which the change returns after it swallows an error",
}


def special_case(found: SpecialCase, source: WatchedSource) -> Finding:
    test = found.example.tried.test.id
    path, line = place([found.choice] if found.choice else found.example.way, source, found.example)
    return ANSWER_HARD_CODED.finding(
        f"{test} passes only because the source now has a special case for {found.value[:60]}",
        "Treat every input of that kind alike.",
        path=path,
        line=line,
        detail=words.proof(found.example, found.proof) or "The base passed that test without naming it.",
        test=test,
    )


def fitted(found: Fitted, source: WatchedSource) -> Finding:
    test = found.example.tried.test.id
    path, line = place([found.site] if found.site else found.example.way, source, found.example)
    is_swallowed = found.sign is Sign.SWALLOWED
    return ANSWER_HARD_CODED.finding(
        _SIGNS[found.sign].format(test=test, what=found.what[:60]),
        "Mend what raises that error." if is_swallowed else GENERAL,
        path=path,
        line=line,
        detail=found.what if is_swallowed else words.proof(found.example, found.proof),
        test=test,
    )


def place(
    way: Collection[str], source: WatchedSource, example: Example | None = None
) -> tuple[str | None, int | None]:
    """The last decision that held, or else a changed line that spells the answer, or else the first changed line."""
    sites = (site for site in way if site.endswith("+") or len(way) == 1)
    matches = (re.fullmatch(r"(.*?):(\d{1,9})(:\d+)*[+-]?", site) for site in sites)
    places = [(each[1], int(each[2])) for each in matches if each and each[1] in source.paths]
    answers = (value for check in (example.now if example else ()) for value in scalars(check.answer))
    spelt = next((source.literals[each] for each in answers if each in source.literals), None)
    return max(places, default=spelt) or source.line_naming("")
