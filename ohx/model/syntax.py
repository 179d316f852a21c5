"""Parse untrusted Python."""

import ast
import warnings

MAX_SOURCE_BYTES = 4 * 1024 * 1024


def parse(content: bytes) -> ast.Module | None:
    """None for what this interpreter cannot parse, or what is too large or too deeply nested."""
    if len(content) > MAX_SOURCE_BYTES:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(content)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
