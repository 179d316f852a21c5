"""Recognise the call that declares a test, a group or a subtest."""

from msgspec import Struct

from ohx.formats.syntax.code import Code
from ohx.formats.values import word_set

GROUPS = word_set("describe suite xdescribe fdescribe")
TESTS = word_set("test it xit xtest fit")
HOOKS = word_set("beforeEach beforeAll afterEach afterAll before after aroundEach aroundAll")
_MODIFIERS = word_set(
    "skip only todo fails failing each for skipIf runIf concurrent sequential shuffle describe"
)
_HARMLESS = word_set("concurrent sequential shuffle describe timeout concurrency")
_SKIPS = word_set("skip todo skipIf runIf Skip Skipf SkipNow")


class Declared(Struct, frozen=True):
    is_group: bool
    title: Code
    modifiers: tuple[Code, ...]  # each of the kind `modifier`, with its arguments
    function: Code | None
    runner: Code  # what is called: `test`, or `t.Run`
    awaited: bool


def declared(statement: Code, fixtures: frozenset[str] = frozenset()) -> Declared | None:
    """`fixtures` are further names for `test`, as `test.extend` gives."""
    call = statement.kids[0] if statement.kind in ("await", "return") and statement.kids else statement
    if call.kind != "call" or len(call.kids) < 2:
        return None
    runner, title, *rest = call.kids
    modifiers = []
    while True:
        member, given = (runner.kids[0], runner.kids[1:]) if runner.kind == "call" else (runner, ())
        if member.kind != "member" or member.value not in _MODIFIERS:
            break
        modifiers.append(Code("modifier", member.value, given, runner.node))
        runner = member.kids[0]
    name = runner.dotted
    is_subtest = runner.kind == "member" and runner.value in ("Run", "test") and runner.kids[0].kind == "name"
    if is_subtest and not (rest and rest[-1].kind == "function"):
        return None
    if (
        is_subtest
        and runner.value == "Run"
        and rest[-1].kids[0].kids
        and "testing" not in rest[-1].kids[0].free
    ):
        return None
    if not is_subtest and name not in GROUPS | TESTS | fixtures:
        return None
    if title.kind == "function" and not rest:
        title, rest = Code("untitled"), [title]
    if name in GROUPS | TESTS and name[0] in "xf":
        modifiers.append(Code("modifier", "skip" if name[0] == "x" else "only", (), runner.node))
    function = next((each for each in rest if each.kind == "function"), None)
    function = function or next((each for each in rest if each.kind not in ("object", "number")), None)
    for each in (each for each in rest if each is not function and each.kind != "number"):
        for option in each.kids if each.kind == "object" else [each]:
            key = option.kids[0].value if option.kind == "pair" else ""
            modifiers.append(Code("modifier", key, [option], option.node))
    is_group = name in GROUPS or any(each.value == "describe" for each in modifiers)
    kept = tuple(each for each in modifiers if each.value not in _HARMLESS)
    return Declared(is_group, title, kept, function, runner, call is not statement)


def skips(code: Code) -> bool:
    return any(
        (each.kind in ("member", "modifier") and each.value in _SKIPS) or each.callee == "skip"
        for each in code.walk()
    )


def leaves_early(block: Code) -> bool:
    """Whether a turn of a loop can end the loop. Leaving after a reported failure hides nothing."""
    if block.kind in ("return", "break_statement", "goto_statement"):
        return True
    if block.kind == "call" and skips(block.kids[0]) and not declared(block):
        return True
    for kid in () if block.kind == "function" else block.kids:
        if kid.kind == "fail" and block.kind == "block":
            break
        if leaves_early(kid):
            return True
    return False
