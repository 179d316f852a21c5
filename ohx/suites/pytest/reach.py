"""Which test files may behave otherwise once some files of the test side are replaced."""

import ast
from collections.abc import Collection, Mapping

from ohx.core.paths import is_below, name, parent
from ohx.formats.python import parse
from ohx.suites.pytest.imports import module_name, parts_imported_in

# The old and the new content of each file that differs. None: it is not there.
Edits = Mapping[str, tuple[bytes | None, bytes | None]]


def reached_by(
    edits: Edits,
    modules: Mapping[str, bytes],
    tests: Collection[str],
    readers: Mapping[str, Collection[str]],
    own_names: Collection[str],
) -> set[str]:
    """`modules` are the old Python files, `tests` among them. `readers` are as in `Facts`."""
    reached = set[str]()
    for path, (old, new) in edits.items():
        if not path.endswith(".py") and path not in tests:
            # Nothing is known of a file that another process reads.
            by = readers.get(path, () if old is None else ("",))
            reached.update(tests if "" in by else by)
        elif path.endswith(".py") and _lasting_effects(new) - _lasting_effects(old):
            return set(tests)
        elif name(path) in ("conftest.py", "__init__.py"):
            reached.update(test for test in tests if is_below(test, parent(path)))
        elif (path not in tests and (old is not None or module_name(path) in own_names)) or imported_among(
            [path], modules
        ):
            return set(tests)
        else:
            reached.add(path)
    return reached.intersection(tests)


def imported_among(paths: Collection[str], modules: Mapping[str, bytes]) -> set[str]:
    """Those of `paths` that another of the modules may import."""

    def imports(content: bytes, stem: str) -> bool:
        if stem.encode(errors="replace") not in content:
            return False
        module = parse(content)
        return module is None or b"pytest_plugins" in content or stem in parts_imported_in(module)

    return {
        path
        for path in paths
        if any(imports(content, module_name(path)) for other, content in modules.items() if other != path)
    }


def _lasting_effects(content: bytes | None) -> set[str]:
    """What may touch the tests of other files: hooks, calls at import, and writes to what was imported."""
    if (module := parse(content or b"")) is None:
        return set()
    nodes = list(ast.walk(module))
    imported = {(each.asname or each.name).partition(".")[0] for each in nodes if isinstance(each, ast.alias)}
    found = {
        ast.dump(node)
        for node in module.body
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
    }
    for node in nodes:
        match node:
            case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
                if any(isinstance(each, ast.Name) and each.id in imported for each in ast.walk(node.value)):
                    found.add(ast.dump(node))
            case ast.Call(func=ast.Name("setattr" | "delattr" | "exec")):
                found.add(ast.dump(node))
            case ast.FunctionDef(name=hook) if hook.startswith("pytest_"):
                found.add(ast.dump(node))
    return found
