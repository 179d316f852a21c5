"""Give a run Node, and its side's packages."""

import contextlib
import functools
import re
from collections.abc import Collection
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ohx.core.codec import from_plain, to_plain
from ohx.core.dependencies import Concern
from ohx.core.errors import SetupError, Untrusted
from ohx.core.paths import ancestors, is_below, join, name
from ohx.core.toolchains import Need, Toolchain
from ohx.environments.cache import cached
from ohx.environments.digests import digest_files
from ohx.environments.node import packages, vetting
from ohx.environments.node.programs import find_node, run, unavailable
from ohx.environments.node.recipe import MANIFEST, MODULES, Recipe, read_recipe
from ohx.environments.providers import Difference, Host, Supply
from ohx.environments.recipe import ProjectFiles
from ohx.formats.node_locks import LISTS, read_json

_AGAIN = "Put it back as it was, or have the owner run `ohx accept`."


class Facts(Struct, frozen=True, kw_only=True):
    program: str
    program_digest: str
    recipe: str  # the digest of the base's
    installed: str = ""  # the digest of the installed packages, if no lock file gave them
    registry: str = ""  # the one that this machine's settings name


class NodeProvider:
    def lock(self, folder: str, files: ProjectFiles, host: Host) -> Toolchain:
        (program, version), recipe = find_node(host.repository), read_recipe(folder, files)
        facts = Facts(program=str(program), program_digest=_digest(program, host), recipe=recipe.digest)
        try:
            top, origin = _from_lock(recipe, facts, host), f"packages from {recipe.lockfile}"
        except SetupError:
            if host.has_installed and packages.folders_in(host.repository, recipe):
                digest = packages.digest_of(host.repository, recipe, host.machine.caches("stat"))
                facts = replace(facts, installed=digest)
                top, origin = _copied(recipe, facts, host), f"a copy of {join(recipe.root, MODULES)}"
            elif recipe.lockfile:
                raise
            else:  # Node's own runner needs none, and the others say which they miss.
                top, origin = None, ""
        found = _importable(top, folder) if top else {}
        return Toolchain(
            need=Need("node", folder),
            version=version,
            origin=str(program) + f", with {origin}" * bool(found),
            packages=found,
            lacks_packages=top is None and _asks_for_packages(recipe),
            facts=to_plain(replace(facts, registry=_registry(host.repository))),
        )

    def identity(self, locked: Toolchain, host: Host) -> str:
        """The packages are those of the tree's lock file, or the copy that the contract names."""
        return _digest(Path(from_plain(locked.facts, Facts).program), host)

    def compare(
        self, locked: Toolchain, before: ProjectFiles, after: ProjectFiles, changed: Collection[str]
    ) -> Difference:
        old, new = (read_recipe(locked.need.folder, side) for side in (before, after))
        files = sorted(p for p in {*old.inputs, *new.inputs} if old.inputs.get(p) != new.inputs.get(p))
        concerns = list(_committed_packages(new, after, changed))
        if not files:
            return Difference(concerns=tuple(concerns))
        had = vetting.versions_of(vetting.packages_of(old)) if old.lockfile else locked.packages
        has = vetting.versions_of(vetting.packages_of(new)) if new.lockfile else had
        path, registry = new.lockfile if new.lockfile in files else files[0], locked.facts["registry"]
        moved = (
            f"{each} {had.get(each, 'added')} -> {has.get(each, 'removed')}".replace("added ->", "added at")
            for each in sorted({*had, *has})
            if had.get(each) != has.get(each)
        )
        concerns += vetting.concerns(old, new, had, registry, path)
        return Difference(files=frozenset(files), packages=tuple(moved), concerns=tuple(concerns))

    def supply(self, locked: Toolchain, files: ProjectFiles, host: Host) -> Supply:
        facts, recipe = from_plain(locked.facts, Facts), read_recipe(locked.need.folder, files)
        program, top = _program(facts, host), None
        if recipe.digest == facts.recipe and facts.installed:
            top = _copied(recipe, facts, host)
        elif recipe.lockfile or (
            recipe.digest != facts.recipe and (locked.packages or _asks_for_packages(recipe))
        ):
            top = _from_lock(recipe, facts, host)
        folders = {folder: top / folder for folder in packages.folders_in(top, recipe)} if top else {}
        # Node's own folder may hold other programs, such as a Python that is not the project's.
        path = cached(host.machine.caches("node"), str(program), lambda to: (to / "node").symlink_to(program))
        return Supply(
            path=(path,),
            readable=(path, program, program.parent.parent / "lib"),
            folders=folders,
            writable=tuple(join(folder, each) for folder in folders for each in packages.SCRATCH),
            reserved=(MODULES,),
        )


