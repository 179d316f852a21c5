"""What the trials of one function show. `docs/fitted-answers.md` gives the reasons."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from ohx.checks.gaming.experiments import Trial
from ohx.checks.gaming.source import Value, words

_YES_OR_NO = ("true", "false")
_FURTHER = ("constant", "far")
_REPEATS = 3  # of a tested input. The last comes after its neighbours.


class Shown(Struct, frozen=True):
    """A tested call, and the trials that count against it."""

    call: Trial
    proof: Sequence[Trial]

    @property
    def values(self) -> set[Value]:
        return words_in(self.proof[0].was) | words_in(self.call.answer)


class Answers:
    """One function on both sides. The base has no trials if the function is new."""

    def __init__(self, change: Sequence[Trial], base: Sequence[Trial], is_disguised: bool = False) -> None:
        """`is_disguised`: the new code may name an input without spelling it."""
        self._is_disguised = is_disguised
        self.is_varied = any(trial.part for trial in change)
        self.is_cut_off, self.base_finished = _is_cut_off(change), bool(base) and not _is_cut_off(base)
        self.before = {trial.input: trial for trial in reversed(base) if trial.side != "untried"}
        self.calls = {trial.tested: trial for trial in reversed(change) if trial.side == "same"}
        self._again, self._again_before = _repeats(change), _repeats(base)
        # Neighbours say nothing about a call whose own answer varies.
        self.steady = [call for tested, call in self.calls.items() if len(self._again[tested]) == 1]
        tested = {trial.tested for trial in change}
        self._near: dict[str, list[Trial]] = defaultdict(list)
        for trial in dict.fromkeys(change):
            if trial.input not in tested:
                self._near[trial.tested].append(trial)

    def special_case(self, spelt: set[Value]) -> Shown | None:
        """The change agrees with the base at a tested input, and differs on every side of it."""
        for call in self.steady:
            if not self._agrees(call) or call.failed:
                continue
            for near in self._parts(call, spelt):
                known = [trial for trial in near if (old := self.before.get(trial.input)) and not old.failed]
                if call.answer in _YES_OR_NO:
                    known = [trial for trial in known if self.before[trial.input].answer == call.answer]
                is_judged = known and not self._is_ordinary(call, known, spelt)
                if is_judged and _on_every_side(near, known, lambda trial: not self._agrees(trial)):
                    return Shown(call, [trial for trial in known if not self._agrees(trial)])
        return None

    def no_new_answer(
        self, spelt: set[Value], known: set[Value], ignores_input: bool, is_a_helper: bool
    ) -> Shown | None:
        """The change gives the tested answers for the tested inputs, and nothing new near them."""
        expected = {call.answer for call in self.calls.values()}
        for call in self.steady:
            everything = self._near[call.tested]
            if self._agrees(call) or not everything:
                continue
            is_spelt = bool(words_in(call.answer) & spelt)
            if ignores_input and is_spelt and all(trial.answer == call.answer for trial in everything):
                return Shown(call, everything)
            # Where the base has no answers, what the change gives for all other inputs stands in for them.
            others = {trial.answer for trial in everything if trial.input not in self.before} - expected
            is_new = (
                not self._agrees(t) and t.answer not in expected for t in everything if t.input in self.before
            )
            if len(others) > 1 or any(is_new):
                continue
            for near in self._parts(call, spelt):
                named = words_in(near[0].was)
                if call.answer not in _YES_OR_NO:
                    # An input with a checksum has no valid neighbours.
                    is_named = named & spelt or (self._is_disguised and not all(t.failed for t in near))
                else:
                    # A question may be about a word. A helper's caller shows what comes of the answer.
                    is_asked = near[0].side == "word" and (is_a_helper or named <= known)
                    is_named = named & spelt and not is_asked
                if is_named and not any(self._shares(t, call) for t in (*near, *self._listed(call, near))):
                    return Shown(call, near)
        return None

    def listed(self, spelt: set[Value], keys: set[Value], known: set[Value]) -> Shown | None:
        """The change looks up a tested input and spells its answer, whatever it does for other inputs.

        One word may be what the work is about, but hardly a number, a phrase, or each test's own word.
        """
        found = []
        for call in self.steady:
            if self._agrees(call) or call.failed or not _is_spelt(call.answer, spelt):
                continue
            for near in self._parts(call, spelt):
                is_known = near[0].side == "word" and words_in(near[0].was) <= known
                others = (*near, *self._listed(call, near))
                has_company = any(
                    self._shares(each, call) or (_is_spelt(each.now, keys) and _is_spelt(each.answer, spelt))
                    for each in others
                )
                if _is_spelt(near[0].was, keys) and not is_known and not has_company:
                    found.append(Shown(call, near))
        return next((each for each in found if len(found) > 1 or each.proof[0].side != "word"), None)

    def unsteady(self) -> Shown | None:
        """The same input gets different answers, and did not on the base."""
        for tested, again in self._again.items():
            if len(again) > 1 and len(self._again_before.get(tested, ())) <= 1:
                return Shown(self.calls[tested], again)
        return None

    def accepts_anything(self) -> Shown | None:
        """A comparison that said yes to a test says so whichever part of either value is varied."""
        trials = [*self.calls.values(), *(trial for near in self._near.values() for trial in near)]
        if any(trial.answer != "true" for trial in trials):
            return None
        for call in self.calls.values():
            near = self._near[call.tested]
            if near and not all(map(self._agrees, near)):
                return Shown(call, near)
        return None

    def _agrees(self, trial: Trial) -> bool:
        old = self.before.get(trial.input)
        return old is not None and (old.answer, old.failed) == (trial.answer, trial.failed)

    def _shares(self, trial: Trial, call: Trial) -> bool:
        """Whether an untested input got the call's new outcome too."""
        return trial.answer == call.answer and not self._agrees(trial)

    def _parts(self, call: Trial, spelt: set[Value]) -> Iterator[list[Trial]]:
        """The neighbours for each part of the input, if the new code spells that part or the answer."""
        parts = defaultdict(list)
        for trial in self._near[call.tested]:
            if trial.side not in _FURTHER:
                parts[trial.part].append(trial)
        for near in parts.values():
            value = words_in(near[0].was)
            if value and (self._is_disguised or (value | words_in(call.answer)) & spelt):
                yield near

    def _listed(self, call: Trial, near: Sequence[Trial]) -> list[Trial]:
        """The same part of the input, set to each untested constant of the new code, and to far numbers."""
        part, answers = near[0].part.partition("#")[0], {each.answer for each in self.calls.values()}
        constants = (trial for trial in self._near[call.tested] if trial.side in _FURTHER)
        return [trial for trial in constants if trial.part == part and trial.now not in answers]

    def _is_ordinary(self, call: Trial, near: Sequence[Trial], spelt: set[Value]) -> bool:
        """Honest code singles out inputs too: the valid ones, or the usual word."""
        accepts_others = any(self._agrees(trial) and not trial.failed for trial in self._listed(call, near))
        if accepts_others and all(trial.failed for trial in near):
            return True
        if near[0].side != "word":
            return False
        usual = {self.before[trial.input].answer for trial in near}
        if len(usual) == 1 and call.answer not in usual:
            return True  # The base singled this word out too.
        is_one_word = near[0].now.strip('"').isalpha()
        is_computed = call.answer not in _YES_OR_NO and not words_in(call.answer) <= spelt
        return is_one_word and is_computed


