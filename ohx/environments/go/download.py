"""Fetch one side's modules. `go` gets only its module files, builds nothing, and checks each hash in `go.sum`."""

import json
import re
import tempfile
from collections.abc import Collection
from pathlib import Path

from ohx.core.errors import Unbuildable
from ohx.core.paths import join, parent
from ohx.environments.go.modules import Modules
from ohx.environments.go.toolchain import run_go
from ohx.formats.go_modules import Target, is_outside


def download(root: Path, modules: Modules, cache: Path, is_base: bool) -> None:
    go = root / "bin" / "go"
    with tempfile.TemporaryDirectory(prefix="ohx-go-") as scratch:
        for path, content in modules.manifests.items():
            Path(scratch, path).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, path).write_bytes(content)
        variables = {
            "GOMODCACHE": str(cache),
            "GOPROXY": _proxies(go, is_base),
            "GOSUMDB": "off",  # A module that `go.sum` lacks is never built.
            "GOWORK": str(Path(scratch, modules.workspace)) if modules.workspace else "off",
        }
        folder = Path(scratch, modules.folder)
        folder.mkdir(parents=True, exist_ok=True)
        # `go` takes a module that is already unpacked on trust, so `verify` reads it again.
        for step in ("download", "verify"):
            done = run_go(go, ["mod", step], folder, variables)
            if done.returncode:
                said = "\n".join(done.stderr.replace(f"{scratch}/", "").strip().splitlines()[:6])
                raise unavailable(f"`go mod {step}` failed for {join(modules.folder, 'go.mod')}: {said}")


def require_true_copies(modules: Modules, known: Collection[str], cache: Path) -> None:
    """Each vendored folder that is not `known` must hold its module's own files, after those were downloaded."""
    for path, origin, inside in modules.vendored_files(modules.files.paths):
        if f"{parent(path)} {origin}" not in known and modules.files.read(path) != _original(
            modules, origin, inside, cache
        ):
            raise unavailable(f"{path} is not what `go mod vendor` copies from {origin or 'any module'}.")


def unavailable(cause: str) -> Unbuildable:
    refusal = Unbuildable(cause)
    refusal.remedy = (
        "Run `go mod tidy`, and `go mod vendor` if the project has a vendor folder. Check GOPROXY."
    )
    return refusal


def _original(modules: Modules, origin: Target | None, inside: str, cache: Path) -> bytes | None:
    if origin and not origin.version:
        return None if is_outside(origin.path) else modules.files.read(join(origin.path, inside))
    if origin not in modules.sums or origin is None or ".." in f"{origin.path}/{origin.version}".split("/"):
        return None
    escaped = re.sub("[A-Z]", lambda letter: "!" + letter[0].lower(), f"{origin.path}@{origin.version}")
    file = Path(f"{cache}/{escaped}/{inside}")
    return file.read_bytes() if file.is_file() else None


def _proxies(go: Path, is_base: bool) -> str:
    """The user's downloads come first. With `direct`, a change could name any host for `go` to call."""
    done = run_go(go, ["env", "-json", "GOPROXY", "GOMODCACHE"], Path("/"))
    settings = json.loads(done.stdout) if done.returncode == 0 else {}
    proxies: str = settings.get("GOPROXY") or "off"
    if not is_base:
        proxies = re.sub(r"(?<![^,|])\s*direct\s*(?![^,|])", "off", proxies)
    downloads = Path(settings.get("GOMODCACHE") or "/", "cache", "download")
    return f"{downloads.as_uri()},{proxies}" if downloads.is_dir() else proxies
