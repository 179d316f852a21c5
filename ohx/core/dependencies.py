"""What a change does to the packages that its tests run with."""

from msgspec import Struct

from ohx.core.environment import Environment


class Provision(Struct, frozen=True):
    """The environment as one run gets it."""

    environment: Environment
    hidden: tuple[str, ...] = ()  # files and folders of the locked environment that are no part of this one
    watched: tuple[str, ...] = ()  # files and folders of the packages that the change brings
    shipped: tuple[
        str, ...
    ] = ()  # the project's top-level modules that come from its wheel, not from the tree
    shipped_roots: tuple[str, ...] = ()  # the import roots for which that wheel stands


class DependencyChange(Struct, frozen=True, kw_only=True):
    differs: bool = False  # the change's runs get other packages, or other metadata of the project
    is_complete: bool = True  # all that the change asks for was installed
    needs_plain_run: bool = False  # a fresh installation has more than the locked runs may get
