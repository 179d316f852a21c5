"""Everything that outlives a test and that the project can name, and by which names a changed part is found.

It is a graph: each object knows what holds it, up to the names of globals, class members and fixtures.
"""

from __future__ import annotations

import _thread
import abc
import contextlib
import itertools
import operator
import sys
import weakref
from collections.abc import Callable, Iterable
from gc import get_referents
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, Union

from .holders import ATOMS, Kind, contents, identity, kind_of
from .watch import RUNNER_MODULE

EVERYONE = "*"  # the name of state that any test may meet
WHOLE_MODULE = ".*"  # after a module's name, for code that looks up its globals by a computed name
_PACKAGE = "package "
_MOST_OBJECTS, _CHUNK = 300_000, 200
# These keep only caches that change no answer, or settings that `Residue.process` reads.
_UNWATCHED = {
    *("abc", "builtins", "importlib", "inspect", "linecache", "logging", "os", "re", "sys", "tempfile"),
    *("threading", "typing", "warnings", "weakref", "__main__", "hypothesis"),
}
_BOOK_KEEPING = ("_abc_", "_class_cleanups", "_classSetupFailed", "tearDown_exceptions")
_CODE = (FunctionType, BuiltinFunctionType, type, ModuleType)
_BETWEEN = (object(),)  # keeps the contents of neighbours apart
_ABSENT = object()
Node = Union[int, str]  # an object's identity, a name, or a package


class CannotWatch(Exception):
    pass


class _Chunk:
    """Some holders, which one call of the collector shows to be unchanged."""

    def __init__(self, holders: list[Any]) -> None:
        self.holders = holders
        self._apart = [each for holder in holders for each in (holder, _BETWEEN)]
        self._tables = [holder for holder in holders if issubclass(type(holder), dict)]
        self._before = self._contents()

    def _contents(self) -> list[Any]:
        found = get_referents(*self._apart)
        found.extend(itertools.chain.from_iterable(map(dict.keys, self._tables)))
        return found

    def has_changed(self) -> bool:
        before, self._before = self._before, self._contents()
        return not _same(before, self._before)


def _package_of(module: str) -> str:
    """The compiled half of `csv` is `_csv`, and it holds the state."""
    package = module.partition(".")[0]
    return package[1:] if package.startswith("_") and package[1:] in sys.modules else package


def _registered_with(abstract: Any) -> object:
    return vars(abc)["_get_dump"](abstract)[0]


def _same(one: list[Any], other: list[Any]) -> bool:
    return len(one) == len(other) and all(map(operator.is_, one, other))


