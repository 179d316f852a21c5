"""What planted faults cannot show. Such an edit needs approval, whatever the runs say."""

import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from ohx.checks.syntax.declarations import declared, skips
from ohx.checks.syntax.faults.uses import Uses
from ohx.checks.syntax.outline import Test
from ohx.checks.syntax.reach import file_wide, writes
from ohx.formats.syntax.code import Code

# With these a test can do less on another day or machine than it does here.
_SURROUNDINGS = re.compile(
    r"(process|globalThis|global|runtime|flag|rand|Date|performance|os|crypto|syscall|debug)(\.\w+)*"
    r"|Math\.random|time\.(Now|Since|Until)|testing\.(Short|Verbose|CoverMode)|eval|Function|.*\.stack"
    r"|expect\.getState|_*ohx\w*"
)
_REPLACES = re.compile(r".*\.(mock|doMock|spyOn|method|getter|stubGlobal|stubEnv|replaceProperty|Setenv)")


def obstacle(old: Sequence[Test], new: Sequence[Test], uses: tuple[Uses, Uses]) -> str | None:
    """Why no run could clear these edits."""
    was, now = uses[0].code(old), uses[1].code(new)
    known = _hazards(was)
    if gained := [code for key, code in _hazards(now).items() if key not in known]:
        return f"the edited tests newly have `{gained[0].text[:80]}`, whose effect a run cannot show"
    # An expected value that now comes from the source follows the source when that goes wrong.
    codes = [each for code, _ in now for each in code.walk()]
    spelt = {each.value for each in codes} | {each.value for test in new for each in test.titles}
    patterns = " ".join(each.text for each in codes if each.kind.startswith(("regex", "template")))
    for value in _values(code for code, _ in was):
        if value.value not in spelt and (value.kind == "number" or value.value not in patterns):
            return f"the edited tests no longer hold the value {value.text[:80]}"
    return None


def borrowed(test: Test, originals: Sequence[Test], old: Sequence[Test], uses: tuple[Uses, Uses]) -> set[str]:
    """What it takes from the source beyond its originals, and so might take an expected value from."""
    hooks = uses[1].of_source([replace(test, code=Code("block"), around=())])
    return uses[1].of_source([test]) - uses[0].of_source(originals) - (hooks & uses[0].of_source(old))


def _hazards(codes: Iterable[tuple[Code, Test]]) -> dict[object, Code]:
    found: dict[object, Code] = {}
    for code, test in codes:
        found |= {each: each for each in file_wide(Code("block", "", [code]))}
        for word, writer in writes(code).items():
            if all(each.kids[-1].kind == "import" for each, _ in test.scope.find(word)):
                found[word, writer.kids[0]] = writer
        for each in code.walk():
            if each.kind in ("name", "member") and _SURROUNDINGS.fullmatch(each.dotted):
                found[each.dotted] = each
            elif each.kind == "import" and _SURROUNDINGS.fullmatch(each.value):
                found[each.value] = each
            elif each.kind in ("directive", "meta_property") or _REPLACES.fullmatch(each.callee):
                found[each] = each
            elif _may_not_run(each):
                found[each, test.titles] = each
    return found


def _may_not_run(code: Code) -> bool:
    if code.kind == "modifier":
        return code.value not in ("each", "for")
    return code.kind == "call" and skips(code.kids[0])


def _values(codes: Iterable[Code]) -> Iterator[Code]:
    waiting = list(codes)
    for code in waiting:
        if (test := declared(code)) and test.function:
            waiting += [test.function, *test.modifiers]
        elif code.kind in ("number", "string"):
            yield from [code] if code.text.strip("\"'`") not in ("", "0", "1") and code.node else []
        elif code.kind == "pair":
            waiting += code.kids[1:]
        elif code.kind != "import":
            waiting += code.kids
