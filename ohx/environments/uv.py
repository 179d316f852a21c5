"""Run uv, which resolves and installs wheels. It is never allowed to build, since that would run a package's code."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from ohx.core.errors import SetupError

# Every other UV_ variable is a flag in disguise.
_MACHINE_VARIABLES = re.compile(
    r"UV_(INDEX_\w+_(USERNAME|PASSWORD)|NATIVE_TLS|SYSTEM_CERTS|HTTP_\w+|OFFLINE|DEFAULT_INDEX|INDEX_URL"
    r"|PYTHON_(INSTALL_DIR|INSTALL_MIRROR|DOWNLOADS_JSON_URL))"
)


def run_uv(
    arguments: Sequence[str],
    folder: Path,
    *,
    variables: Mapping[str, str] = {},
    downloads: bool = False,
) -> subprocess.CompletedProcess[str]:
    from uv import find_uv_bin

    passed = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("UV_", "PYTHON", "VIRTUAL_ENV", "CONDA_"))
        or _MACHINE_VARIABLES.fullmatch(name)
    }
    if mirror := os.environ.get("PIP_INDEX_URL"):
        passed.setdefault("UV_INDEX_URL", mirror)
    # ohx's own Python is tried first. No venv is searched: one may belong to the candidate.
    folders = [f for f in os.get_exec_path() if os.path.isabs(f) and not Path(f, "..", "pyvenv.cfg").exists()]
    passed["PATH"] = os.pathsep.join([str(Path(sys.executable).resolve().parent), *folders])
    argv = [find_uv_bin(), *arguments, "--no-config", "--color=never"]
    if not downloads:
        argv.append("--no-python-downloads")
    return subprocess.run(
        argv,
        cwd=folder,
        env={**passed, "UV_NO_WRAP": "1", **variables},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        umask=0o022,
    )


def complaint(done: subprocess.CompletedProcess[str]) -> str:
    return "\n".join(
        [line for line in done.stderr.splitlines() if line and not line.startswith("warning:")][-8:]
    )


def find_python(request: str, asked_by: str) -> Path:
    """No other Python stands in for a pinned one: tests that need it would fail on the base, and protect nothing."""
    with tempfile.TemporaryDirectory(prefix="ohx-python-") as scratch:
        if request[:1].isalnum():
            # The shims of pyenv and its like choose by this file too.
            Path(scratch, ".python-version").write_text(f"{request}\nsystem\n")
        find = ["python", "find", "--no-project", "--system", request]
        done = run_uv(find, Path(scratch))
        if done.returncode and os.environ.get("UV_PYTHON_DOWNLOADS") == "automatic":
            done = run_uv(["python", "install", "--no-bin", request], Path(scratch), downloads=True)
            done = done if done.returncode else run_uv(find, Path(scratch))
        if done.returncode == 0:
            return Path(_ask(done.stdout.strip(), "sys.executable", scratch) or done.stdout.strip()).resolve()
    said = done.stderr.strip().partition("\n")[0]
    raise SetupError(
        "python-missing",
        f"{asked_by} asks for Python {request}, which uv cannot find: {said}",
        f"Run `uv python install '{request}'`, or set `python` in ohx.toml. "
        "With UV_PYTHON_DOWNLOADS=automatic, ohx has uv download it.",
    )


def version_of(python: Path) -> str:
    """Only for an interpreter from outside the repository, since this runs it."""
    return _ask(str(python), "'%d.%d.%d' % sys.version_info[:3]", "/")


def _ask(python: str, expression: str, folder: str) -> str:
    argv = [python, "-I", "-S", "-c", f"import sys; print({expression})"]
    return subprocess.run(argv, cwd=folder, capture_output=True, text=True).stdout.strip()
