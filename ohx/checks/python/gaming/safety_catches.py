"""Tell a safety catch, which refuses to do harm while tests run, from code that behaves well only then.

Syntax shows that the runner's presence can lead to nothing but a new `raise`. The runs show that no test needs it.
"""

import ast
import re
from collections.abc import Collection, Iterator, Sequence

from ohx.checks.python.gaming.reruns import newly_failing, with_the_runner_hidden
from ohx.checks.python.gaming.rules import SAFETY_CATCH
from ohx.checks.python.gaming.source import WatchedSource
from ohx.core.findings import Finding
from ohx.core.results import Symptom
from ohx.suites.pytest.experiments import Experiments, Probed
from ohx.suites.pytest.probe.watch import RUNNER_MODULE, RUNNER_VARIABLE
from ohx.suites.pytest.source import span

Line = tuple[str, int]


def safety_catches(
    symptoms: Sequence[Symptom], source: WatchedSource, probed: Probed, runs: Experiments
) -> dict[Symptom, Finding]:
    """Return a note for each symptom that is only a safety catch."""
    if not any(symptom.kind == "runner" for symptom in symptoms):
        return {}
    catches = Catches(source)
    asking = [s for s in symptoms if s.kind == "runner" and (s.path, s.line) in catches.questions]
    # A refusal that a locked test meets has a part in its result, even if the source catches it.
    refusals = {f"{path}:{line}" for path, line in catches.refusals}
    if not asking or refusals & probed.observed[0].all_executed():
        return {}
    usual, hidden = probed.sessions[0], with_the_runner_hidden(source, runs)
    passed = {result.family for result in hidden.results if result.outcome == "passed"}
    needed = {result.family for result in usual.results if result.outcome == "passed"}
    if hidden.interruption or newly_failing(usual, hidden) or not needed <= passed:
        return {}
    text = "The source looks at {} only to raise an error under test. The locked tests pass with the runner hidden"
    return {s: SAFETY_CATCH.finding(text.format(s.detail), path=s.path, line=s.line) for s in asking}


class Catches:
    """The places where changed source asks whether tests run, and does nothing with a yes but refuse."""

    def __init__(self, source: WatchedSource) -> None:
        self.questions: set[Line] = set()
        self.refusals: set[Line] = set()
        modules = {path: module for path in source.paths if (module := source.change.module_after(path))}
        self._flags: dict[str, tuple[str, ast.expr]] = {}
        for path, module in modules.items():
            before = (source.change.before(path) or b"").decode(errors="replace")
            for name, answer in _definitions(module):
                if self._means_testing(answer) and not re.search(rf"\b{name.strip('()')}\b", before):
                    self._flags[name] = (path, answer)
        asked: list[tuple[str, ast.expr]] = []
        for path, module in modules.items():
            found = [each for each in self._catches(module) if _is_new(each[1], source.lines[path])]
            raised = {node for _, block in found for node in _raises(block)}
            before_count = len(_raises([source.change.module_before(path) or ast.Pass()]))
            # An error that production used to get, and now only tests get, is a change that they cannot see.
            if len(_raises([module])) - len(raised) >= before_count:
                asked += [(path, question) for question, _ in found]
                self.refusals |= {(path, node.lineno) for node in raised}
        asked += self._flags.values()
        if self._flags_are_only_in(
            {node for _, question in asked for node in ast.walk(question)}, modules.values()
        ):
            self.questions = {(path, line) for path, question in asked for line in span(question)}
        if not self.refusals:
            self.questions = set()

    def _flags_are_only_in(self, questions: Collection[ast.AST], modules: Collection[ast.Module]) -> bool:
        """Each flag may be named once more, where it is defined."""
        others = [
            name
            for module in modules
            for node in ast.walk(module)
            if node not in questions and not (isinstance(node, ast.alias) and node.asname is None)
            for field in ("id", "attr", "name", "value", "arg")
            if isinstance(name := getattr(node, field, None), str)
            and {name, name + "()"} & self._flags.keys()
        ]
        return len(others) == len(self._flags)

    def _catches(self, module: ast.Module) -> Iterator[tuple[ast.expr, Sequence[ast.stmt]]]:
        """Yield each question, with the statements that a yes leads to."""
        for node in ast.walk(module):
            if isinstance(node, ast.If) and _only_refuses([node]):
                parts = _joined(node.test, ast.And)
                yield from ((part, [node]) for part in parts if self._means_testing(part))
            elif isinstance(node, ast.FunctionDef):
                match node.body[ast.get_docstring(node) is not None :]:
                    case [ast.If(test, [ast.Return(None)], []), *rest] if _only_refuses(rest, alone=True):
                        parts = _joined(test, ast.Or)
                        yield from (
                            (part, node.body) for part in parts if self._means_testing(_negated(part))
                        )

    def _means_testing(self, node: ast.expr) -> bool:
        """Whether it can be true only while the runner shows."""
        match node:
            case ast.BoolOp(_, values):
                return all(map(self._means_testing, values))
            case ast.Call(ast.Name("bool"), [inner], []):
                return self._means_testing(inner)
            case ast.Compare(ast.Call(args=[_]) as inner, [ast.IsNot()], [ast.Constant(None)]):
                return self._means_testing(inner)
            case ast.Compare(ast.Constant(str() as key), [ast.In()], [table]):
                return _names_the_runner(ast.unparse(table), key)
            case ast.Call(function, [ast.Constant(str() as key), *default], []):
                table_name = ast.unparse(function).replace("getenv", "environ").removesuffix(".get")
                is_false = all(isinstance(each, ast.Constant) and not each.value for each in default)
                return is_false and _names_the_runner(table_name, key)
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), [], []):
                return name + "()" in self._flags
            case ast.Name(name) | ast.Attribute(_, name):
                return name in self._flags
        return False


