"""How ohx and uv tell each other about wheels."""

import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

import tomlkit

from ohx.core.errors import Unbuildable
from ohx.environments.indexes import release_of
from ohx.formats.dependencies.pins import Download, Pin

AT_ONCE = 8  # requests to an index
# uv names a package that it would have to build in one of these two ways.
_NO_WHEEL = re.compile(r"Wheels are required for `([\w.-]+)`|Package `([\w.-]+)` can't be installed")


def lacking_wheels(done: subprocess.CompletedProcess[str]) -> list[str]:
    return list(dict.fromkeys(one or other for one, other in _NO_WHEEL.findall(done.stderr)))


def source_archive(files: Iterable[Download]) -> Download | None:
    return next((file for file in files if not file.name.endswith(".whl")), None)


def pin_of(wheel: Path) -> Pin:
    if (release := release_of(wheel.name)) is None:
        raise Unbuildable(f"{wheel.name} is not the name of a wheel.")
    return Pin(
        name=release[0], version=str(release[1]), files=(Download(name=wheel.name, url=wheel.as_uri()),)
    )


def pylock(pins: Iterable[Pin]) -> str:
    """It is written anew, so that uv reads nothing of a change's own file."""
    packages = []
    for pin in pins:
        wheels = (file for file in pin.files if file.name.endswith(".whl"))
        rows = [
            {"name": w.name, "url": w.url, "hashes": {"sha256": w.sha256} if w.sha256 else {}} for w in wheels
        ]
        packages.append({"name": pin.name, "version": pin.version, "wheels": rows})
    return tomlkit.dumps({"lock-version": "1.0", "created-by": "ohx", "packages": packages})
