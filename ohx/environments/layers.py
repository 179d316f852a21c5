"""Make a virtual environment out of links to packages that are installed elsewhere. Nothing is copied or run."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from ohx.core.paths import ancestors

# path in the venv -> the target of a link, or the content of a file
Layout = dict[str, str | bytes]
_PYTHON_SCRIPT = re.compile(rb"#![^\n]*python[^\n]*\n|#!/bin/sh\n'''exec' [^\n]*\n' '''\n")
_NOT_LINKED = re.compile(r"(python|pypy)[\d.]*t?|(de)?[aA]ctivate.*")


class Layer(Struct, frozen=True):
    """A folder of installed packages, less some of its files."""

    site: Path
    scripts: Path | None = None
    left_out: frozenset[str] = frozenset()  # paths in `site`
    scripts_left_out: frozenset[str] = frozenset()


def site_folder(python_version: str) -> str:
    return "lib/python{}.{}/site-packages".format(*python_version.split("."))


def layout(
    root: Path, python: Path, python_version: str, layers: Sequence[Layer], made: Mapping[str, bytes] = {}
) -> Layout:
    """Where two layers have one file, the earlier wins. `made` are further files, by their paths in the site."""
    site = site_folder(python_version)
    found: Layout = {"pyvenv.cfg": f"home = {_home(python)}\ninclude-system-site-packages = false\n".encode()}
    for name in ("python", "python3", site.split("/")[1]):
        found[f"bin/{name}"] = str(python)
    for layer in layers:
        for name, entry in _scripts(layer, root):
            found.setdefault(f"bin/{name}", entry)
    cut = {layer.site: {above for path in layer.left_out for above in ancestors(path)} for layer in layers}
    found |= {f"{site}/{path}": target for path, target in _links("", layers, cut)}
    for path, content in made.items():
        is_script = path.startswith("../bin/")
        found[path[3:] if is_script else f"{site}/{path}"] = script(root, content) if is_script else content
    return found


def script(root: Path, body: bytes) -> bytes:
    """The first three lines are both shell and Python, and allow any path to the interpreter."""
    return os.fsencode(f"#!/bin/sh\n'''exec' \"{root}/bin/python\" \"$0\" \"$@\"\n' '''\n") + body


def write_venv(root: Path, planned: Layout) -> None:
    for path, entry in planned.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(entry, str):
            (root / path).symlink_to(entry)
        else:
            (root / path).write_bytes(entry)
            (root / path).chmod(0o755)


def is_as_planned(root: Path, planned: Layout) -> bool:
    found: Layout = {}
    for current, folders, files in os.walk(root):
        for path in (Path(current, name) for name in (*folders, *files)):
            if path.is_symlink():
                found[str(path.relative_to(root))] = os.readlink(path)
            elif path.is_file() and path.stat().st_size:
                found[str(path.relative_to(root))] = path.read_bytes()
    return found == {path: entry for path, entry in planned.items() if entry}


def _home(python: Path) -> Path:
    """A venv may hold a copy of its interpreter, which finds its library by the venv's settings."""
    settings = python.parent.parent / "pyvenv.cfg"
    named = re.search(r"(?m)^home *= *(.+)", settings.read_text("utf-8")) if settings.is_file() else None
    return Path(named[1].strip()) if named else python.parent


def _scripts(layer: Layer, root: Path) -> Iterator[tuple[str, str | bytes]]:
    """A script names its interpreter, which must now be this venv's."""
    for file in sorted(layer.scripts.glob("*")) if layer.scripts else ():
        if (
            file.is_file()
            and file.name not in layer.scripts_left_out
            and not _NOT_LINKED.fullmatch(file.name)
        ):
            with file.open("rb") as opened:
                start = _PYTHON_SCRIPT.match(opened.read(4096))
            yield file.name, script(root, file.read_bytes()[start.end() :]) if start else str(file)


def _links(folder: str, layers: Sequence[Layer], cut: Mapping[Path, set[str]]) -> Iterator[tuple[str, str]]:
    """A folder is linked whole, unless several layers share it or a file in it is left out."""
    holders: dict[str, list[Layer]] = {}
    for layer in layers:
        for name in os.listdir(layer.site / folder):
            path = f"{folder}/{name}" if folder else name
            if name != "__pycache__" and path not in layer.left_out and layer.site / path != layer.scripts:
                holders.setdefault(path, []).append(layer)
    for path, having in sorted(holders.items()):
        having = [layer for layer in having if path not in cut[layer.site] or _has_any(layer, path)]
        folders = [layer for layer in having if (layer.site / path).is_dir()]
        is_divided = len(folders) > 1 or any(path in cut[layer.site] for layer in folders)
        if having and having[0] in folders and is_divided:
            yield from _links(path, folders, cut)
        elif having:
            yield path, str(having[0].site / path)


def _has_any(layer: Layer, path: str) -> bool:
    """Whether anything is left of it. An empty folder could still be imported."""
    if not (layer.site / path).is_dir():
        return True
    inside = (f"{path}/{name}" for name in os.listdir(layer.site / path) if name != "__pycache__")
    return any(each not in layer.left_out and _has_any(layer, each) for each in inside)
