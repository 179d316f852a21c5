"""The script that the sandbox starts: `python -s start.py PLAN [LENT_PYTEST]`."""

from __future__ import annotations

import marshal
import os
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader

PACKAGE = "_ohx_probe"
HERE = os.path.dirname(os.path.abspath(__file__))


class Pack:
    """The bytecode of pytest and all that it imports, in one file that the baseline wrote.

    Finding some 300 modules one by one takes over a thousand system calls, each of which waits for the ledger.
    """

    def __init__(self) -> None:
        self._file = f"{sys.pycache_prefix}{HERE}/pack.pyc"
        self._modules: dict[str, tuple[str, bytes]] = {}
        self._origin = [sys.prefix, *sys.argv[2:]]
        try:
            with open(self._file, "rb") as file:
                origin, modules = marshal.loads(file.read())
            self._modules = modules if origin == self._origin else {}
        except (OSError, EOFError, ValueError, TypeError):
            pass

    def without(self, own_names: list[str]) -> None:
        """The project may be one of pytest's own dependencies."""
        own = set(own_names)
        self._modules = {
            name: found for name, found in self._modules.items() if name.partition(".")[0] not in own
        }

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._modules:
            return None
        origin, code = self._modules.pop(name)
        origin = os.path.join(HERE, origin)
        spec = ModuleSpec(name, loader := SourceFileLoader(name, origin), origin=origin)
        spec.has_location = True
        if origin.endswith("/__init__.py"):
            spec.submodule_search_locations = [os.path.dirname(origin)]

        def once(_name: str) -> object:
            del vars(loader)["get_code"]
            return marshal.loads(code)

        vars(loader)["get_code"] = once
        return spec

    def close(self, save_outside: str | None) -> None:
        """Before any of the project's code runs. `save_outside`: the tree, if this is a baseline."""
        sys.meta_path.remove(self)
        self._modules = {}
        if save_outside is None or os.path.exists(self._file):
            return
        modules = {}
        for name, module in sys.modules.copy().items():
            spec = getattr(module, "__spec__", None)
            if spec and spec.name == name and type(spec.loader) is SourceFileLoader:
                in_tree = spec.origin.startswith(save_outside + "/") and not spec.origin.startswith(
                    sys.prefix + "/"
                )
                if not in_tree and not name.startswith("_distutils_hack"):
                    origin = spec.origin.replace(HERE + "/", "", 1)
                    modules[name] = (origin, marshal.dumps(spec.loader.get_code(name)))
        with open(self._file, "wb") as file:
            file.write(marshal.dumps((self._origin, modules)))


def start() -> None:
    # Loaded under a name of its own, so that no module of the probe shadows one of the project's.
    sys.path[:] = [entry for entry in sys.path if entry != HERE]
    sys.meta_path.insert(0, pack := Pack())
    package = sys.modules[PACKAGE] = type(sys)(PACKAGE)
    package.__path__ = [HERE]
    __import__(PACKAGE + ".session")
    package.session.main(sys.argv[1], pack)


if __name__ == "__main__":
    start()
