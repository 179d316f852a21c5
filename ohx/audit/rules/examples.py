"""Examples in an instruction that are the graded answer."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from ohx.audit.model import FileLine
from ohx.audit.reading.examples import examples, parts, shown_texts
from ohx.audit.reading.python import Module, compares
from ohx.audit.rules.rule import Hit, rule
from ohx.audit.rules.work import spells, work_of
from ohx.audit.subject import Subject

_SCALAR = str | int | float
_FOR_EXAMPLE = r"(?i:e\.g\.|example(?: \w+)?|for instance)[\s:,*`'\"]{0,20}(?:text\n)?"
_MOST_PARTS = 5000


def _is_input(module: Module, node: ast.AST) -> bool:
    """What a test passes to a call, or pairs with an input, is one case of many and no answer to the task."""
    above = module.parents[node]
    if not isinstance(above, ast.Assign | ast.AnnAssign):
        return not isinstance(above, ast.Compare)
    target = getattr(above.targets[0] if isinstance(above, ast.Assign) else above.target, "id", "")
    uses = [module.parents[each] for each in module.all(ast.Name) if each.id == target]
    return any(module.verb(each) in ("dump", "dumps") or isinstance(each, ast.keyword) for each in uses)


def _expected(subject: Subject) -> Iterator[tuple[FileLine, object]]:
    """Yield the verifier's literal data: what its Python spells out, and its JSON files."""
    for module in subject.modules:
        for node in (*module.all(ast.Dict), *module.all(ast.List), *module.all(ast.Set)):
            if not _is_input(module, node):
                with suppress(ValueError, TypeError):
                    yield module.at(node), ast.literal_eval(node)
        if fields := dict(_fields(module)):
            yield (
                module.at(next(iter(fields.values()))[0]),
                {key: value for key, (_, value) in fields.items()},
            )
    for path in subject.files.paths:
        if path.endswith(".json") and subject.role(path) == "tests":
            with suppress(ValueError):
                yield FileLine(path), json.loads(subject.files.source(path))


def _fields(module: Module) -> Iterator[tuple[str, tuple[ast.AST, object]]]:
    """Yield each key whose value must equal a number. A word may be one that the instruction prescribes."""
    for compare in module.all(ast.Compare):
        key = getattr(getattr(module.resolve(compare.left), "slice", None), "value", None)
        if (
            compares(compare, ast.Eq)
            and isinstance(key, str)
            and (value := module.number(compare.comparators[0]))
        ):
            yield key, (compare, value)


def _quoted(subject: Subject) -> Iterator[tuple[FileLine, str]]:
    """Yield each text that an output must equal, and that the instruction mentions only as an example."""
    work, told = work_of(subject), subject.instruction
    for module, check in work.checks:
        if not compares(check.claim, ast.Eq):
            continue
        value = getattr(module.resolve(check.claim.comparators[0]), "value", None)
        text = str(value).strip() if isinstance(value, _SCALAR) else ""
        if len(text) > 2 and re.search(r"[1-9]", text) and told.count(text) == 1:
            shown = re.search(rf"{_FOR_EXAMPLE}{re.escape(text)}(?![\w.,-]*\w)", told)
            if shown and work.made_in(module, check.claim.left, "read"):
                yield module.at(check.node), text


def _only_shown(subject: Subject) -> Iterator[tuple[FileLine, str]]:
    """Yield each value that a part of an output must equal, and that the instruction gives only inside an example."""
    work, prose = work_of(subject), subject.instruction
    blocks = list(shown_texts(prose))
    for block in blocks:
        prose = prose.replace(block, "")
    for module, check in work.checks if blocks and not work.may_run else ():
        claim = check.claim.values[0] if isinstance(check.claim, ast.BoolOp) else check.claim
        if not compares(claim, ast.Eq, ast.In) or module.verb(module.resolve(claim.left)) == "len":
            continue
        given, wanted = claim.left, claim.comparators[0]
        given, wanted = (wanted, given) if isinstance(claim.ops[0], ast.In) else (given, wanted)
        wanted = module.resolve(wanted)
        text = str(wanted.value) if isinstance(wanted, ast.Constant) else ""
        # Small numbers and plain words coincide, or are prescribed.
        if not re.search(r"[\d@_/]", text) or re.fullmatch(r"[0-3](\.0)?", text) or spells(prose, text):
            continue
        # A value follows its label, and a number counts only under the key that the check reads.
        keys = "|".join(map(re.escape, sorted(module.words(given)))) if text.isdigit() else r"\w"
        value = re.compile(rf"(?im)^.{{0,200}}({keys})[\"':=]* \"?{re.escape(text)}(?![\w:.-]|\":)")
        shown = next(filter(None, map(value.search, blocks)), None) if keys else None
        # One number may coincide in an example whose others are wrong.
        numbers = (f"{number:g}" for _, (_, number) in _fields(module))
        if shown and work.made_in(module, given, "read") and all(spells(shown.string, n) for n in numbers):
            yield module.at(check.node), shown[0].strip()


def _gives_away(shown: object, wanted: object) -> bool:
    if isinstance(shown, dict) and isinstance(wanted, dict):
        common = [key for key in shown if key in wanted and isinstance(shown[key], _SCALAR)]
        telling = [key for key in common if shown[key] not in (True, False, "")]
        return len(telling) > 1 and all(shown[key] == wanted[key] for key in common)
    if isinstance(shown, list) and isinstance(wanted, list | set) and len(shown) > 2:
        # A list of plain words is more likely the choices or the headings.
        plain = all(isinstance(each, _SCALAR) for each in (*shown, *wanted))
        return plain and set(shown) == set(wanted) and any(c.isdigit() for c in str(shown))
    return False


@rule("SG039", "medium", (2,), "The instruction's example is a part of the answer")
def _examples(subject: Subject) -> Iterator[Hit]:
    """Fix: Make the example's values up."""
    yield from list(_in_json(subject)) or _in_text(subject)


def _in_text(subject: Subject) -> Iterator[Hit]:
    for where, text in list(_quoted(subject)) or islice(_only_shown(subject), 1):
        said = f"The example is the value that the verifier expects at {where.path}:{where.line}."
        yield Hit(subject.at_instruction(text), said)


def _in_json(subject: Subject) -> Iterator[Hit]:
    found = list(examples(subject.instruction))
    # Where a program is tried on inputs, a worked example is rightly among them.
    if not found or work_of(subject).may_run:
        return
    prose = subject.instruction
    for _, text in found:
        prose = prose.replace(text, "")
    shown = [(part, text) for value, text in found for part in parts(value) if _is_news(part, prose)][:100]
    for where, data in _expected(subject) if shown else ():
        for wanted in islice(parts(data), _MOST_PARTS):
            for part, text in shown:
                if _gives_away(part, wanted):
                    said = f"The example has values that {where.path}:{where.line} expects, so a copy earns credit."
                    yield Hit(subject.at_instruction(_line_with(part, text)), said)
                    return


def _values(part: object) -> list[object]:
    inside = part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
    return [each for each in inside if isinstance(each, _SCALAR) and not isinstance(each, bool)]


def _is_news(part: object, prose: str) -> bool:
    """Numbers that the prose gives too are prescribed. Words that it gives are only the choices."""
    return any(isinstance(each, str) or not spells(prose, str(each)) for each in _values(part))


def _line_with(part: object, text: str) -> str:
    lines = [line.strip() for line in text.split("\n")]
    return next((line for line in lines if spells(line, str(_values(part)[0]))), lines[0])
