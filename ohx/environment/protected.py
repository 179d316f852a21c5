"""`environment = "uv"`: built in the store from the locked `uv.lock`, wheels only, with no project code."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from ohx.config.settings import Reader
from ohx.config.text import parse_toml, table
from ohx.config.uv_lock import local_folder, parse_lock, resolution
from ohx.environment import metadata
from ohx.model.codec import encode
from ohx.model.errors import SetupError
from ohx.model.paths import ancestors, join, parent
from ohx.model.settings import Settings

_TEST_GROUPS = ("test", "tests", "testing")
# Every other UV_ variable is a flag in disguise.
_NETWORK_VARIABLES = re.compile(
    r"UV_(INDEX_\w+_(USERNAME|PASSWORD)|NATIVE_TLS|SYSTEM_CERTS|HTTP_\w+|OFFLINE)"
)
_COMPLETE = "ohx-complete"


class Member(Struct, frozen=True):
    """A package of the lockfile that lives in the repository."""

    name: str
    folder: str
    version: str
    pyproject: bytes
    package: dict[str, Any]


class Protected(Struct, frozen=True):
    root: Path
    members: list[Member]


def find_lockfile(read: Reader, folder: str) -> str | None:
    """A workspace keeps one lockfile, at its top."""
    return next(
        (path for above in ancestors(folder) if read(path := join(above, "uv.lock")) is not None), None
    )


def provide(cache: Path, read: Reader, folder: str, settings: Settings, python: Path | None) -> Protected:
    """The environment for this lockfile, built unless the cache has it."""
    path = find_lockfile(read, folder)
    if path is None:
        raise SetupError(
            "lockfile-missing",
            'environment = "uv" needs a uv.lock that git tracks.',
            "Run `uv lock` and commit it.",
        )
    content = read(path) or b""
    lock = parse_lock(path, content)
    members = _members(lock, parent(path), read)
    own = next((member for member in members if member.folder == folder), None)
    python = python or _find_python(read, folder, str(lock.get("requires-python", ">=3.9")))
    flags = ["--python", str(python), *_selection(own, settings)]
    if own is not None and len(members) > 1:
        flags += ["--package", own.name]
    info = [metadata.info_files(m.name, m.version, _project_table(m)) for m in members]
    root = cache / hashlib.sha256(encode([repr(resolution(lock)), flags, info])).hexdigest()[:32]

    # Locked on the folder itself, so that racing commands build once and a killed one leaves no lock.
    guard = os.open(cache, os.O_RDONLY)
    try:
        fcntl.flock(guard, fcntl.LOCK_EX)
        if not (root / _COMPLETE).exists():
            shutil.rmtree(root, ignore_errors=True)
            sources = {
                path: content,
                join(parent(path), "pyproject.toml"): read(join(parent(path), "pyproject.toml")),
            }
            sources |= {join(m.folder, "pyproject.toml"): m.pyproject for m in members}
            _sync(root, sources, parent(path), flags)
            for member in members:
                _install_metadata(root, member)
            (root / _COMPLETE).touch()
    finally:
        os.close(guard)
    return Protected(root, members)


def discard(root: Path) -> None:
    (root / _COMPLETE).unlink(missing_ok=True)


def _members(lock: dict[str, Any], top: str, read: Reader) -> list[Member]:
    members = []
    for package in lock["package"]:
        if (local := local_folder(package)) is None:
            continue
        folder = join(top, local)
        pyproject = None if folder.startswith(("..", "/")) else read(join(folder, "pyproject.toml"))
        if pyproject is None:
            raise SetupError(
                "environment-unbuildable",
                f"uv.lock takes {package['name']} from {local}, which has no pyproject.toml in this repository.",
                "Use a venv of your own: set `python` in ohx.toml, and leave out `environment`.",
            )
        version = package.get("version") or _dynamic_version(read, folder, package["name"], pyproject)
        members.append(Member(package["name"], folder, str(version), pyproject, package))
    return members


def _dynamic_version(read: Reader, folder: str, name: str, pyproject: bytes) -> str:
    """Only a backend could compute it, so the usual places are read instead."""
    hatch = table(parse_toml(join(folder, "pyproject.toml"), pyproject), "tool", "hatch", "version") or {}
    files = ("__init__.py", "__about__.py", "__version__.py", "_version.py", "version.py")
    usual = [join(root, name.replace("-", "_"), file) for root in ("src", "") for file in files]
    for path in (str(hatch.get("path", "")), *usual):
        found = re.search(
            rb"(?im)^_*version_*\b[^=\n]*= *['\"](\d[\w.+!]*)['\"]", read(join(folder, path)) or b""
        )
        if found:
            return found[1].decode()
    return "0.0.0"


def _selection(own: Member | None, settings: Settings) -> list[str]:
    """The groups named in the settings; else those for tests, if they bring pytest; else uv's defaults too."""
    groups, extras = settings.groups, list(settings.extras)
    defaults = groups is None
    if groups is None and own is not None:
        in_groups = own.package.get("dev-dependencies", {})
        in_extras = own.package.get("optional-dependencies", {})
        groups = tuple(name for name in _TEST_GROUPS if name in in_groups)
        usual = _TEST_GROUPS if in_groups else (*_TEST_GROUPS, "dev")
        extras += [name for name in usual if name in in_extras]
        chosen = [*(in_groups[name] for name in groups), *(in_extras.get(name, ()) for name in extras)]
        defaults = not any(entry.get("name") == "pytest" for entries in chosen for entry in entries)
    flags = [f"--group={name}" for name in groups or ()] + [f"--extra={name}" for name in extras]
    return flags if defaults else ["--no-default-groups", *flags]


