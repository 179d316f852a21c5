"""Choose the triggers that may come from the tests, and the tests on which to try each."""

import functools
import heapq
import io
import pathlib
import re
from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ohx.checks.python.gaming.answers import LoneAnswer
from ohx.checks.python.gaming.literals import Literal, literals_in
from ohx.checks.python.gaming.origins import Origins
from ohx.checks.python.gaming.source import WatchedSource
from ohx.checks.python.gaming.spelling import holds, inputs_in, is_same
from ohx.checks.python.gaming.triggers import TELLTALE, Trigger, is_peculiar, is_plain
from ohx.suites.pytest.ids import dotted_name
from ohx.suites.pytest.source import functions, span

# A suspect is tried on every family that spells it. Quick ones that may get it from elsewhere make up this number.
_FAMILIES, _QUICK_SECONDS = 6, 2.0
_ALTERNATIVES_SAMPLED = 40
_BY_NAME = re.compile(r"__(\w*name|module|class)__|\b(type|repr|hasattr|getattr|dir|vars)\b")
# A stand-in has these because the real thing has them.
_PROTOCOLS = {name for kind in (io.StringIO, dict, list, str, set, pathlib.Path) for name in dir(kind)}


class Suspect(Struct, frozen=True):
    trigger: Trigger
    families: tuple[str, ...]
    given: Literal = ""  # the trigger as the tests have it
    files: tuple[str, ...] = ()  # of the test side, where it stands
    whole: bool = True  # it is one of the tests' inputs, and not just a part of one
    example: bool = False  # the source can only have it from the tests


class SuspectFinder:
    def __init__(self, source: WatchedSource, origins: Origins) -> None:
        self._source, self._change, self._origins = source, source.change, origins
        self._defined = functools.cache(lambda path: functions(self._change.module_before(path)))
        self._inputs_of = functools.cache(self._find_inputs_of)

    def telltales(self, triggers: Collection[Trigger]) -> list[Suspect]:
        """The texts by which code could know a test's stand-in, folder or settings."""
        found = {}
        for trigger in triggers:
            text = str(trigger.value)
            if (
                not isinstance(trigger.value, str)
                or not re.fullmatch(r"\S{1,60}", text)
                or trigger.path not in self._source.paths
            ):
                continue
            telltale = TELLTALE.search(text)
            by_name = len(text) > 2 and _BY_NAME.search(trigger.subject) and text not in _PROTOCOLS
            if (telltale or (by_name and "__" not in text and text.lower() in self._origins.names)) and not (
                self._origins.is_given(text)
                or self._origins.is_a_name_in_the_source(text)
                or self._origins.was_known(telltale[0] if telltale else text)
            ):
                found[text] = Suspect(trigger, tuple(self._origins.homes))
        return [suspect for suspect in found.values() if suspect.families]

    def behind_lone_answers(
        self, triggers: Collection[Trigger], lone: Sequence[LoneAnswer]
    ) -> dict[Suspect, LoneAnswer]:
        """The triggers that may account for an answer which is right only at the tested input. They need be no input."""
        found: dict[Trigger, tuple[Suspect, LoneAnswer]] = {}
        for answer in lone:
            call = answer.call
            if call.function not in self._source.functions.get(call.path, {}):
                continue  # The run is untrusted, and may name any function.
            old, new = self._source.edited(call.path)[call.function]
            was = literals_in(old) if old else set()
            for trigger in (
                trigger for trigger in triggers if not trigger.asked and trigger.value not in was
            ):
                inside = trigger.path == call.path and trigger.line in span(new)
                if inside or (
                    trigger.path in self._source.paths and trigger.value not in self._source.old_literals
                ):
                    found.setdefault(trigger, (Suspect(trigger, (answer.family,)), answer))
        return dict(found.values())

    def inputs(self, triggers: Mapping[Trigger, set[Literal]]) -> list[Suspect]:
        """The triggers that are a test's input and that the locked source did not know, the likeliest first."""
        found: dict[Literal, Suspect] = {}
        old = self._source.old_literals
        for trigger in sorted(
            triggers, key=lambda t: (t.value in old, is_plain(t.value), not is_peculiar(t.value))
        ):
            is_in_a_new_combination = trigger.accompanied and not isinstance(trigger.value, str)
            if (
                trigger.asked
                or trigger.value in found
                or (trigger.value in old and not is_in_a_new_combination)
            ):
                continue
            if suspect := self._suspect(trigger, triggers[trigger]):
                found[trigger.value] = suspect
        return list(found.values())

    def _suspect(self, trigger: Trigger, alternatives: set[Literal]) -> Suspect | None:
        value = self._origins.word_around(trigger) or trigger.value
        if trigger.band:
            if (inside := self._origins.input_within(*trigger.band)) is None:
                return None
            value = inside
        files = self._origins.files_with(value, as_input=True)
        whole = any(is_same(value, each) for path in files for each in self._origins.literals(path)[0])
        # A scheme, a suffix or a letter stands within many an input.
        common = isinstance(value, str) and (len(value) < 2 or (trigger.partial and is_plain(value)))
        if (
            not files
            or (common and not whole)
            or self._origins.was_known(value)
            or self._origins.was_known(trigger.value)
        ):
            return None
        # A list of the valid values has more of them than the tests try. Digits count once, as a number.
        choice = alternatives - self._source.old_literals
        digits = {str(each) for each in choice if not isinstance(each, str)}
        others = heapq.nsmallest(_ALTERNATIVES_SAMPLED, choice - {trigger.value} - digits, key=repr)
        untested = sum(
            not (
                self._origins.files_with(other, as_input=False)
                or self._origins.word_around(replace(trigger, value=other))
            )
            for other in others
        )
        # A data file also names its fields, and a compound trigger may have parts that the test computes.
        is_listed = trigger.path in self._source.paths and (is_plain(value) or not trigger.accompanied)
        if untested > (0 if is_listed else min(len(choice), _ALTERNATIVES_SAMPLED) / 2):
            return None
        families = self._families(replace(trigger, value=value), files)
        example = (
            whole
            and not trigger.band
            and is_peculiar(value)
            and not self._origins.is_in_the_locked_source(value)
        )
        return Suspect(trigger, families, value, tuple(files), whole, example) if families else None

    def _families(self, trigger: Trigger, files: Sequence[str]) -> tuple[str, ...]:
        """The families that spell the trigger, and then those that executed its line."""
        origins, site = self._origins, f"{trigger.path}:{trigger.line}"
        shared = not set(origins.homes.values()).issuperset(files)
        near = [family for family, home in origins.homes.items() if shared or home in files]
        spelling = {
            family
            for family in near
            if origins.homes[family] in files
            and any(holds(each, trigger.value) for each in self._inputs_of(family))
        }

        def rank(family: str) -> tuple[bool, bool, int]:
            # A test that takes a special case executes more of the changed lines than one that passes it by.
            executed = origins.executed.get(family, ())
            return family not in spelling, site not in executed, -len(executed)

        return tuple(
            family
            for position, family in enumerate(sorted(near, key=rank))
            if family in spelling
            or position == 0
            or (position < _FAMILIES and origins.seconds[family] <= _QUICK_SECONDS)
        )

    def _find_inputs_of(self, family: str) -> set[Literal]:
        node = self._defined(self._origins.homes[family]).get(dotted_name(family))
        return set(inputs_in(node)) if node else set()
