"""The programs and packages that run the tests of another language than Python."""

from typing import Any

from msgspec import Struct


class Need(Struct, frozen=True):
    """What a command asks the lab for: a toolchain, with the packages of the project in one folder."""

    toolchain: str  # the name of a provider in `environments/providers.py`
    folder: str  # from the top of the repository


class Toolchain(Struct, frozen=True, kw_only=True):
    """How a need was met at locking."""

    need: Need
    version: str
    origin: str  # in words: the program, and where the packages came from
    packages: dict[str, str] = {}  # name -> version, of those that the folder can import
    lacks_packages: bool = False  # the folder asks for some, and nothing here could give them
    facts: dict[str, Any] = {}  # what the provider learned for its own use; nothing else reads it
