"""How pytest spells a test's id: `path/to/file.py::Class::function[case]`."""

from ohx.core.results import SUBTEST, Result, TestId

_SEPARATOR = "::"


def parse_id(node_id: str) -> TestId:
    file, separator, rest = node_id.partition(_SEPARATOR)
    if not separator:
        return TestId("", node_id)
    name, bracket, case = rest.partition("[")
    return TestId(file + separator, name, bracket + case)


def spelt(path: str, *names: str) -> str:
    return _SEPARATOR.join((path, *names))


def from_the_top(result: Result) -> str:
    """Names a test alike in every suite, whatever its label and wherever pytest's root is."""
    return spelt(result.file, split_path(result.id)[1])


def split_path(text: str) -> tuple[str, str]:
    """The path of `path::Class::function`, and the rest, which may be empty."""
    path, _, rest = text.partition(_SEPARATOR)
    return path, rest


def names_of(test: str) -> list[str]:
    """The classes around a test, and then its function. `test` is an id or a family."""
    name = split_path(test)[1].partition("[")[0].removesuffix(SUBTEST)
    return name.split(_SEPARATOR) if name else []


def dotted_name(test: str) -> str:
    """As Python names the function within its module."""
    return ".".join(names_of(test))


def last_part(test: str) -> str:
    """The test's own name with its case, which for a test that a plugin made can be any text."""
    return test.rpartition(_SEPARATOR)[2]
