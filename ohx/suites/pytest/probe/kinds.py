"""Which tests a plugin or a conftest made, rather than pytest's collector of test functions."""

from __future__ import annotations

from typing import Any

import pytest


def kind_of(item: Any) -> str | None:
    """The class of such a test. None for a test function in a Python module, for unittest's tests and for doctests."""
    is_function = isinstance(item, pytest.Function) and item.getparent(pytest.Module) is not None
    if is_function or type(item).__module__.startswith(__package__) or hasattr(item, "dtest"):
        return None
    return f"{type(item).__module__}.{type(item).__qualname__}"
