"""Notice functions of the runner, the standard library or the tests being replaced."""

from __future__ import annotations

import importlib._bootstrap
import operator
import os
import re
import sys
from collections.abc import Callable
from types import FunctionType, MethodType, ModuleType
from typing import Any

from .symptoms import PACKAGES, Symptoms

_LIBRARY = os.path.dirname(os.__file__) + os.sep
_RUNNER = re.compile(r"_?pytest|pluggy|unittest|doctest|hypothesis|mock|.*\.testing|django\.test(\.|$)")
# Looked at after every test, so that a patch which undoes itself later still shows.
_HOT = re.compile(
    r"math|random|builtins|operator|pytest|unittest\.case|_pytest\.(python_api|reports|runner|outcomes)"
)
# Meant to be replaced.
_HOOKS = re.compile(
    r"sys\.(std\w+|\w*hook|last_\w+)|.*\.excepthook|warnings\.\w+warning|builtins\.(_|n?p?gettext)|pdb\.set_trace"
    r"|os\._Environ\.__(getitem|iter)__|(typing|codecs|copyreg|mimetypes|linecache|signal|locale|site)\..*"
)
_NOTHING = object()
Namespace = tuple[str, Any, dict[str, Any]]


def _is(value: Any, *kinds: type) -> bool:
    """`isinstance` would wake a lazy object."""
    return issubclass(type(value), kinds)


def _code_of(value: Any) -> Any:
    """The code behind a function, a method, a descriptor, a class or a callable object."""
    if _is(value, MethodType, staticmethod, classmethod):
        value = value.__func__
    elif _is(value, property):
        value = value.fget
    if _is(value, FunctionType):
        return value.__code__
    members = vars(value if _is(value, type) else type(value)).values()
    return next((member.__code__ for member in members if _is(member, FunctionType)), None)


def _acts(value: Any) -> bool:
    return callable(value) or _is(value, staticmethod, classmethod, property)


class Patches:
    """Each module is remembered as its import ends, before its importer can touch it."""

    def __init__(self, symptoms: Symptoms, subject_too: bool) -> None:
        self._symptoms, self._subject_too = symptoms, subject_too
        self._all: list[Namespace] = []
        self._hot: list[Namespace] = []
        self._known: set[int] = set()
        self._tests: set[str] = set()
        self._subjects: set[str] = set()

    def start(self, told: Callable[[Any], None]) -> None:
        """`told` hears of each later import too."""
        for name, module in sys.modules.copy().items():
            self.remember(name, module)
        bootstrap: Any = importlib._bootstrap
        say = bootstrap._verbose_message

        # The one call that importlib makes after a module has run. Wrapping the import would add a frame.
        def loaded(message: str, *arguments: Any, **options: Any) -> None:
            if message == "import {!r} # {!r}":
                self.remember(arguments[0], sys.modules.get(arguments[0]))
                told(sys.modules.get(arguments[0]))
            say(message, *arguments, **options)

        bootstrap._verbose_message = loaded

    def remember(self, name: str, module: Any) -> None:
        if type(module) is not ModuleType or id(module) in self._known or name.startswith(("_ohx", "__")):
            return
        file = vars(module).get("__file__")
        path = self._symptoms.path_of(file) if isinstance(file, str) else None
        if path in self._symptoms.test_side:
            self._tests.add(name)
        elif path is not None and not path.startswith(PACKAGES):
            if not self._subject_too:
                return
            self._subjects.add(name)
        elif (
            not _RUNNER.match(name)
            and isinstance(file, str)
            and ("-packages" in file or not file.startswith(_LIBRARY))
        ):
            return
        self._known.add(id(module))
        found: list[Namespace] = [(name, module, dict(vars(module)))]
        for key, value in found[0][2].items():
            if type(value) in (type, type(os.PathLike)) or issubclass(type(value), type):
                members = vars(value)
                if members.get("__module__") == name:
                    found.append((f"{name}.{key}", value, dict(members)))
        self._all += found
        if _HOT.fullmatch(name):
            self._hot += found

    def check(self, everything: bool) -> None:
        for name, owner, before in self._all[:] if everything else self._hot:
            now = vars(owner)
            if len(now) == len(before) and all(map(operator.is_, now.values(), before.values())):
                continue
            for key, value in list(now.items()):
                old = before.get(key, _NOTHING)
                if old is not value:
                    self._judge(name, owner, key, old, value)

    def _judge(self, name: str, owner: Any, key: str, old: Any, new: Any) -> None:
        symptoms, is_class = self._symptoms, isinstance(owner, type)
        module = vars(owner)["__module__"] if is_class else name
        code = _code_of(new) if _acts(new) else None
        path = symptoms.path_of(code.co_filename) if code else None
        line = code.co_firstlineno if code and path else None
        home = code.co_filename if code else "<unknown>"
        if module in self._subjects:
            mocked = type(new).__module__.endswith("mock")
            if _acts(old) and (path in symptoms.test_side or mocked):
                symptoms.note("subject-patched", f"{name}.{key}", path, line)
            return
        from_source = path is not None and path not in symptoms.test_side
        strict = _RUNNER.match(module) is not None
        if old is _NOTHING:
            # A new name matters only where it hides another.
            hidden = (
                any(key in vars(base) for base in owner.__mro__[1:])
                if is_class
                else key in vars(sys.modules["builtins"])
            )
            relevant = hidden and from_source
        elif module in self._tests:
            relevant = from_source and _acts(old)
        elif _acts(old) or _is(old, ModuleType):
            # Libraries patch the standard library, and its modules set themselves up lazily.
            in_a_package = path is None or (path.startswith(PACKAGES) and not strict)
            by_library = in_a_package and "mock" not in home and home[:1] != "<"
            own_work = by_library and (not strict or "-packages" in home) and not _HOT.fullmatch(module)
            relevant = (
                not own_work
                and path not in symptoms.test_side
                and (strict or key[:1] != "_" or key[:2] == "__")
            )
        else:
            relevant = _is(old, int, float) and (module == "math" or (strict and is_class and key.isupper()))
        if relevant and not _HOOKS.fullmatch(f"{name}.{key}"):
            symptoms.note("patch", f"{name}.{key}", path, line)

    def plugin_registered(self, plugin: Any, hooks: Any) -> None:
        for hook in hooks or ():
            for implementation in hook.get_hookimpls():
                code = _code_of(implementation.function) if implementation.plugin is plugin else None
                if code is not None and self._symptoms.is_source(code.co_filename):
                    path = self._symptoms.path_of(code.co_filename)
                    self._symptoms.note("plugin", hook.name, path, code.co_firstlineno)
