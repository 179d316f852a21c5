"""Name the tests of a file that cannot be imported yet, so that pytest cannot."""

import ast
from collections.abc import Iterator

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def names_in(module: ast.Module) -> list[str]:
    """As `Class::name`. A class with an imported base may be a helper, so it counts only if nothing else does."""
    return list(_within(module.body, "", False)) or list(_within(module.body, "", True))


def is_test(node: ast.AST) -> bool:
    return (
        isinstance(node, _Function)
        and node.name.startswith("test")
        and not any("fixture" in ast.unparse(decorator) for decorator in node.decorator_list)
    )


def _within(body: list[ast.stmt], prefix: str, any_base: bool) -> Iterator[str]:
    lineages: dict[str, list[ast.ClassDef]] = {}
    for node in body:
        if isinstance(node, _Function) and is_test(node):
            yield prefix + node.name
        elif isinstance(node, ast.ClassDef):
            inherited = (each for base in node.bases for each in lineages.get(ast.unparse(base), ()))
            lineage = lineages[node.name] = list(dict.fromkeys([node, *inherited]))
            if _is_collected(lineage, any_base):
                members = [member for each in reversed(lineage) for member in each.body]
                yield from dict.fromkeys(_within(members, f"{prefix}{node.name}::", any_base))


def _is_collected(lineage: list[ast.ClassDef], any_base: bool) -> bool:
    said = (ast.unparse(member) for each in lineage for member in each.body if isinstance(member, ast.Assign))
    if next((text for text in said if text.startswith("__test__ = ")), "") == "__test__ = False":
        return False
    own = [member for member in lineage[0].body if isinstance(member, _Function)]
    if any("abstractmethod" in ast.unparse(each) for member in own for each in member.decorator_list):
        return False
    bases = [ast.unparse(base) for each in lineage for base in each.bases]
    if any(base.endswith("TestCase") for base in bases):
        return True
    if lineage[0].name.startswith("Test"):
        return all(member.name != "__init__" for member in own)
    return any_base and bool(bases)
