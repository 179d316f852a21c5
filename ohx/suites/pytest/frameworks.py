"""At locking: tell how a project starts its tests."""

from collections.abc import Collection

from ohx.core.environment import Environment
from ohx.core.errors import SetupError
from ohx.core.frameworks import Framework
from ohx.core.settings import Settings
from ohx.formats.settings import Reader


def detect_framework(
    read: Reader, files: Collection[str], folder: str, settings: Settings, environment: Environment
) -> Framework:
    if not environment.pytest_version:
        raise SetupError(
            "pytest-missing",
            f"pytest is not installed in {environment.python} ({environment.origin}).",
            f"Install it with `uv pip install --python {environment.python} --upgrade pytest`, "
            "or set `python` in ohx.toml to the interpreter that has it.",
        )
    return Framework()
