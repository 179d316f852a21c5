"""Fill a folder of the store with one side's `node_modules`: from its lock file, or as a copy of those installed."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ohx.core.codec import encode
from ohx.core.paths import join, name
from ohx.environments.digests import digest_files
from ohx.environments.node.programs import run, unavailable
from ohx.environments.node.recipe import MODULES, PNPM_LOCK, Recipe
from ohx.environments.node.vetting import packages_of
from ohx.formats.node_locks import is_archive

# Tools keep their caches here. Each run gets them empty, so none can hold a forged translation of a test.
SCRATCH = (".cache", ".vite", ".vite-temp", ".vitest", ".vitest-cache", ".tmp")
_NPM = (
    *("ci", "--ignore-scripts", "--git=false", "--install-links=false", "--prefer-offline"),
    *("--include=dev", "--include=optional", "--no-audit", "--no-fund", "--no-update-notifier"),
)
_PNPM = (
    *("install", "--frozen-lockfile", "--ignore-scripts", "--ignore-pnpmfile", "--prefer-offline"),
    *("--package-import-method=clone-or-copy", "--config.side-effects-cache=false"),
    "--config.enable-global-virtual-store=false",
)


def install(recipe: Recipe, target: Path, repository: Path) -> None:
    """The installer sees only the recipe's inputs, in a folder that lies below no project."""
    _require_no_build(recipe)
    is_pnpm = name(recipe.lockfile) == PNPM_LOCK
    with tempfile.TemporaryDirectory(prefix="ohx-node-") as scratch:
        top = Path(scratch).resolve() / "tree"
        for path, content in recipe.inputs.items():
            if path == recipe.lockfile and is_pnpm:  # The lock file already has what the hooks did.
                content = re.sub(rb"(?m)^pnpmfileChecksum:.*\n", b"", content)
            (top / path).parent.mkdir(parents=True, exist_ok=True)
            (top / path).write_bytes(content)
        if is_pnpm:
            # pnpm would otherwise take its settings from a folder above.
            (top / recipe.root / "pnpm-workspace.yaml").touch()
            run("pnpm", _PNPM, top / recipe.root, repository)
        else:
            run("npm", [*_NPM, f"--prefix={top / recipe.root}"], top / recipe.root, repository)
        for folder in folders_in(top, recipe):
            (target / folder).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(top / folder, target / folder)
    _add_scratch(target, recipe)


def _require_no_build(recipe: Recipe) -> None:
    """Installers pack a folder or a git repository by running its scripts, whatever they are told."""
    for path in (*recipe.lock().importers, *recipe.patches):
        if _is_outside(path if path in recipe.patches else join(recipe.root, path)) or path.startswith("/"):
            raise unavailable(f"{recipe.lockfile} needs {path}, which is outside the repository.")
    for each in packages_of(recipe):
        if each.address.startswith("file:"):
            if _is_outside(each.address.removeprefix("file:")):
                raise unavailable(f"{each.name} comes from {each.address}, which is outside the repository.")
        elif each.address and not (
            re.fullmatch(r"https?://[^#]+", each.address) and is_archive(each.address)
        ):
            raise unavailable(
                f"{each.name} comes from {each.address}, and installing it could run its scripts."
            )
    if re.search(rb"type: directory", recipe.inputs[recipe.lockfile]):
        raise unavailable(
            f"{recipe.lockfile} installs a copy of a folder, which would not follow the change."
        )


def _is_outside(path: str) -> bool:
    return path.startswith(("/", "~")) or ".." in path.split("/") or "%" in path


def folders_in(top: Path, recipe: Recipe) -> list[str]:
    linked = (
        each.address.removeprefix("file:") for each in recipe.places if each.address.startswith("file:")
    )
    homes = dict.fromkeys([*recipe.members, *sorted(each for each in linked if not _is_outside(each))])
    return [folder for home in homes if (top / (folder := join(home, MODULES))).is_dir()]


def copy_installed(recipe: Recipe, target: Path, repository: Path) -> None:
    for folder in folders_in(repository, recipe):
        for path, source in _entries(repository, folder):
            (target / path).parent.mkdir(parents=True, exist_ok=True)
            if os.path.islink(source):
                (target / path).symlink_to(_link_target(repository, path))
            else:
                shutil.copy(source, target / path)
        (target / folder).mkdir(parents=True, exist_ok=True)
    _add_scratch(target, recipe)


def digest_of(top: Path, recipe: Recipe, stat_cache: Path) -> str:
    entries = dict(entry for folder in folders_in(top, recipe) for entry in _entries(top, folder))
    links = {path: _link_target(top, path) for path, source in entries.items() if os.path.islink(source)}
    cache = stat_cache / hashlib.sha256(os.fsencode(top / recipe.root / MODULES)).hexdigest()
    files = digest_files({path: source for path, source in entries.items() if path not in links}, cache)
    return hashlib.sha256(encode([sorted(files.items()), sorted(links.items())])).hexdigest()


def _entries(top: Path, folder: str) -> Iterator[tuple[str, str]]:
    """Files and links. No link is followed, since a workspace's lead to the source."""
    for entry in os.scandir(top / folder):
        if entry.is_dir(follow_symlinks=False):
            if name(folder) != MODULES or entry.name not in SCRATCH:
                yield from _entries(top, f"{folder}/{entry.name}")
        elif entry.is_symlink() or entry.is_file():
            yield f"{folder}/{entry.name}", entry.path


def _link_target(top: Path, path: str) -> str:
    """A link into the working tree must lead into the tree under test."""
    target = os.readlink(top / path)
    is_inside = os.path.isabs(target) and Path(target).is_relative_to(top)
    return os.path.relpath(target, (top / path).parent) if is_inside else target


def _add_scratch(target: Path, recipe: Recipe) -> None:
    for folder in folders_in(target, recipe):
        for each in (target / folder / scratch for scratch in SCRATCH):
            if each.is_symlink() or each.is_file():
                each.unlink()
            each.mkdir(exist_ok=True)
