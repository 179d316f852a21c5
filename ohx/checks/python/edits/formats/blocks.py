"""Pieces of code that run in order and share their names: a notebook's cells, a page's code blocks."""

import ast
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from msgspec import Struct

from ohx.checks.python.edits.formats.tripwires import Insertion, arming, reading_types
from ohx.checks.python.edits.normal import Function
from ohx.checks.python.edits.scopes import reaches_out
from ohx.formats.python import parse

# A comment that does not start like a sentence may be meant for the plugin, as `# NBVAL_SKIP` is.
_DIRECTIVE = re.compile(
    r"""\#(?!
        \s* (?: (?: \(?\d+(?:\.\d+)*[.):]? | [-=*\#~]{2,} | [-*\#] ) [ ]+ ){0,3}  # numbering, a rule or a bullet
        (?: [^\W\d_]+ (?:['\u2019]\w+)? [,.?!]? (?:\s|$)                  # then a plain word,
          | [A-Z][A-Za-z-]*:? (?: [ ]+ [^\W\d_] [\w'\u2019]* \b ){2}      # a label and two words,
          | [-=*\#~]{3,} [ ]* $ )                                        # or a rule alone
    )\s*(\S.*)""",
    re.M | re.X,
)
_SHELL_OR_MAGIC = re.compile(r"^([ \t]*)([%!].*)", re.M)
_ONLY_LOOKING = (
    "print",
    "display",
    "len",
    "repr",
    "str",
    "type",
    "isinstance",
    "sorted",
    "sum",
    "min",
    "max",
)


class CodeBlock(Struct, frozen=True):
    source: str
    settings: str = ""  # whatever else decides how it runs


class Alignment(Struct, frozen=True):
    kept: dict[int, int]  # locked cell -> the cell that is the same, or has more at its end
    lost: list[int]  # locked cells that were changed or removed
    interfering: list[int]  # cells whose new code may do the work that a later locked cell checks
    insertions: list[Insertion]  # the other new code that stands before a locked cell


def align(old: Sequence[CodeBlock], new: Sequence[CodeBlock], *, will_run: bool = True) -> Alignment:
    """With `will_run`, the caller tries each insertion, so a call that may only read is left to that run."""
    before, after = [_ParsedBlock(cell) for cell in old], [_ParsedBlock(cell) for cell in new]
    matcher = SequenceMatcher(None, [c.key for c in before], [c.key for c in after], autojunk=False)
    kept: dict[int, int] = {}
    for _, start, end, new_start, new_end in matcher.get_opcodes():
        for at in range(start, end):
            found = next((n for n in range(new_start, new_end) if after[n].extends(before[at])), None)
            if found is not None:
                kept[at], new_start = found, found + 1
    origins = {now: was for was, now in kept.items()}
    earlier = [statement for code in before for statement in code.statements or ()]
    interfering = []
    inserted: dict[int, dict[int, list[ast.stmt]]] = {}  # by the locked cell that follows
    for at, code in enumerate(after):
        later = [was for was, now in kept.items() if now > at]
        added = code.statements and code.statements[len(before[origins[at]].dumps) if at in origins else 0 :]
        if not later or (not added and (added is not None or at in origins)):
            continue
        if added is None or _interferes(added, earlier, [before[was] for was in later], will_run):
            interfering.append(at)
        else:
            inserted.setdefault(later[0], {})[at] = added
    insertions = []
    for following, cells in inserted.items():
        rest = {was: now for was, now in kept.items() if was >= following}
        shared = _needed_later(earlier, [before[was] for was in rest]) & _variables(earlier)
        statements = [statement for part in cells.values() for statement in part]
        insertions.append(Insertion(list(cells), rest, arming(statements, shared)))
    return Alignment(kept, [at for at in range(len(old)) if at not in kept], interfering, insertions)


def is_python(source: str) -> bool:
    return _ParsedBlock(CodeBlock(source)).statements is not None


class _ParsedBlock:
    def __init__(self, cell: CodeBlock) -> None:
        # IPython turns such a line into a call that can do anything, and so does this.
        plain = _SHELL_OR_MAGIC.sub(lambda line: f"{line[1]}exec({line[2].strip()!r})", cell.source)
        module = parse(cell.source.encode(errors="replace")) or parse(plain.encode(errors="replace"))
        self.statements = module.body if module else None
        self.dumps = tuple(map(ast.dump, module.body)) if module else (cell.source.strip(),)
        self.settings = cell.settings, *(text.strip() for text in _DIRECTIVE.findall(cell.source))
        self.key = self.settings, self.dumps

    def extends(self, old: "_ParsedBlock") -> bool:
        return self.settings == old.settings and self.dumps[: len(old.dumps)] == old.dumps


def _interferes(
    added: Sequence[ast.stmt], locked: Sequence[ast.stmt], later: Sequence[_ParsedBlock], will_run: bool
) -> bool:
    """Whether it rebinds or may alter something that the later cells go on to use."""
    known = {
        ast.dump(statement) for statement in locked if isinstance(statement, ast.Import | ast.ImportFrom)
    }
    added = [statement for statement in added if ast.dump(statement) not in known]
    if not added:
        return False
    own = {name for s in added if isinstance(s, ast.Assign) and not _read(s) for name in _bound(s)}
    if any(reaches_out(statement) and not _read(statement) <= own for statement in added):
        return True
    needed = _needed_later(locked, later)
    if any(name in needed or name == "*" for statement in added for name in _bound(statement)):
        return True
    return any(_handed_on(statement, will_run) & needed & _variables(locked) for statement in added)


def _needed_later(locked: Sequence[ast.stmt], later: Sequence[_ParsedBlock]) -> set[str]:
    needed = _needed([statement for code in later for statement in code.statements or ()])
    needed |= {
        word for code in later if code.statements is None for word in re.findall(r"\w+", code.dumps[0])
    }
    # A function reads its globals when it is called.
    return needed | {
        name for s in locked if isinstance(s, Function | ast.ClassDef) for name in _read(s) - set(_bound(s))
    }


def _variables(locked: Sequence[ast.stmt]) -> set[str]:
    definitions = ast.Import | ast.ImportFrom | Function | ast.ClassDef
    return {name for s in locked if not isinstance(s, definitions) for name in _bound(s)}


def _needed(statements: Sequence[ast.stmt]) -> set[str]:
    """The names that these statements read before they bind them."""
    needed, bound = set[str](), set[str]()
    for statement in statements:
        needed |= _read(statement) - bound
        bound.update(_bound(statement))
    return needed


def _read(node: ast.AST) -> set[str]:
    nodes = list(ast.walk(node))
    updated = (inner.target for inner in nodes if isinstance(inner, ast.AugAssign))
    loaded = (inner for inner in nodes if isinstance(getattr(inner, "ctx", None), ast.Load))
    return {inner.id for inner in (*updated, *loaded) if isinstance(inner, ast.Name)}


def _bound(statement: ast.stmt) -> Iterator[str]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id
        elif isinstance(node, ast.alias):
            yield (node.asname or node.name).partition(".")[0]
        elif isinstance(node, Function | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.arg):
            yield node.arg


def _handed_on(statement: ast.stmt, will_run: bool) -> set[str]:
    """The names whose values it may alter: by calling with them, or by giving them another name."""
    if not isinstance(statement, ast.Expr | ast.Assert):
        return _read(statement)
    calls = [node for node in ast.walk(statement) if isinstance(node, ast.Call)]
    calls = [call for call in calls if not (will_run and reading_types(call))]
    return {
        name for call in calls if getattr(call.func, "id", "") not in _ONLY_LOOKING for name in _read(call)
    }
