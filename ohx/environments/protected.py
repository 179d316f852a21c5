"""An environment that ohx builds in the store, from the base's lock file or its lists of dependencies."""

import os
import re
import shutil
import sys
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from msgspec import Struct
from packaging.utils import canonicalize_name

from ohx.core.environment import NATIVE, EntryPoints
from ohx.core.errors import BuildFailed, PythonTooOld, Unbuildable
from ohx.core.paths import join
from ohx.core.settings import Settings
from ohx.environments import metadata
from ohx.environments.cache import cached
from ohx.environments.digests import walk
from ohx.environments.distributions import installed
from ohx.environments.indexes import Indexes
from ohx.environments.installer import Installer, Machine
from ohx.environments.layers import script
from ohx.environments.own import declared_version
from ohx.environments.recipe import ProjectFiles, Recipe, read_recipe
from ohx.environments.uv import complaint, find_python, run_uv, version_of
from ohx.environments.versions import version_in_tag
from ohx.formats.dependencies.needs import DependencyFiles, Need
from ohx.formats.dependencies.requirements import read_lines
from ohx.formats.pyproject import declared_name, manifest_of
from ohx.formats.python_pin import find_pin, pinned_request
from ohx.formats.text import table


class Member(Struct, frozen=True):
    """A package that lives in the repository."""

    name: str
    folder: str
    version: str
    metadata: str
    entry_points: EntryPoints
    generated: dict[str, bytes] = {}  # the modules that its backend writes into the tree


class Protected(Struct, frozen=True):
    root: Path
    members: list[Member]
    origin: str
    shortfall: str


def provide(
    machine: Machine, project: ProjectFiles, settings: Settings, python: Path | None, tag: Callable[[], str]
) -> Protected:
    """It is built unless the cache has it. `tag` finds the commit's latest tag."""
    is_pinned = bool(python or find_pin(project.read, project.folder))
    python, unbuilt = python or _choose_python(project, settings), dict[str, str]()
    while True:
        try:
            return _provide(machine, project, settings, python, tag, unbuilt)
        except PythonTooOld as error:
            if is_pinned or (later := find_python(error.wanted, "A dependency")) == python:
                raise
            python = later
        except BuildFailed as error:
            # Lists often name a driver or a tool that needs a system's library, and that no test imports.
            if not error.package or error.package in unbuilt:
                raise
            unbuilt[error.package] = error.cause


def _provide(
    machine: Machine,
    project: ProjectFiles,
    settings: Settings,
    python: Path,
    tag: Callable[[], str],
    unbuilt: Mapping[str, str],
) -> Protected:
    version = version_of(python)
    recipe = read_recipe(project, settings, version)
    installer = Installer(
        machine, python, version, Indexes(recipe, project, machine.caches("downloads"), recipe)
    )
    folders = {folder: name for name, folder in recipe.folders.items()}
    if not recipe.path.endswith("uv.lock"):  # Only that lock lists the project itself.
        folders.setdefault(project.folder, "")
    found = (_member(machine, installer, project, folder, name, tag) for folder, name in folders.items())
    members = [member for member in found if member]
    needs = [*_to_resolve(recipe, members, version), *_runner(project, settings)]
    pins = recipe.pins if recipe.path else installer.resolve([n for n in needs if n.name not in unbuilt])
    pins = [pin for pin in pins if pin.name not in {*unbuilt, *(member.name for member in members)}]

    def make(root: Path) -> None:
        done = run_uv(
            ["venv", "--allow-existing", "--no-project", "--prompt=project", f"--python={python}", str(root)],
            Path("/"),
        )
        if done.returncode:
            raise Unbuildable(f"uv could not make a virtual environment with {python}:\n{complaint(done)}")
        installer.install(pins, f"--python={root / 'bin' / 'python'}")
        for member in members:
            _install_metadata(root, member)

    described = [(each.name, each.version, each.metadata, each.entry_points) for each in members]
    root = cached(machine.caches("environments"), (pins, described, str(python), version), make)
    files = (
        recipe.path
        or ", ".join(dict.fromkeys(path for path, _ in recipe.chosen))
        or "no list of dependencies"
    )
    return Protected(root, members, f"{files}, in the store", "\n".join(unbuilt.values()))


