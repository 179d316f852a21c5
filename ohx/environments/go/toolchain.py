"""Find Go on this machine, and tell one installation from another."""

import hashlib
import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from ohx.core.codec import encode
from ohx.core.errors import SetupError
from ohx.environments.cache import Caches
from ohx.environments.digests import digest_files

_USUAL_FOLDER = "/usr/local/go/bin"
# No module may make `go` fetch and start another toolchain.
_OWN_TOOLCHAIN = {"GOTOOLCHAIN": "local", "GO111MODULE": "on"}
_SECONDS = 1800


def find_root(repository: Path, locked: str = "") -> Path:
    """The installation that was locked, while it is there. A hook's PATH may lack it, or name another."""
    if locked and os.access(Path(locked, "bin", "go"), os.X_OK) and not _is_in(locked, repository):
        return Path(locked)
    folders = [each for each in (*os.get_exec_path(), _USUAL_FOLDER) if os.path.isabs(each)]
    programs = (shutil.which("go", path=each) for each in folders if not _is_in(each, repository))
    program = next((each for each in programs if each and not _is_in(each, repository)), None)
    root = run_go(Path(program), ["env", "GOROOT"], Path("/")).stdout.strip() if program else ""
    if not root or _is_in(root, repository) or not Path(root, "bin", "go").is_file():
        cause = "No working `go` is on PATH outside the repository."
        raise SetupError("go-missing", cause, "Install Go, and put it on PATH.")
    return Path(root).resolve()


def version_of(root: Path) -> str:
    file = root / "VERSION"
    return file.read_text().partition("\n")[0].removeprefix("go") if file.is_file() else "unreleased"


def fingerprint(root: Path, caches: Caches) -> str:
    """Covers what builds a test and what reports on it."""
    files = [root / "bin" / "go", *root.glob("pkg/tool/*/*"), *root.glob("src/testing/*.go")]
    named = {str(file.relative_to(root)): str(file) for file in files if file.is_file()}
    memo = caches("stat") / f"go-{hashlib.sha256(os.fsencode(root)).hexdigest()[:16]}"
    return hashlib.sha256(encode(sorted(digest_files(named, memo).items()))).hexdigest()


def offline_variables(modules: Path, run: str) -> dict[str, str]:
    """For `go` in the sandbox. `run` is the job's own folder."""
    places = {"GOMODCACHE": str(modules), "GOCACHE": f"{run}/gocache"}
    return _OWN_TOOLCHAIN | places | {"GOPROXY": "off", "GOENV": "off"}


def run_go(
    program: Path, arguments: Sequence[str], folder: Path, variables: Mapping[str, str] = {}
) -> subprocess.CompletedProcess[str]:
    """Outside the sandbox, with the user's settings. Only for commands that build nothing."""
    # An empty GOFLAGS would give way to that of the user's settings file.
    fixed = {"GOFLAGS": "-modcacherw", "GOWORK": "off", "GIT_TERMINAL_PROMPT": "0"}
    inherited = {
        name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_INDEX_FILE")
    }
    try:
        return subprocess.run(
            [program, *arguments],
            cwd=folder,
            env={**inherited, **_OWN_TOOLCHAIN, **fixed, **variables},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(arguments, 1, "", str(error))


def _is_in(path: str, repository: Path) -> bool:
    return Path(path).resolve().is_relative_to(repository.resolve())
