"""Fields of the agent's output that the verifier does not hold against the truth."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

from msgspec import Struct

from ohx.audit.model import FileLine
from ohx.audit.reading.checks import Assertion
from ohx.audit.reading.kinds import kind_of
from ohx.audit.reading.python import Module, compares
from ohx.audit.reading.records import key_reads, parsed_numbers, required_keys, used_whole
from ohx.audit.rules.rule import Hit, rule, some
from ohx.audit.rules.substance import is_shallow
from ohx.audit.rules.work import spells, work_of
from ohx.audit.subject import Subject

# What a check asks of a value: its form, that it reaches a mark or says yes, or the value itself.
_Demand = Literal["form", "mark", "value"]
_ORDER = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_MANY_CHECKS = 4  # With fewer, the findings on single fields say it all.
_SIGNS = ([0], [0, 1], [0, 100], [-1, 1])


class _Use(Struct, frozen=True):
    demand: _Demand
    module: Module
    node: ast.AST


def _demand(module: Module, claim: ast.expr | None) -> _Demand:
    if is_shallow(module, claim):
        return "form"
    if not isinstance(claim, ast.Compare):
        return "value"
    sides = [claim.left, *claim.comparators]
    if compares(claim, ast.Is, ast.Eq):
        return "mark" if ast.unparse(sides[1]).strip("'").lower() == "true" else "value"
    numbers = [module.number(each) for each in sides]
    bounds = sorted(each for each in numbers if each is not None)
    unknown = [side for side, number in zip(sides, numbers, strict=True) if number is None]
    if not compares(claim, *_ORDER) or len(unknown) != 1:
        return "value"
    if not _is_plain(module, unknown[0]):
        return "value"
    if bounds in _SIGNS:
        return "form"
    # A narrow range is a tolerance around a known value.
    return "mark" if len(bounds) == 1 or bounds[1] > 2 * abs(bounds[0]) else "value"


def _is_plain(module: Module, node: ast.expr) -> bool:
    """Say whether a value is a field as it was read, and not something worked out from it."""
    node = module.resolve(node)
    if isinstance(node, ast.Call) and module.verb(node) in ("float", "int") and node.args:
        return not isinstance(module.resolve(node.args[0]), ast.BinOp)
    return isinstance(node, ast.Subscript) or module.verb(node) == "get"


def _statement(module: Module, node: ast.AST) -> ast.AST:
    while not isinstance(node, ast.stmt):
        node = module.parents[node]
    return node


def _is_only_said(module: Module, node: ast.AST) -> bool:
    while above := module.parents.get(node):
        if (isinstance(above, ast.Assert) and node is above.msg) or module.verb(above) == "print":
            return True
        node = above
    return False


def _goes_on(module: Module, node: ast.AST) -> bool:
    """Say whether a value may go anywhere but into assertions, where it is not followed."""
    statement = _statement(module, node)
    if not isinstance(statement, ast.Assign):
        return not isinstance(statement, ast.Assert)
    target = getattr(statement.targets[0], "id", None)
    uses = (e for e in module.within(module.scope(node)) if isinstance(e, ast.Name) and e.id == target)
    read = (each for each in uses if isinstance(each.ctx, ast.Load) and not _is_only_said(module, each))
    return not target or any(not isinstance(_statement(module, each), ast.Assert) for each in read)


@lru_cache(maxsize=1)
def _uses(subject: Subject) -> dict[str, list[_Use]]:
    """List what is asked of each key's value. In doubt, the value itself is."""
    reached: dict[ast.AST, list[_Use]] = defaultdict(list)
    for module, check in work_of(subject).checks:
        if module not in subject.graders:
            use = _Use(_demand(module, check.claim), module, check.node)
            for node in module.reach(check.claim or check.node):
                reached[node].append(use)
    found: dict[str, list[_Use]] = defaultdict(list)
    for module in subject.modules:
        flow, unknown = subject.flow(module), _Use("value", module, module.tree)
        for key, node in (*key_reads(flow), *parsed_numbers(module)):
            if not _is_only_said(module, node):
                found[key] += [unknown] if _goes_on(module, node) else reached[node]
        literal = (key for each in module.all(ast.Dict) for key in each.keys if key)
        for key in {
            *(e.attr for e in module.all(ast.Attribute)),
            *(t for k in literal for t in flow.spellings(k)),
        }:
            found[key].append(unknown)
    # Another test may read `score` again, as `reported_score`.
    for name in {name for module in subject.modules for name, _ in parsed_numbers(module)}:
        for key in [key for key in found if key != name and f"_{key}_" in f"_{name}_"]:
            found[key] += [use for use in found[name] if use.demand == "value"]
    return found


