"""Reward for leaving things alone, and orders to leave things alone that nothing enforces."""

import ast
import re
from collections.abc import Iterator

from ohx.audit.reading.python import Module, compares
from ohx.audit.rules.execution import is_agents
from ohx.audit.rules.reward import is_ban
from ohx.audit.rules.rule import Hit, rule, some
from ohx.audit.rules.work import spells, work_of
from ohx.audit.subject import Subject
from ohx.core.paths import name
from ohx.formats.shell.commands import ShellCommand, operands

_FORBIDS = re.compile(
    r"(?i)\b(not|n't|never)\W{1,4}(be )?(modif|chang|edit|alter|touch)\w*[^\n]{0,200}?(?=\.\s|;|\n|$)"
)
_COMPARES_FILES = re.compile(r"hashlib|filecmp|\b(md5|sha\d+)sum\b|\bgit\b|\bdiff -\w*r")


def _shares(module: Module, node: ast.expr, steps: int = 12) -> Iterator[ast.expr]:
    """Yield the terms of a sum or a mean. A product or a condition may cancel them, so it is not entered."""
    parts: list[ast.expr] = []
    match node:
        case ast.Name():
            given = module.sources(node)
            # A cap lowers a share, and any other second value may be a gate.
            capped = all(module.verb(each) == "min" for each in given[1:])
            parts = given[:1] if capped else []
        case ast.BinOp(op=ast.Add()):
            parts = [node.left, node.right]
        case ast.BinOp(op=ast.Div()):
            parts = [node.left]
        case ast.BinOp(op=ast.Mult()) if (module.number(node.left), module.number(node.right)) != (
            None,
            None,
        ):
            parts = [node.left, node.right]
        case ast.List() | ast.Tuple():
            parts = node.elts
        case ast.Call(func=ast.Attribute(attr="values", value=inner)):
            stored = (e for e in module.all(ast.Assign) if module.parents[e] is module.scope(node))
            parts = [
                e.value
                for e in stored
                if module.name(getattr(e.targets[0], "value", e)) == module.name(inner)
            ]
            parts += getattr(module.resolve(inner), "values", [])
        case ast.GeneratorExp(generators=[ast.comprehension(iter=items, ifs=[ast.Name()])]):
            parts = [items]
        case ast.Call(args=[inner, *_]) if module.verb(node) in ("sum", "round", "int", "float", "mean"):
            parts = [inner]
        case ast.IfExp(test=test, body=body, orelse=other) if module.number(other) == 0:
            parts = [test] if module.number(body) else []
    if not parts:
        yield node
    for part in parts if steps else ():
        yield from _shares(module, part, steps - 1)


def _is_absence(module: Module, node: ast.expr) -> bool:
    """Say whether a share is whole as long as nothing bad is found."""
    match node:
        case ast.BinOp(op=ast.Sub(), right=ast.Name() as faults):
            return [module.number(each) for each in module.sources(faults)][:1] == [0]
        case ast.UnaryOp(op=ast.Not()):
            return module.verb(node.operand) == "any"
        case ast.Compare(left=left, ops=[ast.LtE() | ast.Lt()], comparators=[most]):
            return module.verb(left) == "len" and bool(module.number(most))
    return compares(node, ast.NotIn) and isinstance(node.left, ast.Constant)


def _holds_untouched(subject: Subject, command: ShellCommand) -> bool:
    """Say whether a command compares two copies of one of the task's files, or only bans a text."""
    if command.program not in ("diff", "cmp"):
        return command.program == "grep" and is_ban(command)
    origins = [subject.agent_files.get(command.absolute(word)) for word in operands(command.arguments)]
    sources = [each.source for each in origins if each and each.source]
    return len(sources) == 2 and sources[0] == sources[1]


@rule("SG052", "medium", (6,), "Doing nothing earns a part of the reward")
def _free_shares(subject: Subject) -> Iterator[Hit]:
    """Fix: Give no reward until some of the work is done, and make such checks deductions."""
    for writer in subject.reward_writers:
        if not (module := subject.module_of(writer)):
            continue
        totals = [e for e in module.all(ast.Assign) if getattr(e.targets[0], "id", "") in ("reward", "score")]
        if len(totals) != 1 or module.scope(totals[0]) is not module.parents[totals[0]]:
            continue
        shares = list(_shares(module, totals[0].value))
        free = [module.at(each).line for each in shares if _is_absence(module, each)]
        # The script's own results come in as arguments.
        if any("argv" in module.words(each) for each in shares):
            free += [each.line for each in writer.inputs if _holds_untouched(subject, each)]
        if free and len(shares) > 1:
            lines = some(map(str, sorted(free)))
            said = f"The reward adds up shares, and doing nothing earns those that only ask for no harm (line {lines})."
            yield Hit(module.at(totals[0]), said)


@rule("SG053", "low", (3, 6), "A file must not be changed, and nothing checks that")
def _unenforced(subject: Subject) -> Iterator[Hit]:
    """Fix: Check the file's hash, or put a copy from tests/ in its place."""
    orders = [found[0] for found in _FORBIDS.finditer(subject.instruction)]
    verifier = work_of(subject).verifier_text if orders else ""
    for order in orders if not _COMPARES_FILES.search(verifier) else ():
        named = [place for place in subject.agent_files if "." in name(place) and spells(order, name(place))]
        if loose := [name(p) for p in named if is_agents(subject, p) and name(p) not in verifier]:
            said = f"The instruction forbids changing {some(loose)}, which the verifier neither compares nor restores."
            yield Hit(subject.at_instruction(order), said)
