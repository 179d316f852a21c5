"""Verdicts that need only a part of the answer, or no reference at all."""

import ast
import re
from collections.abc import Iterator
from itertools import islice

from ohx.audit.reading.python import Module, compares
from ohx.audit.rules.matching import is_distance
from ohx.audit.rules.rule import Hit, rule, some
from ohx.audit.rules.substance import is_shallow
from ohx.audit.rules.work import Work, work_of
from ohx.audit.subject import Subject

_ROWS = ast.SetComp | ast.GeneratorExp | ast.ListComp


def _is_share(module: Module, node: ast.expr) -> bool:
    """Say whether a value is a count divided by how many there are."""
    node = module.resolve(node)
    node = node.body if isinstance(node, ast.IfExp) else node
    divides = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div)
    return divides and module.verb(module.resolve(getattr(node, "right", node))) == "len"


def _is_stated(instruction: str, mark: float) -> bool:
    return bool(
        re.search(rf"(?<![\d.])({mark * 100:g} ?(%|percent)|{re.escape(f'{mark:g}')}0*(?!\d))", instruction)
    )


def _overlap(work: Work, module: Module, count: ast.expr) -> ast.expr | None:
    """Find the agent's side of `len(expected & given)`, if nothing else looks at it."""
    node = module.resolve(count)
    common = (
        module.resolve(node.args[0])
        if isinstance(node, ast.Call) and module.verb(node) == "len" and node.args
        else None
    )
    if isinstance(common, ast.BinOp) and isinstance(common.op, ast.BitAnd):
        sides = [common.left, common.right]
    elif isinstance(common, ast.Call) and module.verb(common) == "intersection":
        sides = [getattr(common.func, "value", common), *common.args]
    else:
        return None
    given = [side for side in sides if work.made_in(module, side, "read")]
    if len(given) != 1:
        return None
    files = work.made_in(module, given[0], "read")
    others = (
        c
        for m, c in work.checks
        if compares(c.claim, ast.Eq, ast.Lt, ast.LtE) and work.made_in(m, c.node, "read") & files
    )
    return None if any(others) else given[0]


@rule("SG042", "medium", (5, 6), "A part of the answer is enough")
def _partial(subject: Subject) -> Iterator[Hit]:
    """Fix: Count wrong entries against the answer, and state any pass mark in the instruction."""
    work = work_of(subject)
    marks: list[Hit] = []
    for module, check in work.checks:
        if not compares(claim := check.claim, ast.Gt, ast.GtE):
            continue
        mark = module.number(claim.comparators[0])
        if mark and _overlap(work, module, claim.left):
            said = "Only the right entries are counted. Wrong ones cost nothing, so a list of guesses passes."
            yield Hit(module.at(check.node), said)
        elif (
            mark
            and 0.5 <= mark < 1
            and _is_share(module, claim.left)
            and not _is_stated(subject.instruction, mark)
        ):
            said = f"A share of {mark:.0%} passes, which the instruction does not say, so the rest of the answer may be wrong."
            marks.append(Hit(module.at(check.node), said, "low"))
    yield from marks[:1]
    yield from islice(_as_sets(work), 1)


def _as_sets(work: Work) -> Iterator[Hit]:
    counts = (
        (module, check)
        for module, check in work.checks
        if compares(check.claim, ast.Eq, ast.LtE) and module.verb(module.resolve(check.claim.left)) == "len"
    )
    counted = {path for module, check in counts for path in work.made_in(module, check.node, "read")}
    for module, check in work.checks:
        if compares(check.claim, ast.Eq):
            given = module.resolve(check.claim.left)
            # A record's keys cannot repeat, so only a set that is filled row by row loses anything.
            rows = (
                given.args[0]
                if isinstance(given, ast.Call) and module.verb(given) == "set" and given.args
                else given
            )
            is_set = rows is not given or isinstance(given, ast.SetComp)
            files = work.made_in(module, given, "read") if is_set and isinstance(rows, _ROWS) else set()
            if files and not files & counted:
                said = f"What comes from {min(files)} is compared as a set and not counted, so repeated rows pass."
                yield Hit(module.at(check.node), said, "low")


def _knows_a_value(module: Module, claim: ast.expr | None) -> bool:
    """A length, a bound or the alphabet that a text is made of, is no known answer."""
    if is_shallow(module, claim) or isinstance(claim, ast.Name):
        return False
    if compares(claim, ast.Lt, ast.LtE, ast.Gt, ast.GtE):
        return len(claim.ops) > 1 or is_distance(module, claim.left)
    if isinstance(claim, ast.Compare):
        return module.verb(module.resolve(claim.left)) != "len"
    return claim is None or module.verb(claim) not in ("all", "any", "match", "fullmatch", "issubset")


@rule("SG043", "medium", (3, 6), "The agent's outputs are compared only with each other")
def _circular(subject: Subject) -> Iterator[Hit]:
    """Fix: Compare one of them with an answer that the verifier has, or works out."""
    work = work_of(subject)
    pairs: list[tuple[Module, ast.AST, set[str]]] = []
    anchored: set[str] = set()
    for module, check in work.checks:
        claim = check.claim
        if compares(claim, ast.Eq):
            sides = [claim.left, claim.comparators[0]]
            one, other = (work.made_in(module, side, "read") for side in sides)
            files = {each.name for side in sides for each in work.sources(module, side) if each.use == "read"}
            if one and other and one != other and files == one | other:
                pairs.append((module, check.node, files))
                continue
        if _knows_a_value(module, claim):
            anchored |= work.made_in(module, check.node, "read")
    for module, node, files in pairs:
        if not files & anchored:
            anchored |= files
            said = f"This compares the agent's own files, {some(sorted(files))}."
            yield Hit(module.at(node), f"{said} No check holds them against a known answer.")
