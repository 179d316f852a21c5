"""Compare two versions of a test, and two of its failures."""

import ast
import functools
import re
from collections.abc import Collection, Iterator

from ohx.core.results import Result
from ohx.formats.python import parse
from ohx.suites.pytest.ids import names_of

_Function = ast.FunctionDef | ast.AsyncFunctionDef
# These differ between two runs of the same code: an object's address, and a run's folders.
_OF_THE_RUN = re.compile(r"0x[0-9a-fA-F]{6,}|id='\d+'|ohx-run-\w+|pytest-\d+")
_BRACES = re.compile(r"\{([^{}]*)\}")
_UNDEFINED = re.compile(r"NameError: name '(\w+)' is not defined")
_NO_IMPORT = re.compile(r"(?m)^E +(ImportError|ModuleNotFoundError):")
_NO_FIXTURE = re.compile(r"(?m)^E +fixture '\w+' not found")


def own_part(content: bytes, test: Result) -> list[str] | None:
    """The statements of a file, without its other tests. None if the file does not define the test."""
    name, found = (names_of(test.id) or [""])[-1], _statements(content)
    if not any(function == name for function, _ in found):
        return None
    return [text for function, text in found if function == name or not function.startswith("test")]


def only_gained_tests(before: bytes, after: bytes, passing: Collection[str]) -> bool:
    """`passing` are the names of the file's test functions that pass now."""
    old, new = _statements(before), _statements(after)
    had = {function for function, _ in old}
    return bool(old) and old == tuple(each for each in new if each[0] in had or each[0] not in passing)


def is_a_slip(failure: Result, content: bytes) -> bool:
    """Whether the test itself is broken, so that its failure holds no answer of the source."""
    if undefined := _UNDEFINED.search(failure.text):
        lines = content.decode(errors="replace").splitlines()[(failure.line or 1) - 1 :]
        return any(undefined[1] in re.findall(r"\w+", line) for line in lines[:1])
    is_unreadable = failure.file.endswith(".py") and parse(content) is None
    return is_unreadable or _NO_FIXTURE.search(failure.text) is not None


def lacks_an_import(failure: Result) -> bool:
    return _NO_IMPORT.search(failure.text) is not None


def fails_alike(then: Result, now: Result, again: Result | None = None) -> bool:
    """Words that differ between `now` and `again`, two runs of one source, are no part of its answer."""
    words = _words(then), _words(now), _words(again or now)
    if len(set(map(len, words))) > 1:
        return words[0] in words[1:]
    return all(old == new or new != repeated for old, new, repeated in zip(*words, strict=True))


def with_optional_imports(content: bytes) -> bytes:
    """So that a file still loads when a name that only its other tests use is gone."""
    if (module := parse(content)) is None:
        return content
    body: list[ast.stmt] = []
    for statement in module.body:
        if not isinstance(statement, ast.Import | ast.ImportFrom) or _is_future(statement):
            body.append(statement)
            continue
        for single in _one_by_one(statement):
            body += ast.parse(f"try: {single}\nexcept ImportError: pass").body
    return ast.unparse(ast.Module(body, [])).encode(errors="replace")


def _is_future(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.ImportFrom) and statement.module == "__future__"


def _one_by_one(statement: ast.Import | ast.ImportFrom) -> Iterator[str]:
    for alias in statement.names:
        if isinstance(statement, ast.Import):
            yield ast.unparse(ast.Import([alias]))
        else:
            yield ast.unparse(ast.ImportFrom(statement.module, [alias], statement.level))


@functools.lru_cache(maxsize=64)
def _statements(content: bytes) -> tuple[tuple[str, str], ...]:
    """Each with the name of the function that it defines, if any."""
    module = parse(content)
    return tuple(_flattened(module.body, "")) if module else ()


def _flattened(body: list[ast.stmt], within: str) -> Iterator[tuple[str, str]]:
    for statement in body:
        if isinstance(statement, ast.ClassDef):
            heading = (*statement.decorator_list, *statement.bases, *statement.keywords)
            yield "", f"{within}class {statement.name} {[ast.dump(each) for each in heading]}"
            yield from _flattened(statement.body, f"{within}{statement.name}.")
        elif isinstance(statement, ast.Import | ast.ImportFrom):
            yield from (("", within + single) for single in _one_by_one(statement))
        else:
            yield statement.name if isinstance(statement, _Function) else "", within + ast.dump(statement)


def _words(failure: Result) -> list[str]:
    """The error itself. The lines that say where a value came from describe the test's objects."""
    lines = failure.text.splitlines()
    errors = [line[1:].strip() for line in lines if line.startswith("E ")] or lines[-1:]
    text = _OF_THE_RUN.sub("", "\n".join(e for e in errors if not re.match(r"\+ +(where|and) ", e)))
    # The order of a set follows the hash seed.
    return _BRACES.sub(lambda found: ", ".join(sorted(found[1].split(", "))), text).split()
