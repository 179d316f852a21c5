"""Find the packages that only moved, and the declarations that were only renamed.

Code that was also edited is not followed, since the checks could not compare it with the base's.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping

from msgspec import Struct
from tree_sitter import Node

from ohx.core.change import Change
from ohx.core.paths import join, parent, relative
from ohx.formats.go_modules import Reader, read_module_file
from ohx.formats.syntax.reader import parse, parts, text, walk
from ohx.suites.go.files import Module, is_seen

_DECLARATIONS = (
    "function_declaration",
    "method_declaration",
    "type_spec",
    "type_alias",
    "var_spec",
    "const_spec",
)
_STRINGS = ("interpreted_string_literal", "raw_string_literal")


class Declaration(Struct, frozen=True):
    name: str
    is_method: bool
    tokens: tuple[str, ...]


class Outline(Struct, frozen=True):
    """One side of a package."""

    path: str  # by which it is imported
    folder: str
    name: str
    declarations: tuple[Declaration, ...]  # of its source

    def names(self, of_methods: bool) -> set[str]:
        return {each.name for each in self.declarations if each.is_method == of_methods}


class Renamed(Struct, frozen=True):
    old: Outline
    new: Outline
    names: dict[str, str]  # of its functions, types, variables and constants
    methods: dict[str, str]

    def in_words(self) -> list[str]:
        old, new = self.old, self.new
        pairs = [(old.path, new.path), (old.name, new.name), *self.names.items(), *self.methods.items()]
        return [f"{was} → {now}" for was, now in pairs if was != now]


def package_name(root: Node) -> str:
    return next((text(parts(node)[0]) for node in parts(root) if node.type == "package_clause"), "")


def find(change: Change, module: Module, is_test_side: Callable[[str], bool]) -> list[Renamed]:
    """One for each package that the change touches and keeps, though nothing in it may have a new name."""
    before, after = _packages(change.base_files, module), _packages(change.candidate.files, module)
    was, now = (
        read_module_file(read, join(module.folder, "go.mod")).name for read in (change.before, change.after)
    )

    def outline(read: Reader, prefix: str, folder: str, paths: list[str], is_source: bool) -> Outline:
        sources = [path for path in paths if not path.endswith("_test.go")]
        roots = [parse(path, read(path) or b"") for path in sources or paths[:1]]
        # A generator that no build includes is often `package main`.
        title = min((package_name(root).removesuffix("_test") for root in roots), key="main".__eq__)
        declarations = (each for root in roots if sources and is_source for each in _declarations(root))
        return Outline(join(prefix, relative(folder, module.folder)), folder, title, tuple(declarations))

    moves, touched, pairs = _moves(change, before, after), {parent(path) for path in change.paths}, []
    for folder, paths in before.items():
        target = moves.get(folder, folder)
        if target in after and (folder in touched or was != now):
            is_source = not all(map(is_test_side, paths))
            old = outline(change.before, was, folder, paths, is_source)
            pairs.append((old, outline(change.after, now, target, after[target], is_source)))
    return _with_renames(pairs)


def _packages(paths: Collection[str], module: Module) -> dict[str, list[str]]:
    found = defaultdict(list)
    for path in sorted(paths):
        if path.endswith(".go") and module.holds(path) and is_seen(relative(path, module.folder)):
            found[parent(path)].append(path)
    return dict(found)


def _moves(change: Change, before: Mapping[str, list[str]], after: Mapping[str, list[str]]) -> dict[str, str]:
    """A folder that lost all its code may have become the new folder whose words are most like its own."""

    def words(read: Reader, paths: list[str]) -> set[bytes]:
        return {word for path in paths for word in (read(path) or b"").split()}

    gone = {folder: words(change.before, paths) for folder, paths in before.items() if folder not in after}
    fresh = {
        folder: words(change.after, paths) for folder, paths in after.items() if gone and folder not in before
    }

    def likeness(pair: tuple[str, str]) -> float:
        old, new = gone[pair[0]], fresh[pair[1]]
        return len(old & new) / (len(old | new) or 1)

    moves: dict[str, str] = {}
    for old, new in sorted(((a, b) for a in gone for b in fresh), key=likeness, reverse=True):
        if old not in moves and new not in moves.values():
            moves[old] = new
    return moves


def _declarations(node: Node) -> Iterator[Declaration]:
    for child in parts(node):
        if child.type not in _DECLARATIONS:
            yield from _declarations(child)
            continue
        leaves = (each for each in walk(child) if not each.children or each.type in _STRINGS)
        tokens = tuple(text(each) for each in leaves if each.type not in ("comment", ",", ";"))
        for each in child.children_by_field_name("name"):
            if each.is_named:
                yield Declaration(text(each), child.type == "method_declaration", tokens)


def _with_renames(pairs: list[tuple[Outline, Outline]]) -> list[Renamed]:
    """Renamed code may use other renamed code, so those names are left open at first, and checked afterwards."""
    packages = {(old.name, new.name) for old, new in pairs}
    differing = (old.names(kind) ^ new.names(kind) for old, new in pairs for kind in (False, True))
    unsure = set[str]().union(*differing, *(pair for pair in packages if pair[0] != pair[1]))
    guesses = [dict(_guesses(old, new, unsure)) for old, new in pairs]
    while True:
        known = packages | {(a.name, b.name) for each in guesses for a, b in each.items()}
        sound = [{a: b for a, b in each.items() if _is_the_same(a, b, known)} for each in guesses]
        if sound == guesses:
            break
        guesses = sound

    found = []
    for (old, new), renames in zip(pairs, guesses, strict=True):
        names, methods = (
            {a.name: b.name for a, b in renames.items() if a.is_method == k} for k in (False, True)
        )
        if old.folder == new.folder or _only_moved(old, new, known):
            found.append(Renamed(old, new, names, methods))
    return found


def _guesses(old: Outline, new: Outline, unsure: set[str]) -> Iterator[tuple[Declaration, Declaration]]:
    def only_in(side: Outline, other: Outline) -> dict[tuple[str, ...], list[Declaration]]:
        theirs, found = {(each.name, each.is_method) for each in other.declarations}, defaultdict(list)
        for each in side.declarations:
            if (each.name, each.is_method) not in theirs:
                found[tuple("" if token in unsure else token for token in each.tokens)].append(each)
        return found

    fresh = only_in(new, old)
    for shape, gone in only_in(old, new).items():
        yield from zip(gone, fresh.get(shape, ()), strict=False)


def _is_the_same(old: Declaration, new: Declaration, known: set[tuple[str, str]]) -> bool:
    return len(old.tokens) == len(new.tokens) and all(
        pair[0] == pair[1] or pair in known for pair in zip(old.tokens, new.tokens, strict=True)
    )


def _only_moved(old: Outline, new: Outline, known: set[tuple[str, str]]) -> bool:
    return all(any(_is_the_same(a, b, known) for b in new.declarations) for a in old.declarations)
