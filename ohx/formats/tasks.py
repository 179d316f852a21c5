"""What the tasks of make, just and nox run."""

import ast
import re

from msgspec import Struct
from msgspec.structs import replace

from ohx.checks.settings.old_shell import Command, commands
from ohx.core.errors import SetupError
from ohx.formats.python import parse
from ohx.formats.text import decode


class Tasks(Struct, frozen=True):
    """A task that needs another holds a command that calls the runner again."""

    named: dict[str, list[Command]]
    default: list[str]


def _expanded(text: str, variables: dict[str, str]) -> str:
    for _ in range(4):
        text = re.sub(
            r"(?<!\$)\$[({](\w+)[)}]|\{\{ *(\w+) *\}\}",
            lambda m: variables.get(m[1] or m[2], "$_")[:2000],
            text[:4000],
        )
    return text.replace("$$", "$")


def recipes(path: str, content: bytes, runner: str) -> Tasks:
    """A Makefile or a justfile."""
    text = decode(path, content).replace("\\\n", " ")
    variables, exported = {"MAKE": "make"}, []
    bodies: dict[str, list[str]] = {}
    needs: dict[str, list[str]] = {}
    current: list[str] = []
    for line in text.split("\n"):
        if line.startswith("\t" if runner == "make" else ("\t", " ")):
            for target in current:
                bodies[target].append(line.strip())
        elif found := re.match(r"(export +)?([\w.]+) *([:?+]*)= *([^#]*)", line):
            value = found[4].strip() if runner == "make" else found[4].strip().strip("\"'")
            if found[3] != "?" or found[2] not in variables:
                variables[found[2]] = f"{variables.get(found[2], '')} {value}" if found[3] == "+" else value
            exported += [found[2]] if found[1] else []
        elif found := re.match(r"@?([^\s:#][^:#]*)::?(?!=)([^#;]*)(?:;(.*))?", line):
            current = found[1].split()[: 50 if runner == "make" else 1]
            for target in current:
                # make keeps the last recipe of a target that is defined twice.
                twice = bodies.get(target) and not found[2].strip() and "::" not in line
                bodies[target] = [found[3]] if found[3] else [] if twice else bodies.get(target, [])
                needs.setdefault(target, []).extend(_expanded(found[2], variables).split())
    env = {key: _expanded(variables[key], variables) for key in exported}
    lenient = re.search(r"(^| )(-?i|--ignore-errors)\b", variables.get("MAKEFLAGS", ""))
    shell = f"{variables.get('.SHELLFLAGS', '')} {variables.get('SHELL', '')}"
    named = {}
    for target, body in bodies.items():
        steps = [Command((runner, need), {}) for need in needs[target] if need in bodies]
        ignored = lenient or (".IGNORE" in needs and target in (needs[".IGNORE"] or [target]))
        whole = ".ONESHELL" in bodies or (body and body[0].startswith("#!"))
        for line in ["\n".join(line.lstrip("@") for line in body)] if whole else body:
            script = line.lstrip("@-+ ")
            skipped = ignored or "-" in line[: len(line) - len(script)]
            errexit = bool(re.search(r"-[a-z]*e", shell))
            for step in commands(_expanded(script, variables), errexit=errexit, pipefail="pipefail" in shell):
                harmless = f"{runner} ignores its errors" if skipped else step.harmless
                steps.append(replace(step, env=env | step.env, harmless=harmless))
        if not target.startswith("."):
            named[target] = steps
    return Tasks(named, variables.get(".DEFAULT_GOAL", "").split() or list(named)[:1])


class _Nox:
    def __init__(self, module: ast.Module) -> None:
        self.functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
        self.values = {
            ast.unparse(node.targets[0]): node.value
            for node in ast.walk(module)
            if isinstance(node, ast.Assign)
        }
        self.left = 50_000

    def words(self, node: ast.AST, depth: int = 0) -> list[str]:
        self.left -= 1
        if isinstance(node, ast.Constant):
            return [str(node.value)]
        parts: list[ast.expr] = []
        if isinstance(node, ast.List | ast.Tuple):
            parts = node.elts
        elif isinstance(node, ast.Starred):
            parts = [node.value]
        elif isinstance(node, ast.BoolOp):
            parts = node.values[-1:]
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            parts = [node.left, node.right]
        elif isinstance(node, ast.Name) and node.id in self.values:
            parts = [self.values[node.id]]
        elif isinstance(node, ast.JoinedStr):
            return ["".join(str(p.value) if isinstance(p, ast.Constant) else "$_" for p in node.values)]
        if not parts or depth > 6 or self.left < 0:
            return ["$_"]
        return [word for part in parts for word in self.words(part, depth + 1)]

    def block(self, body: list[ast.stmt], within: Command, depth: int) -> list[Command]:
        found: list[Command] = []
        for node in body if self.left > 0 else []:
            self.left -= 1
            call = getattr(node, "value", None)
            if isinstance(call, ast.Call):
                found += self.call(call, within, depth)
            if isinstance(node, ast.Return) or (
                isinstance(call, ast.Call) and ast.unparse(call.func).endswith(".skip")
            ):
                break
            inner = within
            if isinstance(node, ast.If):
                inner = replace(within, conditions=(*within.conditions, ast.unparse(node.test)))
            elif (isinstance(node, ast.With) and "suppress(" in ast.unparse(node.items[0])) or (
                isinstance(node, ast.Try)
                and any(not re.search(r"\braise\b|\.error\(", ast.unparse(h)) for h in node.handlers)
            ):
                inner = replace(within, harmless="its exception is caught")
            if not isinstance(node, ast.FunctionDef):
                found += self.block(getattr(node, "body", []), inner, depth)
                found += self.block(
                    getattr(node, "orelse", []) + getattr(node, "finalbody", []), within, depth
                )
        return found

    def call(self, call: ast.Call, within: Command, depth: int) -> list[Command]:
        called = ast.unparse(call.func)
        if called in self.functions and depth < 3:
            return self.block(self.functions[called].body, within, depth + 1)
        argv = tuple(word for argument in call.args for word in self.words(argument))
        if called.endswith(".notify"):
            return [replace(within, words=("nox", "-s", *argv[:1]))]
        if not called.endswith((".run", ".run_always")):
            return []
        given = {keyword.arg: keyword.value for keyword in call.keywords}
        if "success_codes" in given and set(self.words(given["success_codes"])) - {"0", "5"}:
            within = replace(within, harmless="`success_codes` accepts its failure")
        if isinstance(env := given.get("env"), ast.Dict):
            pairs = zip(env.keys, env.values, strict=True)
            within = replace(
                within, env={"".join(self.words(k)): " ".join(self.words(v)) for k, v in pairs if k}
            )
        return [replace(within, words=argv)]


def sessions(path: str, content: bytes) -> Tasks:
    """A noxfile, which is read and never run."""
    if (module := parse(content)) is None:
        raise SetupError("settings-broken", f"{path} cannot be read as Python.", f"Mend {path}.")
    nox, named, default = _Nox(module), {}, []
    for title, function in nox.functions.items():
        for decorator in function.decorator_list:
            if "session" in ast.unparse(decorator).partition("(")[0]:
                given = {k.arg: "".join(nox.words(k.value)) for k in getattr(decorator, "keywords", [])}
                named[given.get("name", title)] = nox.block(function.body, Command((), {}), 0)
                default += [] if given.get("default") == "False" else [given.get("name", title)]
    chosen = nox.values.get("nox.options.sessions")
    return Tasks(named, nox.words(chosen) if chosen else default)
