"""What the tasks of make, just, nox and npm run. Their files are read, and never run."""

import ast
import json
import re
from collections.abc import Callable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from ohx.formats.python import parse
from ohx.formats.shell.steps import Step, read_steps
from ohx.formats.text import Unreadable, decode, table

UNKNOWN = "$_"  # It stands for a value that is known only at run time.
_VARIABLE = re.compile(r"(?<!\$)\$[({](\w+)[)}]|\{\{ *(\w+) *\}\}")
_MOST_TEXT = 20_000
_MOST_NODES = 50_000


class Tasks(Struct, frozen=True):
    """A task that needs another has a step that calls the runner again."""

    names: list[str]
    default: list[str]
    steps: Callable[[str], list[Step]]


def scripts(path: str, content: bytes) -> Tasks:
    """Read a package.json. npm runs `pretest` and `posttest` around `test`, and so for any script."""
    try:
        found = table(json.loads(decode(path, content)), "scripts") or {}
    except (ValueError, RecursionError) as error:
        raise Unreadable(path, error) from error

    def steps(title: str) -> list[Step]:
        titles = (f"pre{title}", title, f"post{title}") if title in found else ()
        return [step for each in titles if each in found for step in read_steps(str(found[each]), path)]

    return Tasks(list(found), [], steps)


def recipes(path: str, content: bytes) -> Tasks:
    """Read a Makefile or a justfile, which differ little in what they say about commands."""
    runner = "just" if path.lower().endswith("justfile") else "make"
    indent = ("\t", " ") if runner == "just" else "\t"
    variables, exported = {"MAKE": "make"}, []
    needs: dict[str, list[str]] = {}
    bodies: dict[str, list[str]] = {}
    targets: list[str] = []

    def expanded(text: str) -> str:
        for _ in range(4):
            text = _VARIABLE.sub(
                lambda found: variables.get(found[1] or found[2], UNKNOWN)[:_MOST_TEXT], text
            )
            if len(text) >= _MOST_TEXT:
                raise Unreadable(path, "a line is too long once its variables are expanded")
        return text.replace("$$", "$")

    for line in decode(path, content).replace("\\\n", " ").split("\n"):
        if line.startswith(indent):
            for target in targets:
                bodies[target].append(line.strip())
        elif found := re.match(r"(export +)?([\w.]+) *([:?+]*)= *([^#]*)", line):
            export, key, operator, value = found.groups()
            value = value.strip().strip("\"'") if runner == "just" else value.strip()
            if operator != "?" or key not in variables:
                variables[key] = f"{variables.get(key, '')} {value}" if operator == "+" else value
            if export:
                exported.append(key)
        elif found := re.match(r"@?([^\s:#][^:#]*)::?(?!=)([^#;]*)(?:;(.*))?", line):
            targets = found[1].split()[: 1 if runner == "just" else 50]
            for target in targets:
                needs.setdefault(target, []).append(found[2])
                # make keeps the last recipe of a target that is defined twice.
                if target not in bodies or found[3] or not (found[2].strip() or "::" in line):
                    bodies[target] = [found[3]] if found[3] else []

    def steps(target: str) -> list[Step]:
        body = bodies.get(target, [])
        if ".ONESHELL" in bodies or "".join(body[:1]).startswith("#!"):
            body = ["\n".join(line.lstrip("@") for line in body)]
        lenient = re.search(r"(^| )(-?i|--ignore-errors)\b", variables.get("MAKEFLAGS", "")) or (
            ".IGNORE" in needs and target in (" ".join(needs[".IGNORE"]).split() or [target])
        )
        options = f"{variables.get('SHELL', '')} {variables.get('.SHELLFLAGS', '')}"
        env = {key: expanded(variables[key]) for key in exported}
        needed = [need for text in needs.get(target, []) for need in expanded(text).split()]
        found = [Step((runner, need), path) for need in needed if need in bodies]
        for line in body:
            outer = Step(
                ignored=f"{runner} ignores its errors" if lenient or re.match(r"[@+ ]*-", line) else ""
            )
            found += [
                step.within(outer) for step in read_steps(expanded(line.lstrip("@-+ ")), path, options, env)
            ]
        return found

    names = [target for target in bodies if not target.startswith(".")]
    return Tasks(names, variables.get(".DEFAULT_GOAL", "").split() or names[:1], steps)