class State:
    def __init__(self, is_ours: Callable[[str], bool]) -> None:
        """`is_ours` says whether a file is the project's."""
        self._is_ours = is_ours
        self._objects: dict[int, Any] = {}  # kept alive, so that no identity is used again
        self._holders_of: dict[Node, set[Node]] = {}
        self._contents: dict[int, list[Any]] = {}
        self._namespaces: dict[
            int, tuple[dict[Any, Any], Node, bool]
        ] = {}  # a copy, its owner, if it is ours
        self._readings: dict[int, tuple[Callable[[Any], Any], Any]] = {}
        self._unreadable: set[int] = set()
        self._kinds: dict[int, tuple[type, Kind]] = {}
        self._chunks: list[_Chunk] = []
        self._new: list[Any] = []  # holders that are in no chunk yet
        self._pending: list[tuple[Any, Node]] = []
        self._own_modules: set[str] = set()
        self._wanted: set[str] = set()
        self.packages: set[str] = set()  # those that are watched

    def watch_modules(self, modules: Iterable[Any], named: Iterable[str] = ()) -> None:
        """Of modules that are not the project's, only those in packages that its code has `named` are watched."""
        self._wanted.update(map(_package_of, named))
        for module in modules:
            namespace = vars(module) if issubclass(type(module), ModuleType) else {}
            name, file = namespace.get("__name__"), namespace.get("__file__")
            if not isinstance(name, str) or identity(namespace) in self._namespaces:
                continue
            package = _package_of(name)
            if isinstance(file, str) and self._is_ours(file):
                if not file.endswith(".py"):
                    raise CannotWatch("A compiled extension keeps its state to itself.")
                self._own_modules.add(name)
                self.watch_globals(module)
            elif package in self._wanted and package not in _UNWATCHED and not RUNNER_MODULE.match(package):
                self.packages.add(package)
                self._link(_PACKAGE + package, package)
                self._watch_namespace(namespace, _PACKAGE + package, False)
        self._follow()

    def watch_globals(self, module: ModuleType) -> None:
        """Each under its own name."""
        self._watch_namespace(vars(module), vars(module)["__name__"].rpartition(".")[2] + WHOLE_MODULE, True)

    def watch(self, named: Iterable[tuple[Any, str]]) -> None:
        self._pending += named
        self._follow()

    def changes(self) -> set[str]:
        """The names of what has changed since the last look."""
        changed: list[Node] = []
        for chunk in [chunk for chunk in self._chunks if chunk.has_changed()]:
            for holder in chunk.holders:
                changed += self._compare(holder)
        for key, (read, before) in list(self._readings.items()):
            if (now := read(self._objects[key])) != before:
                self._readings[key] = read, now
                self._pending += [(each, key) for each in self._held_by(self._objects[key])]
                changed.append(key)
        self._follow()
        return self._names(changed, through_packages=True)

    def unreadable(self) -> set[str]:
        """The names of what may have changed at any time."""
        return self._names(self._unreadable, through_packages=False)

    def _names(self, nodes: Iterable[Node], through_packages: bool) -> set[str]:
        seen = set(nodes)
        pending = list(seen)
        while pending:
            node = pending.pop()
            if through_packages or not str(node).startswith(_PACKAGE):
                above = self._holders_of.get(node, set()) - seen
                seen |= above
                pending += above
        return {node for node in seen if isinstance(node, str) and not node.startswith(_PACKAGE)}

    def _link(self, node: Node, holder: Node) -> None:
        self._holders_of.setdefault(node, set()).add(holder)

    def _watch_namespace(self, namespace: dict[Any, Any], owner: Node, is_ours: bool) -> None:
        self._objects[identity(namespace)] = namespace
        self._namespaces[identity(namespace)] = dict(namespace), owner, is_ours
        self._new.append(namespace)
        for name, value in list(namespace.items()):
            if identity(type(value)) not in ATOMS:
                self._bind(name, value, owner, is_ours)

    def _bind(self, name: Any, value: Any, owner: Node, is_ours: bool) -> list[Node]:
        """Follow one entry of a namespace, and return the nodes that stand for it."""
        if not isinstance(name, str) or name.startswith(_BOOK_KEEPING):
            return []
        kind, is_special = type(value), name.startswith("__") and name.endswith("__")
        if is_special and not callable(value):
            return []
        if not is_ours:
            if not issubclass(kind, _CODE) and kind.__name__ != "_lru_cache_wrapper":
                self._pending.append((value, owner))
            return [] if kind is ModuleType else [owner]
        if issubclass(kind, ModuleType):
            module = str(vars(value).get("__name__"))
            self._link(_PACKAGE + _package_of(module), name)
            self._link(module.rpartition(".")[2] + WHOLE_MODULE, name + WHOLE_MODULE)
            return []
        if issubclass(kind, (FunctionType, BuiltinFunctionType, type)):
            self._link(_PACKAGE + _package_of(str(value.__module__)), name)
        if not (kind is FunctionType and name.startswith("test")):  # Plugins keep their notes on tests.
            self._pending += [(value, name), (value, owner)]
        return [name, owner]

    def _compare(self, holder: Any) -> list[Node]:
        key = identity(holder)
        if key in self._namespaces:
            before, owner, is_ours = self._namespaces[key]
            self._namespaces[key] = (now := dict(holder)), owner, is_ours
            names = [n for n in {*before, *now} if before.get(n, _ABSENT) is not now.get(n, _ABSENT)]
            return [node for name in names for node in self._bind(name, now.get(name), owner, is_ours)]
        old, self._contents[key] = self._contents[key], self._held_by(holder)
        new = self._contents[key]
        if type(holder).__name__ == "_lru_cache_wrapper":  # A hit only changes the order.
            old, new = sorted(old, key=identity), sorted(new, key=identity)
        if _same(old, new):
            return []
        self._pending += [(each, key) for each in new if identity(type(each)) not in ATOMS]
        return [key]

    def _held_by(self, holder: Any) -> list[Any]:
        kind = type(holder)
        if kind is dict:
            return [each for entry in list(holder.items()) if self._lasts(entry[0]) for each in entry]
        if kind is set:
            return sorted(filter(self._lasts, list(holder)), key=identity)
        if issubclass(kind, type):
            return []
        if kind is FunctionType:
            return [vars(holder), holder.__defaults__, holder.__kwdefaults__, *(holder.__closure__ or ())]
        if issubclass(kind, _thread._local):
            return [_thread._local.__getattribute__(holder, "__dict__")]
        if kind.__name__ == "ContextVar":
            return [holder.get(None)]
        return [each for each in contents(holder) if each is not kind]

    def _lasts(self, key: Any) -> bool:
        """An entry under a weak key can be found again only by whoever still has that object."""
        if type(key) is not weakref.ref:
            return True
        target = key()
        is_stream = any(target is stream for stream in (sys.stdin, sys.stdout, sys.stderr))
        return is_stream or identity(target) in self._objects or issubclass(type(target), _CODE)

    def _follow(self) -> None:
        while self._pending:
            value, holder = self._pending.pop()
            kind, key = type(value), identity(value)
            if identity(kind) in ATOMS or issubclass(kind, ModuleType):
                continue
            self._link(key, holder)
            if key not in self._objects:
                self._objects[key] = value
                self._watch_object(value, key)
            if len(self._objects) > _MOST_OBJECTS:
                raise CannotWatch("There is too much state.")
        if self._new:
            # The last chunk is not made anew, since that would hide what has changed in it meanwhile.
            self._chunks += [_Chunk(self._new[at : at + _CHUNK]) for at in range(0, len(self._new), _CHUNK)]
            self._new = []

    def _watch_object(self, value: Any, key: int) -> None:
        if issubclass(type(value), type):
            if value.__module__ in self._own_modules:
                self._watch_namespace(get_referents(vars(value))[0], key, True)
                self._pending += [(base, key) for base in value.__bases__]
                if issubclass(type(value), abc.ABCMeta):
                    self._readings[key] = _registered_with, _registered_with(value)
            return
        # Python itself finds some members, such as a cached `__getitem__`, so no code has to name them.
        if type(value).__module__ in self._own_modules:
            self._pending.append((type(value), key))
        if identity(type(value)) not in self._kinds:
            self._kinds[identity(type(value))] = type(value), kind_of(type(value))
        kind = self._kinds[identity(type(value))][1]
        if kind.is_ignored or (type(value) is dict and "__builtins__" in value):
            return
        if kind.has_attributes:
            with contextlib.suppress(AttributeError):
                object.__getattribute__(
                    value, "__dict__"
                )  # Python makes it on first use, which is no change.
        held = self._held_by(value)
        self._pending += [(each, key) for each in held if identity(type(each)) not in ATOMS]
        if type(value) is FunctionType:
            self._link(key, value.__code__.co_name)  # It reaches its defaults and its closure by itself.
        elif kind.can_change:
            self._contents[key] = held
            self._new.append(value)
        if kind.read:
            self._readings[key] = kind.read, kind.read(value)
        if kind.is_database:
            raise CannotWatch("Any test may get at a database that stays open.")
        if kind.is_unreadable:
            self._unreadable.add(key)
