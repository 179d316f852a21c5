"""The names of a project's modules and definitions, and what a change made of them."""

import ast
from collections.abc import Iterable

from msgspec import Struct

# A module or a definition, counted from the top of the repository, as in ("src", "shop", "prices", "total").
# It is the same however an import spells it.
Dotted = tuple[str, ...]


def dotted_of(path: str) -> Dotted:
    parts = tuple(filter(None, path.removesuffix(".py").split("/")))
    return parts[:-1] if path.rpartition("/")[2] == "__init__.py" else parts


def begins(dotted: Dotted, start: Dotted) -> bool:
    return dotted[: len(start)] == start


class Namespace:
    """The modules and packages of one side, and the folders from which they are imported."""

    def __init__(self, paths: Iterable[str], roots: Iterable[str]) -> None:
        modules = {dotted_of(path) for path in paths if path.endswith(".py")}
        self.modules = {module[:end] for module in modules for end in range(1, len(module) + 1)}
        self.roots = sorted(set(map(dotted_of, roots)), key=lambda root: (-len(root), root))

    def absolute(self, name: str) -> Dotted | None:
        """None for a name from outside the project."""
        parts = tuple(name.split("."))
        return next((root + parts for root in self.roots if (*root, parts[0]) in self.modules), None)

    def origin(self, node: ast.ImportFrom, path: str) -> Dotted | None:
        """The module from which a statement in the file at `path` imports."""
        if not node.level:
            return self.absolute(node.module or "")
        return (*path.split("/")[: -node.level], *filter(None, (node.module or "").split(".")))

    def spelt(self, dotted: Dotted, like: Dotted | None = None) -> Dotted:
        """The name by which it is imported. The root `like` is preferred."""
        roots = [root for root in self.roots if begins(dotted, root) and root != dotted]
        return dotted[len(like if like is not None and like in roots else next(iter(roots), ())) :]

    def module_of(self, dotted: Dotted) -> Dotted:
        return next((dotted[:end] for end in range(len(dotted), 0, -1) if dotted[:end] in self.modules), ())


class Definition(Struct, frozen=True, eq=False):
    """A function, a class or an assigned name, in a module or in a class."""

    path: str
    names: Dotted  # within its module
    node: ast.stmt

    @property
    def name(self) -> str:
        return self.names[-1]

    @property
    def dotted(self) -> Dotted:
        return dotted_of(self.path) + self.names


class Renames:
    """Each table goes from what was locked to what the change has."""

    def __init__(self, before: Namespace, after: Namespace) -> None:
        self.before, self.after = before, after
        self.files: dict[str, str] = {}
        self.places: dict[Dotted, Dotted] = {}  # packages, modules, and the names that modules bind
        self.definitions: dict[Definition, Definition] = {}  # those with a new name or in another module
        self.members: dict[str, str] = {}  # methods and attributes, which are known by their name alone
        self.keywords: dict[tuple[str, str], str] = {}  # by the name that is called, and the parameter
        self.new_root: str | None = None  # the folder into which the import path has moved

    def __bool__(self) -> bool:
        return bool(self.files or self.definitions or self.keywords)

    def moved(self, dotted: Dotted) -> Dotted:
        for end in range(len(dotted), 0, -1):
            if (place := self.places.get(dotted[:end])) is not None:
                return place + dotted[end:]
        return dotted

    def spelt(self, new: Dotted, old: Dotted, written: int) -> Dotted:
        """How to import `new`, where `old` was imported by a name of so many parts."""
        return self.after.spelt(new, None if self.new_root else old[: len(old) - written])

    def renamed(self, name: str) -> str:
        """A whole dotted name, such as `shop.prices.Cart.total`, as the change has it."""
        if (old := self.before.absolute(name)) is None:
            return name
        *start, last = self.spelt(self.moved(old), old, name.count(".") + 1)
        is_member = len(old) > len(self.before.module_of(old)) + 1
        return ".".join((*start, self.members.get(last, last) if is_member else last))

    def in_words(self) -> list[str]:
        def pair(old: Dotted, new: Dotted) -> str:
            return f"{'.'.join(self.before.spelt(old))} -> {'.'.join(self.after.spelt(new))}"

        return [
            *(f"{old} -> {new}" for old, new in self.files.items()),
            *(pair(old.dotted, new.dotted) for old, new in self.definitions.items()),
            *(f"{callee}({old}=) -> {new}=" for (callee, old), new in self.keywords.items()),
        ]
