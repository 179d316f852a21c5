"""Faults in what the source hands to a test. A test that tidies a result before it looks misses them."""

import ast
import itertools
from collections.abc import Callable, Iterable, Iterator

from ohx.checks.python.faults.choose import Fault
from ohx.formats.python import Text, parse
from ohx.suites.pytest.observations import Examination

_MOST = 16
_UNTIDY = {
    "list": ("[*{}, '']", "{} * 2", "{}[::-1]", "[None, *{}]"),
    "str": ("{} + ' '", "{}.swapcase()", "'\\n' + {}", "{} + 'X'", "{}.replace(' ', '  ')"),
    "dict": ("{} | {{'X': None}}",),
}


def faults_in_results(read: Callable[[str], bytes | None], examined: Iterable[Examination]) -> list[Fault]:
    """Every `return` gets one fault before any gets its second."""
    returns = sorted({row for examination in examined for row in examination.returned})[:_MOST]
    each = [list(_untidied(path, read(path) or b"", line, sort)) for path, line, sort in returns]
    return [fault for turn in itertools.zip_longest(*each) for fault in turn if fault][:_MOST]


def _untidied(path: str, content: bytes, line: int, sort: str) -> Iterator[Fault]:
    module = parse(content)
    if module is None:
        return
    for node in ast.walk(module):
        if isinstance(node, ast.Return) and node.value and node.lineno <= line <= (node.end_lineno or 0):
            before = ast.unparse(node.value)
            for form in _UNTIDY.get(sort, ()):
                if after := parse(form.format(f"({before})").encode(errors="replace")):
                    span = Text(content).span(node.value)
                    yield Fault(path, node.lineno, before, ast.unparse(after), *span, frozenset([line]))
