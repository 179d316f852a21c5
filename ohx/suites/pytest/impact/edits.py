"""Which functions of a file have another body. Any other difference may matter to whoever imports the file."""

import ast
from collections.abc import Iterator

from ohx.suites.pytest.source import Function

_SPELLING = ("type_comment", "kind")  # These fields change nothing at run time.


def edited_functions(before: bytes, after: bytes, old: ast.Module, new: ast.Module) -> set[str] | None:
    """Dotted names, in which a nested function stands apart from the one around it. None if more has changed."""
    comparison = _Comparison(before, after)
    return comparison.edited if comparison.same(old.body, new.body, "") else None


class _Comparison:
    def __init__(self, before: bytes, after: bytes) -> None:
        self._before, self._after = before.splitlines(), after.splitlines()
        # The first two lines may name the encoding, and so change what the same bytes mean.
        self._is_read_alike = self._before[:2] == self._after[:2]
        self.edited: set[str] = set()

    def same(self, old: object, new: object, prefix: str) -> bool:
        """Apart from the bodies of the functions within, which are noted in `edited`."""
        if type(old) is not type(new):
            return False
        if isinstance(old, list) and isinstance(new, list):
            return len(old) == len(new) and all(
                self.same(*pair, prefix) for pair in zip(old, new, strict=True)
            )
        if not isinstance(old, ast.AST):
            return repr(old) == repr(new)
        if isinstance(old, Function | ast.ClassDef) and isinstance(new, Function | ast.ClassDef):
            return self._same_definition(old, new, prefix)
        return self._same_fields(old, new, prefix, _SPELLING)

    def _same_fields(self, old: ast.AST, new: object, prefix: str, but: tuple[str, ...]) -> bool:
        fields = (field for field in old._fields if field not in but)
        return all(
            self.same(getattr(old, field, None), getattr(new, field, None), prefix) for field in fields
        )

    def _same_definition(
        self, old: Function | ast.ClassDef, new: Function | ast.ClassDef, prefix: str
    ) -> bool:
        if self._is_read_alike and _text(old, self._before) == _text(new, self._after):
            return True
        if not self._same_fields(old, new, prefix, ("body", *_SPELLING)):
            return False
        name = prefix + old.name
        if isinstance(old, ast.ClassDef):
            return self.same(old.body, new.body, f"{name}.")
        # Both of these show in a function that nobody calls.
        if ast.get_docstring(old, False) != ast.get_docstring(new, False) or _yields(old) != _yields(new):
            return False
        if not self.same(old.body, new.body, f"{name}."):
            self.edited.add(name)
        return True


def _text(node: Function | ast.ClassDef, lines: list[bytes]) -> list[bytes]:
    first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
    return lines[first - 1 : node.end_lineno]


def _yields(function: Function | ast.ClassDef) -> bool:
    return any(
        isinstance(node, ast.Yield | ast.YieldFrom) for each in function.body for node in _in_scope(each)
    )


def _in_scope(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    is_a_scope = isinstance(node, Function | ast.Lambda)
    for field, value in ast.iter_fields(node):
        for child in () if is_a_scope and field == "body" else value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST):
                yield from _in_scope(child)
