"""Take test files apart into tests, each with all that stands around it."""

import re
from collections.abc import Iterator, Mapping

from msgspec import Struct, field
from msgspec.structs import replace

from ohx.checks.syntax.declarations import HOOKS, TESTS, declared
from ohx.checks.syntax.reach import file_wide, writes
from ohx.checks.syntax.tables import with_tables
from ohx.core.paths import name
from ohx.formats.syntax.code import Code

_RUNNERS = ("vitest", "@jest/globals", "test")
_GO_TEST = re.compile(r"(Test|Fuzz|Example)(?![a-z])")
_GO_PLATFORM = re.compile(
    r"(_(aix|android|darwin|dragonfly|freebsd|illumos|ios|js|linux|netbsd|openbsd|plan9|solaris|wasip1|windows"
    r"|386|amd64|arm|arm64|loong64|mips\w*|ppc64|ppc64le|riscv64|s390x|wasm))+(?=_test\.go$)"
)


class Scope(Struct, eq=False):
    """A package, a file, a group or the body of a loop."""

    outer: "Scope | None" = None
    names: dict[str, list[tuple[Code, "Scope"]]] = field(default_factory=dict)  # where each is declared
    setup: list[Code] = field(default_factory=list)  # hooks, and whatever else runs for all its tests
    homes: dict[Code, "Scope"] = field(default_factory=dict)  # for setup that is written in another file

    def find(self, wanted: str) -> list[tuple[Code, "Scope"]]:
        return self.names.get(wanted) or (self.outer.find(wanted) if self.outer else [])

    def chain(self) -> list["Scope"]:
        return [*(self.outer.chain() if self.outer else ()), self]


class Test(Struct, frozen=True, eq=False):
    """A test, or else something of a file that tests elsewhere may use."""

    path: str
    titles: tuple[Code, ...]
    code: Code
    scope: Scope
    around: tuple[Code, ...] = ()  # modifiers, and the heads of loops and conditions
    is_helper: bool = False
    runners: frozenset[str] = frozenset()  # `test` and `describe`, which a file can replace like any name

    @property
    def name(self) -> str:
        return " > ".join(each.value if each.kind == "string" else each.text for each in self.titles)


def javascript_tests(path: str, file: Code) -> list[Test]:
    (file,) = with_tables([file])
    top = Scope()
    found = list(_Groups(file).tests(file, Test(path, (), file, top)))
    top.setup += [each for each in file_wide(file) if each not in top.setup]
    if all(each.is_helper for each in found):
        found.append(
            Test(path, (Code("string", "what it runs when it is loaded"),), Code("block"), top, (), True)
        )
    return found


class _Groups:
    def __init__(self, file: Code) -> None:
        declarations = [
            each for each in file.walk() if each.kind == "declare" and each.kids[0].kind == "name"
        ]
        values = {each.kids[0].value: each.kids[-1] for each in declarations}
        self.fixtures = frozenset(
            n for n, v in values.items() if v.callee in {f"{t}.extend" for t in (*TESTS, "base")}
        )
        functions = {key: value for key, value in values.items() if value.kind == "function"}
        self.hooking = HOOKS | {key for key, value in functions.items() if value.free & HOOKS}
        # Such a function declares tests, and no hook that would hold for its caller's.
        self.makers = {
            key
            for key, value in functions.items()
            if any(map(declared, value.walk())) and not self._hooks(value.kids[1])
        }

    def _hooks(self, code: Code) -> bool:
        calls = (each for each in code.walk(("function",)) if each.kind == "call")
        return any(each.root in self.hooking or each.kids[0].kind == "function" for each in calls)

    def _declares_tests(self, code: Code) -> bool:
        return any(declared(e, self.fixtures) or e.callee in self.makers for e in code.walk(("function",)))

    def tests(self, block: Code, place: Test) -> Iterator[Test]:
        scope = place.scope
        for code in block.kids:
            if found := declared(code, self.fixtures):
                around = (*place.around, *found.modifiers)
                inner = replace(place, titles=(*place.titles, found.title), around=around)
                inner = replace(inner, runners=place.runners | found.runner.free)
                if found.function and found.is_group and found.function.kind == "function":
                    parameters, body = found.function.kids
                    heads = (Code("parameters", "", parameters.kids, code.node),) if parameters.kids else ()
                    group = replace(inner, scope=Scope(scope), around=inner.around + heads)
                    within = list(self.tests(body, group))
                    scope.setup += [] if within or not writes(code) else [code]
                    yield from within
                elif found.function:
                    yield replace(inner, code=found.function)
            elif code.kind == "declare":
                _declare(scope, code, scope)
                scope.setup += [code] if self._hooks(code) else []
            elif exported := _exported(code):
                yield from (
                    replace(place, titles=(title,), code=value, is_helper=True) for title, value in exported
                )
            elif code.callee in self.makers:
                yield replace(place, titles=(*place.titles, code), code=code)
            elif code.kind in ("loop", "if", "block") and self._declares_tests(code):
                yield from self._nested(code, place)
            elif code != Code("string", "use strict"):
                scope.setup.append(code)

    def _nested(self, code: Code, place: Test) -> Iterator[Test]:
        blocks = [code] if code.kind == "block" else [kid for kid in code.kids if kid.kind == "block"]
        for branch, block in enumerate(blocks):
            head = Code(
                f"{code.kind} {branch}", code.value, (k for k in code.kids if k.kind != "block"), code.node
            )
            inner = Scope(place.scope)
            around = place.around if block is code else (*place.around, head)
            yield from self.tests(block, replace(place, scope=inner, around=around))
            # A hook in a loop holds for the whole group around it.
            place.scope.setup += [each for each in inner.setup if self._hooks(each)]


