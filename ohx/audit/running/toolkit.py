"""What takes the place of an image's Python and installers, since there is no image and no network."""

import importlib.metadata
import importlib.util
import sys
from pathlib import Path

from ohx.audit.running import disk
from ohx.sandbox.interface import Mount
from ohx.sandbox.view import INTERPRETER

DATA = Path(__file__).parent / "data"
KIT = "/ohx/kit"  # read-only
FRESH = f"{KIT}/fresh"  # the environment of `uvx`, which nothing in the image reaches
PYTHON = "/ohx/python"  # the image's own, which its root user can change
SITE = f"lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
NOTE = (
    "There was no image and no network: apt-get, pip, uv and the like were stand-ins that install nothing, "
    "and Python and pytest were ohx's own."
)
_PYTEST = ("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments")
_STAND_INS = (
    *("apt", "apt-get", "apk", "dnf", "yum", "pip", "pip3", "uv", "uvx", "curl", "wget", "sudo", "pkill"),
    *("useradd", "adduser", "groupadd", "addgroup", "usermod", "chown"),
)
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def make_kit(folder: Path) -> tuple[Mount, ...]:
    import pytest  # noqa: F401  # Compiles it once, which no job can.

    script = (DATA / "stand-in.sh").read_bytes()
    for name in _STAND_INS:
        disk.write(folder, f"bin/{name}", script, 0o755)
    disk.write(folder, "building/mkdir", script, 0o755)
    disk.write(folder, "lib/ctrf/__init__.py", b"")
    disk.write(folder, "lib/ctrf/main.py", (DATA / "report_plugin.py").read_bytes())
    disk.write(folder, "lib/ctrf-0.dist-info/METADATA", b"Name: ctrf\nVersion: 0\n")
    disk.write(folder, "lib/ctrf-0.dist-info/entry_points.txt", b"[pytest11]\nctrf = ctrf.main\n")
    make_python(folder, "fresh", FRESH)
    mounts = [Mount(folder, Path(KIT))]
    for spec in map(importlib.util.find_spec, _PYTEST):
        if spec and spec.origin:
            source = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
            if source.is_dir():
                disk.make_folder(folder / "lib" / source.name)
                mounts.append(Mount(source, Path(KIT, "lib", source.name)))
            else:
                disk.write(folder, f"lib/{source.name}", source.read_bytes())
    for name in ("pytest", "pluggy"):  # asked for their versions
        version = importlib.metadata.version(name)
        about = f"Name: {name}\nVersion: {version}\n"
        disk.write(folder, f"lib/{name}-{version}.dist-info/METADATA", about.encode())
    return tuple(mounts)


def make_python(root: Path, path: str, seen_at: str) -> None:
    """A virtual environment with pytest."""
    settings = f"home = {INTERPRETER.parent}\ninclude-system-site-packages = false\n"
    disk.write(root, f"{path}/pyvenv.cfg", settings.encode())
    disk.write(root, f"{path}/{SITE}/kit.pth", f"{KIT}/lib\n".encode())
    script = f"#!{seen_at}/bin/python\nimport sys, pytest\nsys.exit(pytest.console_main())\n"
    disk.write(root, f"{path}/bin/pytest", script.encode(), 0o755)
    for name in ("python", "python3", *(f"python3.{minor}" for minor in range(9, 16))):
        disk.at(root, f"{path}/bin/{name}").symlink_to(INTERPRETER)
    disk.write(root, f"{path}/{SITE}/pip.py", b"")


def on_path(path: str) -> str:
    """With the stand-ins after the task's own folders and before the system's."""
    folders = (path or _SYSTEM_PATH).split(":")
    if f"{KIT}/bin" not in folders:
        first = next((n for n, name in enumerate(folders) if name in _SYSTEM_PATH.split(":")), len(folders))
        folders[first:first] = [f"{PYTHON}/bin", f"{KIT}/bin"]
    return ":".join(folders)