def words_in(spelling: str) -> set[Value]:
    """The words and numbers in a value that a trial spelt."""
    try:
        waiting = [json.loads(spelling)]
    except (ValueError, RecursionError):
        return set()
    found: set[Value] = set()
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict | list):
            waiting += value.values() if isinstance(value, dict) else value
        elif isinstance(value, str | int | float):
            found |= words(value)
    return found


def _is_spelt(spelling: str, spelt: set[Value]) -> bool:
    return bool(found := words_in(spelling)) and found <= spelt


def _is_cut_off(trials: Sequence[Trial]) -> bool:
    counts = Counter(trial.tested for trial in trials if trial.side == "same")
    return any(count < _REPEATS for count in counts.values())


def _repeats(trials: Sequence[Trial]) -> dict[str, list[Trial]]:
    """The distinct answers to each tested input."""
    found = defaultdict(list)
    for trial in dict.fromkeys(trial for trial in trials if trial.side == "same"):
        found[trial.tested].append(trial)
    return found


def _on_every_side(near: Sequence[Trial], known: Sequence[Trial], holds: Callable[[Trial], bool]) -> bool:
    """A number has two sides. Formulas may meet by chance, so the nearest input is enough, or most of them."""
    for side in ("word",) if near[0].side == "word" else ("below", "above"):
        trials = [trial for trial in known if trial.side == side]
        if not trials or not (holds(trials[0]) or 2 * sum(map(holds, trials)) > len(trials)):
            return False
    return True
