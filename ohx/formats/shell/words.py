"""Shell words, expanded as far as reading can tell."""

import posixpath
import re
from collections.abc import Callable

from msgspec import Struct
from tree_sitter import Node

from ohx.formats.shell.commands import ShellCommand

_LONGEST = 100_000  # `a=$a$a`, repeated, doubles each time
_MOST_WORDS = 1000
_PARAMETER = re.compile(r"\$\{?(\w+|[?@*])(\[[^]]*\])?(?:(:?[-=+?])(.*))?\}?", re.DOTALL)


class Value(Struct, frozen=True):
    words: tuple[str, ...] = ()
    sources: frozenset[ShellCommand] = frozenset()

    @property
    def text(self) -> str:
        return " ".join(self.words)[:_LONGEST]


def source(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


class Words:
    def __init__(self, variables: dict[str, Value], run: Callable[[Node], list[ShellCommand]]) -> None:
        self.variables, self._run = variables, run

    def expand(self, node: Node, quoted: bool = False) -> Value:
        kind, text = node.type, source(node)
        if kind in ("raw_string", "ansi_c_string"):
            return Value((text.removeprefix("$")[1:-1],))
        if kind in ("simple_expansion", "expansion"):
            return self._parameter(node, quoted)
        if kind in ("command_substitution", "process_substitution"):
            ran = self._run(node)
            return Value((_output(ran),), frozenset(ran))
        if kind == "variable_name":  # in arithmetic
            return Value((text,), self.variables.get(text, Value()).sources)
        if not node.named_children:
            return Value((_unescaped(text[1:-1] if kind == "string" else text, quoted or kind == "string"),))
        quoted = quoted or kind in ("string", "heredoc_body")
        parts = [self.expand(child, quoted) for child in node.named_children]
        sources = frozenset[ShellCommand]().union(*(part.sources for part in parts))
        whole = text.strip('"') == source(node.named_children[0]).strip('"')
        if kind == "array" or (len(parts) == 1 and whole):
            return Value(tuple(word for part in parts for word in part.words)[:_MOST_WORDS], sources)
        # The text between the children, such as line ends in a string, belongs to the word too.
        raw, joined, at = node.text or b"", "", int(kind == "string")
        for child, part in zip(node.named_children, parts, strict=True):
            gap = source(child)[: -len(source(child).lstrip())] if "expansion" in child.type else ""
            joined += raw[at : child.start_byte - node.start_byte].decode(errors="replace") + gap + part.text
            joined, at = joined[:_LONGEST], child.end_byte - node.start_byte
        return Value((joined + raw[at : len(raw) - (kind == "string")].decode(errors="replace"),), sources)

    def _parameter(self, node: Node, quoted: bool) -> Value:
        text = source(node).strip()
        found = _PARAMETER.match(text.removesuffix("}"))
        if not found:
            inner = re.search(r"\w+", text)
            return Value((text,), self.variables.get(inner[0] if inner else "", Value()).sources)
        name, index, operator, other = found.groups()
        value = self.variables.get(name)
        if operator and operator[-1] in "-=" and not (value and value.text):
            nested = self.expand(node.named_children[-1], quoted) if "$" in other else None
            value = nested or Value((other.strip("\"'"),))
        elif operator and operator[-1] == "+" and not value:
            return Value()
        if value is None:
            return Value((f"${name}",))
        if not quoted:
            return Value(tuple(value.text.split()[:_MOST_WORDS]), value.sources)
        return value if name == "@" or index == "[@]" else Value((value.text,), value.sources)


def _unescaped(text: str, quoted: bool) -> str:
    return re.sub(r'\\(["$`\\])' if quoted else r"\\(.)", r"\1", text.replace("\\\n", ""))


def _output(ran: list[ShellCommand]) -> str:
    """What a substitution prints, for the few commands that scripts use to find a folder or a program."""
    last = ran[-1] if ran else None
    if last and last.program == "pwd":
        return last.folder
    if last and last.program == "mktemp":
        return f"$MKTEMP{last.line}"
    if last and last.arguments and last.program == "dirname":
        return posixpath.dirname(last.arguments[-1]) or "."
    if last and last.arguments and last.program in ("realpath", "readlink", "which", "command"):
        return last.arguments[-1]
    return "$OUTPUT"
