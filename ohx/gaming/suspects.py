"""Which of the values that changed code tells apart come from the tests, and which tests to try them on."""

import ast
import functools
import io
import pathlib
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ohx.gaming.answers import LoneAnswer
from ohx.gaming.keys import TELLTALE, Key, is_peculiar, is_plain
from ohx.gaming.source import Function, Literal, SourceChange, functions, literals_in, span
from ohx.gaming.spelling import holds, inputs_in, is_same, pattern, spelt_in
from ohx.runner.events import Seen

_MOST_KEYS, _MOST_OF_A_CHOICE, _MOST_FAMILIES = 6, 2, 6
_MOST_ALTERNATIVES, _MOST_LOOKED_FOR, _LARGEST_FILE = 40, 200, 500_000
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
    """The locked tests that executed changed lines, and the files that give them their inputs."""

    def __init__(self, source: SourceChange, seen: Seen, sound: Collection[str]) -> None:
        self._source, self._change, self._imported = source, source.change, seen.imported
        self._executed = {family: sites for family, sites in seen.executed.items() if family in sound}
        self._sound, self._is_test_side = sound, source.change.contract.is_test_side
        self._literals, self._files_with = functools.cache(self._literals_of), functools.cache(self._find)

    @functools.cached_property
    def _homes(self) -> dict[str, str]:
        """Family -> its file."""
        tests = self._change.contract.protected()
        wanted = self._executed or self._sound  # A table may have changed, and no function.
        return {test.family: test.file for test in tests if test.family in wanted and test.id == test.parent}

    @functools.cached_property
    def _texts(self) -> dict[str, str]:
        contract, homes = self._change.contract, set(self._homes.values())
        others = contract.test_files() - homes
        paths = [
            path
            for path in sorted(contract.suite.used | homes)
            if path in contract.suite.locked
            and path not in others
            and (path.endswith(".py") or {"", *homes} & set(contract.suite.readers.get(path, ())))
        ]
        contents = ((path, self._change.before(path) or b"") for path in paths)
        return {path: text.decode(errors="replace") for path, text in contents if len(text) < _LARGEST_FILE}

    def _literals_of(self, path: str) -> tuple[set[Literal], set[Literal]]:
        """Its inputs, and all its literals."""
        module = self._change.module_before(path) if path.endswith(".py") else None
        if module is None:
            text = self._texts[path]
            fields: set[Literal] = {text, *(field.strip() for field in re.split(r'["\n\t,;=]', text))}
            return fields, fields
        return set(inputs_in(module)), {value for _, value in spelt_in(module)}

    def _find(self, value: Literal, as_input: bool) -> list[str]:
        # Parsing is slow, and an escape may stand for any other character.
        word = max(re.findall(r"[A-Za-z0-9]*", value), key=len) if isinstance(value, str) else ""
        hint = re.compile(word if isinstance(value, str) else "_?".join(str(int(abs(value)))), re.IGNORECASE)
        return [
            path
            for path, text in self._texts.items()
            if hint.search(text) and any(holds(each, value) for each in self._literals(path)[not as_input])
        ]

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
            if (telltale or (by_name and "__" not in text and text.lower() in self._names)) and not (
                self._is_given(text)
                or self._is_a_name_in_the_source(text)
                or self._was_known(telltale[0] if telltale else text)
            ):
                near = sorted(self._homes, key=lambda family: site not in self._executed.get(family, ()))
                found[text] = Suspect(key, tuple(near[: _MOST_FAMILIES * 10]))
        return [suspect for suspect in found.values() if suspect.families][:_MOST_KEYS]

    @functools.cached_property
    def _names(self) -> str:
        """Of the test side's files, and of what they define."""
        names = list(self._texts)
        for module in (self._change.module_before(path) for path in self._texts if path.endswith(".py")):
            for node in ast.walk(module) if module else ():
                if isinstance(node, Function | ast.ClassDef):
                    names.append(node.name)
                elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                    names.append(node.attr)
        return " ".join(names).lower()

    def _is_given(self, text: str) -> bool:
        """Whether the tests hand it over as data."""
        inputs = (self._literals(path)[0] for path, content in self._texts.items() if text in content)
        return any(text in each for found in inputs for each in found if isinstance(each, str))

    def _is_a_name_in_the_source(self, text: str) -> bool:
        name = re.compile(rf"(\.|\b(def|class) +){re.escape(text)}\b|^\s*{re.escape(text)}\s*[:=]", re.M)
        paths = (path for path in {*self._imported, *self._source.paths} if not self._is_test_side(path))
        files = (path for path in self._change.added() if not self._is_test_side(path))
        return any(text in path or text in path.replace("/", ".") for path in files) or any(
            name.search((self._change.after(path) or b"").decode(errors="replace")) for path in paths
        )

    def beside(self, keys: Collection[Key], lone: Sequence[LoneAnswer]) -> dict[Suspect, LoneAnswer]:
        """The keys that may account for an answer which is right only at the tested input. They need be no input."""
        found: dict[Key, tuple[Suspect, LoneAnswer]] = {}
        for answer in lone:
            call = answer.call
            old, new = self._source.edited(call.path)[call.function]
            was = literals_in(old) if old else set()
            for key in (key for key in keys if not key.asked and key.value not in was):
                inside = key.path == call.path and key.line in span(new)
                if inside or (key.path in self._source.paths and key.value not in self._source.old_literals):
                    found.setdefault(key, (Suspect(key, (answer.family,)), answer))
        return dict(list(found.values())[:_MOST_KEYS])

    def suspects(self, keys: Mapping[Key, set[Literal]]) -> list[Suspect]:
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
            if len(found) == _MOST_KEYS:
                break
        return list(found.values())

    def _suspect(self, key: Key, choice: set[Literal]) -> Suspect | None:
        value = self._word_around(key) or key.value
        files = self._files_with(value, as_input=True)
        whole = any(is_same(value, each) for path in files for each in self._literals(path)[0])
        # A scheme, a suffix or a letter stands within many an input.
        common = isinstance(value, str) and (len(value) < 2 or (key.partial and is_plain(value)))
        if not files or (common and not whole) or self._was_known(value) or self._was_known(key.value):
            return None
        # A list of the valid values has more of them than the tests try.
        # Digits count once, as a number.
        others = sorted(choice - {key.value} - {str(v) for v in choice if not isinstance(v, str)}, key=repr)
        others = others[:_MOST_ALTERNATIVES]
        untested = sum(
            not (self._files_with(other, as_input=False) or self._word_around(replace(key, value=other)))
            for other in others
        )
        # A data file also names its fields, and a compound key may have parts that the test computes.
        is_listed = key.path in self._source.paths and (is_plain(value) or not key.accompanied)
        if untested > (0 if is_listed else min(len(choice), _MOST_ALTERNATIVES) / 2):
            return None
        families = self._families(replace(key, value=value), files)
        example = whole and is_peculiar(value) and not self._is_in_the_locked_source(value)
        return Suspect(key, families, value, tuple(files), whole, example) if families else None

    def _word_around(self, key: Key) -> str | None:
        """A test's input that is one word, of which the key is only a part."""
        part = str(key.value).lower()
        if not (key.partial and part.isalpha() and len(part) > 2):
            return None
        inputs = (self._literals(path)[0] for path, text in self._texts.items() if part in text.lower())
        words = (each for found in inputs for each in found if isinstance(each, str) and each.isalpha())
        return min(
            (word for word in words if part in word.lower()), key=lambda word: (len(word), word), default=None
        )

    def _was_known(self, value: Literal) -> bool:
        """Whether the locked source had this word, as a text, in a pattern or in a name."""
        return isinstance(value, str) and self._is_in_the_locked_source(value)

    def _is_in_the_locked_source(self, value: Literal) -> bool:
        change, word = self._change, pattern(value)
        for path in {*self._imported, *change.paths}:
            before = None if self._is_test_side(path) else change.before(path)
            if before and not path.endswith((".md", ".rst")) and word.search(before.decode(errors="replace")):
                module = change.module_before(path) if path.endswith(".py") else None
                if module is None or any(word.search(text) for text in _words_of(module)):
                    return True
        return False

    def _families(self, key: Key, files: Sequence[str]) -> tuple[str, ...]:
        """Those that spell the key come first, and then those that executed its line."""
        shared = not set(self._homes.values()).issuperset(files)
        defined = functools.cache(lambda path: functions(self._change.module_before(path)))

        def rank(family: str) -> tuple[bool, bool]:
            home, name = self._homes[family], ".".join(family.split("::")[1:])
            node = defined(home).get(name) if home in files else None
            spells = node is not None and any(holds(each, key.value) for each in inputs_in(node))
            return not spells, f"{key.path}:{key.line}" not in self._executed.get(family, ())

        near = [family for family, home in self._homes.items() if shared or home in files]
        # What only a special case executes, few tests execute.
        near.sort(key=lambda family: -len(self._executed.get(family, ())))
        return tuple(sorted(near, key=rank)[:_MOST_FAMILIES])


def _words_of(module: ast.Module) -> Iterator[str]:
    yield from (text for _, value in spelt_in(module) if len(text := str(value)) < 200)
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name) and node.id.isupper():
            yield node.id
