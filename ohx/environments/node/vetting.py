"""What a change does to Node's packages that passing tests cannot vouch for."""

import re
from collections.abc import Collection, Iterator

from ohx.core.dependencies import Concern
from ohx.core.paths import join
from ohx.environments.node.recipe import Recipe, local_address
from ohx.formats.node_locks import Package

# The packages that run tests and decide whether an assertion holds.
_RUNNER = re.compile(r"vitest|@vitest/.+|jest|jest-(circus|cli|runner|runtime)|@jest/.+|expect|chai")


def packages_of(recipe: Recipe) -> set[Package]:
    """With each local address given from the top of the repository."""
    found = set(recipe.places)
    for each in recipe.lock().packages:
        if each.folder is not None:
            folder = each.folder if each.folder.startswith("/") else join(recipe.root, each.folder)
            is_member = folder in recipe.members
            each = (
                Package(each.name, folder=folder)
                if is_member
                else Package(each.name, address=f"file:{folder}")
            )
        elif each.address:
            each = Package(each.name, address=local_address(recipe.root, each.address) or each.address)
        found.add(each)
    return found


def versions_of(packages: Collection[Package]) -> dict[str, str]:
    """The newest release of each."""
    return {p.name: p.version for p in sorted(packages, key=lambda p: _order(p.version)) if p.version}


def concerns(
    before: Recipe, after: Recipe, had: dict[str, str], registry: str, path: str
) -> Iterator[Concern]:
    """`had` are the base's versions, `registry` is the machine's, and `path` is the file to point at."""
    old, new = packages_of(before), packages_of(after)
    known = {"", registry, *before.registries.values(), *(each.registry for each in old)}
    for address in sorted({*after.registries.values(), *(each.registry for each in new)} - known):
        yield Concern("source", "", f"Packages now come from the registry {address}", True, path)
    for key, address in before.registries.items():
        # Anyone could publish a private scope's names on the registry that then answers for them.
        if address != registry and after.registries.get(key, "") in known - {address}:
            yield Concern("source", "", f"The packages of `{key}` no longer come from {address}", True, path)
    published = {(each.name, each.release) for each in old}
    for each in sorted(new - old, key=repr):
        if each.address:
            yield Concern("source", each.name, f"{each.name} now comes from {each.address}", True, path)
        elif each.name in had and each.name != each.release and (each.name, each.release) not in published:
            other = f"the package {each.release}" if each.release else f"the folder {each.folder or '.'}"
            text = f"{each.name} is replaced by {other}"
            yield Concern("runner" if _RUNNER.fullmatch(each.name) else "source", each.name, text, path=path)
    # Only what a package.json can name is compared: the runner's parts follow the runner.
    has = versions_of(new)
    for name in ("vitest", "jest"):
        oldest = min((_order(p.version) for p in old if p.name == name and p.version), default=None)
        floor = oldest or _order(had.get(name, ""))
        for each in (p for p in new - old if p.name == name == p.release and _order(p.version) < floor):
            yield Concern("runner", name, f"{name} goes back from {had[name]} to {each.version}", path=path)
        if name in had and name not in has and after.lockfile and not any(p.name == name for p in new):
            yield Concern("runner", name, f"{name} is no longer installed", path=path)
    local = (p.address.removeprefix("file:") for p in new & old if p.address.startswith("file:"))
    for file in sorted({*after.patches, *local}):
        if before.inputs.get(file) != after.inputs.get(file) or file in set(after.patches) - set(
            before.patches
        ):
            yield Concern("source", "", f"{file} changes the code of an installed package", True, file)


def _order(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))
