"""Which files of a workspace are tests."""

import re
from collections.abc import Collection

from ohx.core.paths import name

_BY_CUSTOM = re.compile(
    r"(^|/)((tests?|__tests__|testdata)/.+|conftest\.py|tests\.py|test_[^/]*\.py|[^/]*_test\.(py|go)"
    r"|[^/]*\.(test|spec)\.[cm]?[jt]sx?)$"
)
_SETTINGS = ("pyproject.toml", "setup.cfg", "package.json", "go.mod", "go.sum", "ohx.toml")


def is_test(path: str, locked: Collection[str] = ()) -> bool:
    """A locked file is a test or serves one, unless it describes the whole project."""
    return (path in locked and name(path) not in _SETTINGS) or bool(_BY_CUSTOM.search(path))
