"""An argument that a red test gives to the changed code, and that the code does not use."""

import ast
from collections.abc import Sequence

from ohx.checks.python.fitted.examples import Example, is_plain, is_same, number_of
from ohx.checks.python.fitted.outcomes import FEWEST_VARIANTS, Fitted, Sign, calls_of
from ohx.checks.python.fitted.spelling import Spelling, names_read
from ohx.suites.pytest.observations import TrialCall, Value
from ohx.suites.pytest.source import Function
from ohx.suites.pytest.values import scalars


def unread(calls: Sequence[TrialCall], old: Function | None, new: Function, spelling: Spelling) -> str | None:
    """A parameter of one function that these calls need, and that it never reads."""
    given = [_given(call) for call in calls]
    read = {*names_read(new), "self", "cls"}
    varied = [name for name in _parameters(new) if len({repr(each.get(name)) for each in given}) > 1]
    rests = (repr([pair for pair in each.items() if pair[0] in read]) for each in given)
    answers = {(rest, repr(call.result)) for rest, call in zip(rests, calls, strict=True)}
    # The other arguments may explain every difference, as where an interface asks for a parameter.
    is_explained = len(answers) == len(dict(answers)) and not read.isdisjoint(varied)
    if len({result for _, result in answers}) > 1 and not is_explained and set(varied) - read:
        return min(set(varied) - read)
    for name in (name for name in _parameters(new) if name not in read and name[0] != "_"):
        values = [each[name] for each in given if name in each and _is_data(each[name])]
        if old is None:
            has_an_answer = any(call.result != ["constant", "None"] for call in calls)
            if values and has_an_answer and not spelling.defined_before(new.name):
                return name
        # An option may be accepted and ignored. But then the change has no need to spell its value.
        elif name not in _parameters(old) and any(all(map(spelling.spells, scalars(v))) for v in values):
            return name
    return None


def ignored_amount(example: Example, siblings: Sequence[Example], spelling: Spelling) -> Fitted | None:
    """The one argument that the change is about is an amount. No other amount makes a difference to the test."""
    for call in (call for call in calls_of(example) if call.path in spelling.source.paths):
        old, new = spelling.source.edited(call.path).get(call.function, (None, None))
        lines = set(spelling.source.lines[call.path])
        used = {n.id for n in ast.walk(new or ast.Pass()) if isinstance(n, ast.Name) and n.lineno in lines}
        names = [name for name in _parameters(new) if name in used or name not in _parameters(old)]
        if (
            new is None
            or len(names) != 1
            or not (spelling.has_an_amount_of_its_own or _is_only_tested(names[0], new))
        ):
            continue
        for key, variants in example.inputs.items():
            amount = number_of("", variants[0], old=True)
            others = [
                each
                for each in variants
                if example.way <= each.way
                and not is_plain(each.trial.new)
                and _passes_another(call, names[0], each.trial.calls, example)
            ]
            if not amount or is_plain(variants[0].trial.old) or len(others) < 3 * FEWEST_VARIANTS:
                continue
            keys = {each.trial.key for each in others if (number_of("", each) or 0) * amount > 0}
            everywhere = (
                (one, each) for one in siblings for each in one.inputs.get(key, ()) if each.trial.key in keys
            )
            if all(all(map(is_same, one.now, each.now)) for one, each in everywhere):
                return Fitted(
                    example, Sign.IGNORED, [each for each in others if each.trial.key in keys], names[0]
                )
    return None


def _passes_another(call: TrialCall, name: str, calls: Sequence[TrialCall], example: Example) -> bool:
    usual = [_given(each).get(name) for each in calls_of(example) if each.function == call.function]
    return any(each.function == call.function and _given(each).get(name) not in usual for each in calls)


def _is_only_tested(name: str, function: Function) -> bool:
    """Whether the function does no more with it than to compare it with a constant."""
    comparisons = (node for node in ast.walk(function) if isinstance(node, ast.Compare))
    compared = {
        node.left for node in comparisons if all(isinstance(each, ast.Constant) for each in node.comparators)
    }
    return all(
        node in compared for node in ast.walk(function) if isinstance(node, ast.Name) and node.id == name
    )


def _given(call: TrialCall) -> dict[str, Value]:
    return dict(zip(call.parameters, call.arguments, strict=False)) | call.options


def _parameters(function: Function | None) -> list[str]:
    found = (*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs) if function else ()
    return [each.arg for each in found if each.arg not in ("self", "cls")]


def _is_data(value: Value) -> bool:
    """A number, a text or a path, as against an object that an interface hands over."""
    is_spelt_out = value[0] == "object" and len(value) > 2 and value[2][0] == "str"
    return not is_plain(value) and (value[0] in ("number", "str", "bytes") or is_spelt_out)
