"""Rewrite one file by the renames, and by nothing else. Each statement stays on its line."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from ohx.formats.python import Text, parse
from ohx.suites.pytest.probe.syntax import called_name
from ohx.suites.pytest.renames.names import Dotted, Renames, begins, dotted_of
from ohx.suites.pytest.renames.outline import FUNCTIONS, bound_by
from ohx.suites.pytest.renames.strings import attribute_named_by, naming_strings

_Import = ast.Import | ast.ImportFrom
_PROMPT = re.compile(r"[ \t]*(>>>|\.\.\.) ")


def rewritten(renames: Renames, path: str, content: bytes, model: str, is_settings: bool = False) -> bytes:
    """`model` is the change's version of the file. It only chooses among the spellings that the renames allow."""
    if path.endswith(".py") and (module := parse(content)):
        result = _Rewriting(renames, path, content, module, model).result(is_settings)
        content = result if result == content or parse(result) else content
    if b">>>" not in content:
        return content
    text = rewritten_examples(renames, path, content.decode(errors="surrogateescape"), model)
    return text.encode(errors="surrogateescape")


def rewritten_examples(renames: Renames, path: str, text: str, model: str) -> str:
    """Rewrite the code of the doctests in a text. What they are expected to print stays."""
    lines, prompts = text.split("\n"), dict[int, str]()
    for number, line in enumerate(lines):
        if (prompt := _PROMPT.match(line)) and (prompt[1] == ">>>" or number - 1 in prompts):
            prompts[number] = prompt[0]
    code = "\n".join(line.removeprefix(prompts[n]) if n in prompts else "" for n, line in enumerate(lines))
    content = code.encode(errors="surrogateescape")
    if (module := parse(content)) is None:
        return text
    result = _Rewriting(renames, path, content, module, model).result(False)
    new = result.decode(errors="surrogateescape").split("\n")
    return "\n".join(prompts[n] + new[n] if n in prompts else line for n, line in enumerate(lines))


