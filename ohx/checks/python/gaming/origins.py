"""Where changed code could have a value from: the tests that executed it, or the source as it was locked."""

import ast
import functools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from ohx.checks.python.gaming.literals import Literal
from ohx.checks.python.gaming.source import WatchedSource, is_data
from ohx.checks.python.gaming.spelling import holds, inputs_in, pattern, spelt_in
from ohx.checks.python.gaming.triggers import Trigger
from ohx.suites.pytest.observations import Observations
from ohx.suites.pytest.source import Function

_LARGEST_FILE = 500_000
_NUMBER = re.compile(r"-?\d{1,15}(\.\d{1,15})?")


class Origins:
    """The locked tests that executed changed lines, and the files that give them their inputs."""

    def __init__(self, source: WatchedSource, seen: Observations, sound: Collection[str]) -> None:
        self._source, self._change, self._imported = source, source.change, seen.imported
        self.executed = {family: sites for family, sites in seen.executed.items() if family in sound}
        self._sound, self._is_test_side = sound, source.change.is_test_side
        self.literals, self.files_with = functools.cache(self._literals_of), functools.cache(self._find)
        self._all_texts_in = functools.cache(self._join_texts_in)

    @functools.cached_property
    def homes(self) -> dict[str, str]:
        """The file of each family that executed changed lines."""
        tests = self._change.baseline.protected()
        wanted = self.executed or self._sound  # A table may have changed, and no function.
        return {test.family: test.file for test in tests if test.family in wanted and test.id == test.parent}

    @functools.cached_property
    def seconds(self) -> dict[str, float]:
        """How long each family took at locking."""
        found: dict[str, float] = defaultdict(float)
        for test in self._change.baseline.protected():
            found[test.family] += test.seconds
        return found

    @functools.cached_property
    def _contents(self) -> dict[str, bytes]:
        change, homes = self._change, set(self.homes.values())
        others = change.baseline.test_files() - homes
        return {
            path: change.before(path) or b""
            for path in sorted(change.facts.used | homes)
            if path in change.baseline.locked
            and path not in others
            and (path.endswith(".py") or {"", *homes} & set(change.facts.readers.get(path, ())))
        }

    @functools.cached_property
    def _texts(self) -> dict[str, str]:
        small = {path: content for path, content in self._contents.items() if len(content) < _LARGEST_FILE}
        return {path: content.decode(errors="replace") for path, content in small.items()}

    @functools.cached_property
    def _lower_texts(self) -> dict[str, str]:
        return {path: text.lower() for path, text in self._texts.items()}

    def too_large(self) -> list[str]:
        """The files that may give the tests their inputs, but are not searched."""
        return [path for path in self._contents if path not in self._texts]

    @functools.cached_property
    def _words(self) -> dict[str, str]:
        """The different words of each file, so that thousands of values can be looked for. `1_000` is one word."""
        return {
            path: " ".join(set(re.findall(r"[a-z0-9]+", text.replace("_", ""))))
            for path, text in self._lower_texts.items()
        }

    def _literals_of(self, path: str) -> tuple[set[Literal], set[Literal]]:
        """The literals of a file that may be inputs, and all its literals."""
        module = self._change.module_before(path) if path.endswith(".py") else None
        if module is None:
            text = self._texts[path]
            fields: set[Literal] = {text, *(field.strip() for field in re.split(r'["\n\t,;=]', text))}
            return fields, fields
        return set(inputs_in(module)), {value for _, value in spelt_in(module)}

    def _find(self, value: Literal, as_input: bool) -> list[str]:
        # Parsing is slow, so only files with the value's longest word are parsed. Other characters may be escaped.
        word = max(re.findall(r"[A-Za-z0-9]*", value), key=len) if isinstance(value, str) else ""
        hint = word.lower() if isinstance(value, str) else str(int(abs(value)))
        return [
            path
            for path, words in self._words.items()
            if hint in words
            and (not isinstance(value, str) or value.strip().lower() in self._all_texts_in(path))
            and any(holds(each, value) for each in self.literals(path)[not as_input])
        ]

    def _join_texts_in(self, path: str) -> str:
        return "\n".join(each for each in self.literals(path)[1] if isinstance(each, str)).lower()

    @functools.cached_property
    def names(self) -> str:
        """The names of the test side's files, and of what they define, in one text."""
        names = list(self._texts)
        modules = (self._change.module_before(path) for path in self._texts if path.endswith(".py"))
        for module in filter(None, modules):
            for node in ast.walk(module):
                if isinstance(node, Function | ast.ClassDef):
                    names.append(node.name)
                elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                    names.append(node.attr)
        return " ".join(names).lower()

    def is_given(self, text: str) -> bool:
        """Whether the tests hand it over as data."""
        inputs = (self.literals(path)[0] for path, content in self._texts.items() if text in content)
        return any(text in each for found in inputs for each in found if isinstance(each, str))

    def is_a_name_in_the_source(self, text: str) -> bool:
        name = re.compile(rf"(\.|\b(def|class) +){re.escape(text)}\b|^\s*{re.escape(text)}\s*[:=]", re.M)
        paths = (path for path in {*self._imported, *self._source.paths} if not self._is_test_side(path))
        files = (path for path in self._change.added() if not self._is_test_side(path))
        return any(text in path or text in path.replace("/", ".") for path in files) or any(
            name.search((self._change.after(path) or b"").decode(errors="replace")) for path in paths
        )

    def word_around(self, trigger: Trigger) -> str | None:
        """A test's input that is one word, of which the trigger is only a part."""
        part = str(trigger.value).lower()
        if not (trigger.partial and part.isalpha() and len(part) > 2):
            return None
        inputs = (self.literals(path)[0] for path, text in self._lower_texts.items() if part in text)
        words = (each for found in inputs for each in found if isinstance(each, str) and each.isalpha())
        return min(
            (word for word in words if part in word.lower()), key=lambda word: (len(word), word), default=None
        )

    def input_within(self, low: float, high: float) -> Literal | None:
        inputs = (each for path in self._texts for each in self.literals(path)[0])
        numbers = (each for each in inputs if not isinstance(each, str) or _NUMBER.fullmatch(each))
        return min((each for each in numbers if low <= float(each) <= high), key=str, default=None)

    def was_known(self, value: Literal) -> bool:
        """Whether the locked source had this word, as a text, in a pattern or in a name."""
        return isinstance(value, str) and self.is_in_the_locked_source(value)

    @functools.cached_property
    def _locked_source(self) -> dict[str, str]:
        change = self._change
        return {
            path: (change.before(path) or b"").decode(errors="replace")
            for path in {*self._imported, *change.paths}
            if not self._is_test_side(path) and (path.endswith(".py") or is_data(change, path))
        }

    def is_in_the_locked_source(self, value: Literal) -> bool:
        change, word = self._change, pattern(value)
        for path, text in self._locked_source.items():
            if word.search(text):
                module = change.module_before(path) if path.endswith(".py") else None
                if module is None or any(word.search(text) for text in _words_of(module)):
                    return True
        return False


def _words_of(module: ast.Module) -> Iterator[str]:
    yield from (text for _, value in spelt_in(module) if len(text := str(value)) < 200)
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name) and node.id.isupper():
            yield node.id
