"""How a project starts its Python tests."""

from typing import Literal

from msgspec import Struct

FrameworkName = Literal["pytest", "unittest", "django"]


class Framework(Struct, frozen=True, omit_defaults=True, kw_only=True):
    name: FrameworkName = "pytest"
    variables: dict[str, str] = {}  # that the project's own files set for its tests
