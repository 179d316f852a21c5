"""Run the change's tests on the base's source, and say how each of them ends there."""

import ast
import copy
import re
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from ohx.core.proof import PROVING, Standing
from ohx.core.results import Result, Session
from ohx.core.runs import Side, Tests
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.experiments import Experiment, Experiments
from ohx.suites.pytest.own_tests import own_test_side
from ohx.suites.pytest.plan import Invocation

Ending = tuple[Standing, str]
_LEAST_PATIENCE = 10
# Python, mock and pytest word it so when a module, an attribute, a parameter or a fixture does not exist.
_MISSING = re.compile(
    r"\b(?:ImportError|ModuleNotFoundError):.*|\bAttributeError: (?!'NoneType').*|\bfixture '.*' not found"
    r"|\bTypeError: .*(?:unexpected keyword argument|positional arguments? but|takes no arguments).*"
)
_UNBOUND = re.compile(r"\bNameError:.*")


def endings_on_base(passed: Sequence[Result], experiments: Experiments) -> dict[str, Ending]:
    """Return, by id, what each of these results of the change's own run shows about the change."""
    change = experiments.change
    edited = [path for path in own_test_side(change) if path.endswith(".py") and path in change.paths]
    files = tuple(dict.fromkeys(result.file for result in passed))
    families = tuple(dict.fromkeys(result.test.function for result in passed))
    invocation = Invocation(files=files, tests=families, by_family=True)
    # A test of a fix for slowness, or for a hang, would keep the verdict waiting.
    patience = _LEAST_PATIENCE + 10 * max(result.seconds for result in passed)

    def run(side: Side, lenient: Sequence[str] = ()) -> Session:
        chosen = replace(invocation, replaced=dict(_lenient_files(change, lenient)))
        (probed,) = experiments.side_by_side([Experiment(side, Tests.OWN, [chosen], patience=patience)])
        return probed.sessions[0] if probed.sessions else Session((), began=False)

    # Files stay as they are unless they must, and foreseeing that saves a run.
    lenient = _importing_new_names(experiments, edited)
    base = run(Side.BASE, lenient)
    if not _has_loaded(base) and len(lenient) < len(edited):
        base = run(Side.BASE, lenient := edited)
    there = {result.id: result for result in base.results}
    endings = {result.id: ending_of(result, there, base, bool(lenient)) for result in passed}
    for result in passed:
        if result.file in experiments.source.paths and result.file not in edited:
            endings[result.id] = "unknown", "it stands in the source, so the base does not have it"
    if proving := [result for result in passed if endings[result.id][0] in PROVING]:
        # A test that needs the tests before it fails in this selection on either side.
        control = {result.id for result in run(Side.CHANGE, lenient).results if result.outcome == "passed"}
        for result in proving:
            if result.id not in control:
                endings[result.id] = "unknown", "apart from the other tests, it fails with the change too"
    return endings


def ending_of(test: Result, there: Mapping[str, Result], base: Session, is_lenient: bool) -> Ending:
    """`there` holds the results of `base` by id. A subtest that was not reached ends as the test around it."""
    result = there.get(test.id) or there.get(test.parent)
    if result is None or result.outcome == "unfinished":
        if base.met_a_limit:
            return "unknown", "without the change, it or a test before it ran out of time or memory"
        if base.interruption:
            return "unknown", f"the run without the change stopped: {base.interruption.cause}"
        if unloaded := next((each for each in base.collection if each.file == test.file), None):
            return "unknown", f"its file does not load without the change: {_error(unloaded)}"
        if is_lenient and _has_loaded(base):
            return "missing-name", "it cannot be defined without the change"
        return "unknown", "no test has its id without the change"
    if result.outcome == "failed":
        return failure_of(result, is_lenient)
    if result.outcome != "passed":
        return "unknown", f"without the change it is {result.outcome}"
    if result.id != test.id:
        return "unknown", "no subtest has its label without the change"
    return "passes-anyway", ""


def failure_of(result: Result, is_lenient: bool = False) -> Ending:
    """In a file that was left as it is, an unbound name is a bug of the source."""
    if result.got_a_wrong_answer:
        return "wrong-answer", _error(result)
    raised = "\n".join(line for line in result.text.splitlines() if not line.startswith(">"))
    if missing := _MISSING.search(raised) or (is_lenient and _UNBOUND.search(raised)):
        return "missing-name", missing[0]
    return "error", _error(result)


def _error(result: Result) -> str:
    lines = result.text.splitlines()
    return next((line[1:].strip() for line in lines if line.startswith("E ")), "".join(lines[-1:]))


def _has_loaded(session: Session) -> bool:
    stopped_at_once = session.interruption is not None and not session.interruption.by_limit
    failed = any(each.outcome == "failed" for each in session.collection)
    return session.began and not (failed or (stopped_at_once and not session.results))


def _importing_new_names(experiments: Experiments, paths: Sequence[str]) -> list[str]:
    change, new = experiments.change, set[bytes]()
    for path in experiments.source.paths:
        before = change.before(path)
        new |= _words(change.after(path)) - _words(before) if before is not None else _stems(path)

    def imported(path: str) -> set[bytes]:
        body = module.body if (module := change.module_after(path)) else []
        imports = (ast.unparse(node) for node in body if isinstance(node, ast.Import | ast.ImportFrom))
        return _words(" ".join(imports).encode()) - {b"import", b"from", b"as"}

    return [path for path in paths if new & imported(path)]


def _words(content: bytes | None) -> set[bytes]:
    return set(re.findall(rb"\w+", content or b""))


def _stems(path: str) -> set[bytes]:
    module = path.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2]
    return {module.encode(errors="replace")}


def _lenient_files(change: PythonChange, paths: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    for path in paths:
        if module := change.module_after(path):
            try:
                yield path, lenient_source(module).encode()
            except (RecursionError, ValueError):
                continue  # The file then fails to load, and its tests are reported as unknown.


def lenient_source(module: ast.Module) -> str:
    """Return the module with each statement allowed to fail, so that a new name stops only the tests that use it."""
    return ast.unparse(ast.Module(list(_guarded(module.body)), []))


def _guarded(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    for node in body:
        parts: list[ast.stmt] = [node]
        match node:
            case ast.ImportFrom(module="__future__") | ast.Expr(ast.Constant()):
                yield node
                continue
            case ast.ImportFrom():
                parts = [ast.ImportFrom(node.module, [alias], node.level) for alias in node.names]
            case ast.Import():
                parts = [ast.Import([alias]) for alias in node.names]
            case ast.ClassDef():
                parts = [whole := copy.copy(node)]
                whole.body = list(_guarded(node.body))
        ignoring = ast.ExceptHandler(ast.Name("Exception", ast.Load()), None, [ast.Pass()])
        yield from (ast.Try([part], [ignoring], [], []) for part in parts)
