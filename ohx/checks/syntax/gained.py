"""Whether a file of JavaScript or Go tests has only gained tests, told without a copy of its old version."""

from collections.abc import Collection

from msgspec import Struct

from ohx.checks.syntax.declarations import GROUPS, TESTS, Declared, declared
from ohx.checks.syntax.outline import is_go_test
from ohx.checks.syntax.reach import file_wide, writes
from ohx.formats.syntax import go, javascript
from ohx.formats.syntax.code import Code
from ohx.formats.syntax.reader import language_of
from ohx.formats.text import Unreadable


class Summary(Struct, frozen=True):
    """Digests of each test, and of the whole file. A file that does not parse has none."""

    tests: tuple[str, ...] = ()
    text: str = ""


def summary_of(path: str, content: bytes) -> Summary:
    if (file := _read(path, content)) is None:
        return Summary()
    tests = filter(is_go_test, file.kids) if language_of(path) == "go" else filter(declared, file.walk())
    return Summary(tuple(each.digest.hex() for each in tests), file.digest.hex())


def only_gained_tests(path: str, was: Summary, content: bytes) -> bool:
    """Comments and layout may differ too. A file with no test may be data, in which they matter."""
    if not was.tests or (file := _read(path, content)) is None:
        return False
    known = set(was.tests)
    if language_of(path) != "go":
        return _without_new_tests(file, known).digest.hex() == was.text
    kept = (each for each in file.kids if not (is_go_test(each) and _is_new(each, known)))
    return file.with_kids(kept).digest.hex() == was.text


def _read(path: str, content: bytes) -> Code | None:
    try:
        return go.read(path, content) if language_of(path) == "go" else javascript.read(path, content)
    except Unreadable:
        return None


def _is_new(test: Code, known: Collection[str]) -> bool:
    """One that reaches beyond itself is more than a new test."""
    return test.digest.hex() not in known and not (any(file_wide(test)) or writes(test))


def _without_new_tests(code: Code, known: Collection[str]) -> Code:
    if code.digest.hex() in known:
        return code
    kept = (each for each in code.kids if not (code.kind == "block" and _only_adds_tests(each, known)))
    return code.with_kids(_without_new_tests(each, known) for each in kept)


def _only_adds_tests(statement: Code, known: Collection[str]) -> bool:
    found = declared(statement) if statement.kind != "return" else None
    if not found or not found.function or not _is_inert(statement, found) or not _is_new(statement, known):
        return False
    if not found.is_group:
        return found.runner.dotted in TESTS
    is_plain = found.runner.dotted in GROUPS and found.function.kind == "function"
    return is_plain and all(_only_adds_tests(each, known) for each in found.function.kids[1].kids)


def _is_inert(statement: Code, found: Declared) -> bool:
    """A call in a title, a table or an option would run when the file is loaded."""
    call = statement.kids[0] if found.awaited else statement
    given = (*call.kids[1:], *(each for modifier in found.modifiers for each in modifier.kids))
    return not any(part.kind == "call" for each in given for part in each.walk(("function",)))
