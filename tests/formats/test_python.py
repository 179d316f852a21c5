"""Python that is newer than the one that runs ohx."""

import ast
import json
import random
import subprocess
import sys

import pytest
from uv import find_uv_bin

from ohx.formats.python import MAX_SOURCE_BYTES, Text, parse
from tests.support import real_ast

lowered_here = pytest.mark.skipif(
    sys.version_info >= (3, 12), reason="this Python has newer nodes of its own"
)

PYTHON_3_13 = [
    "type Money = int",
    "if a: type É[T: (int, é) = str, *Ts = *b, **P = [int],] = list[T]; c = 'é', d",
    "type X[\n  T,  # why ]\n] = f'{T}'",
    "type X = lambda a, b=1: a",
    "@cache\nasync def f[T: run(1)](x: T = 'é') -> T: return x",
    "def f[\n    T,\n] \\\n  (x): return x",
    "class A[T]: x = 1\nclass B[T = int](A[T], metaclass=M):\n    def m[U](self): ...",
    'x = f"é{a["k"]!r:>{width}.{b["é"]}}" + y',
    'x = f"{"\\n".join(a)} {b:{"\\\\"}} {"\\x00"}"',
    'x = f"{\n    a  # a comment }"\n    + b\n}" "c" \\\n  f"{d, e}"; z = 1',
    'f"{f"{f"{a = }"}"} {b = !s:3} {c=:} {d!=e} {f:=5} {(g:=5)} {h!r }"',
    'f"{{{a["b"]}}} \\N{BULLET}}} \\{c} \\\\{d}" Rf"\\N{e}\\"" u"{"',
    'f"""a "{b["""c"""]}"\n{(lambda x: x)(1)} {*d,}"""',
    'def g():\n    return f"{yield a["b"]}"',
    "type X = int\r\ny = f'{a['b']}'\rz = 1\n\x0c\nw = 2",
    "\ufefftype X = int",
    # Older code that only looks like the newer.
    "type X = int\ntype(a).b = 1\ntype[a] = 2\ntype = lazy = case = 3\ntype in [a]\ncase[+1] = f(*a, **b)",
    "type X = int\ndef f():\n    (a.\nb)\n    c = 1if'f\"{'else t  # f'{",
]
PYTHON_3_15 = [
    "x = t'a{b['c']!r:{d}}' Rt'\\{e = }', t'', t'{'\\\\'}'",
    "try: a\nexcept B,C: d\nexcept e(f'{g}'), H,: i\nexcept (J, K) as l: m",
    "try: a\nexcept* B, C: d",
    "lazy import a.b as c\nif d: lazy from . import (e,\n f)",
    "[*a for a in b], {*f(a) for a in b}, f(*a for a in b), {**a\n for a in f'{b}' if a}",
    "async def f(): return (*a if b else c async for a in d for e in a)",
    "match a:\n    case +1: pass\n    case 0 | +1 | [2 + 3j, +.5] | A(b=+4) if f(+1): pass",
]


def find_python(version):
    argv = [find_uv_bin(), "python", "find", "--no-project", version]
    return subprocess.run(argv, capture_output=True, text=True).stdout.strip()


# CI has 3.13. The newest syntax is held against the real parser only on a machine that has one.
REAL = [("3.13", PYTHON_3_13), *([("3.15", PYTHON_3_15)] if find_python("3.15") else [])]


def real_outlines(version, sources):
    if not (python := find_python(version)):
        pytest.skip(f"needs Python {version}")
    argv = [python, "-I", real_ast.__file__]
    return json.loads(subprocess.check_output(argv, input=json.dumps(sources), text=True))


def our_outline(source):
    module = parse(source.encode())
    assert module is not None, source
    assert ast.unparse(module)
    return real_ast.outline(module)


@lowered_here
@pytest.mark.parametrize(("version", "sources"), REAL)
def test_nodes_and_positions_are_those_of_the_real_parser(version, sources):
    for source, real in zip(sources, real_outlines(version, sources), strict=True):
        assert our_outline(source) == real, source


def test_the_newest_samples_parse_where_no_such_python_is_installed():
    assert all(map(our_outline, PYTHON_3_15))


def random_string(chance, depth):
    quote, parts = chance.choice(["'", '"', "'''", '"""']), []
    for _ in range(chance.randrange(4)):
        if chance.random() < 0.5:
            parts.append(
                chance.choice(["é", "{{", "}}", "\\n", "\\\\", "\\" + quote[0], "#", " ", "\\\n", ":"])
            )
        else:
            gap = chance.choice([" ", "\n", " # }'\"\n"])
            ending = chance.choice(["", "!r", ":>3", ":{w}", "!a:é{w}.{p}"])
            parts.append(f"{{{gap}{random_expression(chance, depth - 1)}{ending}}}")
    return chance.choice(["f", "F", "rf", "fR"]) + quote + "".join(parts) + quote


