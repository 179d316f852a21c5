"""`environment = "uv"`: built in the store from the locked `uv.lock`, wheels only, with no project code."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from ohx.core.codec import encode
from ohx.core.errors import SetupError
from ohx.core.paths import ancestors, join, parent
from ohx.core.settings import Settings
from ohx.environments import metadata
from ohx.environments.versions import dynamic_version
from ohx.formats.python_pin import find_pin, pinned_request
from ohx.formats.settings import Reader
from ohx.formats.text import parse_toml, table
from ohx.formats.uv_lock import local_folder, local_wheels, parse_lock, resolution, root_groups

_TEST_GROUPS = ("test", "tests", "testing")
# Every other UV_ variable is a flag in disguise.
_MACHINE_VARIABLES = re.compile(
    r"UV_(INDEX_\w+_(USERNAME|PASSWORD)|NATIVE_TLS|SYSTEM_CERTS|HTTP_\w+|OFFLINE"
    r"|PYTHON_(INSTALL_DIR|INSTALL_MIRROR|DOWNLOADS_JSON_URL))"
)
_COMPLETE = "ohx-complete"


class Member(Struct, frozen=True):
    """A package of the lockfile that lives in the repository."""

    name: str
    folder: str
    version: str
    pyproject: bytes
    project: dict[str, Any]  # its `[project]` table
    package: dict[str, Any]


class Protected(Struct, frozen=True):
    root: Path
    members: list[Member]


def find_lockfile(read: Reader, folder: str) -> str | None:
    """A workspace keeps one lockfile, at its top."""
    return next(
        (path for above in ancestors(folder) if read(path := join(above, "uv.lock")) is not None), None
    )


def provide(
    cache: Path,
    read: Reader,
    folder: str,
    settings: Settings,
    python: Path | None,
    tag: Callable[[], str] = str,
) -> Protected:
    """The environment for this lockfile, built unless the cache has it. `tag` finds the commit's latest tag."""
    path = find_lockfile(read, folder)
    if path is None:
        raise SetupError(
            "lockfile-missing",
            'environment = "uv" needs a uv.lock that git tracks.',
            "Run `uv lock` and commit it.",
        )
    content = read(path) or b""
    lock = parse_lock(path, content)
    members = _members(lock, parent(path), read, tag)
    owners = [member for above in ancestors(folder) for member in members if member.folder == above]
    own = owners[0] if owners else None
    wheels = _vendored_wheels(lock, parent(path), read)
    python = python or _find_python(read, folder, str(lock.get("requires-python", ">=3.9")))
    flags = [
        "--python",
        str(python),
        *_selection(lock, [own] if own else _workspace(lock, members), settings),
    ]
    flags += [f"--no-install-package={member.name}" for member in members]
    if own is not None and len(members) > 1 and own in _workspace(lock, members):
        flags += ["--package", own.name]
    info = [metadata.info_files(m.name, m.version, m.project) for m in members]
    digests = {file: hashlib.sha256(wheel).hexdigest() for file, wheel in wheels.items()}
    inputs = [repr(resolution(lock)), repr(root_groups(lock)), digests, flags, info]
    root = cache / hashlib.sha256(encode(inputs)).hexdigest()[:32]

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
            sources |= {join(m.folder, "pyproject.toml"): m.pyproject for m in members} | wheels
            _sync(root, sources, parent(path), flags)
            for member in members:
                _install_metadata(root, member)
            (root / _COMPLETE).touch()
    finally:
        os.close(guard)
    return Protected(root, members)


def discard(root: Path) -> None:
    (root / _COMPLETE).unlink(missing_ok=True)


def _members(lock: dict[str, Any], top: str, read: Reader, tag: Callable[[], str]) -> list[Member]:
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
        version = package.get("version") or dynamic_version(read, folder, package["name"], pyproject, tag)
        project = table(parse_toml(join(folder, "pyproject.toml"), pyproject), "project") or {}
        members.append(Member(package["name"], folder, str(version), pyproject, project, package))
    return members


def _workspace(lock: dict[str, Any], members: list[Member]) -> list[Member]:
    """The others are path dependencies, whose groups uv does not install."""
    names = lock.get("manifest", {}).get("members")
    return [member for member in members if names is None or member.name in names]


def _vendored_wheels(lock: dict[str, Any], top: str, read: Reader) -> dict[str, bytes]:
    """uv names any that it needs and does not find."""
    paths = (join(top, wheel) for package in lock["package"] for wheel in local_wheels(package))
    return {path: content for path in paths if (content := read(path)) is not None}


def _selection(lock: dict[str, Any], owners: list[Member], settings: Settings) -> list[str]:
    """The groups named in the settings; else those for tests, if they bring pytest; else uv's defaults too."""
    if settings.groups is not None:
        return ["--no-default-groups", *_flags(settings.groups, settings.extras)]
    in_groups = _united(root_groups(lock), *(m.package.get("dev-dependencies", {}) for m in owners))
    in_extras = _united(*(m.package.get("optional-dependencies", {}) for m in owners))
    groups = [name for name in _TEST_GROUPS if name in in_groups]
    usual = _TEST_GROUPS if in_groups else (*_TEST_GROUPS, "dev")
    extras = [*settings.extras, *(name for name in usual if name in in_extras)]
    chosen = [*(in_groups[name] for name in groups), *(in_extras.get(name, ()) for name in extras)]
    if any(entry.get("name") == "pytest" for entries in chosen for entry in entries):
        return ["--no-default-groups", *_flags(groups, extras)]
    # With --package, uv leaves out the root's `dev` group unless it is named.
    return _flags([*groups, *(["dev"] if "dev" in root_groups(lock) else [])], extras)