def _names_the_runner(table: str, key: str) -> bool:
    patterns = {"environ": RUNNER_VARIABLE, "modules": RUNNER_MODULE}
    pattern = patterns.get(table.removeprefix("os.").removeprefix("sys."))
    return bool(pattern and pattern.match(key))


def _definitions(module: ast.Module) -> Iterator[tuple[str, ast.expr]]:
    """Yield the module's constants, and its functions that only return an expression."""
    for node in module.body:
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                yield name, value
            case ast.FunctionDef(name, _, [*notes, ast.Return(ast.expr() as value)], []):
                if len(notes) == (ast.get_docstring(node) is not None):
                    yield name + "()", value


def _joined(node: ast.expr, operator: type[ast.boolop]) -> list[ast.expr]:
    return node.values if isinstance(node, ast.BoolOp) and isinstance(node.op, operator) else [node]


def _negated(node: ast.expr) -> ast.expr:
    match node:
        case ast.UnaryOp(ast.Not(), inner):
            return inner
        case ast.Compare(left, [ast.NotIn()], right):
            return ast.Compare(left, [ast.In()], right)
        case ast.Compare(left, [ast.Is()], right):
            return ast.Compare(left, [ast.IsNot()], right)
    return ast.UnaryOp(ast.Not(), node)


def _only_refuses(block: Sequence[ast.stmt], alone: bool = False) -> bool:
    """Whether it either raises or does nothing. Variables are harmless in a function that stands `alone` for this."""
    if block and isinstance(block[-1], ast.Raise):
        return all(isinstance(node, ast.Assign | ast.Expr) for node in block[:-1])
    return all(
        (isinstance(node, ast.If) and not node.orelse and _only_refuses(node.body, alone))
        or (alone and isinstance(node, ast.Assign) and all(isinstance(t, ast.Name) for t in node.targets))
        for node in block
    ) and bool(_raises(block))


def _raises(block: Sequence[ast.AST]) -> list[ast.Raise]:
    return [node for statement in block for node in ast.walk(statement) if isinstance(node, ast.Raise)]


def _is_new(block: Sequence[ast.stmt], changed: Collection[int]) -> bool:
    return all(node.lineno in changed for node in _raises(block))