def _exported(code: Code) -> list[tuple[Code, Code]]:
    if code.kind == "export":
        return [(Code("string", code.value), code.kids[0])]
    if code.kind != "assign" or not re.match(r"(module\.)?exports\b", code.kids[0].dotted):
        return []
    value = code.kids[-1]
    if value.kind == "object" and len({each.kids[0] for each in value.kids if each.kind == "pair"}) == len(
        value.kids
    ):
        return [(each.kids[0], each.kids[1]) for each in value.kids]
    return [(Code("string", code.kids[0].value), value)]


def _declare(scope: Scope, code: Code, home: Scope) -> None:
    pattern, value = code.kids[0], code.kids[-1]
    if value.kind == "import":
        is_plain = all(each.kind == "pair" and each.kids[1].kind == "name" for each in pattern.kids)
        if pattern.kind == "object" and is_plain:  # `require` with a pattern is an import of names.
            for each in pattern.kids:
                _declare(scope, code.with_kids([each.kids[1], value.with_kids(each.kids[:1])], ""), home)
            return
        imported = value.kids[0].value
        is_namesake = imported == pattern.value or (imported in ("default", "*") and pattern.value in TESTS)
        if value.value in _RUNNERS and is_namesake:
            return  # It means the same as the global of that name.
    for word in pattern.bound():
        scope.names.setdefault(word, []).append((code, home))


def go_tests(files: Mapping[str, Code]) -> list[Test]:
    """For the test files of one folder. They are built into one program, even if they are two packages."""
    program = Scope()
    found: list[Test] = []
    for package in sorted({file.value for file in files.values()}):
        paths = sorted(path for path in files if files[path].value == package)
        shared = Scope(program)
        for path, file in zip(paths, with_tables([files[path] for path in paths]), strict=True):
            found += _go_file(path, file, program, shared)
    return found


def is_go_test(code: Code) -> bool:
    is_function = code.kind == "declare" and code.kids[-1].kind == "function"
    return is_function and bool(_GO_TEST.match(code.kids[0].value)) and code.kids[0].value != "TestMain"


def _go_file(path: str, file: Code, program: Scope, package: Scope) -> Iterator[Test]:
    scope = Scope(package)
    if platform := _GO_PLATFORM.search(name(path)):
        scope.setup.append(Code("directive", f"the suffix {platform[0]} of the file's name"))
    for code in file.kids:
        if code.kind == "method":
            is_test = _GO_TEST.match(code.value.partition(".")[2])
            yield Test(path, (Code("string", code.value),), code.kids[0], scope, (), not is_test)
            continue
        if code.kind != "declare":
            is_for_all = code.kind == "import" and code.kids[0].value == "_"
            (program if is_for_all or "go:debug" in code.value else scope).setup.append(code)
            continue
        title, value = code.kids[0].value, code.kids[-1]
        calls = [each for each in code.walk(("function",)) if each.kind == "call"]
        runs_at_start = any(
            each.kids[0].kind == "function" or (title == "_" and each.callee) for each in calls
        )
        if title in ("init", "TestMain") or runs_at_start:
            program.setup.append(code)
            program.homes[code] = scope
        _declare(scope if value.kind == "import" else package, code, scope)
        if is_go_test(code):
            yield Test(path, (Code("string", title),), _without_parallel(value), scope)
        elif (
            title[:1].isupper() and value.kind != "import" and not title.startswith(("Benchmark", "TestMain"))
        ):
            yield Test(path, (Code("string", title),), code, scope, (), True)


def _without_parallel(function: Code) -> Code:
    """At the start of a test it changes nothing that is checked. In a subtest, it can: rows may be shared."""
    parameters, body = function.kids
    is_first = body.kids and parameters.kids and body.kids[0].callee == f"{parameters.kids[0].value}.Parallel"
    return function.with_kids([parameters, body.with_kids(body.kids[1:])]) if is_first else function