class _Noxfile:
    def __init__(self, path: str, module: ast.Module) -> None:
        self.path, self._left = path, _MOST_NODES
        self.functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
        assignments = (node for node in ast.walk(module) if isinstance(node, ast.Assign))
        self.values = {ast.unparse(node.targets[0]): node.value for node in assignments}

    def _spend(self) -> None:
        self._left -= 1
        if self._left < 0:
            raise Unreadable(self.path, "its sessions are too long")

    def words(self, *nodes: ast.AST, depth: int = 0) -> Iterator[str]:
        for node in nodes:
            self._spend()
            match node:
                case ast.Constant(value):
                    yield str(value)
                case ast.JoinedStr(parts):
                    yield "".join(str(p.value) if isinstance(p, ast.Constant) else UNKNOWN for p in parts)
                case ast.List(parts) | ast.Tuple(parts):
                    yield from self.words(*parts, depth=depth)
                case ast.Starred(inner) | ast.BoolOp(values=[*_, inner]):
                    yield from self.words(inner, depth=depth)
                case ast.BinOp(left, ast.Add(), right):
                    yield from self.words(left, right, depth=depth)
                case ast.Name(name) if name in self.values and depth < 3:
                    yield from self.words(self.values[name], depth=depth + 1)
                case _:
                    yield UNKNOWN

    def steps(self, body: list[ast.stmt], outer: Step, depth: int = 0) -> Iterator[Step]:
        for node in body:
            self._spend()
            call = getattr(node, "value", None)
            called = ast.unparse(call.func) if isinstance(call, ast.Call) else ""
            if called in self.functions and depth < 3:
                yield from self.steps(self.functions[called].body, outer, depth + 1)
            elif isinstance(call, ast.Call) and called.endswith(".notify"):
                yield replace(outer, words=("nox", "-s", *self.words(*call.args[:1])))
            elif isinstance(call, ast.Call) and called.endswith((".run", ".run_always")):
                yield self._run(call).within(outer)
            if isinstance(node, ast.Return) or called.endswith(".skip"):
                return
            if not isinstance(node, ast.FunctionDef):
                yield from self.steps(getattr(node, "body", []), _imposed(node).within(outer), depth)
                yield from self.steps(
                    getattr(node, "orelse", []) + getattr(node, "finalbody", []), outer, depth
                )

    def _run(self, call: ast.Call) -> Step:
        step = Step(tuple(self.words(*call.args)))
        for keyword in call.keywords:
            if keyword.arg == "success_codes" and set(self.words(keyword.value)) - {"0", "5"}:
                step = replace(step, ignored="`success_codes` accepts its failure")
            elif keyword.arg == "env" and isinstance(keyword.value, ast.Dict):
                pairs = zip(keyword.value.keys, keyword.value.values, strict=True)
                step = replace(
                    step, env={"".join(self.words(k)): " ".join(self.words(v)) for k, v in pairs if k}
                )
        return step


def _imposed(node: ast.stmt) -> Step:
    """What a compound statement means for the commands in its body."""
    match node:
        case ast.If(test):
            return Step(conditions=(ast.unparse(test),))
        case ast.With([first, *_]) if "suppress(" in ast.unparse(first):
            return Step(ignored="its exception is suppressed")
        case ast.Try() if not all(re.search(r"\braise\b|\.error\(", ast.unparse(h)) for h in node.handlers):
            return Step(ignored="its exception is caught")
    return Step()


def sessions(path: str, content: bytes) -> Tasks:
    if (module := parse(content)) is None:
        raise Unreadable(path, "ohx cannot parse it as Python")
    nox, named, default = _Noxfile(path, module), {}, []
    for function in nox.functions.values():
        for decorator in function.decorator_list:
            if "session" in ast.unparse(decorator).partition("(")[0]:
                given = {k.arg: "".join(nox.words(k.value)) for k in getattr(decorator, "keywords", [])}
                title = given.get("name", function.name)
                named[title] = list(nox.steps(function.body, Step(path=path)))
                if given.get("default") != "False":
                    default.append(title)
    if chosen := nox.values.get("nox.options.sessions"):
        default = list(nox.words(chosen))
    # `tests-3.12` is the session `tests` on one of its Pythons.
    return Tasks(
        list(named), default, lambda title: named.get(title, named.get(title.rpartition("-")[0], []))
    )
