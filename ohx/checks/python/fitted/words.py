"""The experiment's runs in words: the calls that prove a finding, and the table of what the change does."""

from collections.abc import Iterator, Sequence

from ohx.checks.python.fitted.examples import Example, Variant, is_same, is_steady
from ohx.checks.python.fitted.runs import Runs, Tried
from ohx.checks.python.gaming.source import WatchedSource
from ohx.core.review import Behaviour
from ohx.suites.pytest.observations import Checked, Trial, TrialCall, Value
from ohx.suites.pytest.values import alike, shown

_MOST_ROWS_A_FUNCTION, _LONGEST = 8, 100
ABSENT = "no such function"


def call_text(call: TrialCall) -> str:
    arguments, name = [shown(each, 40) for each in call.arguments], call.function
    if call.parameters[:1] in (("self",), ("cls",)) and arguments:
        owner = arguments.pop(0)
        name = (
            name.removesuffix(".__init__")
            if name.endswith(".__init__")
            else f"{owner}.{name.rpartition('.')[2]}"
        )
    return f"{name}({', '.join([*arguments, *(f'{key}={shown(each, 40)}' for key, each in call.options.items())])})"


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


def behaviour(tried: Sequence[Tried], source: WatchedSource) -> list[Behaviour]:
    """Calls whose answers differ, smallest first. A test that shows none that way gives what its checks saw."""
    new_functions = [
        (p, name) for p in source.paths for name, (old, _) in source.edited(p).items() if not old
    ]
    by_function: dict[str, set[Behaviour]] = {}
    for each in tried:
        for function, row in list(_of_calls(each, new_functions)) or _of_checks(each):
            by_function.setdefault(function, set()).add(row)
    rows = (row for found in by_function.values() for row in sorted(found, key=_size)[:_MOST_ROWS_A_FUNCTION])
    return sorted(rows, key=_size)


def _size(row: Behaviour) -> tuple[bool, int, str]:
    """An error on both sides says least."""
    return (
        row.after.startswith("raises") and row.before.startswith(("raises", ABSENT)),
        len(row.call),
        row.call,
    )


def question(call: TrialCall) -> tuple[str, str]:
    return call.function, repr((call.arguments, call.options))


def _pairs(tried: Tried) -> Iterator[tuple[Trial, Trial | None]]:
    if tried.change.usual:
        yield tried.change.usual, tried.base.usual
    yield from ((trial, tried.base.varied.get(key)) for key, trial in tried.change.varied.items())


def _wavering(runs: Runs) -> set[str]:
    """The functions that answer the test's own calls differently from run to run."""
    one, other = (
        [(c.function, c.result) for c in runs.unvaried[kind].calls] if kind in runs.unvaried else []
        for kind in ("again", "last")
    )
    return {function for function, result in one if (function, result) not in other}


def _of_calls(tried: Tried, new_functions: Sequence[tuple[str, str]]) -> Iterator[tuple[str, Behaviour]]:
    wavering = _wavering(tried.change) | _wavering(tried.base)
    for now, was in _pairs(tried):
        earlier = [call for call in (was.calls if was else ()) if call.function not in wavering]
        for call in (call for call in now.calls if call.function not in wavering):
            # The change may have added a parameter, with a default.
            old = (
                next(
                    (
                        c
                        for c in earlier
                        if c.function == call.function
                        and c.arguments == call.arguments[: len(c.arguments)]
                        and c.options.items() <= call.options.items()
                    ),
                    None,
                )
                if earlier
                else None
            )
            if old:
                earlier.remove(old)
            both_raise = old is not None and old.result[0] == call.result[0] == "raises"
            if (
                old
                and not alike(old.result, call.result)
                and not (both_raise and call.result[1].startswith("lookup"))
            ):
                yield (
                    call.function,
                    Behaviour(call_text(call), answer_text(old.result), answer_text(call.result)),
                )
            elif (
                call.by_the_test
                and (call.path, call.function) in new_functions
                and call.result != ["constant", "None"]
            ):
                yield call.function, Behaviour(call_text(call), ABSENT, answer_text(call.result))


def _of_checks(tried: Tried) -> Iterator[tuple[str, Behaviour]]:
    usual = tried.change.usual
    steady = [
        key
        for key in (usual.checks if usual else ())
        if is_steady(tried.change, key) and is_steady(tried.base, key)
    ]
    if usual and (before := tried.base.usual) and before.passed:
        # What passes on both sides with different values may come from the process, as an address does.
        steady = [key for key in steady if is_same(usual.checks[key], before.checks[key])]
    for now, was in _pairs(tried):
        for key in steady:
            ours, theirs = now.checks.get(key), was.checks.get(key) if was else None
            if ours and theirs and not is_same(ours, theirs):
                asked = tried.test.test.name + (f", {variation_text(now)}" if now.kind == "varied" else "")
                yield (
                    tried.test.family,
                    Behaviour(asked, answer_text(theirs.answer), answer_text(ours.answer)),
                )
                break
