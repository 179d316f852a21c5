"""`python -m ohx.doctor.toolchains` prints what the action must set up for the checked-out base, as step outputs."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from ohx.core.errors import Refusal
from ohx.core.paths import ancestors, is_below, join, name, parent
from ohx.git.repository import Repository

_NODE_PINS = (".nvmrc", ".node-version")
_PNPM_FOR_LOCK = {b"6": "8"}


def wanted(paths: Collection[str], read: Callable[[str], bytes], folder: str) -> dict[str, str]:
    """Only version numbers are passed on, so no other text of the repository reaches an installer."""
    near = sorted(
        (p for p in paths if is_below(p, folder) or parent(p) in ancestors(folder)),
        key=lambda p: p.count("/"),
    )

    def numbers(names: Collection[str], pattern: bytes) -> list[bytes]:
        files = (path for path in near if name(path) in names and "testdata" not in path.split("/"))
        return [found[1] for path in files if (found := re.search(pattern, read(path)))]

    found = {}
    if pinned := numbers(_NODE_PINS, rb"^\s*v?(\d+(?:\.\d+){0,2})\s*$"):
        found["node"] = pinned[0].decode()
    if locks := [path for path in near if name(path) == "pnpm-lock.yaml"]:
        manifest = join(parent(locks[0]), "package.json")
        named = re.search(rb'"pnpm@(\d+\.\d+\.\d+)', read(manifest) if manifest in paths else b"")
        versions = numbers(["pnpm-lock.yaml"], rb"lockfileVersion: '?(\d+)") or [b""]
        found["pnpm"] = named[1].decode() if named else _PNPM_FOR_LOCK.get(versions[0], "10")
    if any(path.endswith("_test.go") for path in near) and any(name(path) == "go.mod" for path in near):
        found["go"] = "stable"  # It builds any earlier module, and a run may download no other.
    return found


if __name__ == "__main__":
    with suppress(Refusal):  # The gate says what is wrong with the checkout.
        repository = Repository.open(Path.cwd())
        files = repository.commit("HEAD", measured=False).files
        for tool, version in wanted(
            files, lambda path: repository.read(files[path]), repository.prefix
        ).items():
            print(f"{tool}={version}")
