"""Find the literals whose rows are each checked by themselves. Only those may gain rows for free.

A list that is an expected value, or that is searched for a match, means something else with one more item.
"""

from collections.abc import Iterator, Sequence

from ohx.checks.syntax.declarations import GROUPS, TESTS, declared, leaves_early
from ohx.checks.syntax.matchers import LIBRARIES
from ohx.formats.syntax.code import Code

ALL, KEY = "*", "(key)"
Reads = frozenset[str]  # the fields of a row that its checks read, with ALL if that is unknown


def with_tables(files: Sequence[Code]) -> list[Code]:
    """The files of one scope, where each such literal has become a `table` without the titles of its rows."""
    whole = Code("block", "", (statement for file in files for statement in file.kids))
    finder = _Finder(whole)
    return [finder.rewritten(file) for file in files]


def _literal(code: Code) -> Code | None:
    if code.kind == "composite":
        # A struct has no rows. A named type may be one, and then its items have keys.
        is_struct = code.kids[0].kind != "map_type" and any(row.kind == "pair" for row in code.kids[1].kids)
        return None if is_struct else code.kids[1]
    if code.kind == "object":  # A key that is repeated, or may be, replaces a row.
        keys = {row.kids[0] for row in code.kids if row.kind == "pair" and row.kids[0].kind == "string"}
        return code if len(keys) == len(code.kids) else None
    return code if code.kind == "list" else None


def _is_entries(code: Code) -> bool:
    return code.callee in ("Object.entries", "Object.values", "Object.keys") and len(code.kids) == 2


class _Finder:
    def __init__(self, whole: Code) -> None:
        self.whole = whole
        self.functions: dict[str, list[Code]] = {}
        self.parents: dict[int, Code] = {}
        self.checking = {*LIBRARIES, *TESTS, *GROUPS}
        for code in whole.walk():
            self.parents |= {id(kid): code for kid in code.kids}
            if code.kind in ("declare", "method") and code.kids[-1].kind == "function":
                name = code.value.partition(".")[2] or code.kids[0].value
                self.functions.setdefault(name, []).append(code.kids[-1])
        self.checking |= {name for name, each in self.functions.items() if self._checks(each[0])}
        self.tables: dict[int, Reads] = {}
        for code in whole.walk():
            if (rows := _literal(code)) and (reads := self._reads(code, 4)) is not None:
                self.tables[id(rows)] = reads

    def _checks(self, code: Code) -> bool:
        return not self.checking.isdisjoint(code.free) or any(
            e.kind == "fail" or declared(e) for e in code.walk()
        )

    def _reads(self, value: Code, depth: int) -> Reads | None:
        """None unless all that happens to the value is that its rows are checked."""
        parent = self.parents.get(id(value))
        if parent is None or not depth:
            return None
        at = next(at for at, kid in enumerate(parent.kids) if kid is value)
        above = self.parents.get(id(parent), parent)
        if _is_entries(parent):
            return None if self._reads(parent, depth) is None else frozenset({ALL, KEY})
        if parent.kind == "spread_element" and above.kind == "list":
            return self._reads(above, depth)
        if parent.kind in ("subscript_expression", "index_expression") and at == 0:
            return frozenset({ALL, KEY}) if self._is_present_row(parent) else None
        if parent.kind == "loop" and at == 1:
            is_cut_short = "callback" not in parent.value and leaves_early(parent.kids[2])
            return _read_by(parent) if self._checks(parent.kids[2]) and not is_cut_short else None
        if parent.kind == "declare" and at and parent.kids[0].kind == "name":
            return self._reads_of_name(parent.kids[0].value, above, parent, depth)
        if parent.kind == "call" and at == 1 and above.kids[0] is parent and declared(above):
            return frozenset({ALL, KEY}) if parent.kids[0].value in ("each", "for") else None
        if parent.kind == "call" and at:
            return self._reads_of_parameter(parent.callee, at - 1, depth)
        if parent.kind == "member" and above.kind == "call" and above.kids[0] is parent:
            is_go = any(kid.kind == "method" for kid in self.whole.kids)
            return self._reads_of_parameter(parent.value, 0, depth) if is_go else None
        return None

    def _is_present_row(self, lookup: Code) -> bool:
        """`rows[key]`, in a loop over the keys of those rows."""
        rows, key = lookup.kids[0], next(kid for kid in lookup.kids[1:] if kid.kind != "token")
        code = lookup
        while above := self.parents.get(id(code)):
            if above.kind == "loop" and above.kids[0].bound()[:1] == [key.dotted]:
                return rows in (above.kids[1], *above.kids[1].kids[1:])
            code = above
        return False

    def _reads_of_parameter(self, name: str, at: int, depth: int) -> Reads | None:
        functions = self.functions.get(name, [])
        parameters = [each for each in functions[0].kids[0].kids if each.kind != "type"] if functions else []
        if len(functions) != 1 or at >= len(parameters) or parameters[at].kind != "name":
            return None
        return self._reads_of_name(parameters[at].value, functions[0].kids[1], None, depth)

    def _reads_of_name(self, name: str, scope: Code, declaration: Code | None, depth: int) -> Reads | None:
        uses = (use for kid in scope.kids if kid is not declaration for use in _uses(name, kid))
        found = [self._reads(use, depth - 1) for use in uses]
        return (
            None if not found or None in found else frozenset(each for reads in found for each in reads or ())
        )

    def rewritten(self, code: Code) -> Code:
        if not code.kids and id(code) not in self.tables:
            return code
        kids = [self.rewritten(kid) for kid in code.kids]
        if (reads := self.tables.get(id(code))) is not None:
            return Code("table", code.value, (_untitled(row, reads) for row in kids), code.node)
        return code if all(a is b for a, b in zip(kids, code.kids, strict=True)) else code.with_kids(kids)


def _uses(name: str, code: Code) -> Iterator[Code]:
    if code.kind == "name" and code.value == name:
        yield code
    elif name in code.free:
        for kid in code.kids:
            yield from _uses(name, kid)


def _read_by(loop: Code) -> Reads:
    pattern, _, body = loop.kids
    is_go = bool(loop.node and loop.node.type == "for_statement")
    names = pattern.bound()
    if not (len(names) == 2 if is_go else pattern.kind == "name" and not loop.value):
        return frozenset({ALL, KEY})
    found: set[str] = set()
    waiting = [body]
    while waiting:
        code = waiting.pop()
        if code.callee.rpartition(".")[0] == names[-1]:  # A method of the row may read any of its fields.
            found.add(ALL)
        if code.kind == "member" and code.kids[0].dotted == names[-1]:
            found.add(code.value.removeprefix("?"))
        elif code.kind == "name" and code.value in names:
            found.add(ALL if code.value == names[-1] else KEY)
        elif not (
            code.kind == "declare" and code.kids[0] == code.kids[-1]
        ):  # Go's `row := row` reads nothing.
            test = declared(code)
            waiting += [*test.modifiers, *filter(None, [test.function])] if test else code.kids
    return frozenset(found)


def _untitled(row: Code, reads: Reads) -> Code:
    if row.kind == "pair" and KEY not in reads and row.kids[0].kind == "string":
        row = Code(row.kids[1].kind, row.kids[1].value, row.kids[1].kids, row.node)
    if ALL in reads or row.kind not in ("list", "object") or any(kid.kind != "pair" for kid in row.kids):
        return row
    return row.with_kids(k for k in row.kids if k.kids[0].value in reads or k.kids[1].kind != "string")
