"""Find a locked check that no planted fault made fail. Nothing says that the edited tests keep it."""

import re
from collections.abc import Collection, Iterator, Mapping

from ohx.checks.syntax.faults.uses import Uses
from ohx.checks.syntax.matchers import inputs_of_check
from ohx.checks.syntax.outline import Test
from ohx.formats.syntax.code import Code

_JS_CHECK = re.compile(r"(\w+\.)?(expect|assert|should|check|verify)")
_NO_CHECK = re.compile(r"expect\.(assertions|hasAssertions|any|\w+Containing)")
# Any use of a missing result fails such a check, so a coarse fault is all that it can notice.
_OF_PRESENCE = re.compile(
    r"(toBeDefined|toBeTruthy|not\.to\w+)\(\)$|doesNot(Throw|Reject)\(|^assert(\.ok)?\(\w+\)$"
)
_OF_SET_UP = re.compile(r"if (.*; )?err != nil \{|\w+\.NoError\(")


def untried(
    pairs: Mapping[Test, Test | None], uses: tuple[Uses, Uses], fine: Collection[int], coarse: Collection[int]
) -> Code | None:
    """`pairs` has each locked test with its edited version. `fine` and `coarse` are the lines at which faults failed them."""
    for code, test in uses[0].code(pairs, imported=False):
        for check, statement in _checks(code, code, test, uses[0]):
            lines = range(check.node.start_point[0] + 1, check.node.end_point[0] + 2) if check.node else ()
            enough = {*fine, *coarse} if _OF_PRESENCE.search(check.text) else fine
            if any(line in enough for line in lines) or _OF_SET_UP.match(statement.text):
                continue
            if not ((new := pairs[test]) and code is test.code and _stands(statement, test, new, uses)):
                return statement
    return None


def _stands(check: Code, old: Test, new: Test, uses: tuple[Uses, Uses]) -> bool:
    """Whether the test is as it was from its last step before the check, and the check's names hold the same."""
    if old.code.kind != "function" or new.code.kind != "function" or old.around != new.around:
        return False
    was, now = old.code.kids[1].kids, new.code.kids[1].kids
    ends = [at for at, each in enumerate(was) if check in (each, *each.kids[: each.kind == "await"])]
    if not ends or any(e.kind == "return" for each in now for e in each.walk(("function",))):
        return False
    start = max((at for at in range(ends[-1]) if inputs_of_check(was[at]) is None), default=0)
    steps = was[start : ends[-1] + 1]
    is_there = any(now[at : at + len(steps)] == steps for at in range(len(now)))
    return is_there and _mentions(check, old, uses[0]) == _mentions(check, new, uses[1])


def _mentions(check: Code, test: Test, uses: Uses) -> set[Code]:
    """What gives the check's names their values, and what else is done with them."""
    found, names = set[Code](), check.free - {"expect", "assert", "require", "t"}
    for each in (part for code, _ in uses.code([test]) for part in code.walk()):
        if each.kind in ("declare", "assign") and len(each.kids) > 1 and each.kids[0].root in names:
            found.add(Code("gives", "", [each.kids[0], each.kids[-1]]))
        elif each.kind in ("call", "new_expression", "pair") and names & {kid.root for kid in each.kids}:
            found.add(each)
    return found


def _checks(code: Code, statement: Code, test: Test, uses: Uses) -> Iterator[tuple[Code, Code]]:
    """Each with the statement that shows what it is about."""
    if code.kind == "fail":
        yield code, statement
    elif code.kind == "call" and _is_check(code, test, uses):
        yield code, code
    else:
        for kid in code.kids:
            yield from _checks(kid, code if code.kind == "if" else statement, test, uses)


def _is_check(call: Code, test: Test, uses: Uses) -> bool:
    """A helper in the same file or Go package is none, since its own checks count."""
    declarations = [each.kids[-1] for each, _ in test.scope.find(call.root)]
    if any(each.kind != "import" for each in declarations):
        return False
    if test.path.endswith(".go"):
        is_given_t = any(each.kind == "name" and each.value in ("t", "tb") for each in call.kids[1:2])
        is_of_suite = re.match(r"\w+\.(Require\(\)|Assert\(\)|Equal\(.*,)", call.text) and not declarations
        return is_given_t or bool(is_of_suite)
    if helpers := [helper for each in declarations for helper in uses.helpers(each)]:
        parts = (each for code, _ in uses.code(helpers) for each in code.walk())
        return any(each.kind == "throw_statement" or _JS_CHECK.match(each.callee) for each in parts)
    is_ours = any(each.value.startswith("/") for each in declarations)
    return bool(_JS_CHECK.match(call.text)) and not _NO_CHECK.match(call.text) and not is_ours
