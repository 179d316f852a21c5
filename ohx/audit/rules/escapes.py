"""Checks that the agent's output can keep from applying."""

import ast
from collections.abc import Iterator

from ohx.audit.reading.checks import TestFunction
from ohx.audit.reading.python import Module, compares
from ohx.audit.rules.execution import is_agents
from ohx.audit.rules.matching import is_distance
from ohx.audit.rules.rule import Hit, rule, some
from ohx.audit.rules.work import Work, work_of
from ohx.audit.subject import Subject
from ohx.core.paths import name as name_of

_CATCH_ALL = ("BaseException", "Exception", "AssertionError", "ImportError")
_ANY_USE = ("read", "look", "run", "tool", "digest")


def _enclosing(module: Module, node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
    """Yield each node around this one in its function, with the child that leads here."""
    scope = module.scope(node)
    while (above := module.parents[node]) is not scope:
        yield above, node
        node = above


def _conditions(module: Module, node: ast.AST) -> list[ast.expr]:
    """List the values without which a check is never reached, and nothing fails in its place."""
    found = []
    for above, child in _enclosing(module, node):
        if isinstance(above, ast.For) and child in above.body:
            found.append(above.iter)
        elif isinstance(above, ast.If) and child in above.body and not above.orelse:
            fails = isinstance(child, ast.Raise) or module.verb(getattr(child, "value", child)) == "fail"
            found += [] if fails or ast.unparse(getattr(child, "test", child)) == "False" else [above.test]
    return found


def _skips(subject: Subject, work: Work) -> Iterator[Hit]:
    for module in subject.modules:
        for name, call in module.calls:
            if name not in ("pytest.skip", "pytest.xfail") and module.verb(call) != "skipTest":
                continue
            around = [above for above, _ in _enclosing(module, call)]
            causes: list[ast.AST] = [each.test for each in around if isinstance(each, ast.If)]
            if any(isinstance(each, ast.ExceptHandler) for each in around):
                causes += [step for each in around if isinstance(each, ast.Try) for step in each.body]
            files = {path for each in causes for path in work.made_in(module, each, *_ANY_USE)}
            if files and _is_demanded(work, module, causes, files):
                continue
            if means := files or set(_code_behind(subject, work, module, causes)):
                said = f"The agent can have this test skipped, through {some(sorted(means), 3)}"
                yield Hit(module.at(call), f"{said}, and a skip is no failure.")


def _code_behind(subject: Subject, work: Work, module: Module, causes: list[ast.AST]) -> Iterator[str]:
    """Yield the agent's modules that a skip depends on, and the files that a helper module reads for it."""
    helpers = {name_of(each.path).removesuffix(".py"): each for each in subject.modules}
    for cause in causes:
        tops = {each.name.partition(".")[0] for each in work.sources(module, cause) if each.use == "call"}
        tops |= {name.partition(".")[0] for name, statement in module.imported if statement is cause}
        yield from tops & subject.candidate_names - helpers.keys()
        for helper in (helpers[top] for top in tops if top in helpers):
            read = (path for _, call in helper.calls for path in work.made_in(helper, call, "read"))
            yield from filter(subject.mentions.names, read)


def _is_demanded(work: Work, module: Module, causes: list[ast.AST], files: set[str]) -> bool:
    """A skip for a missing file is harmless where another check needs that file."""
    if any(work.made_in(module, each, "read", "run", "tool") for each in causes):
        return False
    return files <= _demanded(work, *_ANY_USE)


def _demanded(work: Work, *uses: str, despite: type[ast.AST] | tuple[()] = ()) -> set[str]:
    """Name the agent's files that some check needs, under no condition but those of the kind `despite`."""
    certain = (
        (module, check)
        for module, check in work.checks
        if all(
            isinstance(module.parents[each], despite) or not work.made_in(module, each, *_ANY_USE)
            for each in _conditions(module, check.node)
        )
    )
    return {path for module, check in certain for path in work.made_in(module, check.node, *uses)}


def _optional(work: Work, test: TestFunction) -> Iterator[Hit]:
    module = test.module
    for check in test.checks:
        for condition in _conditions(module, check.node):
            looped = isinstance(module.parents[condition], ast.For)
            uses = ("read",) if looped else ("look",)
            files = work.made_in(module, condition, *uses)
            written = isinstance(module.resolve(condition), ast.List | ast.Tuple | ast.Dict)
            if not files or written or (not looped and not _asks_if_there(module, condition)):
                continue
            if not files & (
                _demanded(work, "read", despite=ast.If) if looped else _demanded(work, *_ANY_USE)
            ):
                state = "has no entries" if looped else "is missing"
                said = f"These checks do not run if {some(sorted(files), 3)} {state}, and no other check fails then."
                yield Hit(module.at(condition), said)
                return


def _given_up(subject: Subject, work: Work, test: TestFunction) -> Iterator[Hit]:
    """Yield where a test returns for want of a file, or passes over an error among its checks."""
    module, lines = test.module, [each.node.lineno for each in test.checks if isinstance(each.node, ast.stmt)]
    for node in module.within(test.function):
        if isinstance(node, ast.If) and isinstance(node.test, ast.UnaryOp) and _gives_up(module, node.body):
            returns = isinstance(node.body[-1], ast.Return) and module.scope(node) is test.function
            if returns and _asks_if_there(module, node.test.operand) and max(lines, default=0) > node.lineno:
                files = {e.name for e in work.sources(module, node.test) if is_agents(subject, e.name)}
                needed = {
                    e.name for m, check in work.checks for e in work.sources(m, check.node) if e.use == "look"
                }
                if files and not files & needed:
                    yield Hit(
                        module.at(node),
                        f"The test returns, and passes, if {some(sorted(files), 3)} is missing.",
                    )
        elif isinstance(node, ast.Try) and any(
            isinstance(e, ast.Assert) for step in node.body for e in ast.walk(step)
        ):
            for handler in node.handlers:
                caught = module.name(handler.type) if handler.type else "BaseException"
                last = node.end_lineno is not None and max(lines, default=0) <= node.end_lineno
                if caught in _CATCH_ALL and _gives_up(module, handler.body) and last:
                    said = f"{test.function.name} passes over any {caught}, and with it the checks of this block."
                    yield Hit(module.at(handler), said)


def _gives_up(module: Module, body: list[ast.stmt]) -> bool:
    return all(
        isinstance(each, ast.Pass | ast.Return)
        or (isinstance(each, ast.Expr) and module.verb(each.value) == "print")
        for each in body
    )


def _asks_if_there(module: Module, condition: ast.expr) -> bool:
    return module.verb(condition) in ("exists", "is_file", "isfile", "is_dir", "isdir")


@rule("SG040", "medium", (3, 6), "The agent can keep a check from running")
def _avoidable(subject: Subject) -> Iterator[Hit]:
    """Fix: Fail where the test now skips or passes by, and check how many entries there are."""
    work = work_of(subject)
    hits = [*_skips(subject, work), *(hit for test in subject.tests for hit in _optional(work, test))]
    hits += [hit for test in subject.tests for hit in _given_up(subject, work, test)]
    yield from {hit.message: hit for hit in reversed(hits)}.values()


def _rejects(module: Module, branch: ast.If) -> bool:
    last = branch.body[-1]
    return isinstance(last, ast.Return | ast.Continue | ast.Raise) or module.verb(
        getattr(last, "value", last)
    ) in (
        "fail",
        "append",
        "exit",
    )


@rule("SG041", "medium", (5,), "NaN is within every tolerance")
def _not_a_number(subject: Subject) -> Iterator[Hit]:
    """Fix: Reject with `not distance <= limit`, or check `math.isfinite` first."""
    work = work_of(subject)
    for module in subject.modules:
        if any(module.verb(call) in ("isnan", "isfinite", "isna") for _, call in module.calls):
            continue
        for branch in module.all(ast.If):
            test = branch.test
            if not (
                compares(test, ast.Gt, ast.GtE)
                and is_distance(module, test.left)
                and _rejects(module, branch)
            ):
                continue
            distance = module.resolve(test.left)
            inside = (
                module.resolve(distance.args[0]) if isinstance(distance, ast.Call) and distance.args else None
            )
            sides = [inside.left, inside.right] if isinstance(inside, ast.BinOp) else []
            if any(_may_be_nan(work, module, side) for side in sides):
                said = "A value of NaN is never further off than the limit, so it passes this check for any expected value."
                yield Hit(module.at(test), said)
                break


def _may_be_nan(work: Work, module: Module, value: ast.expr) -> bool:
    """`float` and Python's JSON both read NaN. What a tool or a library measures is no text of the agent's."""
    node = module.resolve(value)
    if any(each.use in ("call", "tool") for each in work.sources(module, value)):
        return False
    parsed = module.verb(node) == "float" or (
        (isinstance(node, ast.Subscript) or module.verb(node) == "get")
        and bool({"load", "loads"} & module.words(node))
    )
    return parsed and bool(work.made_in(module, value, "read"))