def random_expression(chance, depth):
    if depth == 0:
        return chance.choice(["a", "é", "1.5", "'}'", '"\\\\"', "b'\\0'", "'''\n'''"])
    left, right = random_string(chance, depth), random_expression(chance, depth - 1)
    return chance.choice(
        ["{0}", "{0} 'x'", "g({0}, k={1})", "{0}[{1}:]", "{0} != {1}", "{{{0}: {1}}}"]
    ).format(left, right)


@lowered_here
def test_random_programs_agree_with_the_real_parser():
    chance = random.Random(701)
    forms = ["type X[T: {0}] = {1}", "def f[T = {0}](x={1}): pass", "class A[T: {0}]: y = {1}; z = 1"]
    sources = [
        chance.choice(forms).format(random_expression(chance, 2), random_expression(chance, 3))
        for _ in range(200)
    ]
    for source, real in zip(sources, real_outlines("3.13", sources), strict=True):
        assert our_outline(source) == real, source


@pytest.mark.parametrize(
    "form",
    [
        "type X = CALL",
        "type X[T: CALL] = T",
        "def f[T = CALL](): pass",
        "class A[*T = *CALL]: pass",
        "f'é{'\\\\' + CALL}'",
        "f'{a['b']:{CALL}}'",
        "t'é {\n  CALL}'",
        "try: pass\nexcept A, CALL: pass",
        "lazy import a; CALL",
        "[*CALL for a in b]",
        "{**CALL for a in b}",
        "match a:\n    case +1 if CALL: pass",
    ],
)
def test_whatever_can_run_is_in_the_tree_and_can_be_edited(form):
    source = form.replace("CALL", "cheat('é')").encode()
    module, text = parse(source), Text(source)
    (call,) = [n for n in ast.walk(module) if isinstance(n, ast.Call) and ast.unparse(n.func) == "cheat"]
    assert text.edited([(*text.span(call), "CALL")]) == form.encode()
    assert "cheat" in ast.unparse(module)


def test_sources_that_differ_in_meaning_give_different_trees():
    sources = [
        *("X = int", "type X = int", "type X[T] = int", "type X = str", "_: X = int"),
        *(
            f"def f{p}(): pass"
            for p in ("", "[T]", "[U]", "[*T]", "[**T]", "[T: a]", "[T = a]", "[T, U]", "[U, T]")
        ),
        *("f'{a+b}'", "t'{a+b}'", "t'{a + b}'", "t'{a+b!r}'", "t'{a+b=}'", "t'{a+b:}'", "t''", "f''"),
        *("f'{'\\\\'}{a}'", "f'{a}{'\\\\'}'", "f'{'\\\\':{a}}'"),
        *("import a", "lazy import a", "lazy; import a"),
        *("{a for a in b}", "{*a for a in b}", "{**a for a in b}"),
    ]
    assert len({ast.dump(parse(source.encode())) for source in sources}) == len(sources)


def test_older_code_gives_the_same_tree_beside_newer():
    older = b"def f(a):\n    return f'x{a!r:>{a}}{{' 'y' f'{a = }'\n"
    assert ast.dump(parse(older + b"t''").body[0]) == ast.dump(parse(older).body[0])


def test_a_declared_encoding_is_read_as_python_reads_it():
    source = "# coding: latin-1\ntype X = 'é', cheat".encode("latin-1")
    (name,) = [node for node in ast.walk(parse(source)) if getattr(node, "id", "") == "cheat"]
    assert Text(source).edited([(*Text(source).span(name), "a")]) == source.replace(b"cheat", b"a")
    assert "cheat" in ast.dump(parse(b"# coding: unicode_escape\nt''  # \\ncheat()"))


@lowered_here
@pytest.mark.parametrize(
    "source",
    [
        *(b"print 'a'", b"type X", b"type X[T]", b"type X[] = a", b"def f[1](): pass", b"def f[T:](): pass"),
        *(
            b"f'{a'",
            b"f'{}'",
            b"f'{a!z}'",
            b"f'a}'",
            b"f'{a)}'",
            b"a t''",
            b"b'' f'{a}'",
            b"t'' = 1",
            b"t'\n'",
        ),
        *(b"f'{a['b']:{{c}}}'", b"f'{a # b\n=}'", b"[* for a in b]", b"t''\0"),
        b"# \xff\n# coding: unicode_escape\nt''  # \\ncheat()",
        b"# coding: unicode_escape\nt''  # \\r'''\ncheat()  # '''",
        b"# coding: hex\nt''",
        pytest.param(b"t''\n" + b"#" * MAX_SOURCE_BYTES, id="huge"),
        pytest.param(b"t'{" * 5000 + b"}'" * 5000, id="nested strings"),
        pytest.param(b"type X = " + b"(" * 5000 + b")" * 5000, id="nested brackets"),
        pytest.param(b"t'{1" + b" + 1" * 20_000 + b"}'", id="deep expression"),
    ],
)
def test_what_cannot_be_lowered_is_not_parsed(source):
    assert parse(source) is None
