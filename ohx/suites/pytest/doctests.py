"""The examples in a file, whatever prose surrounds them."""

import ast
import functools

from ohx.formats.python import parse

Example = tuple[str, str, tuple[tuple[int, bool], ...]]


def examples(path: str, content: bytes | None) -> list[Example]:
    return [example for session in sessions(path, content) for example in session]


@functools.lru_cache(maxsize=16)
def sessions(path: str, content: bytes | None) -> list[list[Example]]:
    """Return the examples of each docstring, or of a whole text file. Those of one session share their names."""
    if content is None or b">>>" not in content:
        return []
    import doctest

    texts = [content.decode(errors="replace").replace("\r\n", "\n")]
    if path.endswith(".py") and (module := parse(content)):
        owners = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
        texts = [ast.get_docstring(node) or "" for node in ast.walk(module) if isinstance(node, owners)]
    found: list[list[Example]] = []
    for text in texts:
        try:
            parsed = doctest.DocTestParser().get_examples(text)
        except ValueError:
            found.append([(text, "", ())])
            continue
        found.append([(e.source, e.want, tuple(sorted(e.options.items()))) for e in parsed])
    return found
