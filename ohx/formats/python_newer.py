"""Parse the syntax of Python 3.12 to 3.15 into the nodes of Python 3.11.

Each newer construct is overwritten with older syntax of the same extent, so that `ast.parse` reads the rest at
its true position. The expressions inside the construct are parsed apart, and grafted into the tree.

    type X[T] = value         X = <type alias>(value, <type parameter T>())
    def f[T: b = d](): ...    the last decorator is <type parameter T>(bound=b, default=d); classes alike
    f"{a["b"]}"               the usual JoinedStr
    t"{a}"                    <template 'a'>(f"{a}")
    except A, B:              except (A, B):
    lazy import a             <lazy>; import a
    [*a for a in b]           a comprehension of a Starred
    {**a for a in b}          {<unpack mapping>(a) for a in b}
    case +1:                  case 1:, where the pattern starts after the sign

No source can spell a name in angle brackets, so no older code gives the same tree. The tree is for reading and
comparing: it cannot be run.
"""

import ast
import bisect
import itertools
import keyword
import re
import sys
from collections.abc import Iterator, Sequence
from typing import TypeVar

from ohx.formats.python_tokens import Field, Literal, Token, tokens_of

_Node = TypeVar("_Node", bound=ast.expr | ast.keyword)
_Position = tuple[int, int]  # a line and a column, as `ast` counts them
# From 3.13 on, `ast` reads every type parameter. A file should give the same nodes whether or not it is lowered.
_LOWER_GENERICS = sys.version_info < (3, 13)
_COLON = re.compile(rb"\s*:")


def parse_newer(source: bytes) -> ast.Module:
    """Take UTF-8 with plain line ends. Raise SyntaxError for what cannot be lowered faithfully."""
    return _Lowering(source).module()


