"""What a package brings that runs before the probe does, or that takes the place of another's code."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from importlib.machinery import all_suffixes
from pathlib import Path
from typing import Literal

from msgspec import Struct

from ohx.core.paths import join, name, parent
from ohx.environments.distributions import entry_points
from ohx.environments.layers import Layer
from ohx.environments.metadata import PLUGINS

# pluggy calls every hook, so it is as much the runner as pytest is.
RUNNER = ("pytest", "pluggy")
_START_UP = ("sitecustomize", "usercustomize")


class Intrusion(Struct, frozen=True):
    kind: Literal["plugin", "start-up", "shadow"]
    path: str  # in site-packages
    what: str  # in words


def intrusions(
    site: Path,
    files: Sequence[str],
    others: Sequence[Layer],
    taken: Collection[str],
    is_as_before: Callable[[str], bool] = lambda path: False,
    plugins_before: Collection[str] = (),
) -> Iterator[Intrusion]:
    """`files` are one package's, in `site`. `taken` are the top-level names of the project and the standard library."""
    for path in files:
        module = _module(path)
        if name(path) == "entry_points.txt":
            for plugin in entry_points(site / parent(path)).get(PLUGINS, {}).keys() - set(plugins_before):
                yield Intrusion("plugin", path, f"the pytest plugin `{plugin}`")
        elif (not parent(path) and path.endswith((".pth", ".start"))) or module.partition("/")[
            0
        ] in _START_UP:
            if not is_as_before(path):
                yield Intrusion("start-up", path, f"{path}, which Python runs as it starts")
        elif module and (top := module.partition("/")[0]) in taken:
            yield Intrusion("shadow", path, f"a `{top}` of its own, which hides another")
        elif any(_collides(site, path, module, other) for other in others):
            yield Intrusion("shadow", path, f"a `{module.replace('/', '.')}` of its own, which hides another")


def _module(path: str) -> str:
    """The module that a file gives, with slashes. Empty for data."""
    if not path.endswith((*all_suffixes(), ".pyd")):
        return ""
    stem = name(path).partition(".")[0]
    return parent(path) if stem == "__init__" else join(parent(path), stem)


def _collides(site: Path, path: str, module: str, other: Layer) -> bool:
    """Packages may share a namespace, and may each have a copy of one file."""
    if not (other.site / path.partition("/")[0]).exists() and (not module or "/" in module):
        return False
    if path not in other.left_out and (other.site / path).is_file():
        return bool(module) and (other.site / path).read_bytes() != (site / path).read_bytes()
    folder = other.site / parent(module)
    if not module or not folder.is_dir():
        return False
    rivals = (entry for entry in os.listdir(folder) if entry.partition(".")[0] == name(module))
    inside = (
        os.path.relpath(file, other.site)
        for entry in rivals
        for file in ((folder / entry).rglob("*") if (folder / entry).is_dir() else [folder / entry])
    )
    return any(_module(each) and "__pycache__" not in each and each not in other.left_out for each in inside)
