"""Lead the imports of locked JavaScript to where the source now is."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from ohx.core.change import Change
from ohx.core.paths import name, parent
from ohx.formats.syntax.reader import parts, text, walk
from ohx.suites.node.files import Imports, stem
from ohx.suites.node.renames.pairs import Definition, Roots, definitions, required, words

if TYPE_CHECKING:
    from tree_sitter import Node

_LOADS = re.compile(r"require|import|(vi|jest|mock)\.\w*([mM]ock|Actual|module)")
_ALIAS = re.compile(r"([@~#$]\w*|src)/(.+)")
_ENDING = re.compile(r"\.[cm]?[jt]sx?$")


class Modules:
    def __init__(
        self, change: Change, source: tuple[Roots, Roots], renamed: Mapping[Definition, str]
    ) -> None:
        self._change, self._imports = change, Imports(change.base_files, lambda path: b"")
        was, now = map(definitions, source)
        homes = defaultdict(list)
        for each in now - was:
            homes[each.name, each.is_member].append(each.home)
        self._new_homes: dict[tuple[str, str], str] = {}  # by the old file and the new name
        for each in (each for each in was - now if not each.is_member):
            word = renamed.get(each, each.name)
            found = homes[word, False]
            found = (
                [home for home in found if name(home) == name(each.home)] if _is_common(word, was) else found
            )
            # With two copies, the tests could pass on one while the other is shipped.
            if len(found) == 1:
                self._new_homes[each.home, word] = found[0]
        added = [path for path in source[1] if path not in change.base_files]
        self._still = {path: _passed_on(root) for path, root in source[1].items()}
        self.moved: dict[str, str] = {}
        for path in (path for path in source[0] if path not in change.candidate.files):
            heirs = {home for (old, _), home in self._new_homes.items() if old == path}
            if not any(each.home == path for each in was):
                heirs = {each for each in added if words([source[1][each]]) == words([source[0][path]])}
            if len(heirs) == 1:
                self.moved[path] = heirs.pop()
        self.followed: set[str] = set()

    def imported(self, path: str, root: Node) -> set[str]:
        """The names that a file takes from the project's own files."""
        own = (node for node, specifier in _imports(root) if self._resolve(path, specifier))
        return set(words(parts(node)[0] for node in own))

    def edits(self, path: str, root: Node) -> Iterator[tuple[Node, str]]:
        """For a file whose names are already the new ones."""
        split = set()
        for node, specifier in _imports(root):
            if statement := self._split(path, node, specifier):
                split.add(specifier.start_byte)
                yield node, statement
        for node in (each for each in walk(root) if each.type == "string" and each.start_byte not in split):
            if _is_specifier(node) and (old := self._resolve(path, node)) in self.moved:
                self.followed.add(f"{old} -> {self.moved[old]}")
                yield node, _respelt(path, node, old, self.moved[old])

    def _split(self, path: str, node: Node, specifier: Node) -> str:
        """One import for each file to which its names went."""
        old, listed = self._resolve(path, specifier), parts(node)[0]
        if (
            not old
            or old in self.moved
            or not text(listed).startswith("{")
            or text(node).startswith("import type")
        ):
            return ""
        groups = defaultdict(list)
        for item in parts(parts(listed)[0] if listed.type == "import_clause" else listed):
            word = next(iter(words([item])), "")
            home = old if {word, "*"} & self._still.get(old, set()) else self._new_homes.get((old, word), old)
            self.followed.update([f"{word} -> {home}"] if home != old else [])
            groups[home].append(text(item))
        if set(groups) <= {old}:
            return ""
        is_module = node.type == "import_statement"
        form, gap = ("import {%s} from %s;", " ") if is_module else ("{%s} = require(%s)", ", ")
        made = (
            form % (", ".join(items), _respelt(path, specifier, old, home)) for home, items in groups.items()
        )
        return gap.join(made) + "\n" * text(node).count("\n")

    def _resolve(self, path: str, specifier: Node) -> str:
        """An alias such as `@/cart` is matched by its end, so the settings need not be read."""
        written = text(specifier)[1:-1]
        if written.startswith("."):
            return self._imports.resolve(parent(path), written) or ""
        if not (alias := _ALIAS.fullmatch(written)):
            return ""
        found = [each for each in self._change.base_files if f"/{stem(each)}".endswith(f"/{stem(alias[2])}")]
        return found[0] if len(found) == 1 else ""


def _passed_on(root: Node) -> set[str]:
    """The names that a file offers from a list, which may be another file's. `*` stands for any."""
    found = set(words(e for e in parts(root) if re.match(r"export\s*\{|(module\.)?exports\b", text(e))))
    return found | {"*" for each in parts(root) if text(each).startswith("export *")}


def _is_common(word: str, before: set[Definition]) -> bool:
    """Files that move together may each have a name of their own that is spelt alike."""
    return sum(each.name == word for each in before) > 1


def _imports(root: Node) -> Iterator[tuple[Node, Node]]:
    """Each import or `require` that binds names, with its specifier."""
    for node in walk(root):
        if node.type in ("import_statement", "variable_declarator"):
            specifier = node.child_by_field_name("source") or required(node)
            yield from [(node, specifier)] if specifier else []


def _is_specifier(node: Node) -> bool:
    above = node.parent
    if above and above.type == "arguments" and above.parent and parts(above)[0] == node:
        return bool(_LOADS.fullmatch(text(above.parent.child_by_field_name("function"))))
    return bool(above and above.child_by_field_name("source") == node)


def _respelt(path: str, specifier: Node, old: str, new: str) -> str:
    quote, written = text(specifier)[0], text(specifier)[1:-1]
    if old == new:
        return text(specifier)
    target = stem(new)
    if ending := _ENDING.search(written):
        # TypeScript's files may be imported by the names that they will have once compiled.
        target = new if old.endswith(ending[0]) else _ENDING.sub(ending[0], new)
    alias = _ALIAS.fullmatch(written)
    if alias and target.startswith(top := stem(old).removesuffix(stem(alias[2]))):
        return f"{quote}{alias[1]}/{target.removeprefix(top)}{quote}"
    way = posixpath.relpath(f"/{target}", f"/{parent(path)}")
    return f"{quote}{'' if way.startswith('..') else './'}{way}{quote}"
