"""Put the probe into a run's folder."""

import functools
import hashlib
import os
from pathlib import Path

_PROBE = Path(__file__).parent / "probe"


@functools.cache
def _sources() -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in sorted(_PROBE.glob("*.py"))}


@functools.cache
def label() -> str:
    """Names this version of the probe, since cached bytecode holds its code and its instrumentation."""
    return "probe-" + hashlib.sha256(b"\0".join(_sources().values())).hexdigest()[:12]


def install(folder: Path) -> str:
    (folder / "probe").mkdir()
    for name, content in _sources().items():
        (folder / "probe" / name).write_bytes(content)
        os.utime(folder / "probe" / name, (1, 1))
    return label()
