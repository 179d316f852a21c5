"""A test may not follow a name to a copy that was kept for it, while the source has gone over to other code."""

import ast
from collections.abc import Mapping

from ohx.suites.pytest.renames.names import dotted_of
from ohx.suites.pytest.renames.outline import Outline, members_of


def is_left_aside(
    old_name: str, new_name: str, home: str, old: Mapping[str, Outline], new: Mapping[str, Outline]
) -> bool:
    """Whether a file that used the old name now uses other new code, which does not lead to the new name.

    `home` is the file that has the new name. `old` and `new` are the source files that differ.
    """
    uses = {path: _uses(outline) for path, outline in new.items()}
    for path, was in old.items():
        if path not in new or old_name not in _uses(was):
            continue
        now = new[path]
        # The name may be right, and be taken from another module that has it too.
        source = now.imports.get(new_name)
        rivals = (each for each in new.values() if each.path != home and new_name in each.definitions)
        if any(source == (*dotted_of(each.path), new_name) for each in rivals):
            return True
        if new_name in uses[path]:
            continue
        others = [code for word in uses[path] - _uses(was) for code in _new_code(word, old, new)]
        if others and not any(code is new[home].module or new_name in _words(code) for code in others):
            return True
    return False


def _new_code(word: str, old: Mapping[str, Outline], new: Mapping[str, Outline]) -> list[ast.AST]:
    """The modules, definitions and members that the change added under this name."""

    def named(side: Mapping[str, Outline]) -> list[ast.AST]:
        owners = [each for outline in side.values() for each in outline.definitions.values()]
        members = (member for owner in owners for member in members_of(owner).values())
        modules = [outline.module for path, outline in side.items() if dotted_of(path)[-1:] == (word,)]
        return [*modules, *(each.node for each in (*owners, *members) if each.name == word)]

    return [] if named(old) else named(new)


def _uses(outline: Outline) -> set[str]:
    if outline.uses is None:
        outline.uses = _words(outline.module)
    return outline.uses


def _words(code: ast.AST) -> set[str]:
    found: set[str] = set()
    for node in ast.walk(code):
        match node:
            case ast.Name(id=word, ctx=ast.Load()) | ast.Attribute(attr=word, ctx=ast.Load()):
                found.add(word)
            case ast.alias(name=dotted) | ast.ImportFrom(module=str() as dotted):
                found.update(dotted.split("."))
    return found
