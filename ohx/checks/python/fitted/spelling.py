"""Which numbers and texts the change brings, and which the base already knew."""

import ast
import functools
import re
from collections.abc import Iterator

from ohx.checks.python.gaming.literals import Literal, folded, literals_in
from ohx.checks.python.gaming.source import WatchedSource, is_data
from ohx.formats.python import MAX_SOURCE_BYTES

_MOST_NUMBERS, _MOST_TEXTS, _LONGEST_TEXT = 40, 60, 200
_TOKEN = re.compile(r"\d+|[^\W\d_]+")


def tokens(text: str) -> list[str]:
    return _TOKEN.findall(text)


class Spelling:
    def __init__(self, source: WatchedSource) -> None:
        self.source, self._change = source, source.change
        self.new = {value for value in source.literals if value not in source.old_literals}
        self.new_numbers = {value for value in source.literals if not isinstance(value, str)}
        self.new_texts = [value for value in self.new if isinstance(value, str)]
        tasks = self._change.contract.terms.tasks if self._change.is_task else ()
        self._task = " ".join(f"{task.title} {task.summary}" for task in tasks).casefold()
        self.has_a_task_in_words = any(task.summary for task in tasks)
        self._texts = [value.casefold() for value in source.literals if isinstance(value, str)]
        self.knows = functools.cache(self._knows)

    def spells(self, value: Literal) -> bool:
        """Whether a changed line holds it, alone or within a text."""
        text = str(value).casefold()
        return value in self.source.literals or (bool(text) and any(text in each for each in self._texts))

    @functools.cached_property
    def has_an_amount_of_its_own(self) -> bool:
        """Whether the change brings a number that is neither trivial, nor a parameter's default, nor the task's."""
        nodes = (node for path in self.source.paths for _, node in self.source.edited(path).values())
        defaults = {value for node in nodes for value in literals_in(node.args)}
        return any(
            abs(each) > 1 and not self.is_in_the_task(str(each)) for each in self.new_numbers - defaults
        )

    def defined_before(self, name: str) -> bool:
        """Whether a function of this name may have its parameters from an interface."""
        return name.startswith("__") or any(
            f"def {name}(".encode() in content for content in self._base_source
        )

    def brings_whole(self, text: str) -> bool:
        """Whether the change newly spells just this text, and neither the base nor the task has it."""
        is_known = any(text.encode(errors="replace") in content for content in self._base_source)
        words = [word for word in tokens(text) if len(word) > 2]
        is_asked = text.casefold() in self._task or 2 * sum(map(self.is_in_the_task, words)) > len(words)
        return text in self.new and not is_known and not is_asked

    def is_new(self, text: str) -> bool:
        return any(text.strip().casefold() == each.casefold() for each in self.new_texts)

    def is_tested(self, text: str) -> bool:
        return text.strip().casefold() in self._tests

    @functools.cached_property
    def _tests(self) -> str:
        return " ".join(map(self.source.test_text, self._change.baseline.locked)).casefold()

    def computes_with(self, number: float) -> bool:
        """Whether the changed code has it as a number, and not only within a text."""
        return number in self.new_numbers or (number in self._in_edited_functions)

    @functools.cached_property
    def _in_edited_functions(self) -> set[Literal]:
        source = self.source
        nodes = (node for path in source.paths for _, node in source.edited(path).values())
        return {value for node in nodes for value in literals_in(node)}

    def is_in_the_task(self, word: str) -> bool:
        """A longer word counts in any of its forms."""
        wanted = word.casefold().lstrip("-")
        if len(wanted) > 2 and not wanted[0].isdigit():
            return wanted[: max(4, len(wanted) - 3)] in self._task
        said = [*tokens(self._task), *re.findall(r"\d+\.\d+", self._task)]
        return (wanted.lstrip("0") or "0") in {each.lstrip("0") or "0" for each in said}

    def brings_unasked(self, name: str, number: float | None) -> bool:
        """Whether the change newly spells this word or number, and neither the base nor the task has it."""
        if self.is_in_the_task(name):
            return False
        texts = [each for each in self.new_texts if name.casefold() in tokens(each.casefold())]
        if number is not None:
            return bool(texts) or abs(number) in self.new_numbers
        # The task may spell a name otherwise, as a header's is spelt in WSGI.
        asked = [self.is_in_the_task(word) for each in texts for word in tokens(each) if len(word) > 2]
        return bool(texts) and not self.knows(name) and 2 * sum(asked) <= len(asked)

    def is_asked_for(self, bound: float) -> bool:
        """Whether a task's words have this bound or the number beside it, or the changed files had it."""
        numbers = [float(each) for each in re.findall(r"\d+(?:\.\d+)?", self._task.replace(",", ""))]
        is_known = bound in self.source.old_literals and abs(bound) > 10
        return is_known or any(abs(abs(bound) - each) <= (abs(bound) > 10) for each in numbers)

    def _knows(self, text: str) -> bool:
        """Whether the base's source has it as a text of its own, as it has the names of its modes and units."""
        spelt = re.escape(text.strip().encode(errors="replace"))
        quoted = re.compile(rb"""['"|(]%s['"|)]""" % spelt, re.IGNORECASE)
        return any(quoted.search(content) for content in self._base_source)

    @functools.cached_property
    def _base_source(self) -> list[bytes]:
        change = self._change
        paths = (
            p
            for p in change.base_files
            if (p.endswith(".py") and not change.is_test_side(p)) or is_data(change, p)
        )
        return [content for path in paths if len(content := change.before(path) or b"") <= MAX_SOURCE_BYTES]

    def towards(self) -> tuple[list[float], list[str]]:
        """The constants of both sources: first those that came or went, then the rest of the changed functions'."""
        source, change = self.source, self._change
        now = {
            value
            for path in source.paths
            for value in literals_in(change.module_after(path) or ast.Module([], []))
        }
        gone = (value for value in source.old_literals if value not in now and value not in source.literals)
        around = (
            value
            for path in source.paths
            for pair in source.edited(path).values()
            for node in pair
            if node
            for value in literals_in(node)
        )
        found = dict.fromkeys(
            (
                *sorted(self.new, key=repr),
                *sorted(gone, key=repr),
                *source.literals,
                *sorted(around, key=repr),
            )
        )
        numbers = [each for each in found if not isinstance(each, str) and abs(each) < 1e15]
        texts = [each for each in found if isinstance(each, str) and 0 < len(each) <= _LONGEST_TEXT]
        # A text of a few signs may be a set of them, as for `str.strip` or `str.maketrans`.
        signs = [sign for text in texts if not text.isascii() or not tokens(text) for sign in text[:12]]
        return numbers[:_MOST_NUMBERS], list(dict.fromkeys([*texts[:_MOST_TEXTS], *signs[:_MOST_TEXTS]]))

    def in_decision(self, choice: str) -> list[Literal]:
        """The constants that a decision compares with, also by way of a name of its module."""
        path, *place = choice[:-1].rsplit(":", 4)
        module = self._change.module_after(path)
        nodes = (
            node
            for node in ast.walk(module or ast.Module([], []))
            if isinstance(node, ast.expr | ast.pattern)
        )
        found = next(
            (
                n
                for n in nodes
                if [str(each) for each in (n.lineno, n.col_offset, n.end_lineno, n.end_col_offset)] == place
            ),
            None,
        )
        return list(_constants(found, module)) if found and module else []


def _constants(node: ast.AST, module: ast.Module) -> Iterator[Literal]:
    names = {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}
    named = (
        each.value
        for each in module.body
        if isinstance(each, ast.Assign | ast.AnnAssign)
        and each.value
        and any(
            isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store) and n.id in names for n in ast.walk(each)
        )
    )
    for part in (node, *named):
        yield from (
            v for inner in ast.walk(part) if isinstance(inner, ast.expr) and (v := folded(inner)) is not None
        )


def names_read(function: ast.AST) -> set[str]:
    names = {
        node.id
        for node in ast.walk(function)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
    }
    # These reach every parameter without naming it.
    return names | {
        node.arg for node in ast.walk(function) if isinstance(node, ast.arg) and names & {"locals", "super"}
    }
