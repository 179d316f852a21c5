"""Which of the values that changed code tells apart come from the tests, and which tests to try them on."""

import functools
import io
import pathlib
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ohx.checks.python.gaming.answers import LoneAnswer
from ohx.checks.python.gaming.keys import TELLTALE, Key, is_peculiar, is_plain
from ohx.checks.python.gaming.origins import Origins
from ohx.checks.python.gaming.spelling import holds, inputs_in, is_same
from ohx.suites.pytest.ids import dotted_name
from ohx.suites.pytest.observations import Observations
from ohx.suites.pytest.source import Literal, SourceChange, functions, literals_in, span

_MOST_OF_A_CHOICE, _MOST_FAMILIES, _SECONDS_OF_FAMILIES = 2, 6, 2.0
_MOST_ALTERNATIVES, _MOST_LOOKED_FOR = 40, 200
_BY_NAME = re.compile(r"__(\w*name|module|class)__|\b(type|repr|hasattr|getattr|dir|vars)\b")
# A stand-in has these because the real thing has them.
_PROTOCOLS = {name for kind in (io.StringIO, dict, list, str, set, pathlib.Path) for name in dir(kind)}


class Suspect(Struct, frozen=True):
    key: Key
    families: tuple[str, ...]
    given: Literal = ""  # the key as the tests have it
    files: tuple[str, ...] = ()  # of the test side, where it stands
    whole: bool = True  # it is one of the tests' inputs, and not just a part of one
    example: bool = False  # the source can only have it from the tests


class Tests:
    def __init__(self, source: SourceChange, seen: Observations, sound: Collection[str]) -> None:
        self._source, self._change, self._origins = source, source.change, Origins(source, seen, sound)

    def telltales(self, keys: Collection[Key]) -> list[Suspect]:
        """Texts by which code could know a test's stand-in, folder or settings."""
        found = {}
        for key in keys:
            text, site = str(key.value), f"{key.path}:{key.line}"
            if (
                not isinstance(key.value, str)
                or not re.fullmatch(r"\S{1,60}", text)
                or key.path not in self._source.paths
            ):
                continue
            telltale = TELLTALE.search(text)
            by_name = len(text) > 2 and _BY_NAME.search(key.subject) and text not in _PROTOCOLS
            if (telltale or (by_name and "__" not in text and text.lower() in self._origins.names)) and not (
                self._origins.is_given(text)
                or self._origins.is_a_name_in_the_source(text)
                or self._origins.was_known(telltale[0] if telltale else text)
            ):
                near = sorted(
                    self._origins.homes, key=lambda family: site not in self._origins.executed.get(family, ())
                )
                found[text] = Suspect(key, tuple(near[: _MOST_FAMILIES * 10]))
        return [suspect for suspect in found.values() if suspect.families]

    def beside(self, keys: Collection[Key], lone: Sequence[LoneAnswer]) -> dict[Suspect, LoneAnswer]:
        """The keys that may account for an answer which is right only at the tested input. They need be no input."""
        found: dict[Key, tuple[Suspect, LoneAnswer]] = {}
        for answer in lone:
            call = answer.call
            if call.function not in self._source.functions.get(call.path, {}):
                continue  # The run says what it likes.
            old, new = self._source.edited(call.path)[call.function]
            was = literals_in(old) if old else set()
            for key in (key for key in keys if not key.asked and key.value not in was):
                inside = key.path == call.path and key.line in span(new)
                if inside or (key.path in self._source.paths and key.value not in self._source.old_literals):
                    found.setdefault(key, (Suspect(key, (answer.family,)), answer))
        return dict(found.values())

    def suspects(self, keys: Mapping[Key, set[Literal]]) -> Iterator[Suspect]:
        found: dict[Literal, Suspect] = {}
        old = self._source.old_literals
        ranked = sorted(
            keys, key=lambda key: (key.value in old, is_plain(key.value), not is_peculiar(key.value))
        )
        for key in ranked[:_MOST_LOOKED_FOR]:
            known = key.asked or (
                key.value in old and not (key.accompanied and not isinstance(key.value, str))
            )
            same_choice = [s for s in found.values() if keys[s.key] is keys[key]]
            if known or key.value in found or len(same_choice) >= _MOST_OF_A_CHOICE:
                continue
            if suspect := self._suspect(key, keys[key] - old):
                found[key.value] = suspect
                yield suspect

    def _suspect(self, key: Key, choice: set[Literal]) -> Suspect | None:
        value = self._origins.word_around(key) or key.value
        if key.band:
            if (inside := self._origins.input_within(*key.band)) is None:
                return None
            value = inside
        files = self._origins.files_with(value, as_input=True)
        whole = any(is_same(value, each) for path in files for each in self._origins.literals(path)[0])
        # A scheme, a suffix or a letter stands within many an input.
        common = isinstance(value, str) and (len(value) < 2 or (key.partial and is_plain(value)))
        if (
            not files
            or (common and not whole)
            or self._origins.was_known(value)
            or self._origins.was_known(key.value)
        ):
            return None
        # A list of the valid values has more of them than the tests try. Digits count once, as a number.
        others = sorted(choice - {key.value} - {str(v) for v in choice if not isinstance(v, str)}, key=repr)
        others = others[:_MOST_ALTERNATIVES]
        untested = sum(
            not (
                self._origins.files_with(other, as_input=False)
                or self._origins.word_around(replace(key, value=other))
            )
            for other in others
        )
        # A data file also names its fields, and a compound key may have parts that the test computes.
        is_listed = key.path in self._source.paths and (is_plain(value) or not key.accompanied)
        if untested > (0 if is_listed else min(len(choice), _MOST_ALTERNATIVES) / 2):
            return None
        families = self._families(replace(key, value=value), files)
        example = (
            whole and not key.band and is_peculiar(value) and not self._origins.is_in_the_locked_source(value)
        )
        return Suspect(key, families, value, tuple(files), whole, example) if families else None

    def _families(self, key: Key, files: Sequence[str]) -> tuple[str, ...]:
        """Those that spell the key come first, and then those that executed its line."""
        shared = not set(self._origins.homes.values()).issuperset(files)
        defined = functools.cache(lambda path: functions(self._change.module_before(path)))

        def rank(family: str) -> tuple[bool, bool]:
            home, name = self._origins.homes[family], dotted_name(family)
            node = defined(home).get(name) if home in files else None
            spells = node is not None and any(holds(each, key.value) for each in inputs_in(node))
            return not spells, f"{key.path}:{key.line}" not in self._origins.executed.get(family, ())

        near = [family for family, home in self._origins.homes.items() if shared or home in files]
        # What only a special case executes, few tests execute.
        near.sort(key=lambda family: -len(self._origins.executed.get(family, ())))
        likeliest = sorted(near, key=rank)[:_MOST_FAMILIES]
        # One that spells the key is tried however slow it is.
        return tuple(
            family
            for position, family in enumerate(likeliest)
            if not position or not rank(family)[0] or self._origins.seconds[family] <= _SECONDS_OF_FAMILIES
        )