def _asks_for_packages(recipe: Recipe) -> bool:
    manifests = (read_json(p, content) for p, content in recipe.inputs.items() if name(p) == MANIFEST)
    return any(each.get(kind) for each in manifests for kind in LISTS)


def _from_lock(recipe: Recipe, facts: Facts, host: Host) -> Path:
    if not recipe.lockfile:
        raise unavailable(f"{recipe.root or 'The project'} has no package-lock.json or pnpm-lock.yaml.")
    inputs = (recipe.digest, facts.program_digest)
    return cached(
        host.machine.caches("node"), inputs, lambda to: packages.install(recipe, to, host.repository)
    )


def _copied(recipe: Recipe, facts: Facts, host: Host) -> Path:
    """Runs get the copy, so no later edit of an installed package reaches them."""

    def copy(target: Path) -> None:
        packages.copy_installed(recipe, target, host.repository)
        if packages.digest_of(target, recipe, host.machine.caches("stat")) != facts.installed:
            cause = f"{join(recipe.root, MODULES)} is not as it was locked, and the store's copy is gone."
            raise Untrusted("environment-changed", cause, _AGAIN)

    return cached(host.machine.caches("node"), facts.installed, copy)


def _digest(program: Path, host: Host) -> str:
    cache = host.machine.caches("stat") / "node"
    return digest_files({"node": str(program)}, cache).get("node", "")


def _program(facts: Facts, host: Host) -> Path:
    if _digest(Path(facts.program), host) == facts.program_digest:
        return Path(facts.program)
    with contextlib.suppress(SetupError):
        if _digest(moved := find_node(host.repository)[0], host) == facts.program_digest:
            return moved
    raise Untrusted("environment-changed", f"Node ({facts.program}) is not as it was locked.", _AGAIN)


@functools.cache
def _registry(repository: Path) -> str:
    try:
        address = run("npm", ["config", "get", "registry"], Path("/"), repository)
    except SetupError:
        return ""
    return re.sub(r"//[^/]*@", "//", address).rstrip("/")  # A contract is no place for a password.


def _importable(top: Path, folder: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for modules in (top / each / MODULES for each in ancestors(folder)):
        for manifest in sorted([*modules.glob(f"[!.]*/{MANIFEST}"), *modules.glob(f"@*/*/{MANIFEST}")]):
            with contextlib.suppress(OSError, SetupError):
                version = read_json(MANIFEST, manifest.read_bytes()).get("version", "")
                found.setdefault(str(manifest.parent.relative_to(modules)), str(version))
    return found


def _committed_packages(recipe: Recipe, after: ProjectFiles, changed: Collection[str]) -> list[Concern]:
    """No run gets them. An installer clears the usual folders, but Node would load those that lie elsewhere."""
    usual = [join(member, MODULES) for member in recipe.members]
    for path in changed:
        is_stray = MODULES in path and MODULES in path.split("/") and is_below(path, recipe.root)
        if is_stray and not any(is_below(path, each) for each in usual) and path in after.paths:
            text = f"{path} would take the place of an installed package, and the tests ran without it"
            return [Concern("source", "", text, path=path)]
    return []


PROVIDER = NodeProvider()
