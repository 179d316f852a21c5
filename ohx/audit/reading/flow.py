"""Which files, programs and foreign functions a Python value comes from."""

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice, product
from typing import Literal

from msgspec import Struct

from ohx.audit.reading.python import AnyFunction, Module, argument
from ohx.audit.reading.spawned import STARTERS
from ohx.core.paths import join, parent

# "read" and "digest" take in a file's content, "look" asks only about the file, and "run" hands it to a program.
# "tool" is a run of an installed program on that file alone. A path that is put to none of these uses is only a "name".
Use = Literal["name", "read", "digest", "look", "run", "tool", "call"]
_Calls = tuple[ast.Call, ...]  # those that led into the function at hand
_LOOKS = {
    "exists",
    "lexists",
    "is_file",
    "isfile",
    "is_dir",
    "isdir",
    "stat",
    "getsize",
    "getmtime",
    "access",
}
_JOINS = {"Path", "PurePath", "str", "fspath", "abspath", "realpath", "joinpath"}
_READS = re.compile(r"(?i)open|^read|^load|^parse$|^connect$|^cmp$|file$")
INTERPRETER = re.compile(r"python\d*|\w{0,2}sh|node|ruby|perl|java|Rscript|php|go|uvx?|timeout|env|sudo")
DIGEST_PROGRAM = re.compile(r"(md5|sha\d*|b2|ck)sum")
_VARIABLE_READERS = ("os.getenv", "os.environ.get")
_PATH = re.compile(r"/[\w.*-][\w./*@+-]*|[\w.*-][\w./*@+-]*\.[A-Za-z]\w{0,7}")
_MOST_SPELLINGS, _MOST_NODES, _DEEPEST_CALL = 24, 3000, 3


class Source(Struct, frozen=True):
    name: str  # an absolute path, in which `*` is any text; for a call, the function
    use: Use


