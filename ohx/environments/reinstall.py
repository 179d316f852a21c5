"""What installing one of the project's own packages again would give, after a change."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from ohx.core.change import Change
from ohx.core.dependencies import Concern
from ohx.core.environment import OwnPackage
from ohx.core.errors import BuildFailed, Unbuildable
from ohx.core.paths import is_below, relative
from ohx.environments import own
from ohx.environments.distributions import installed
from ohx.environments.installer import Installer
from ohx.environments.layers import Layer
from ohx.environments.metadata import PLUGINS
from ohx.environments.recipe import ProjectFiles


class Reinstalled(Struct, frozen=True):
    locked: OwnPackage
    package: OwnPackage
    wheel: Layer | None = None  # if the tests must also run on that, since it differs from the tree
    failure: str = ""
    base_builds: bool = True

    def concerns(self) -> list[Concern]:
        now, then = (each.entry_points.get(PLUGINS, {}).items() for each in (self.package, self.locked))
        found = [
            Concern("plugin", "", f"The project registers the pytest plugin `{name}`, as {module}")
            for name, module in sorted(now - then)
        ]
        return [*found, Concern("build", "", self.failure)] if self.failure and self.base_builds else found


def reinstalled(
    declared: Reinstalled, change: Change, sides: tuple[ProjectFiles, ProjectFiles], installer: Installer
) -> Reinstalled:
    """`declared` is what could be told without the backend."""
    locked = declared.locked
    try:
        layer = build(declared.package, sides[1], installer)
        if not (built := installed([str(layer.site)])):
            raise BuildFailed("The project's wheel has no metadata.")
    except Unbuildable as error:
        try:
            build(locked, sides[0], installer)
        except Unbuildable:
            return replace(declared, failure=error.cause, base_builds=False)
        return replace(declared, failure=error.cause)
    package = replace(declared.package, version=built[0].version, entry_points=built[0].entry_points())
    is_edited = own.builds_otherwise(locked, change.before, change.after, change.paths)
    differs = locked.as_wheel and (
        is_edited or bool(locked.omits) or _lacks_a_changed_file(locked, change, layer)
    )
    return Reinstalled(locked, package, layer if differs else None)


def build(package: OwnPackage, files: ProjectFiles, installer: Installer) -> Layer:
    return installer.project(files, package.folder, package.version, whole=package.as_wheel)


def roots_of(package: OwnPackage, change: Change) -> Sequence[str]:
    """The import roots that the package's wheel stands for. Its own folder is one only if it has no `src`."""
    terms = change.contract.terms
    inner = [
        o.folder
        for o in terms.environment.own
        if o.folder != package.folder and is_below(o.folder, package.folder)
    ]
    roots = [root for root in terms.layout.import_roots if is_below(root, package.folder)]
    roots = [root for root in roots if not any(is_below(root, folder) for folder in inner)]
    return [root for root in roots if root != package.folder] or roots


def _lacks_a_changed_file(package: OwnPackage, change: Change, wheel: Layer) -> bool:
    paths = [p for p in change.paths if p in change.candidate.files and not own.is_among_tests(p, change)]
    below = (
        relative(path, root) for path in paths for root in roots_of(package, change) if is_below(path, root)
    )
    names = own.top_level_names(wheel.site)
    wanted = (path for path in below if path.partition("/")[0] in names or path.endswith(".py"))
    return not all((wheel.site / path).exists() for path in wanted)
