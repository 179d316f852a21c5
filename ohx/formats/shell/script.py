"""Follow a script without running it: every command that it could reach, and what each depends on."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from ohx.formats.shell.commands import SHELLS, ShellCommand, operands, unwrap
from ohx.formats.shell.streams import Loader, ScriptLine, child_script, redirect
from ohx.formats.shell.words import Value, Words, source

MAX_COMMANDS = 5000
_MAX_DEPTH = 8
_REMEMBERED = 12  # how many earlier ways out of the script count as a command's guards
_LETTERS = {"errexit": "e", "allexport": "a"}  # `set -o errexit` is `set -e`
_NO_VERDICT = {"cd", "pushd", "set", "trap", "source", ".", "exit", "return", "echo", "printf", "mkdir", "ls"}


class TooLong(Exception):
    """The script reaches more commands than are followed."""


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


class Shell:
    def __init__(
        self, env: Mapping[str, str], folder: str, load: Loader = lambda path: None, *, nested: bool = True
    ) -> None:
        """Without `nested`, the text that is given to `eval`, `trap` or another shell is not followed."""
        self.commands: list[ShellCommand] = []
        self.unclear: dict[str, int] = {}  # the first line of each file that the parser could not follow
        self._folder, self._load, self._nested = folder, load, nested
        self._calls: tuple[Node, ...] = ()
        self._variables = {name: Value((value,)) for name, value in env.items()}
        self._variables["PWD"] = Value((folder,))
        self._exported = set(env)
        self._expand = Words(self._variables, self._substitute).expand
        self._functions: dict[str, tuple[Node, ScriptLine]] = {}
        self._written: dict[str, ShellCommand] = {}
        self._guards: set[ShellCommand] = set()
        self._exits: list[ShellCommand] = []
        self._traps: list[tuple[str, ScriptLine]] = []
        self._options: set[str] = set()
        self._place, self._depth, self._loops, self._steps = ScriptLine("", 1), 0, 0, 0

    def follow(self, text: str, path: str, line: int = 1, known_as: str = "") -> list[ShellCommand]:
        start = len(self.commands)
        if known_as:
            self._variables["0"] = self._variables["BASH_SOURCE"] = Value((known_as,))
        if re.match(r"#!\S+ -\w*e", text):
            self._options.add("e")
        self._script(text, ScriptLine(path, line))
        while self._traps:
            self._script(*self._traps.pop())
        return self.commands[start:]

    def _script(self, text: str, place: ScriptLine) -> None:
        root = _parser().parse(text.encode(errors="replace") + b"\n").root_node
        if root.has_error:
            broken = next((child for child in root.children if child.has_error), root)
            self.unclear.setdefault(place.path, place.line + broken.start_point[0])
        self._enter(root, place)

    def _enter(self, node: Node, place: ScriptLine) -> None:
        if self._depth < _MAX_DEPTH:
            outer, self._place, self._depth = self._place, place, self._depth + 1
            self._visit(node)
            self._place, self._depth = outer, self._depth - 1

    @property
    def _status(self) -> frozenset[ShellCommand]:
        return self._variables.get("?", Value()).sources

    def _set_status(self, commands: frozenset[ShellCommand]) -> None:
        self._variables["?"] = self._variables["PIPESTATUS"] = Value(("$?",), commands)

    @contextmanager
    def _apart(self) -> Iterator[None]:
        """What a subshell changes ends with it."""
        folder, variables, exported = self._folder, dict(self._variables), set(self._exported)
        options = set(self._options)
        yield
        status = self._status
        self._folder, self._exported, self._options = folder, exported, options
        self._variables.clear()
        self._variables.update(variables)
        self._set_status(status)

    def _substitute(self, node: Node) -> list[ShellCommand]:
        start = len(self.commands)
        with self._apart():
            self._each(node.named_children)
        return self.commands[start:]

    def _each(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            self._visit(node)

    def _visit(self, node: Node, redirects: Sequence[Node] = ()) -> None:
        """The grammar hangs a redirection on a whole list or pipeline, where it belongs to the last command."""
        self._steps += 1
        if len(self.commands) > MAX_COMMANDS or self._steps > 20 * MAX_COMMANDS:
            raise TooLong
        kind, children = node.type, [child for child in node.named_children if child.type != "comment"]
        if kind == "redirected_statement":
            own = [child for child in children if child.type.endswith("_redirect")]
            if body := node.child_by_field_name("body"):
                self._visit(body, [*own, *redirects])
            else:
                self._record(node, [Value(("cat",))], {}, own)
        elif kind == "command":
            self._command(node, children, redirects)
        elif kind == "list" and children:
            self._visit(children[0])
            self._guarded(children[1:], redirects)
        elif kind == "pipeline":
            self._pipeline(children, redirects, len(self.commands))
        elif kind == "negated_command" and children:
            self._visit(children[0], redirects)
        elif kind == "test_command" or (node.child_count and node.children[0].type == "(("):
            self._record(node, [Value(("test",)), *map(self._expand, children)], {}, ())
        elif kind == "variable_assignment":
            self._assign(node)
        elif kind in ("declaration_command", "unset_command"):
            self._declare(node, children)
        elif kind == "function_definition" and len(children) > 1:
            self._functions[source(children[0])] = (children[1], self._place)
        else:
            start = len(self.commands)
            self._compound(node, children)
            if redirects:
                inside = Value(sources=frozenset(self.commands[start:]))
                self._record(node, [Value(("cat",)), inside], {}, redirects)

    def _compound(self, node: Node, children: list[Node]) -> None:
        kind = node.type
        if kind in ("if_statement", "elif_clause", "while_statement"):
            ends = (child for child in node.children if child.type in ("then", "do_group"))
            split = next(ends, node).start_byte
            self._loops += kind == "while_statement"
            self._each([child for child in children if child.start_byte < split])
            self._guarded([child for child in children if child.start_byte >= split])
            self._loops -= kind == "while_statement"
        elif kind == "case_statement" and children:
            self._record(node, [Value(("case",)), self._expand(children[0]), _patterns(children)], {}, ())
            self._guarded(children[1:])
        elif kind in ("for_statement", "c_style_for_statement") and children:
            items = [self._expand(item) for item in node.children_by_field_name("value")]
            words = tuple(word for item in items for word in item.words) or ("$ITEM",)
            self._loops += 1
            for word in words[: 5 if self._loops == 1 else 1]:
                sources = frozenset(command for item in items for command in item.sources)
                self._variables[source(children[0])] = Value((word,), sources)
                self._visit(children[-1])
            self._loops -= 1
        elif kind == "subshell":
            self._substitute(node)
        else:
            self._each(children)

    def _guarded(self, nodes: Sequence[Node], redirects: Sequence[Node] = ()) -> None:
        outer, condition = self._guards, self._status
        self._guards = outer | condition
        for node in nodes:
            self._visit(node, redirects)
        self._guards = outer
        self._set_status(condition | self._status)

    def _pipeline(self, stages: Sequence[Node], redirects: Sequence[Node], start: int) -> None:
        for stage in stages:
            before = self.commands[start:][-_REMEMBERED:]
            first = len(self.commands)
            self._visit(stage, redirects if stage == stages[-1] else ())
            for command in self.commands[first:]:
                command.piped = [*before, *command.piped]

    def _assign(self, node: Node) -> str:
        name, value = self._assignment(node)
        earlier = self._variables.get(name, Value())
        if any(child.type == "+=" for child in node.children):
            value = Value((*earlier.words, *value.words)[:1000], earlier.sources | value.sources)
        # Under a condition, the value depends on that condition, and may still be the earlier one.
        kept = earlier.sources | self._guards if self._guards else frozenset()
        self._variables[name] = Value(value.words, value.sources | kept)
        if "a" in self._options:
            self._exported.add(name)
        return name

    def _assignment(self, node: Node) -> tuple[str, Value]:
        value = node.child_by_field_name("value")
        return source(node.children[0]), self._expand(
            value, quoted=value.type != "array"
        ) if value else Value()

    def _declare(self, node: Node, children: list[Node]) -> None:
        names = [self._assign(c) if c.type == "variable_assignment" else source(c) for c in children]
        if node.type == "unset_command":
            for name in names:
                self._variables.pop(name, None)
        elif node.children[0].type == "export" or "-x" in names:
            self._exported.update(names)

    def _command(self, node: Node, children: list[Node], redirects: Sequence[Node]) -> None:
        own = [self._assignment(child) for child in children if child.type == "variable_assignment"]
        inner = [child for child in children if child.type.endswith("_redirect")]
        words = [self._expand(c) for c in children if c.type != "variable_assignment" and c not in inner]
        words += [Value(sources=value.sources) for _, value in own]
        self._record(node, words, {name: value.text for name, value in own}, [*inner, *redirects])

    def _record(self, node: Node, words: list[Value], own: dict[str, str], redirects: Sequence[Node]) -> None:
        env = {name: self._variables[name].text for name in self._exported if name in self._variables}
        command = ShellCommand(
            path=self._place.path,
            line=self._place.line + node.start_point[0],
            words=[word for value in words for word in value.words],
            env=env | own,
            folder=self._folder,
            nodes=(node, *self._calls),
            options=frozenset(self._options),
            looped=self._loops > 0,
            inputs={each for value in words for each in value.sources},
            guards={*self._guards, *self._exits[-_REMEMBERED:]},
        )
        after = [
            rest for each in redirects for rest in redirect(command, each, self._expand, self._place.line)
        ]
        unwrap(command)
        if command.python:  # which may read any variable
            command.inputs |= {c for n in self._exported for c in self._variables.get(n, Value()).sources}
        if command.program == "tee":
            command.writes += map(command.absolute, operands(command.arguments))
        named = [*map(command.absolute, command.arguments), *command.reads]
        command.inputs |= {self._written[path] for path in named if path in self._written}
        self._written |= {path: command for path in command.writes if not path.startswith("/dev/")}
        start = len(self.commands)
        self.commands.append(command)
        command.followed = self._descend(command)
        if command.followed:
            command.inputs |= set(self.commands[start + 1 :][-50:])
        else:
            self._set_status(frozenset([command]))
        if "e" in self._options and command.program not in _NO_VERDICT and _stands_alone(node):
            self._exits += self._status
        for rest in after:  # what follows a here-document's marker on its line
            if rest.type == "pipeline":
                self._pipeline(rest.named_children, (), start)
            else:
                self._guarded([rest])

    def _descend(self, command: ShellCommand) -> bool:
        """Apply what the command does to the shell. True if that meant following more script."""
        program, arguments = command.program, command.arguments
        here, given = ScriptLine(command.path, command.line), operands(arguments, ("-o",))
        if program in self._functions and not command.wrappers:
            self._calls = command.nodes
            with self._arguments(arguments, command):
                self._enter(*self._functions[program])
            self._calls = command.nodes[1:]
            return True
        if program in ("cd", "pushd"):
            self._folder = command.absolute(given[0]) if given else "$HOME"
            self._variables["PWD"] = Value((self._folder,))
        elif program == "set":
            for sign, letters, name in re.findall(
                r"(?<!\S)([-+])([a-zA-Z]+)(?:(?<=o) (\w+))?", " ".join(arguments)
            ):
                options = {*letters, _LETTERS.get(name, name)}
                self._options = self._options | options if sign == "-" else self._options - options
        elif program in ("exit", "return"):
            self._exits += self._guards
        elif not self._nested:
            return False
        elif program == "trap" and given:
            self._traps += [(given[0], here)] if self._depth == 1 else []
        elif program == "eval":
            self._script(" ".join(arguments), here)
            return True
        elif program in ("source", ".") and given and (found := self._load(command.absolute(given[0]))):
            self._script(found[1], ScriptLine(found[0], 1))
            return True
        elif script := child_script(command, given, self._load):
            with self._apart(), self._arguments(given[program in SHELLS :], command):
                self._variables |= {name: Value((value,)) for name, value in command.env.items()}
                self._exported |= set(command.env)
                self._script(*script)
            return True
        return False

    @contextmanager
    def _arguments(self, words: list[str], call: ShellCommand) -> Iterator[None]:
        names = ["@", "*", *"123456789"]
        outer = {name: self._variables.pop(name) for name in names if name in self._variables}
        each = [tuple(words), tuple(words), *((word,) for word in words)]
        self._variables |= {n: Value(w, frozenset(call.inputs)) for n, w in zip(names, each, strict=False)}
        yield
        for name in names:
            self._variables.pop(name, None)
        self._variables |= outer


def _patterns(children: list[Node]) -> Value:
    return Value(tuple(source(value) for item in children for value in item.children_by_field_name("value")))


def _stands_alone(node: Node) -> bool:
    """Whether its failure ends a script under `set -e`."""
    parent = node.parent
    while parent and parent.type in ("redirected_statement", "pipeline"):
        parent = parent.parent
    return parent is not None and parent.type in ("program", "compound_statement", "do_group")