class _Lowering:
    def __init__(self, source: bytes) -> None:
        self._source, self._lowered = source, bytearray(source)
        self._line_starts = [0, *(found.end() for found in re.finditer(b"\n", source))]
        # Each of these waits for the node that starts at its position.
        self._grafts: dict[_Position, ast.expr] = {}
        self._type_parameters: dict[_Position, list[ast.expr]] = {}

    def module(self) -> ast.Module:
        for clause in _split(tokens_of(self._source), b"\n", b";", b":"):
            self._lower_clause(clause)
        module = ast.parse(self._lowered.decode())
        self._graft(module)
        if self._grafts or self._type_parameters:
            raise SyntaxError("newer syntax stands where it is not allowed")
        return module

    def _lower_clause(self, tokens: Sequence[Token]) -> None:
        """Lower a simple statement, or the head of a compound one."""
        match [token.text for token in tokens]:
            case [b"def" | b"class", _, b"[", *_] | [b"async", b"def", _, b"[", *_] if _LOWER_GENERICS:
                tokens = self._lower_generic(tokens)
            case [b"type", name, b"[" | b"=", *_] if _LOWER_GENERICS and _is_name(name):
                self._overwrite(tokens[0].start, tokens[0].end, b"_:")  # An annotated assignment remains.
                tokens = self._lower_generic(tokens)
            case [b"except", *words] if b"," in words and b"as" not in words:
                classes = tokens[2:] if words[0] == b"*" else tokens[1:]
                self._replace(classes[0].start, classes[-1].end, self._expression(classes))
                return
            case [b"lazy", b"import" | b"from", *_]:
                start, end = tokens[0].start, tokens[0].end
                self._replace(start, end - 1, self._placed(ast.Name("<lazy>", ast.Load()), start, end))
                self._overwrite(end - 1, end, b";")
            case [b"case", *_] if _COLON.match(self._source, tokens[-1].end):
                self._drop_plus_signs(list(itertools.takewhile(lambda t: t.text != b"if", tokens)))
        self._lower_expressions(tokens)

    def _lower_generic(self, tokens: Sequence[Token]) -> Sequence[Token]:
        """Take the type parameters out of a definition, and return the tokens after them."""
        after_name = 3 if tokens[0].text == b"async" else 2
        brackets, *rest = tokens[after_name:]
        parameters = self._type_parameters[self._position(tokens[0].start)] = []
        if brackets.text != b"[":
            return rest
        parameters += map(self._type_parameter, _split(brackets.inner, b","))
        if not parameters:
            raise SyntaxError("the list of type parameters is empty")
        # Round brackets take their place, since the list may span lines.
        if rest and rest[0].text == b"(":
            self._overwrite(brackets.start, rest[0].start + 1, b"(")
        else:
            self._overwrite(brackets.start, brackets.end, b"(", b")")
        return rest

    def _type_parameter(self, tokens: Sequence[Token]) -> ast.expr:
        head, default = _partition(tokens, b"=")
        name, bound = _partition(head, b":")
        spelling = b"".join(token.text for token in name)
        if not _is_name(spelling.lstrip(b"*")):
            raise SyntaxError("a type parameter has no name")
        start, end = tokens[0].start, tokens[-1].end
        call = self._marker(f"type parameter {spelling.decode()}", [], start, end)
        for label, value in (("bound", bound), ("default", default)):
            if value is not None:
                call.keywords.append(self._placed(ast.keyword(label, self._expression(value)), start, end))
        return call

    def _drop_plus_signs(self, pattern: Sequence[Token]) -> None:
        before = b","
        for token, following in itertools.zip_longest(pattern, pattern[1:]):
            is_sign = token.text == b"+" and before in (b"case", b",", b"|", b":", b"=")
            if is_sign and following and following.text[:1] in b".0123456789":
                self._overwrite(token.start, token.end, b"")
            self._drop_plus_signs(token.inner)
            before = token.text

    def _lower_expressions(self, tokens: Sequence[Token]) -> None:
        for is_string, group in itertools.groupby(tokens, lambda token: token.parts is not None):
            run = list(group)
            if not is_string:
                for token in run:
                    if token.inner:
                        self._lower_brackets(token.inner)
            elif any(token.text.lower().strip(b"bru'\"") for token in run):
                self._replace(run[0].start, run[-1].end, self._interpolated(run))

    def _lower_brackets(self, tokens: Sequence[Token]) -> None:
        words = [token.text for token in tokens]
        if words[0] in (b"*", b"**") and b"for" in words:
            loop = words.index(b"async" if b"async" in words[: words.index(b"for")] else b"for")
            start, end, value = tokens[0].start, tokens[loop - 1].end, self._expression(tokens[1:loop])
            if words[0] == b"*":
                self._replace(start, end, self._placed(ast.Starred(value, ast.Load()), start, end))
            else:
                self._replace(start, end, self._marker("unpack mapping", [value], start, end))
            tokens = tokens[loop:]
        self._lower_expressions(tokens)

    def _interpolated(self, strings: Sequence[Token]) -> ast.expr:
        """Lower adjacent strings, of which at least one is an f-string or a t-string."""
        start, end = strings[0].start, strings[-1].end
        parts = [part for string in strings for part in string.parts or ()]
        joined = self._joined(parts, start, end)
        node: ast.expr = joined
        try:
            ast.unparse(joined)
        except ValueError:
            # Python 3.11 cannot write a backslash inside a field, so the expressions move out of the string.
            node = self._marker("f-string", [joined, *_take_expressions(joined)], start, end)
        if not any(b"t" in string.text.lower() for string in strings):
            return node
        # A template also gives its reader the text of each expression.
        fields = [part for part in parts if isinstance(part, Field)]
        texts = [self._source[field.start + 1 : field.expression[-1].end].decode() for field in fields]
        return self._marker(" ".join(["template", *map(repr, texts)]), [node], start, end)

    def _joined(self, parts: Sequence[Literal | Field], start: int, end: int) -> ast.JoinedStr:
        values: list[ast.expr] = []
        texts: list[str] = []
        text_start = start
        for part in parts:
            if isinstance(part, Literal):
                text = ast.literal_eval(part.spelling.decode())
                if not isinstance(text, str):
                    raise SyntaxError("bytes are joined to text")
                texts.append(text[:-1])
                continue
            if text := "".join(texts) + part.echo.decode():
                values.append(self._placed(ast.Constant(text), text_start, part.start))
            values.append(self._formatted(part))
            texts, text_start = [], part.end
        if text := "".join(texts):
            values.append(self._placed(ast.Constant(text), text_start, end))
        return self._placed(ast.JoinedStr(values), start, end)

    def _formatted(self, field: Field) -> ast.FormattedValue:
        value, conversion = (
            self._expression(field.expression),
            ord(field.conversion) if field.conversion else -1,
        )
        spec = None if field.format_spec is None else self._joined(field.format_spec, field.start, field.end)
        return self._placed(ast.FormattedValue(value, conversion, spec), field.start, field.end)

    def _expression(self, tokens: Sequence[Token]) -> ast.expr:
        """Parse these tokens by themselves, and give the nodes their positions in the file."""
        if not tokens:
            raise SyntaxError("an expression is missing")
        self._lower_expressions(tokens)
        text = self._lowered[tokens[0].start : tokens[-1].end].decode()
        # A subscript allows line breaks, and unlike round brackets it does not become part of a tuple.
        wrapped = f"_[(\n{text})]" if tokens[0].text == b"yield" else f"_[\n{text}]"
        subscript = ast.parse(wrapped, mode="eval").body
        if not isinstance(subscript, ast.Subscript):
            raise SyntaxError("an expression is malformed")
        line, column = self._position(tokens[0].start)
        for node in ast.walk(subscript.slice):
            if isinstance(node, ast.expr | ast.arg | ast.keyword):
                if node.lineno == 2:
                    node.col_offset += column
                if node.end_lineno == 2:
                    node.end_col_offset = (node.end_col_offset or 0) + column
        ast.increment_lineno(subscript.slice, line - 2)
        self._graft(subscript)
        is_lone_star = tokens[0].text == b"*" and all(token.text != b"," for token in tokens)
        if is_lone_star and isinstance(subscript.slice, ast.Tuple):  # The subscript made a tuple of it.
            return subscript.slice.elts[0]
        return subscript.slice

    def _replace(self, start: int, end: int, node: ast.expr) -> None:
        """Leave an empty tuple, which can span any lines, until `node` is grafted in its place."""
        self._overwrite(start, end, b"(", b")")
        self._grafts[self._position(start)] = node

    def _overwrite(self, start: int, end: int, opening: bytes, closing: bytes = b"") -> None:
        between = self._lowered[start + len(opening) : end - len(closing)]
        self._lowered[start:end] = opening + re.sub(rb"[^\n]", b" ", between) + closing

    def _graft(self, tree: ast.AST) -> None:
        for node in reversed(list(ast.walk(tree))):  # Children come first, since an alias is built anew.
            for name, value in ast.iter_fields(node):
                if isinstance(value, list):
                    value[:] = map(self._grafted, value)
                else:
                    setattr(node, name, self._grafted(value))

    def _grafted(self, node: object) -> object:
        match node:
            case ast.Tuple(elts=[], ctx=ast.Load()):
                return self._grafts.pop((node.lineno, node.col_offset), node)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                node.decorator_list += self._type_parameters.pop((node.lineno, node.col_offset), [])
            case ast.AnnAssign() if (node.lineno, node.col_offset) in self._type_parameters:
                return _alias(node, self._type_parameters.pop((node.lineno, node.col_offset)))
        return node

    def _marker(self, name: str, arguments: list[ast.expr], start: int, end: int) -> ast.Call:
        function = self._placed(ast.Name(f"<{name}>", ast.Load()), start, end)
        return self._placed(ast.Call(function, arguments, []), start, end)

    def _placed(self, node: _Node, start: int, end: int) -> _Node:
        node.lineno, node.col_offset = self._position(start)
        node.end_lineno, node.end_col_offset = self._position(end)
        return node

    def _position(self, offset: int) -> _Position:
        line = bisect.bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1]


