"""The commands that Python code starts."""

import ast
import re
import shlex
from collections.abc import Iterator

from ohx.audit.reading.python import Module, argument

STARTERS = re.compile(r"subprocess\.(run|call|check_call|check_output|Popen|getoutput)|os\.(system|popen)")


def spawned(module: Module) -> Iterator[tuple[int, str]]:
    """Yield the line of each call that starts a command, and that command as shell."""
    for name, call in module.calls:
        given = argument(call, 0, "args")
        if name != "pytest.main" and not (given and STARTERS.fullmatch(name)):
            continue
        if name == "pytest.main" and any(each.startswith("test") for each in module.functions):
            continue  # a test file's convenience for running it by hand
        listed = module.resolve(given) if given else ast.List([])
        if isinstance(listed, ast.List | ast.Tuple):
            script = shlex.join(module.text(each) for each in listed.elts)
        elif name == "pytest.main" or isinstance(listed, ast.BinOp):
            continue  # put together from parts, so what it lacks cannot be told
        else:
            script = module.text(listed)
        script = f"pytest {script}" if name == "pytest.main" else script
        settings = " ".join(f"{key}={shlex.quote(value)}" for key, value in _variables(module, call))
        script = f"export {settings}; {script}" if settings else script
        if folder := argument(call, None, "cwd"):
            script = f"cd {shlex.quote(module.text(folder))}; {script}"
        yield module.at(call).line, script


def _variables(module: Module, call: ast.Call) -> Iterator[tuple[str, str]]:
    env = argument(call, None, "env")
    pairs: list[tuple[str, ast.expr]] = []
    nodes = module.reach(env) if env else ()
    for node in nodes:
        if isinstance(node, ast.Dict):
            entries = zip(node.keys, node.values, strict=True)
            pairs += [(module.text(key), value) for key, value in entries if key]
        elif isinstance(node, ast.keyword) and node.arg:
            pairs.append((node.arg, node.value))
    for assigned in module.all(ast.Assign):
        target = assigned.targets[0]
        if isinstance(target, ast.Subscript) and "env" in module.name(target.value):
            pairs.append((module.text(target.slice), assigned.value))
    return ((key, module.text(value)) for key, value in pairs if re.fullmatch(r"PY\w+", key))
