"""Which names the source lost, and which took their places."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from msgspec import Struct

from ohx.formats.syntax.reader import text, walk
from ohx.formats.values import word_set

if TYPE_CHECKING:
    from tree_sitter import Node

Roots = Mapping[str, "Node"]  # by path
_NAMES = word_set(
    "function_declaration generator_function_declaration class_declaration enum_declaration variable_declarator"
)
_NEIGHBOURS = 3


class Definition(Struct, frozen=True):
    home: str  # its file
    name: str
    is_member: bool


def definitions(roots: Roots) -> set[Definition]:
    return {
        Definition(path, name, is_member)
        for path, root in roots.items()
        for name, is_member in _defined(root)
    }


def _defined(root: Node) -> Iterator[tuple[str, bool]]:
    waiting = [root]
    for node in waiting:
        if node.type == "method_definition" or (node.type in _NAMES and not required(node)):
            names = (each for each in node.children_by_field_name("name") if is_word(each))
            yield from ((text(each), node.type == "method_definition") for each in names)
        elif node.type == "assignment_expression":
            owner, _, name = text(node.named_children[0]).rpartition(".")
            yield from [(name, False)] if owner in ("exports", "module.exports") else []
        waiting += [] if node.type == "statement_block" else node.named_children


def required(declarator: Node) -> Node | None:
    """The specifier, if this is given the value of a `require`."""
    call = declarator.child_by_field_name("value")
    if call and call.type == "call_expression" and text(call.named_children[0]) == "require":
        return next(iter(call.named_children[-1].named_children), None)
    return None


def is_word(node: Node) -> bool:
    return "identifier" in node.type and not node.children


def words(roots: Iterable[Node]) -> list[str]:
    return [text(node) for root in roots for node in walk(root) if is_word(node)]


def renames(source: tuple[Roots, Roots], tests: tuple[Roots, Roots]) -> dict[Definition, str]:
    """Each argument has the changed files, before and after."""
    was, now = map(definitions, source)
    gained = {(each.name, each.is_member) for each in now} - {(each.name, each.is_member) for each in was}
    arrived = {each.name for each in now - was}
    lost = sorted((each for each in was - now if each.name not in arrived), key=repr)
    votes = _votes(tests, {each.name for each in lost}, {name for name, _ in gained})
    before, after = (Counter(words(side.values())) for side in source)
    found: dict[Definition, str] = {}
    for (old, new), _ in votes.most_common():
        if new in found.values() or any(each.name == old for each in found):
            continue
        # Callers that went over to other new code would leave the tests with a copy.
        others = {name for name, _ in gained} - {name for _, name in votes}
        if not others or after[new] >= before[old] - after[old]:
            found |= {each: new for each in lost if each.name == old and (new, each.is_member) in gained}
    return found


def _votes(
    tests: tuple[Roots, Roots], lost: Collection[str], gained: Collection[str]
) -> Counter[tuple[str, str]]:
    """How often a new name stands between the same tokens as an old one did."""
    was, now = (
        _places(side, names, {*lost, *gained}) for side, names in zip(tests, (lost, gained), strict=True)
    )
    votes = Counter[tuple[str, str]]()
    for place, old_names in was.items():
        votes.update((old, new) for old in old_names for new in now.get(place, ()))
    return votes


def _places(
    roots: Roots, names: Collection[str], masked: Collection[str]
) -> dict[tuple[str, ...], list[str]]:
    leaves = [n for root in roots.values() for n in walk(root) if n.is_named and not n.children]
    tokens = [text(each) for each in leaves if each.type != "comment"]
    plain = ["" if each in masked else each for each in tokens]
    found = defaultdict[tuple[str, ...], list[str]](list)
    for at, token in enumerate(tokens):
        for size in range(_NEIGHBOURS + 1) if token in names else ():
            for place in ("<", *plain[max(0, at - size) : at]), (">", *plain[at + 1 : at + 1 + size]):
                found[place] += [] if token in found[place] else [token]
    return found
