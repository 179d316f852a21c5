"""The seam between ohx and a toolchain. `docs/architecture.md` says how to add one."""

import importlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct

from ohx.core.dependencies import Concern
from ohx.core.errors import Untrusted
from ohx.core.toolchains import Toolchain

if TYPE_CHECKING:
    from ohx.environments.installer import Machine
    from ohx.environments.recipe import ProjectFiles

# Each toolchain's name -> the module whose `PROVIDER` supplies it. A module is imported only once it is needed.
PROVIDERS = {
    "node": "ohx.environments.node.provider",
    "go": "ohx.environments.go",
}


class Host(Struct, frozen=True):
    """What a provider may use of this machine."""

    machine: "Machine"
    repository: Path  # the author of a change can write here, so no program in it may be started
    has_installed: bool  # whether packages that are installed in the working tree may be used at locking


class Supply(Struct, frozen=True, kw_only=True):
    """What the runs of one side get."""

    path: tuple[Path, ...] = ()  # put before the system's folders on PATH
    readable: tuple[Path, ...] = ()
    variables: Mapping[str, str] = {}  # `{run}` in a value stands for the run's own folder
    folders: Mapping[str, Path] = {}  # a path in the tree -> the folder that the run finds there
    writable: tuple[str, ...] = ()  # existing paths below `folders` that each run gets empty, to write in
    reserved: tuple[str, ...] = ()  # names of folders that a run never takes from the side's own files
    copies: Mapping[str, Path] = {}  # a name in the run's own folder -> the folder that it is a copy of


class Difference(Struct, frozen=True, kw_only=True):
    """What a change does to a toolchain's packages."""

    files: frozenset[str] = frozenset()  # the changed files that decide them; with none, it gets the base's
    packages: tuple[str, ...] = ()  # what came, went or moved, in words
    concerns: tuple[Concern, ...] = ()


class Provider(Protocol):
    """Each method may raise `SetupError`. None runs a project's code, or obeys its settings, outside the sandbox."""

    def lock(self, folder: str, files: "ProjectFiles", host: Host) -> Toolchain: ...

    def identity(self, locked: Toolchain, host: Host) -> str:
        """For the key of evidence: what this machine would now supply, besides what the tree decides. It is quick."""

    def compare(
        self, locked: Toolchain, before: "ProjectFiles", after: "ProjectFiles", changed: Collection[str]
    ) -> Difference:
        """This only reads: nothing is fetched from a new place until the owner has approved it."""

    def supply(self, locked: Toolchain, files: "ProjectFiles", host: Host) -> Supply:
        """`files` are those of the side that runs. It is asked once for each side."""


def provider_of(toolchain: str) -> Provider:
    if toolchain not in PROVIDERS:
        cause = f"The contract has tests that need `{toolchain}`, which this ohx cannot provide."
        raise Untrusted("runner-unknown", cause, "Upgrade ohx.")
    provider: Provider = importlib.import_module(PROVIDERS[toolchain]).PROVIDER
    return provider