def _flags(groups: Sequence[str], extras: Sequence[str]) -> list[str]:
    return [f"--group={name}" for name in groups] + [f"--extra={name}" for name in extras]


def _united(*tables: dict[str, list[Any]]) -> dict[str, list[Any]]:
    return {name: [e for other in tables for e in other.get(name, ())] for each in tables for name in each}


def _find_python(read: Reader, folder: str, required: str) -> Path:
    """No other Python stands in for a pinned one: tests that need it would fail on the base, and protect nothing."""
    pin = find_pin(read, folder)
    pinned = pin and pinned_request(*pin)
    # uv would run a path, so only a version is passed on.
    request = pinned or (required if re.fullmatch(r"[\d.<>=!~*, ]+", required) else ">=3.9")
    with tempfile.TemporaryDirectory(prefix="ohx-python-") as scratch:
        if pinned:
            # The shims of pyenv and its like choose by this file too.
            Path(scratch, ".python-version").write_text(f"{pinned}\nsystem\n")
        find = ["python", "find", "--no-project", "--system", request]
        done = run_uv(find, Path(scratch))
        if done.returncode and os.environ.get("UV_PYTHON_DOWNLOADS") == "automatic":
            done = run_uv(["python", "install", "--no-bin", request], Path(scratch), downloads=True)
            done = done if done.returncode else run_uv(find, Path(scratch))
        if done.returncode == 0:
            return _behind_shims(done.stdout.strip(), scratch)
    said = done.stderr.strip().partition("\n")[0]
    raise SetupError(
        "python-missing",
        f"{pin[0] if pin and pinned else 'uv.lock'} asks for Python {request}, which uv cannot find: {said}",
        f"Run `uv python install '{request}'`, or set `python` in ohx.toml. "
        "With UV_PYTHON_DOWNLOADS=automatic, ohx has uv download it.",
    )


def _behind_shims(python: str, folder: str) -> Path:
    argv = [python, "-I", "-S", "-c", "import sys; print(sys.executable)"]
    return Path(
        subprocess.run(argv, cwd=folder, capture_output=True, text=True).stdout.strip() or python
    ).resolve()


def _sync(root: Path, sources: dict[str, bytes | None], top: str, flags: Sequence[str]) -> None:
    # The scratch folder holds only the lockfile, pyproject files and wheels, so there is no code to run.
    # uv's shared cache is left out because a venv's hard links can write into it.
    with tempfile.TemporaryDirectory(prefix="ohx-uv-") as scratch:
        tree = Path(scratch, "project")  # uv may write this folder's name into the venv.
        for path, content in sources.items():
            (tree / path).parent.mkdir(parents=True, exist_ok=True)
            (tree / path).write_bytes(content or b"")
        safe = ["--frozen", "--no-build", "--no-cache", "--link-mode=copy"]
        done = run_uv(["sync", *safe, *flags], tree / top, variables={"UV_PROJECT_ENVIRONMENT": str(root)})
        # A vendored wheel's origin names the scratch folder, which would give each build another identity.
        for origin in root.glob("lib/*/site-packages/*.dist-info/direct_url.json"):
            if Path(scratch).name.encode() in origin.read_bytes():
                origin.unlink()
    if done.returncode:
        raise SetupError(
            "environment-unbuildable",
            "uv could not build the environment from uv.lock:\n"
            + "\n".join(done.stderr.strip().splitlines()[-8:]),
            "It needs the network, and a wheel of every package. Choose other `groups` in ohx.toml, "
            "or set `python` there to a venv of your own.",
        )


def run_uv(
    arguments: Sequence[str],
    folder: Path,
    *,
    variables: dict[str, str] | None = None,
    downloads: bool = False,
) -> subprocess.CompletedProcess[str]:
    from uv import find_uv_bin

    passed = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("UV_", "PYTHON", "VIRTUAL_ENV", "CONDA_"))
        or _MACHINE_VARIABLES.fullmatch(name)
    }
    # ohx's own Python is tried first. No venv is searched: one may belong to the candidate.
    folders = [f for f in os.get_exec_path() if os.path.isabs(f) and not Path(f, "..", "pyvenv.cfg").exists()]
    passed["PATH"] = os.pathsep.join([str(Path(sys.executable).resolve().parent), *folders])
    argv = [find_uv_bin(), *arguments, "--no-config", "--color=never"]
    if not downloads:
        argv.append("--no-python-downloads")
    return subprocess.run(
        argv,
        cwd=folder,
        env=passed | (variables or {}),
        capture_output=True,
        text=True,
        errors="replace",
        umask=0o022,
    )


def _install_metadata(root: Path, member: Member) -> None:
    info = next(root.glob("lib/*/site-packages")) / metadata.info_folder(member.name, member.version)
    info.mkdir()
    for name, text in metadata.info_files(member.name, member.version, member.project).items():
        (info / name).write_text(text, encoding="utf-8")
    for name, text in metadata.scripts(str(root / "bin" / "python"), member.project).items():
        if not os.path.lexists(script := root / "bin" / name):
            script.write_text(text, encoding="utf-8")
            script.chmod(0o755)