def _choose_python(project: ProjectFiles, settings: Settings) -> Path:
    pin = find_pin(project.read, project.folder)
    if pin and (pinned := pinned_request(*pin)):
        return find_python(pinned, pin[0])
    recipe = read_recipe(project, settings, "{}.{}.{}".format(*sys.version_info))
    # uv would run a path, so only a version is passed on.
    is_range = re.fullmatch(r"[\d.<>=!~*, ]+", recipe.requires_python)
    return find_python(recipe.requires_python if is_range else ">=3.9", recipe.path or "The project")


def _to_resolve(recipe: Recipe, members: list[Member], python_version: str) -> Iterator[Need]:
    """What a `setup.py` computes is known from the metadata that its backend gave."""
    own = {member.name for member in members}
    lines = (
        line
        for each in members
        for line in re.findall(r"(?m)^Requires-Dist: (?!.*\bextra\b)(.*)", each.metadata)
    )
    of_members = read_lines(DependencyFiles(lambda path: None, python_version), "", lines)
    for need in (*recipe.needs, *(need for need in of_members if not need.source)):
        is_own = need.name in own or (need.address and need.address in recipe.folders.values())
        if (need.name or need.address) and not is_own and not (need.constraint and need.source):
            yield need


def _runner(project: ProjectFiles, settings: Settings) -> list[Need]:
    """Many projects leave it to their CI job to install pytest."""
    is_django = any(path.rpartition("/")[2] == "manage.py" for path in project.paths)
    runs_pytest = settings.runner == "pytest" or (settings.runner is None and not is_django)
    return [Need(path="", name="pytest")] if runs_pytest else []


def _member(
    machine: Machine,
    installer: Installer,
    project: ProjectFiles,
    folder: str,
    name: str,
    tag: Callable[[], str],
) -> Member | None:
    """The backend runs only where pyproject.toml does not tell the name and the version."""
    manifest = manifest_of(project.read, folder)
    declared = table(manifest, "project") or {}
    known = declared_name(manifest)
    version = declared_version(project.read, folder, str(known)) if known else None
    if version is None and ("build-system" in manifest or join(folder, "setup.py") in project.paths):
        try:
            return _from_the_backend(machine, installer, project, folder, version_in_tag(tag()))
        except BuildFailed:
            if not known:
                raise
    if not known and not name:
        return None
    name, version = canonicalize_name(str(known or name)), version or version_in_tag(tag())
    text = metadata.declared_metadata(name, version, declared)
    return Member(name, folder, version, text, metadata.declared_entry_points(manifest))


def _from_the_backend(
    machine: Machine, installer: Installer, project: ProjectFiles, folder: str, version: str
) -> Member:
    def make(root: Path) -> None:
        with installer.builder.run("The project", project.write, folder, "build_editable", version) as built:
            if (wheel := built.wheel()) is None:
                raise BuildFailed("Building the project gave no wheel.")
            with zipfile.ZipFile(wheel) as opened:
                opened.extractall(
                    root / "site", [each for each in opened.namelist() if ".dist-info/" in each]
                )
            for path, file in walk("", str(built.tree), lambda path: os.path.islink(f"{built.tree}{path}")):
                is_new = path[1:] not in project.paths and not path.startswith(f"/{join(folder, 'build')}/")
                if is_new and path.endswith((".py", *NATIVE)) and os.path.isfile(file):
                    (root / "tree" / path[1:]).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(file, root / "tree" / path[1:])

    inputs = (project.content, folder, version, str(installer.builder.python))
    root = cached(machine.caches("projects"), inputs, make)
    for found in installed([str(root / "site")]):
        made = (file for file in (root / "tree").rglob("*") if file.is_file())
        generated = {str(file.relative_to(root / "tree")): file.read_bytes() for file in made}
        return Member(found.name, folder, found.version, found.metadata(), found.entry_points(), generated)
    raise BuildFailed("The project's wheel has no metadata.")


def _install_metadata(root: Path, member: Member) -> None:
    info = next(root.glob("lib/*/site-packages")) / metadata.info_folder(member.name, member.version)
    info.mkdir()
    (info / "METADATA").write_text(member.metadata, encoding="utf-8")
    (info / "entry_points.txt").write_text(metadata.entry_points_text(member.entry_points), encoding="utf-8")
    for name, body in metadata.scripts(member.entry_points):
        if not os.path.lexists(file := root / "bin" / name):
            file.write_bytes(script(root, body))
            file.chmod(0o755)
