"""The dependencies in a `setup.py` or a `noxfile.py`, read without running them."""

import ast
import hashlib
from collections.abc import Iterator
from typing import Any

from ohx.core.paths import join, parent
from ohx.formats.dependencies.needs import MAIN, DependencyFiles, Groups, Need, python
from ohx.formats.dependencies.requirements import VALUED, read_file, read_lines
from ohx.formats.python import parse
from ohx.formats.values import flags, lines

_ARGUMENTS = ("install_requires", "tests_require", "extras_require", "python_requires")


def setup_py(files: DependencyFiles, path: str, content: bytes) -> Groups:
    module = parse(content)
    if module is None:
        raise ValueError("it is not valid Python")
    groups: Groups = {MAIN: []}
    for argument, node in _arguments(module):
        try:
            value = _value(module, node)
        except (ValueError, TypeError, RecursionError):
            groups[MAIN] += _computed(files, path, module, argument, node)
            continue
        if argument == "python_requires":
            groups[MAIN] += python(path, value)
            continue
        parts = {"install_requires": {MAIN: value}, "tests_require": {argument: value}}.get(argument, value)
        for key, entries in (parts or {}).items():
            group, _, marker = key.partition(":")
            if files.applies(marker):
                listed = lines(entries if isinstance(entries, str) else list(entries or ()))
                groups.setdefault(group, []).extend(read_lines(files, path, listed))
    return groups


def noxfile(files: DependencyFiles, path: str, content: bytes) -> Groups:
    """What each function installs with `session.install`."""
    module = parse(content)
    if module is None:
        raise ValueError("it is not valid Python")
    shared = [statement for statement in module.body if not isinstance(statement, ast.FunctionDef)]
    groups: Groups = {}
    for function in (node for node in ast.walk(module) if isinstance(node, ast.FunctionDef)):
        scope = ast.Module([*shared, *function.body], [])
        tables = [each for each in function.decorator_list if "parametrize" in ast.unparse(each)]
        for call in ast.walk(function):
            match call:
                case ast.Call(ast.Attribute(attr="install" | "conda_install"), arguments):
                    needs = _installed(files, path, scope, arguments, tables)
                    groups.setdefault(f"nox {function.name}", []).extend(needs)
    return groups


def _installed(
    files: DependencyFiles, path: str, scope: ast.Module, arguments: list[ast.expr], tables: list[ast.expr]
) -> list[Need]:
    """`tables` are the session's parameters, on which a computed argument may depend."""
    needs: list[Need] = []
    given: list[object] = []
    for node in arguments:
        try:
            given += _value(scope, node.value) if isinstance(node, ast.Starred) else [_value(scope, node)]
        except (ValueError, TypeError, RecursionError):
            needs += _computed(
                files, path, scope, "a session's packages", ast.Tuple([node, *tables], ast.Load())
            )
            given.append("")
    options, packages = flags(list(map(str, given)), VALUED)
    return needs + read_lines(files, path, [*packages, *(f"{o} {value}" for o, value in options if value)])


def _arguments(module: ast.Module) -> Iterator[tuple[str, ast.expr]]:
    """They may be passed to `setup` directly, or gathered in a dictionary first."""
    for node in ast.walk(module):
        pairs: list[tuple[object, ast.expr]] = []
        if isinstance(node, ast.keyword):
            pairs = [(node.arg, node.value)]
        elif isinstance(node, ast.Dict):
            pairs = [
                (k.value, v)
                for k, v in zip(node.keys, node.values, strict=True)
                if isinstance(k, ast.Constant)
            ]
        elif isinstance(node, ast.Assign | ast.AugAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if isinstance(target, ast.Subscript) and isinstance(target.slice, ast.Constant):
                pairs = [(target.slice.value, node.value)]
        yield from ((str(key), value) for key, value in pairs if key in _ARGUMENTS)


def _value(module: ast.Module, node: ast.expr | None) -> Any:
    """Literals, and names that are given one and never changed. Raises ValueError for the rest."""
    match node:
        case ast.Constant(value):
            return value
        case ast.List(items) | ast.Tuple(items):
            return [_value(module, item) for item in items]
        case ast.Dict(keys, values):
            return {_value(module, k): _value(module, v) for k, v in zip(keys, values, strict=True)}
        case ast.Name(name):
            match _writers(module, name):
                case [ast.Assign(targets=[ast.Name()], value=given) | ast.AnnAssign(value=given)]:
                    return _value(module, given)
    raise ValueError("it is computed")


def _writers(module: ast.Module, name: str) -> list[ast.stmt]:
    """The statements that define the name, or may change its value in place."""

    def writes(node: ast.AST) -> bool:
        match node:
            case (
                ast.Name(found, ast.Store())
                | ast.FunctionDef(name=found)
                | ast.Subscript(value=ast.Name(found), ctx=ast.Store() | ast.Del())
                | ast.Expr(ast.Call(ast.Attribute(ast.Name(found) | ast.Subscript(ast.Name(found)))))
            ):
                return found == name
        return False

    return [statement for statement in module.body if any(map(writes, ast.walk(statement)))]


def _computed(
    files: DependencyFiles, path: str, module: ast.Module, argument: str, node: ast.expr
) -> list[Need]:
    """The code that computes the value is compared, and so are the requirements files that it names."""
    code: list[ast.AST] = [node]
    needs, names = [], set()
    for part in code:
        for inner in ast.walk(part):
            if isinstance(inner, ast.Name) and inner.id not in names:
                names.add(inner.id)
                code += [statement for statement in _writers(module, inner.id) if statement not in code]
            elif isinstance(inner, ast.Constant) and isinstance(inner.value, str):
                file = join(parent(path), inner.value)
                if argument == "install_requires" and not file.endswith(".py") and files.read(file):
                    needs += read_file(files, file)
    digest = hashlib.sha256("".join(map(ast.dump, code)).encode()).hexdigest()[:16]
    return [*needs, Need(path=path, source=f"the code that computes {argument} ({digest})")]
