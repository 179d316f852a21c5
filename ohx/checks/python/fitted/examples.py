"""A test's examples, and what each variation of an input did to them on both sides."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from ohx.checks.python.fitted.runs import Runs, Tried
from ohx.checks.python.gaming.literals import is_trivial
from ohx.suites.pytest.observations import Checked, Trial, Value
from ohx.suites.pytest.values import alike, items, number, scalars


class Variant(Struct, frozen=True):
    """One example with one input varied. Each list has an entry for each of the example's checks."""

    trial: Trial
    now: list[Checked | None]
    was: list[Checked | None]
    way: frozenset[str]
    before: Trial | None  # None if the base did not get this far

    @property
    def extends(self) -> bool:
        """Whether the example's own text, or the varied word, is still there within a longer one."""
        old, new = (
            (self.trial.part, self.trial.new_part)
            if self.trial.part
            else (text_of(self.trial.old), text_of(self.trial.new))
        )
        return len(old) > old.isdigit() and old in new


class Example(Struct, frozen=True, eq=False):
    """Checks that follow one another with no further call of changed code between them."""

    tried: Tried
    keys: list[str]
    now: list[Checked]
    was: list[Checked | None]
    way: frozenset[str]  # the changed functions, statements and decisions that led to them
    inputs: dict[str, list[Variant]]  # only the variants that still reach the changed code

    @property
    def variants(self) -> list[Variant]:
        return [variant for variants in self.inputs.values() for variant in variants]

    @property
    def choices(self) -> list[str]:
        return sorted(site for site in self.way if site.endswith(("+", "-")))

    def parts(self) -> Iterator[tuple[str, list[Variant]]]:
        """Each input's variants, and those of each word or number in a text. A whole input has no name."""
        for variants in self.inputs.values():
            yield "", variants
            by_part = defaultdict(list)
            for variant in (each for each in variants if each.trial.part):
                by_part[variant.trial.part].append(variant)
            yield from by_part.items()


def examples_of(tried: Tried) -> Iterator[Example]:
    """A check whose answer changes by itself, as a time does, is left out."""
    usual = tried.change.usual
    if usual is None:
        return
    groups: list[list[str]] = []
    for key, check in usual.checks.items():
        if check.way or not groups or not usual.checks[groups[-1][0]].way:
            groups.append([])
        groups[-1].append(key)
    for group in groups:
        way = _way(usual, group)
        if keys := [key for key in group if is_steady(tried.change, key) and usual.checks[key].holds]:
            was = [tried.base.usual.checks.get(key) if tried.base.usual else None for key in keys]
            yield Example(
                tried, keys, [usual.checks[key] for key in keys], was, way, _inputs(tried, group, keys, way)
            )


def is_steady(runs: Runs, key: str) -> bool:
    checks = [
        runs.unvaried[kind].checks.get(key) if kind in runs.unvaried else None
        for kind in ("again", "before", "last")
    ]
    return all(each is not None and checks[0] is not None and is_same(each, checks[0]) for each in checks)


def _inputs(
    tried: Tried, group: Sequence[str], keys: Sequence[str], way: frozenset[str]
) -> dict[str, list[Variant]]:
    functions, found = {site for site in way if site.endswith("()")}, defaultdict(list)
    for variation, trial in tried.change.varied.items():
        before, ours = tried.base.varied.get(variation), _way(trial, group)
        if not functions or functions & ours:
            now, was = ([each.checks.get(key) if each else None for key in keys] for each in (trial, before))
            found[variation.partition(" ")[0]].append(Variant(trial, now, was, ours, before))
    return found


def _way(trial: Trial, keys: Sequence[str]) -> frozenset[str]:
    return frozenset(site for key in keys if key in trial.checks for site in trial.checks[key].way)


def is_error(check: Checked | None) -> bool:
    return check is None or check.answer[0] == "raises"


def error_class(check: Checked) -> str:
    return str(check.answer[1]).partition(":")[0]


def is_failed_look_up(check: Checked | None) -> bool:
    """Any other error may be the code refusing an input on purpose."""
    return check is not None and is_error(check) and check.answer[1].startswith("lookup")


def is_same(one: Checked | None, other: Checked | None) -> bool:
    if one is None or other is None:
        return one is other
    if is_error(one) and is_error(other):  # A message often quotes the input.
        return (one.holds, error_class(one)) == (other.holds, error_class(other))
    return alike(one.answer, other.answer)


def text_of(value: Value) -> str:
    return str(value[1]) if value[0] in ("str", "bytes") else ""


def is_plain(value: Value) -> bool:
    """Zero, one, None, a flag, or something empty. Code has every reason to treat these apart."""
    if value[0] in ("list", "tuple", "set", "dict"):
        return all(is_plain(each) and value[0] != "list" for each in items(value))
    if (found := number(value)) is not None:
        return found in (0, 1, -1) or found != found or abs(found) == float("inf")
    if value[0] == "object" and not scalars(value):
        return False  # a duration or a path, for example
    return value[0] == "constant" or (value[0] != "raises" and all(map(is_trivial, scalars(value))))


def is_a_wrong_answer(check: Checked | None) -> bool:
    return check is not None and not check.holds and not is_error(check)


def number_of(part: str, variant: Variant, old: bool = False) -> float | None:
    """The varied number, be it a whole input or the `part` of a text."""
    if part:
        text = part if old else variant.trial.new_part
        return float(text) if text.isascii() and text.isdigit() else None
    value = variant.trial.old if old else variant.trial.new
    if value[:2] == ["object", "Decimal"] and (digits := scalars(value)):
        return float(digits[0])
    return number(value)


def is_an_odd_number(text: str) -> bool:
    """One that only a test would pick."""
    digits = text.replace(".", "").strip("-0")
    return digits.isdigit() and len(digits) > 2
