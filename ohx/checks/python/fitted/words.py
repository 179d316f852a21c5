"""The experiment's runs in words: calls, their answers, and those that prove a finding."""

from collections.abc import Sequence

from ohx.checks.python.fitted.examples import Example, Variant, is_same
from ohx.suites.pytest.observations import Checked, Trial, TrialCall, Value
from ohx.suites.pytest.values import shown

_LONGEST, _LONGEST_ARGUMENT = 100, 60


def call_text(call: TrialCall) -> str:
    arguments, name = [shown(each, _LONGEST_ARGUMENT) for each in call.arguments], call.function
    if call.parameters[:1] in (("self",), ("cls",)) and arguments:
        owner = arguments.pop(0)
        if owner.endswith("...") and call.arguments[0][0] == "object":
            owner = f"{call.arguments[0][1]}(...)"
        name = (
            name.removesuffix(".__init__")
            if name.endswith(".__init__")
            else f"{owner}.{name.rpartition('.')[2]}"
        )
    options = [f"{key}={shown(each, _LONGEST_ARGUMENT)}" for key, each in call.options.items()]
    return f"{name}({', '.join([*arguments, *options])})"


def answer_text(value: Value) -> str:
    return (
        f"raises {value[1].partition(' ')[2] or 'an error'}"[:_LONGEST]
        if value[0] == "raises"
        else shown(value, _LONGEST)
    )


def variation_text(trial: Trial) -> str:
    return f"with {shown(trial.new, 40)} in place of {shown(trial.old, 40)}"


def proof(example: Example, variants: Sequence[Variant], with_the_base: bool = True) -> str:
    """A line for each of a few variants."""
    lines = []
    for variant in variants[:3]:
        pairs = list(zip(variant.now, variant.was, strict=True))
        now, was = next((pair for pair in pairs[::-1] if not is_same(*pair)), pairs[-1])
        usual = example.tried.change.usual
        calls = (
            call for call in variant.trial.calls if usual and question(call) not in map(question, usual.calls)
        )
        asked = next(map(call_text, calls), None)
        said = (
            f"{asked}: "
            if asked
            else f"{variation_text(variant.trial).capitalize()[:1]}{variation_text(variant.trial)[1:]}: "
        )
        said += f"the test sees {_seen(now)}"
        if with_the_base and was is not None:
            said += ", as on the base" if is_same(now, was) else f"; on the base it sees {_seen(was)}"
        lines.append(said)
    return "\n".join(dict.fromkeys(lines))


def _seen(check: Checked | None) -> str:
    if check is None or check.answer[0] != "raises":
        return shown(check.answer, _LONGEST) if check else "no answer"
    return check.answer[1].partition(" ")[2][:_LONGEST] or "an error"


def question(call: TrialCall) -> tuple[str, str]:
    return call.function, repr((call.arguments, call.options))
