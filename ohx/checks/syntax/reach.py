"""Code that reaches beyond the test in which it stands."""

from collections.abc import Iterator

from ohx.checks.syntax.declarations import declared
from ohx.checks.syntax.matchers import LIBRARIES
from ohx.formats.syntax.code import Code
from ohx.formats.values import word_set

# These hold for the whole file wherever they stand. The runners even lift some to its top.
_FILE_WIDE = word_set("""
    vi.mock vi.hoisted vi.unmock vi.setConfig vitest.mock jest.mock jest.unstable_mockModule jest.setMock
    jest.enableAutomock jest.retryTimes expect.extend expect.addEqualityTesters expect.addSnapshotSerializer
    expect.setState chai.use chai.Assertion mock.module process.exit process.reallyExit os.Exit syscall.Exit
    flag.Set
""")
_MUTATORS = word_set("push pop shift unshift splice fill copyWithin clear delete set")
_PATCHERS = word_set("""
    Object.assign Object.defineProperty Object.defineProperties Object.setPrototypeOf Reflect.set vi.spyOn
    jest.spyOn mock.method clear delete copy
""")


def file_wide(file: Code) -> Iterator[Code]:
    """Mocks of modules, changes to the matchers, and `.only`."""
    aliases = {
        each.kids[0].value: each.kids[1].kids[0].value
        for each in file.kids
        if each.kind == "declare" and each.kids[-1].kind == "import" and each.kids[0].kind == "name"
    }
    for code in file.walk():
        first, _, rest = code.callee.partition(".")
        original = aliases.get(first, first)
        if {code.callee, rest if original == "*" else f"{original}.{rest}"} & _FILE_WIDE:
            yield code
        elif test := declared(code) if code.kind == "call" else None:
            yield from (each for each in test.modifiers if each.value == "only")
        elif _takes_a_library(code):
            yield code


def _takes_a_library(code: Code) -> bool:
    """Under another name, or by a computed property, it could be changed unseen."""
    if code.kind == "assign":
        return code.kids[0].root in LIBRARIES or code.kids[0].value in LIBRARIES
    if code.callee == "vi.stubGlobal":
        return any(each.value in LIBRARIES for each in code.kids[1:2])
    if code.kind == "subscript_expression" or code.callee in _PATCHERS:
        return any(each.dotted in LIBRARIES for each in code.kids)
    return (
        code.kind == "declare"
        and len(code.kids) > 1
        and code.kids[-1].dotted in LIBRARIES | {"expect.extend"}
    )


def writes(code: Code) -> dict[str, Code]:
    """Each name from outside that this code changes, with the code that does."""
    found: dict[str, Code] = {}
    for each in code.walk():
        targets: tuple[Code, ...] = ()
        if each.kind == "assign":
            targets = each.kids[0].kids if each.kids[0].kind in ("list", "object") else each.kids[:1]
        elif each.kind == "unary_expression" and each.kids[0].value == "delete":
            targets = each.kids[1:]
        elif each.callee in _PATCHERS:
            targets = each.kids[1:2]
        elif each.kind == "call" and each.kids[0].kind == "member" and each.kids[0].value in _MUTATORS:
            targets = each.kids[:1]
        found |= {target.root: each for target in targets if target.root in code.free}
    return found