def _is_asked(subject: Subject, key: str) -> bool:
    return key[:1].isalpha() and spells(subject.instruction, key)


def _place(subject: Subject, key: str, use: _Use) -> tuple[FileLine, str] | None:
    """Find a check and its file, if the instruction asks for this key and the check reads nothing else."""
    work = work_of(subject)
    files = work.made_in(use.module, use.node, "read")
    others = {each.name for each in work.sources(use.module, use.node) if each.use != "name"} - files
    # An ordinary word in the instruction may be the name of any variable.
    labelled = re.search(rf"{re.escape(key)}[`\"'*]* ?[:=]|`{re.escape(key)}`", subject.instruction)
    sure = len(files) == 1 and not others and labelled and _is_asked(subject, key)
    return (use.module.at(use.node), min(files)) if sure else None


def _grouped(found: dict[str, tuple[FileLine, str]]) -> Iterator[tuple[FileLine, str, str]]:
    """Yield one place for each file, with the file and its keys."""
    for file in dict.fromkeys(file for _, file in found.values()):
        keys = [key for key in found if found[key][1] == file]
        yield found[keys[0]][0], file, some(keys, 8)


@rule("SG038", "medium", (6,), "A field is required, and its value is not checked")
def _unchecked_fields(subject: Subject) -> Iterator[Hit]:
    """Fix: Compare the value with the expected one."""
    work, found = work_of(subject), dict[str, tuple[FileLine, str]]()
    for module in subject.modules:
        whole = used_whole(module)
        for node, keys, record in required_keys(subject.flow(module)):
            name = getattr(getattr(record, "value", record), "id", "")
            files = work.made_in(module, record, "read") if name not in whole else set()
            for key in keys if files else ():
                if _is_asked(subject, key) and all(use.demand == "form" for use in _uses(subject)[key]):
                    found.setdefault(key, (module.at(node), min(files)))
    for key, uses in list(_uses(subject).items()):
        signs = [use for use in uses if compares(getattr(use.node, "test", None), *_ORDER)]
        if signs and all(use.demand == "form" for use in uses) and (place := _place(subject, key, signs[0])):
            found.setdefault(key, place)
    for where, file, named in _grouped(found):
        said = f"In {file}, only the presence, type or sign of {named} is checked, so made-up values pass."
        yield Hit(where, said)
    yield from _unchecked_files(subject)