def _find_python(read: Reader, folder: str, required: str) -> Path:
    pins = (read(join(above, ".python-version")) for above in ancestors(folder))
    pinned = next(filter(None, pins), b"").decode(errors="replace").strip()
    # uv would run a path, so only a version is passed on.
    requests = [request for request in (pinned, required) if re.fullmatch(r"[\d.<>=!~*, ]+", request)]
    for request in requests:
        found = run_uv(["python", "find", "--no-project", "--system", request], Path("/"))
        if found.returncode == 0:
            return _behind_shims(found.stdout.strip())
    raise SetupError(
        "python-missing",
        f"No installed Python meets the lockfile's requirement {required}.",
        "Install one with `uv python install`, or set `python` in ohx.toml.",
    )


def _behind_shims(python: str) -> Path:
    argv = [python, "-I", "-S", "-c", "import sys; print(sys.executable)"]
    return Path(
        subprocess.run(argv, cwd="/", capture_output=True, text=True).stdout.strip() or python
    ).resolve()


def _sync(root: Path, sources: dict[str, bytes | None], top: str, flags: Sequence[str]) -> None:
    # The scratch folder holds the lockfile and the pyproject files alone, so there is no code to run.
    # uv's shared cache is left out because a venv's hard links can write into it.
    with tempfile.TemporaryDirectory(prefix="ohx-uv-") as scratch:
        for path, content in sources.items():
            Path(scratch, path).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, path).write_bytes(content or b"")
        safe = ["--frozen", "--no-build", "--no-install-local", "--no-cache", "--link-mode=copy"]
        done = run_uv(["sync", *safe, *flags], Path(scratch, top), UV_PROJECT_ENVIRONMENT=str(root))
    if done.returncode:
        raise SetupError(
            "environment-unbuildable",
            "uv could not build the environment from uv.lock:\n"
            + "\n".join(done.stderr.strip().splitlines()[-8:]),
            "It needs the network, and a wheel of every package. Choose other `groups` in ohx.toml, "
            "or set `python` there to a venv of your own.",
        )


def run_uv(arguments: Sequence[str], folder: Path, **more: str) -> subprocess.CompletedProcess[str]:
    from uv import find_uv_bin

    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("UV_", "PYTHON", "VIRTUAL_ENV", "CONDA_"))
        or _NETWORK_VARIABLES.fullmatch(name)
    }
    # ohx's own Python is tried first. No venv is searched: one may belong to the candidate.
    folders = [f for f in os.get_exec_path() if os.path.isabs(f) and not Path(f, "..", "pyvenv.cfg").exists()]
    variables["PATH"] = os.pathsep.join([str(Path(sys.executable).resolve().parent), *folders])
    argv = [find_uv_bin(), *arguments, "--no-config", "--no-python-downloads", "--color=never"]
    return subprocess.run(
        argv, cwd=folder, env=variables | more, capture_output=True, text=True, errors="replace", umask=0o022
    )


def _project_table(member: Member) -> dict[str, Any]:
    return table(parse_toml(join(member.folder, "pyproject.toml"), member.pyproject), "project") or {}


def _install_metadata(root: Path, member: Member) -> None:
    project = _project_table(member)
    info = next(root.glob("lib/*/site-packages")) / metadata.info_folder(member.name, member.version)
    info.mkdir()
    for name, text in metadata.info_files(member.name, member.version, project).items():
        (info / name).write_text(text, encoding="utf-8")
    for name, text in metadata.scripts(str(root / "bin" / "python"), project).items():
        if not os.path.lexists(script := root / "bin" / name):
            script.write_text(text, encoding="utf-8")
            script.chmod(0o755)