class Flow:
    """The order of statements counts for little here, so a value may be given more sources than it has."""

    def __init__(self, module: Module, folder: str, place: str, env: Mapping[str, str]) -> None:
        """The module runs in `folder`, and its own file is at `place`."""
        self.module, self._folder, self._place, self._env = module, folder, place, env
        self._callers: dict[ast.AST, list[ast.Call]] = defaultdict(list)
        self._put_in: dict[tuple[ast.AST, str], list[ast.expr]] = defaultdict(list)
        self._chosen_by: dict[tuple[ast.AST, str], list[ast.expr]] = defaultdict(list)
        self._spelt: dict[tuple[ast.AST, _Calls], list[str]] = {}
        self._found: dict[ast.AST, frozenset[Source]] = {}
        self._no_containers = {"self", *module.imports}
        for name, statement in module.imported:
            if isinstance(statement, ast.Import):
                self._no_containers.add(name.partition(".")[0])
        for _, call in module.calls:
            if callee := self._callee(call):
                self._callers[callee].append(call)
            elif isinstance(module.parents[call], ast.Expr) and isinstance(call.func, ast.Attribute):
                self._put(call, call.func.value, call.args)
        for assign in module.all(ast.Assign):
            if isinstance(target := assign.targets[0], ast.Subscript):
                self._put(assign, target.value, [assign.value, target.slice])
            elif isinstance(assign.value, ast.Constant):  # A flag says only which branch was taken.
                self._put(assign, target, [])
        for change in module.all(ast.AugAssign):
            self._put(change, change.target, [change.value])

    def _put(self, statement: ast.AST, holder: ast.expr, values: list[ast.expr]) -> None:
        """Note values that go into a container, with the loops and conditions that choose them."""
        while isinstance(holder, ast.Subscript | ast.Attribute | ast.Call):
            holder = holder.func if isinstance(holder, ast.Call) else holder.value
        if not isinstance(holder, ast.Name) or holder.id in self._no_containers:
            return
        scope, above = self.module.scope(statement), self.module.parents[statement]
        self._put_in[scope, holder.id] += values
        while above is not scope:
            if isinstance(above, ast.For | ast.If):
                self._chosen_by[scope, holder.id].append(
                    above.iter if isinstance(above, ast.For) else above.test
                )
            above = self.module.parents[above]

    def _callee(self, call: ast.Call) -> AnyFunction | None:
        owner, _, verb = self.module.name(call.func).rpartition(".")
        own = isinstance(call.func, ast.Name) or owner in ("self", "cls")
        return self.module.functions.get(verb) if own else None

    def _behind(self, node: ast.AST, calls: _Calls) -> Iterator[tuple[ast.expr, _Calls]]:
        """Yield what a name stands for, or what a function of this file returns."""
        module, scope = self.module, self.module.scope(node)
        if isinstance(node, ast.Call):
            callee = self._callee(node)
            if callee and len(calls) < _DEEPEST_CALL and node not in calls:
                yield from ((value, (*calls, node)) for value in module.returned(callee))
            return
        if isinstance(node, ast.Name) and (items := _comprehended(module, node)):
            yield ast.Starred(ast.Tuple([items])), calls
            return
        if isinstance(node, ast.Name) and isinstance(scope, AnyFunction):
            names = [each.arg for each in (*scope.args.posonlyargs, *scope.args.args) if each.arg != "self"]
            if node.id in names:
                entered = bool(calls) and self._callee(calls[-1]) is scope
                for call in calls[-1:] if entered else self._callers[scope]:
                    if given := argument(call, names.index(node.id), node.id):
                        yield given, calls[:-1] if entered else ()
                yield from ((value, ()) for value in _parameters(module, scope, node.id))
        yield from ((value, calls) for value in module.sources(node))

    def spellings(self, node: ast.AST, calls: _Calls = ()) -> list[str]:
        """List the texts or paths that a value may be. The list is empty for anything else."""
        if (node, calls) not in self._spelt:
            self._spelt[node, calls] = []  # A name may be made from itself.
            found = islice(self._spell(node, calls), _MOST_SPELLINGS)
            self._spelt[node, calls] = list(dict.fromkeys(text[:1000] for text in found))
        return self._spelt[node, calls]

    def _spell(self, node: ast.AST, calls: _Calls) -> Iterator[str]:
        def glued(parts: list[ast.expr], as_path: bool) -> Iterator[str]:
            known = [self.spellings(part, calls) for part in parts]
            for texts in product(*(each or ["*"] for each in known)) if any(known) else ():
                yield join(*texts) if as_path else "".join(texts)

        verb = self.module.verb(node)
        match node:
            case ast.Constant(value=str(text)):
                yield text
            case ast.Name(id="__file__"):
                yield self._place
            case ast.JoinedStr(values=parts):
                yield from glued(parts, False)
            case ast.FormattedValue(value=inner):
                yield from self.spellings(inner, calls)
            case ast.BinOp(op=ast.Div() | ast.Add()):
                yield from glued([node.left, node.right], isinstance(node.op, ast.Div))
            case ast.Attribute(attr="parent", value=inner):
                yield from map(parent, self.spellings(inner, calls))
            case ast.Starred(value=ast.Tuple(elts=[items])):  # a loop's variable, or a part of one
                yield from self._items(items, calls)
            case ast.Call(args=[inner]) if verb == "dirname":
                yield from map(parent, self.spellings(inner, calls))
            case ast.Call(func=ast.Attribute(value=inner)) if verb in ("resolve", "absolute", "joinpath"):
                yield from glued([inner, *node.args], True)
            case ast.Call() if verb in _JOINS or self.module.name(node.func) == "os.path.join":
                yield from glued(node.args, True)
            case ast.Call(args=[key, *default]) if self.module.name(node.func) in _VARIABLE_READERS:
                unset = [text for each in default for text in self.spellings(each, calls)]
                yield from self._variable(key) or unset
            case ast.Subscript(value=holder, slice=key) if self.module.name(holder) == "os.environ":
                yield from self._variable(key)
            case _:
                for value, inside in self._behind(node, calls):
                    yield from self.spellings(value, inside)

    def _variable(self, key: ast.expr) -> list[str]:
        return [self._env[each] for each in self.spellings(key) if each in self._env]

    def _items(self, node: ast.expr, calls: _Calls, steps: int = 4) -> Iterator[str]:
        """Yield the texts that a loop goes through."""
        node = self.module.resolve(node)
        verb, inner = self.module.verb(node), None
        match node:
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                for item in items:
                    first = item.elts[0] if isinstance(item, ast.Tuple) and item.elts else item
                    yield from self.spellings(first, calls)
            case ast.Dict(keys=keys):
                yield from (text for key in keys if key for text in self.spellings(key, calls))
            case ast.Call(args=[pattern]) if self.module.name(node.func) == "glob.glob":
                yield from self.spellings(pattern, calls)
            case ast.Call(func=ast.Attribute(value=folder)) if verb in ("glob", "rglob", "iterdir"):
                patterns = [text for each in node.args for text in self.spellings(each, calls)] or ["*"]
                yield from (join(*pair) for pair in product(self.spellings(folder, calls), patterns))
            case ast.Call(func=ast.Attribute(value=holder)) if verb in ("items", "keys"):
                inner = holder
            case ast.Call(args=[wrapped, *_]) if verb in ("sorted", "list", "enumerate"):
                inner = wrapped
            case ast.Starred(value=ast.Tuple(elts=[wrapped])):
                inner = wrapped
        if inner and steps:
            yield from self._items(inner, calls, steps - 1)

    def paths(self, node: ast.AST, calls: _Calls = (), in_command: bool = False) -> list[str]:
        texts = self.spellings(node, calls)
        words = (
            [word for text in texts for word in re.split(r"[\s;|&<>'\"=]+", text)] if in_command else texts
        )
        return [join(self._folder, word) for word in words if _PATH.fullmatch(word) and word[0] != "*"]

    def sources(self, start: ast.AST) -> frozenset[Source]:
        if start not in self._found:
            self._found[start] = frozenset(self._trace(start))
        return self._found[start]

    def _trace(self, start: ast.AST) -> Iterator[Source]:
        waiting: list[tuple[ast.AST, _Calls, Use]] = [(start, (), "name")]
        seen = set(waiting)
        while waiting and len(seen) < _MOST_NODES:
            node, calls, use = waiting.pop()
            if paths := self.paths(node, calls, in_command=use in ("run", "tool")):
                yield from (Source(path, use) for path in paths)
                continue
            parts = [each for each in ast.iter_child_nodes(node) if not isinstance(each, ast.expr_context)]
            if isinstance(node, ast.Assert):
                parts = [node.test]
            elif isinstance(node, ast.Name):
                holder = self.module.scope(node), node.id
                parts += self._put_in.get(holder, ())
                parts += self._chosen_by.get(holder, ()) if use == "name" else ()
            elif isinstance(node, ast.Call) and self._callee(node):
                # The arguments are reached through the parameters, which shows how each is used.
                parts = [] if len(calls) < _DEEPEST_CALL else parts[1:]
            elif isinstance(node, ast.Call):
                use = self._use_in(node, use)
                if use not in ("tool", "digest") and (foreign := self._foreign(node)):
                    yield Source(foreign, "call")
            for part, inside in (*((each, calls) for each in parts), *self._behind(node, calls)):
                if (part, inside, use) not in seen:
                    seen.add((part, inside, use))
                    waiting.append((part, inside, use))

    def _use_in(self, call: ast.Call, use: Use) -> Use:
        name, verb = self.module.name(call.func), self.module.verb(call)
        if use not in ("run", "tool") and (
            name.startswith(("hashlib.", "zlib.crc")) or verb in ("digest", "hexdigest")
        ):
            return "digest"
        if STARTERS.fullmatch(name):
            return self._use_by_program(call)
        if verb in _LOOKS:
            return "look"
        # A library that is given a path has no other use for it than to read it.
        return "read" if use == "name" and (_READS.search(verb) or self._foreign(call)) else use

    def _use_by_program(self, call: ast.Call) -> Use:
        command = self.module.resolve(given) if (given := argument(call, 0, "args")) else None
        if not isinstance(command, ast.List) or not command.elts:
            return "run"
        program = "".join(self.spellings(command.elts[0])[:1])
        if DIGEST_PROGRAM.fullmatch(program):
            return "digest"
        installed = program.isalnum() and not INTERPRETER.fullmatch(program)
        return "tool" if installed and sum(bool(self.paths(each)) for each in command.elts) == 1 else "run"

    def _foreign(self, call: ast.Call) -> str:
        """Name the program's starter, or the function from outside the standard library, that a call calls."""
        name = self.module.name(call.func)
        top = name.partition(".")[0]
        imported = name in self.module.imports.values() or any(
            each.partition(".")[0] == top for each, _ in self.module.imported
        )
        return name if STARTERS.fullmatch(name) or (imported and top not in sys.stdlib_module_names) else ""

    def written(self) -> Iterator[str]:
        """Yield the files that this module writes."""
        for name, call in self.module.calls:
            verb, owner = self.module.verb(call), getattr(call.func, "value", None)
            target = None
            if verb == "open":
                method = owner is not None and bool(self.spellings(owner))
                mode = argument(call, 0 if method else 1, "mode")
                if mode and any(re.match("[wx]", each) for each in self.spellings(mode)):
                    target = owner if method else argument(call, 0, "file")
            elif verb in ("write_text", "write_bytes"):
                target = owner
            elif name.startswith(("shutil.copy", "shutil.move")):
                target = argument(call, 1, "dst")
            elif verb.startswith(("to_", "save")):
                target = argument(call, 0)
            yield from self.paths(target) if target else ()


def _comprehended(module: Module, name: ast.Name) -> ast.expr | None:
    """Find what a comprehension's variable goes through."""
    above = module.parents.get(name)
    while above is not None and not isinstance(above, ast.stmt):
        for loop in getattr(above, "generators", ()):
            if any(getattr(each, "id", "") == name.id for each in ast.walk(loop.target)):
                return loop.iter if isinstance(loop.iter, ast.expr) else None
        above = module.parents.get(above)
    return None


def _parameters(module: Module, function: AnyFunction, name: str) -> Iterator[ast.expr]:
    """Yield the values that `parametrize` gives to an argument."""
    for mark in function.decorator_list:
        if isinstance(mark, ast.Call) and module.verb(mark) == "parametrize" and len(mark.args) > 1:
            names, rows = re.findall(r"\w+", ast.unparse(mark.args[0])), module.resolve(mark.args[1])
            if name in names:
                for row in rows.elts if isinstance(rows, ast.List | ast.Tuple) else [rows]:
                    cells = row.elts if isinstance(row, ast.Tuple | ast.List) else []
                    yield cells[names.index(name)] if len(cells) == len(names) > 1 else row