class _Rewriting:
    def __init__(self, renames: Renames, path: str, content: bytes, module: ast.Module, model: str) -> None:
        self._renames, self._path, self._module, self._model = renames, path, module, model
        self._text, self._nodes = Text(content), list(ast.walk(module))
        self._edits: dict[tuple[int, int], str] = {}
        self._imports = [node for node in self._nodes if isinstance(node, _Import)]
        self._added: dict[_Import, set[str]] = defaultdict(set)  # modules to import beside a statement
        self._statements: dict[str, list[_Import]] = defaultdict(list)  # those that bind each name
        self._bound: dict[str, Dotted | None] = {}
        self._local: dict[str, str] = {}  # the names that change in this file
        self._bind()

    def result(self, is_settings: bool) -> bytes:
        done: set[ast.AST] = set()
        for node in self._nodes:  # A node comes before those inside it.
            if named := attribute_named_by(node):
                self._attribute_by_name(*named, done)
            if isinstance(node, ast.Attribute | ast.Name) and node not in done:
                self._chain(node, done)
            if isinstance(node, ast.Attribute):
                self._member(node)
            elif isinstance(node, ast.Call):
                self._keywords(node)
            elif isinstance(node, ast.Module | ast.ClassDef):
                self._definitions(node)
        for string in naming_strings(self._module, is_settings):
            if all(part.isidentifier() for part in str(string.value).split(".")):
                self._string(string, self._renames.renamed(str(string.value)))
        for statement in self._imports:
            self._import(statement)
        edits, end = [], 0
        for span in sorted(self._edits, key=lambda span: (span[0], -span[1])):
            if span[0] >= end:
                edits.append((*span, self._edits[span]))
                end = span[1]
        return self._text.edited(edits)

    def _bind(self) -> None:
        """Learn what the file's names stand for, and which of them can change without meeting another."""
        renames, nodes, unclear = self._renames, self._nodes, set()
        whole = {dotted_of(self._path)} if self._path.endswith(".py") else set()
        for node in self._imports:
            for name, target in bound_by(node, self._path, renames.before):
                if self._bound.setdefault(name, target) != target:
                    unclear.add(name)
                self._statements[name].append(node)
            if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
                whole.add(renames.before.origin(node, self._path) or ())
        own = {
            old[-1]: old for old in renames.places if old[:-1] in whole and old not in renames.before.modules
        }
        self._bound = own | self._bound
        stored = {n.id for n in nodes if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Load)}
        stored |= {n.name for n in nodes if isinstance(n, (*FUNCTIONS, ast.ClassDef))}
        unclear |= (stored - own.keys()) | {n.arg for n in nodes if isinstance(n, ast.arg)}
        taken = {*unclear, *stored, *self._bound, *(n.id for n in nodes if isinstance(n, ast.Name))}
        aliased = {alias.asname for node in self._imports for alias in node.names}
        for name, target in self._bound.items():
            new = renames.moved(target)[-1] if target else name
            is_kept = name in unclear or name in aliased or new in taken
            if not is_kept and not self._shows(rf"\b{new}\s+as\s+{name}\b"):
                self._local[name] = new
                taken.add(new)
        for name in unclear:
            self._bound.pop(name, None)

    def _shows(self, pattern: str) -> bool:
        return re.search(pattern, self._model) is not None

    def _written(self, node: ast.expr) -> str:
        return self._text.between(*self._text.span(node)).decode(errors="replace")

    def _edit(self, node: Any, text: str) -> None:
        self._edits[self._text.span(node)] = text + " \\\n" * (node.end_lineno - node.lineno)

    def _edit_word(self, node: Any, pattern: str, text: str) -> None:
        """Replace the first group of the first match in the node's text."""
        start, end = self._text.span(node)
        if found := re.search(pattern.encode(), self._text.between(start, end)):
            self._edits[start + found.start(1), start + found.end(1)] = text

    def _string(self, node: ast.Constant, text: str) -> None:
        if text != node.value and text in self._model:
            self._edit(node, f'"{text}"')

    def _resolved(self, node: ast.expr) -> tuple[list[ast.expr], str, Dotted | None]:
        """The parts of `a.b.c` from `a` on, its first name, and what all of it stands for."""
        parts, names = [node], list[str]()
        while isinstance(first := parts[0], ast.Attribute):
            parts.insert(0, first.value)
            names.insert(0, first.attr)
        name = getattr(parts[0], "id", "")
        target = self._bound.get(name)
        return parts, name, (*target, *names) if target else None

    def _chain(self, node: ast.expr, done: set[ast.AST]) -> None:
        parts, name, old = self._resolved(node)
        done.update(parts)
        if old is None or (new := self._renames.moved(old)) == old:
            return
        # What follows the last part that differs stays as it is written.
        while len(parts) > 1 and self._renames.moved(old[:-1]) == new[:-1] and old[-1] == new[-1]:
            parts, old, new = parts[:-1], old[:-1], new[:-1]
        was = ast.unparse(parts[-1])
        # Before Python 3.12, a place inside an f-string can be wrong.
        is_there = re.sub(r"[\s\\]", "", self._written(parts[-1])) == was
        if is_there and (text := self._expression(name, new)) != was:
            self._edit(parts[-1], text)

    def _expression(self, name: str, new: Dotted) -> str:
        """Spell `new`, where the locked file began with `name`. That may take another import."""
        renames, target, statements = self._renames, self._bound[name] or (), self._statements[name]
        plain = [a.name for s in statements if isinstance(s, ast.Import) for a in s.names if not a.asname]
        plain = [each for each in plain if each.partition(".")[0] == name]
        start, module = renames.moved(target), renames.after.module_of(new)
        if begins(new, start) and (plain == [name] or not plain) and len(module) <= len(start):
            is_whole = bool(plain) and len(renames.spelt(start, target, 1)) > 1 and name in self._local
            if not is_whole:
                return ".".join((self._local.get(name, name), *new[len(start) :]))
        if not statements:
            return name
        spelt = renames.spelt(module, target, 1) if plain else renames.after.spelt(module)
        if not any(begins(tuple(renames.renamed(each).split(".")), spelt) for each in plain):
            for statement in statements:
                self._added[statement].add(".".join(spelt))
        return ".".join((*spelt, *new[len(module) :]))

    def _attribute_by_name(self, owner: ast.expr, string: ast.Constant, done: set[ast.AST]) -> None:
        attribute, renames = str(string.value), self._renames
        parts, name, old = self._resolved(owner)
        if old and (new := renames.places.get((*old, attribute))):
            self._string(string, new[-1])
            if new[:-1] != renames.moved(old):
                self._edit(owner, self._expression(name, new[:-1]))
                done.update(parts)
        elif attribute in renames.members and self._shows(rf"[\"']{renames.members[attribute]}[\"']"):
            self._string(string, renames.members[attribute])

    def _member(self, node: ast.Attribute) -> None:
        """An object from a library may have a member of the same name. The change's version shows which do."""
        if (new := self._renames.members.get(node.attr)) is None or not self._shows(rf"\.{new}\b"):
            return
        _, name, old = self._resolved(node)
        owner = getattr(node.value, "id", None) or getattr(node.value, "attr", None)
        spelt = rf"\b{owner}" if owner else re.escape(ast.unparse(node.value)[-1:])
        is_foreign = old is None and name in self._bound
        if not is_foreign and (not self._shows(rf"{spelt}\.{node.attr}\b") or self._follows(node, new)):
            self._edit_word(node, rf"\.\s*({node.attr})\Z", new)

    def _follows(self, node: ast.Attribute, new: str) -> bool:
        """Whether the change's version has this very expression with the new name, and not with the old."""
        owner = re.escape(self._written(node.value))
        return self._shows(rf"{owner}\.{new}\b") and not self._shows(rf"{owner}\.{node.attr}\b")

    def _keywords(self, node: ast.Call) -> None:
        _, _, old = self._resolved(node.func)
        callee = old[-1] if old else called_name(node)
        for keyword in node.keywords:
            new = self._renames.keywords.get((callee, keyword.arg or ""))
            # A call that the change left as it was is of another function with that name.
            if new and self._shows(rf"\b{new}\s*=") and self._written(node) not in self._model:
                self._edit_word(keyword, r"^([^=\s]+)", new)

    def _definitions(self, owner: ast.Module | ast.ClassDef) -> None:
        """A test's own class may override a method, or stand in for its class."""
        names: Mapping[str, str] = self._local if owner is self._module else self._renames.members
        for node in owner.body:
            if not isinstance(node, (*FUNCTIONS, ast.ClassDef)) or not (new := names.get(node.name)):
                continue
            if owner is self._module or self._shows(rf"\b(def|class) {new}\b"):
                self._edit_word(node, rf"(?:def|class)\s+({node.name})", new)

    def _import(self, node: _Import) -> None:
        groups = defaultdict[str, list[str]](list)
        for alias in node.names:
            source, name = self._imported(node, alias)
            local = alias.asname or alias.name
            is_bare = alias.name == "*" or (isinstance(node, ast.Import) and "." in alias.name)
            wanted = alias.asname or self._local.get(local, local)
            is_same = name == wanted or (not source and local in self._local and not alias.asname)
            groups[source].append(
                name if not alias.asname and (is_bare or is_same) else f"{name} as {wanted}"
            )
        was = _source_of(node)
        if len(groups) == 1 and bool(source) == bool(was) and not self._added[node]:
            # Smaller edits keep the comments.
            if source != was:
                self._edit_word(node, r"from\s*([^\s]+)", source)
            for alias, text in zip(node.names, groups[source], strict=True):
                if text != ast.unparse(alias):
                    self._edit(alias, text)
            return
        groups[""] += sorted(self._added[node])
        lines = (node.end_lineno or 0) - node.lineno
        self._edits[self._text.span(node)] = "; ".join(_statements(groups.items())) + "\n" * lines

    def _imported(self, node: _Import, alias: ast.alias) -> tuple[str, str]:
        """What to import from, which is empty for a plain `import`, and the name to import."""
        renames = self._renames
        if isinstance(node, ast.Import):
            return "", renames.renamed(alias.name)
        if (origin := renames.before.origin(node, self._path)) is None:
            return _source_of(node), alias.name
        old = (*origin, alias.name)
        new, home = renames.moved(old), renames.files.get(self._path, self._path)
        if not node.level:
            spelt = renames.spelt(new, old, _source_of(node).count(".") + 2)
            return ".".join(spelt[:-1]), spelt[-1]
        if new == old and home == self._path:
            return _source_of(node), alias.name
        package, spelt = tuple(home.split("/")[:-1]), renames.after.spelt(new)
        for shared in range(len(package), len(new) - len(spelt), -1):
            if begins(new[:-1], package[:shared]):
                return "." * (len(package) - shared + 1) + ".".join(new[shared:-1]), new[-1]
        return ".".join(spelt[:-1]), spelt[-1]


def _source_of(node: _Import) -> str:
    return "." * node.level + (node.module or "") if isinstance(node, ast.ImportFrom) else ""


def _statements(groups: Iterable[tuple[str, list[str]]]) -> list[str]:
    return [
        f"from {source} " * bool(source) + f"import {', '.join(names)}" for source, names in groups if names
    ]