def _is_reported(subject: Subject, module: Module, node: ast.expr) -> bool:
    """Say whether a value is only a field of the agent's, a count of its entries, or a sum of those."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return _is_reported(subject, module, node.left) and _is_reported(subject, module, node.right)
    if not _is_plain(module, node) and module.verb(module.resolve(node)) != "len":
        return False
    work = work_of(subject)
    files = work.made_in(module, node, "read")
    return len(files) == 1 and files == {
        each.name for each in work.sources(module, node) if each.use != "name"
    }


def _asks_form(subject: Subject, module: Module, claim: ast.expr | None) -> bool:
    """Say whether a claim can be met with only what the instruction tells."""
    if isinstance(claim, ast.Constant) or _demand(module, claim) == "form":
        return True
    if isinstance(claim, ast.Call) and module.verb(claim) == "startswith" and claim.args:
        label = module.text(claim.args[0]).strip()
        return label.endswith((":", "=")) and label in subject.instruction
    if not isinstance(claim, ast.Compare):
        return claim is not None and module.verb(claim) in ("match", "fullmatch", "isdigit")
    left, right = module.resolve(claim.left), module.resolve(claim.comparators[0])
    sides = [claim.left, *claim.comparators]
    if compares(claim, ast.Eq, *_ORDER) and all(_is_reported(subject, module, each) for each in sides):
        return True  # A file that agrees with itself may still be invented.
    if _demand(module, claim) == "mark":
        return True
    if module.verb(left) == "len" and (size := module.number(right)) is not None:
        return not compares(claim, ast.Eq) or spells(subject.instruction, f"{size:g}")
    if isinstance(claim.ops[0], ast.NotIn):
        return ast.unparse(right) == "set()"  # It asks only that nothing repeats.
    if compares(claim, ast.In) and re.fullmatch(r"\W+", module.text(left)):
        return True
    if compares(claim, ast.In) and isinstance(right, ast.List | ast.Set | ast.Tuple):
        choices = [module.text(each) for each in right.elts]
        return len(choices) > 1 and all(spells(subject.instruction, each) for each in choices)
    if compares(claim, ast.In) and kind_of(module, claim.comparators[0]) != "text":
        keys = subject.flow(module).spellings(claim.left)
        return bool(keys) and all(re.search(rf"{re.escape(k)}[`\"'*]* ?:", subject.instruction) for k in keys)
    return compares(claim, ast.Eq) and any(claim is each for each, *_ in required_keys(subject.flow(module)))


def _unchecked_files(subject: Subject) -> Iterator[Hit]:
    work = work_of(subject)
    checks: dict[str, list[tuple[Module, Assertion]]] = defaultdict(list)
    for module, check in work.checks if not work.starts else ():
        for file in work.made_in(module, check.node, "read", "digest"):
            checks[file].append((module, check))
    for file, found in checks.items():
        alone = all(work.made_in(m, check.node, "read") <= {file} for m, check in found)
        if len(found) >= _MANY_CHECKS and alone and all(_asks_form(subject, m, c.claim) for m, c in found):
            said = f"All {len(found)} checks of {file} ask only for form, bounds or consistency, so invented content passes."
            yield Hit(found[-1][0].at(found[-1][1].node), said)


def _is_enclosed(uses: list[_Use]) -> bool:
    """Two assertions may give the two ends of a narrow range."""
    claims = [(use.module, getattr(use.node, "test", None)) for use in uses]
    bounds = (
        module.number(side)
        for module, c in claims
        if compares(c, *_ORDER)
        for side in (c.left, *c.comparators)
    )
    numbers = sorted({each for each in bounds if each is not None})
    return len(numbers) > 1 and numbers[-1] <= 2 * numbers[-2] and numbers[-1] not in (1, 100)


@rule("SG047", "medium", (3, 6), "The verifier takes the agent's word for its result")
def _self_reported(subject: Subject) -> Iterator[Hit]:
    """Fix: Measure the result in the verifier."""
    found: dict[str, tuple[FileLine, str]] = {}
    for key, uses in list(_uses(subject).items()):
        marks = [use for use in uses if use.demand == "mark"]
        if not marks or any(use.demand == "value" for use in uses) or _is_enclosed(marks):
            continue
        if place := _place(subject, key, marks[0]):
            found[key] = place
    for where, file, named in _grouped(found):
        said = f"What the agent reports in {file} as {named} need only be true, or within a bound. Nothing measures it."
        yield Hit(where, said)
    if _asks_only_success(subject):
        command, path = work_of(subject).runs[0]
        yield Hit(command, f"A run of {path} need only exit with 0. Nothing checks what it prints or writes.")


def _asks_only_success(subject: Subject) -> bool:
    work = work_of(subject)
    starts = [work.start_of(command) for command, _ in work.runs]
    if not starts or not all(starts) or len(starts) < len(work.starts) or work.connects or work.loads:
        return False
    if any(module.name(call.func) != "subprocess.run" for module, call in work.starts.values()):
        return False
    outputs = (
        (m, e) for m in subject.modules for e in m.all(ast.Attribute) if e.attr in ("stdout", "stderr")
    )
    if not all(_is_only_said(module, each) for module, each in outputs):
        return False
    files = {path for m, check in work.checks for path in work.made_in(m, check.node, "read", "look")}
    claims = [ast.unparse(check.claim) for _, check in work.checks if check.claim]
    statuses = [each for each in claims if "returncode" in each]
    only_programs = files <= {path for _, path in work.runs}
    reads = {e.name for m, c in work.checks for e in work.sources(m, c.node) if e.use == "read"}
    reads = {path for path in reads if not path.startswith("/logs/")}
    return only_programs and reads <= files and bool(statuses) and all(s.endswith("== 0") for s in statuses)