def _alias(lowered: ast.AnnAssign, parameters: list[ast.expr]) -> ast.Assign:
    """Rebuild a `type` statement from `_: X = value` or `_: X() = value`."""
    name = lowered.annotation.func if isinstance(lowered.annotation, ast.Call) else lowered.annotation
    if not isinstance(name, ast.Name) or lowered.value is None:
        raise SyntaxError("a type alias is malformed")
    name.ctx = ast.Store()
    function = ast.copy_location(ast.Name("<type alias>", ast.Load()), lowered.value)
    value = ast.copy_location(ast.Call(function, [lowered.value, *parameters], []), lowered.value)
    return ast.copy_location(ast.Assign([name], value, lineno=lowered.lineno), lowered)


def _take_expressions(joined: ast.JoinedStr) -> Iterator[ast.expr]:
    for field in joined.values:
        if isinstance(field, ast.FormattedValue):
            yield field.value
            field.value = ast.copy_location(ast.Name("<field>", ast.Load()), field)
            if isinstance(field.format_spec, ast.JoinedStr):
                yield from _take_expressions(field.format_spec)


def _split(tokens: Sequence[Token], *separators: bytes) -> list[list[Token]]:
    groups = itertools.groupby(tokens, lambda token: token.text in separators)
    return [list(group) for is_separator, group in groups if not is_separator]


def _partition(tokens: Sequence[Token], separator: bytes) -> tuple[Sequence[Token], Sequence[Token] | None]:
    for index, token in enumerate(tokens):
        if token.text == separator:
            return tokens[:index], tokens[index + 1 :]
    return tokens, None


def _is_name(word: bytes) -> bool:
    return word.decode().isidentifier() and not keyword.iskeyword(word.decode())
