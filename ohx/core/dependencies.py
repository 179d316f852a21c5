"""What a change does to the packages that its tests run with."""

from typing import Literal

from msgspec import Struct

from ohx.core.environment import Environment

# In place of a path in the repository, this starts the path of a module that a changed package brings.
PACKAGES = "site-packages:"


class Provision(Struct, frozen=True):
    """The environment as one run gets it."""

    environment: Environment
    hidden: tuple[str, ...] = ()  # files and folders of the locked environment that are no part of this one
    watched: tuple[str, ...] = ()  # the modules of the packages that the change replaces or adds
    shipped: tuple[
        str, ...
    ] = ()  # the project's top-level modules that come from its wheel, not from the tree
    shipped_roots: tuple[str, ...] = ()  # the import roots for which that wheel stands


class Concern(Struct, frozen=True):
    """Something in the change's dependencies that passing tests cannot vouch for."""

    kind: Literal["source", "runner", "plugin", "start-up", "build"]
    package: str
    text: str
    needs_consent: bool = False  # ohx fetches from this place only once the owner has approved it
    path: str = ""  # the file that says so, if that is known


class ToolchainChange(Struct, frozen=True, kw_only=True):
    """What a change does to the packages of another language."""

    files: frozenset[str] = frozenset()  # the changed files that decide them
    packages: tuple[str, ...] = ()  # what came, went or moved, in words
    concerns: tuple[Concern, ...] = ()
    not_installed: str = ""  # why the change ran with the base's packages after all
    awaits_consent: bool = False


class DependencyChange(Struct, frozen=True, kw_only=True):
    differs: bool = False  # the change's runs get other packages, or other metadata of the project
    needs_plain_run: bool = False  # a fresh installation has more than the locked runs may get
    environment: Environment | None = None  # of the change's own tests, if it is not the locked one
    packages: tuple[str, ...] = ()  # what came, went or moved, in words
    installed_from: frozenset[str] = frozenset()  # the files whose changes were followed
    lockfile: str = ""
    lists: tuple[tuple[str, str], ...] = ()  # without a lock: each file and list that was followed
    local: tuple[str, ...] = ()  # the packages that come from folders of the repository
    concerns: tuple[Concern, ...] = ()
    not_installed: str = ""  # why the change ran with the base's packages after all
    awaits_consent: bool = False
    not_built: str = ""  # why the project's own backend could not be run, on either side
    extra: tuple[str, ...] = ()  # packages that the venv has gained since locking, and that runs do not get
    toolchains: tuple[ToolchainChange, ...] = ()

    @property
    def is_complete(self) -> bool:
        lacking = any(each.not_installed for each in self.toolchains)
        return not self.not_installed and not self.not_built and not lacking
