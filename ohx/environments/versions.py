"""A dynamic version, read from where the build backend would read it. No backend runs."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from ohx.core.paths import join
from ohx.formats.settings import Reader
from ohx.formats.text import table
from ohx.formats.values import listed

_VERSION = r"\d[\w.+!]*"
_USUAL_FILES = ("__init__.py", "__about__.py", "__version__.py", "_version.py", "version.py")


def dynamic_version(read: Reader, folder: str, name: str, manifest: dict[str, Any]) -> str | None:
    """From the files that the settings name, or else from the usual files."""
    tools = table(manifest, "tool") or {}
    for path, variable in _places(tools, name.replace("-", "_")):
        text = (read(join(folder, path)) or b"").decode("utf-8-sig", "replace")
        found = re.fullmatch(rf"\s*v?({_VERSION})\s*", text) or re.search(
            rf"(?im)^{variable}\b[^=\n]*= *(?:\w+ *= *)*['\"]v?({_VERSION})['\"]", text
        )
        if found:
            return found[1]
    return None


def version_in_tag(tag: str) -> str:
    found = re.search(r"(?<![\d.])\d+(\.\d+)*((a|b|rc)\d+)?(\.post\d+)?(\.dev\d+)?$", tag)
    return found[0] if found else "0.0.0"


def _places(tools: dict[str, Any], package: str) -> Iterator[tuple[str, str]]:
    """Each file, with a pattern for the name of its variable."""
    usual, modules = "_*version_*", [package]
    setuptools = table(tools, "setuptools", "dynamic", "version") or {}
    for backend in ("hatch", "pdm"):
        yield str((table(tools, backend, "version") or {}).get("path", "")), usual
    yield from ((str(file), usual) for file in listed(setuptools.get("file")))
    module, _, attribute = str(setuptools.get("attr", "")).rpartition(".")
    if module:
        for root, ending in itertools.product(("src", ""), (".py", "/__init__.py")):
            yield join(root, module.replace(".", "/") + ending), re.escape(attribute)
    modules += [module, str((table(tools, "flit", "module") or {}).get("name", ""))]
    for path in (join(root, name.replace(".", "/")) for name in modules if name for root in ("src", "")):
        yield from ((file, usual) for file in (f"{path}.py", *(join(path, file) for file in _USUAL_FILES)))
