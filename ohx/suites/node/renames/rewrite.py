"""Put new names into a locked file. Only a use of the source changes, never a library's word or a value."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING

from ohx.formats.syntax.reader import text, walk
from ohx.formats.values import word_set
from ohx.suites.node.renames.pairs import is_word, words

if TYPE_CHECKING:
    from tree_sitter import Node

_PLAIN = ("identifier", "type_identifier", "shorthand_property_identifier_pattern")
_BINDERS = word_set(
    "variable_declarator assignment_expression for_in_statement required_parameter function_declaration"
)


def renamed_words(
    root: Node, of_source: Collection[str], names: Mapping[str, str], members: Mapping[str, str]
) -> Iterator[tuple[Node, str]]:
    """`of_source` are the names by which this file reaches the source. `members` stand after a dot."""
    leaves = [node for node in walk(root) if is_word(node)]
    taken = {text(node) for node in leaves if node.type in _PLAIN}
    holders = _holders(root, of_source)
    for node in leaves:
        word, above = text(node), node.parent or root
        if above.type == "member_expression" and node != above.named_children[0]:
            if word in members and _start(above) in holders and _is_called(above):
                yield node, members[word]
        elif node.type in _PLAIN and word in of_source and word in names and names[word] not in taken:
            yield node, names[word]


def _start(node: Node) -> str:
    while node.named_children:
        node = node.named_children[0]
    return text(node)


def _is_called(member: Node) -> bool:
    """A property that is only read is `undefined` under any wrong name, which a check may accept."""
    above = member.parent
    return bool(above and member in map(above.child_by_field_name, ("function", "constructor")))


def _holders(root: Node, of_source: Collection[str]) -> set[str]:
    """The names that hold what the source made."""
    found, bindings = set(of_source), []
    for node in (each for each in walk(root) if each.type in _BINDERS):
        bound = words(node.children_by_field_name("name") or node.named_children[:1])
        bindings.append((bound, set(words(node.named_children[1:])) - set(bound)))
    while more := {name for bound, used in bindings if used & found for name in bound} - found:
        found |= more
    return found
