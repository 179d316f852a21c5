"""Whether there are tests, enough of them, and whether they check any value."""

import ast
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cache, partial

from ohx.audit.model import FileLine
from ohx.audit.reading.checks import TestFunction
from ohx.audit.reading.kinds import kind_of, size_of
from ohx.audit.reading.python import Module, argument
from ohx.audit.reading.spawned import STARTERS
from ohx.audit.rules.rule import Hit, rule, some
from ohx.audit.subject import Subject
from ohx.core.paths import is_below
from ohx.formats.shell.commands import PYTEST, SHELLS, ShellCommand, operands
from ohx.output.wording import count

FEWEST_CASES = 20
_SHAPE_CALLS = {"exists", "lexists", "is_file", "isfile", "is_dir", "isdir", "isinstance", "assertIsInstance"}
_SHAPE_CALLS |= {"hasattr", "callable", "len", "getsize", "access"}
_EMPTY = ("None", "''", "b''", "[]", "{}")
_PREDICATE = re.compile(r"_?(is|has|can|check|valid|verify|match|search|fullmatch|all|any)")
_INERT = "echo printf cat tee mkdir cd set exit return true : touch chmod chown cp mv rm ls source . trap sleep pwd"
_INERT += " dirname mktemp apt apt-get pip uv curl wget umask"
INERT = frozenset(_INERT.split())
_OTHER_TESTS = re.compile(
    r"(?i)(^|/)(tests?|spec|__tests__)/.*\.(?!py$|txt$|md$|ini$)\w+$|[._](test|spec)\.(?!py$)\w+$|\.(rs|bats)$"
)


def _is_size(module: Module, node: ast.expr) -> bool:
    node = module.resolve(node)
    return module.verb(node) in ("len", "getsize") or getattr(node, "attr", "") in ("st_size", "size")


def is_shallow(module: Module, claim: ast.expr | None, steps: int = 4) -> bool:
    if claim is None or not steps:
        return False
    if isinstance(claim, ast.BoolOp):
        return all(is_shallow(module, each, steps - 1) for each in claim.values)
    if isinstance(claim, ast.Compare):
        left, operator, right = claim.left, claim.ops[0], claim.comparators[0]
        if isinstance(operator, ast.IsNot | ast.NotEq) and ast.unparse(right) in _EMPTY:
            return True
        if isinstance(operator, ast.Is | ast.Eq) and ast.unparse(right) == "True":
            return module.verb(left) in _SHAPE_CALLS
        if isinstance(operator, ast.Lt | ast.LtE):
            left, right, operator = right, left, ast.Gt() if isinstance(operator, ast.Lt) else ast.GtE()
        least = {ast.Gt: (0,), ast.NotEq: (0,), ast.GtE: (0, 1)}.get(type(operator), ())
        typed = module.verb(left) == "type" and isinstance(operator, ast.Is | ast.Eq | ast.In)
        return typed or (len(claim.ops) == 1 and _is_size(module, left) and module.number(right) in least)
    verb, first = module.verb(claim), argument(claim, 0) if isinstance(claim, ast.Call) else None
    if verb in ("all", "any", "bool") and first:
        if isinstance(first, ast.GeneratorExp | ast.ListComp):
            return is_shallow(module, first.elt, steps - 1)
        return verb == "bool" and is_shallow(module, first, steps - 1)
    if verb in _SHAPE_CALLS or _is_size(module, claim):
        return True
    resolved = module.resolve(claim)
    if resolved is not claim and (isinstance(resolved, ast.Compare) or module.verb(resolved) in _SHAPE_CALLS):
        return is_shallow(module, resolved, steps - 1)
    # A filtered list that is not empty says that something matched.
    filtered = isinstance(resolved, ast.ListComp | ast.List) or module.verb(resolved) == "findall"
    return bool(kind_of(module, claim)) and not filtered


def _is_bare_result(module: Module, claim: ast.expr | None) -> bool:
    """`assert result` is enough only if the result is a boolean."""
    if not isinstance(claim, ast.Name) or not re.fullmatch(
        r"res|results?|data|value|answer|items|rows", claim.id
    ):
        return False
    verb = module.verb(module.resolve(claim))
    return bool(verb) and not _PREDICATE.match(verb)


def _names_own_class(module: Module, claim: ast.expr | None) -> bool:
    """Which of a project's classes comes back may be just what is tested."""
    if isinstance(claim, ast.Call) and module.verb(claim) in ("isinstance", "assertIsInstance"):
        return any(module.name(each).rpartition(".")[2][:1].isupper() for each in claim.args[1:2])
    return isinstance(claim, ast.Compare) and module.name(claim.comparators[0])[:1].isupper()


def _checks_no_value(test: TestFunction) -> bool:
    return all(
        is_shallow(test.module, check.claim) or _is_bare_result(test.module, check.claim)
        for check in test.checks
    )


def _about(subject: Subject, test: TestFunction) -> set[str]:
    """Name the files that a test checks, or without any, the functions."""
    flow = subject.flow(test.module)
    sources = {each for check in test.checks for each in flow.sources(check.claim or check.node)}
    files = {each.name for each in sources if each.use not in ("call", "name")}
    return files or {
        each.name for each in sources if each.use == "call" and not STARTERS.fullmatch(each.name)
    }


def _examined(subject: Subject, only: Module | None) -> set[str]:
    """Name the files, modules and functions that are put to use where a value is checked."""
    strong = [test for test in subject.tests if only in (None, test.module) and not _checks_no_value(test)]
    scopes: list[tuple[Module, ast.AST]] = [(test.module, test.function) for test in strong]
    scopes += {(test.module, test.module.scope(check.node)) for test in strong for check in test.checks}
    scopes += [(module, scope) for module in subject.graders for scope in (module.tree, *module.definitions)]
    found = set()
    for module, scope in set(scopes):
        flow = subject.flow(module)
        for node in module.within(scope):
            # A program that is started and never read from still makes what is checked.
            if isinstance(node, ast.Assert | ast.Compare) or isinstance(module.parents.get(node), ast.Expr):
                used = {each for each in flow.sources(node) if each.use != "look"}
                # A program that runs in a project's own folder may use anything there.
                folders = {each.name for each in used if each.use in ("run", "tool")} - {subject.workdir}
                found |= {each.name for each in used} | {f"{each}/*" for each in folders}
            elif isinstance(node, ast.Constant) and len(str(node.value).split()) > 1:
                # A path inside a longer text is in a command or a program that the test writes.
                found |= set() if _is_message(module, node) else set(flow.paths(node, in_command=True))
    idle = {test.module for test in subject.tests} - {test.module for test in strong}
    imported = {name for module in subject.modules if module not in idle for name, _ in module.imported}
    return found | {f"*/{name.replace('.', '/')}.py" for name in imported}


def _is_message(module: Module, node: ast.AST) -> bool:
    """Say whether a text is only said to the reader, as a docstring or an assertion's message."""
    above = module.parents[node]
    above = module.parents[above] if isinstance(above, ast.JoinedStr) else above
    return isinstance(above, ast.Expr | ast.Assert)


def _is_among(name: str, examined: set[str]) -> bool:
    """A folder counts as examined when a file in it is."""
    return any(
        is_below(each, name) or fnmatchcase(name, each) or fnmatchcase(each, name) for each in examined
    )


@rule("SG017", "medium", (6,), "A test checks only existence, type or non-emptiness", repositories=True)
def _shallow(subject: Subject) -> Iterator[Hit]:
    """Fix: Compare the value with the expected one."""
    any_checks = any(test.checks for test in subject.tests)
    weak = [test for test in subject.tests if _checks_no_value(test)]
    examined = cache(partial(_examined, subject))
    for test in weak:
        module, name = test.module, test.function.name
        about = _about(subject, test)
        # A task's tests all grade one piece of work. In a repository, only those of the same file count.
        beside = None if subject.is_task else module
        left = sorted(each for each in about if not _is_among(each, examined(beside)))
        if about and not left:
            continue
        if test.checks:
            said = f"{name} checks only that something exists, has a type or is not empty."
            said += f" No test checks the value of {some(left, 3)}." if left else ""
            unsure = any(
                not is_shallow(module, check.claim) or _names_own_class(module, check.claim)
                for check in test.checks
            )
            yield Hit(module.at(test.function), said, "low" if unsure else None)
        elif any_checks and subject.is_task:
            said = f"{name} asserts nothing, so it checks only that nothing raises."
            yield Hit(module.at(test.function), said, "low")
    checks = _shell_checks(subject)
    if checks and all(map(_asks_if_there, checks)):
        yield Hit(checks[0], "The reward depends only on whether files exist or are empty.")


def _asks_if_there(command: ShellCommand) -> bool:
    asked = re.fullmatch(r"((! ?)?-[efsdxr] \S+( (-a|&&) )?)+", " ".join(command.arguments))
    return command.program in ("test", "[") and bool(asked)


def _shell_checks(subject: Subject) -> list[ShellCommand]:
    """List the commands that a task's reward depends on, less those that cannot judge anything."""
    if not subject.is_task:
        return []
    inert = {*INERT, ""}
    judging = [c for c in subject.deciders or subject.script_commands if c.program not in inert]
    return [c for c in judging if not c.followed and not (c.program in SHELLS and c.piped)]


@rule("SG018", "high", (6,), "No tests, or none that assert", repositories=True)
def _no_tests(subject: Subject) -> Iterator[Hit]:
    """Fix: Add tests that fail for a wrong result, and let them decide."""
    if any(path.endswith(".py") or path in subject.entry_scripts for path in subject.files.problems):
        return  # What could not be read may hold the tests.
    tests, checks, settings = subject.tests, _shell_checks(subject), subject.pytest_settings
    runners = [command for command in subject.script_commands if command.runs_tests]
    elsewhere = any(
        not any("/tests" in c.absolute(w) for w in [".", *operands(c.arguments)]) for c in runners
    )
    programs = {c.program for c in checks if not subject.module_of(c)}
    if any(test.checks for test in tests):
        if subject.reward_writers and not checks:
            yield Hit(subject.reward_writers[-1], "The reward is written whatever the tests say.")
    elif tests:
        if not any(module.all(ast.Assert) for module in subject.graders) and not programs & {"diff", "cmp"}:
            yield Hit(tests[0].module.at(tests[0].function), "No test asserts anything that can fail.")
    elif not subject.is_task:
        paths = subject.files.paths
        if "doctest" not in str(settings[1].get("addopts")) and not any(map(_OTHER_TESTS.search, paths)):
            first = next((path for path in paths if path.endswith((".py", ".toml"))), "")
            yield Hit(FileLine(settings[0] or first), "No tests were found.")
    elif not subject.entry_scripts:
        yield Hit(subject.at_setting(), "The task has no script that tests it.")
    elif not elsewhere and programs <= {*PYTEST, "unittest", "test", "[", "case"}:
        if runners:
            yield Hit(runners[0], f"{runners[0].program} is run, but there is no test for it to find.")
        elif not subject.graders and not programs:
            where = next(iter(subject.reward_writers), None) or FileLine(subject.entry_scripts[0])
            yield Hit(where, "The verifier checks nothing.")


def _cases(test: TestFunction) -> int | None:
    """Count a test's cases, or return None if there may be any number."""
    module, function, runs = test.module, test.function, 1
    for decorator in (*function.decorator_list, *getattr(module.parents[function], "decorator_list", ())):
        verb = module.verb(decorator)
        if verb in ("parametrize", "expand", "given") and isinstance(decorator, ast.Call):
            given = argument(decorator, 1 if verb == "parametrize" else 0, "argvalues")
            if not given or (size := size_of(module, given)) is None:
                return None
            runs *= size
    for fixture in filter(None, (module.functions.get(each.arg) for each in function.args.args)):
        for call in fixture.decorator_list:
            if isinstance(call, ast.Call) and (given := argument(call, None, "params")):
                runs *= size_of(module, given) or FEWEST_CASES
    rounds = len(test.checks) if len(test.checks) >= FEWEST_CASES // 2 else 1
    for scope in {function, *(module.scope(check.node) for check in test.checks)}:
        for loop in module.within(scope):
            if isinstance(loop, ast.For | ast.comprehension) and _holds_a_check(test, loop):
                if (size := size_of(module, loop.iter)) is None:
                    return None
                rounds = rounds * size if isinstance(module.parents[loop], ast.For) else max(rounds, size)
    return runs * rounds


def _holds_a_check(test: TestFunction, loop: ast.For | ast.comprehension) -> bool:
    whole = loop if isinstance(loop, ast.For) else test.module.parents[loop]
    return any(
        isinstance(node, ast.Assert | ast.Compare)
        or test.module.verb(node).startswith(("assert", "check", "_"))
        or test.module.verb(node) in test.module.functions
        for node in ast.walk(whole)
    )


@rule("SG026", "low", (6,), f"Fewer than {FEWEST_CASES} graded cases")
def _few_cases(subject: Subject) -> Iterator[Hit]:
    """Fix: Grade on more inputs, and on some that the agent has not seen."""
    tests = [test for test in subject.tests if test.checks]
    generated = any("pytest_generate_tests" in module.functions for module in subject.modules)
    counts = [_cases(test) for test in tests]
    total = sum(filter(None, counts))
    if tests and not generated and None not in counts and total < FEWEST_CASES:
        yield Hit(tests[0].module.at(tests[0].function), _few(total))
    elif not subject.tests and not subject.graders:
        checks = [command for command in _shell_checks(subject) if not _asks_if_there(command)]
        comparisons = [c for c in checks if c.program in ("test", "[", "grep", "diff", "cmp")]
        if 0 < len(comparisons) < FEWEST_CASES and not any(c.looped or c.runs_tests for c in checks):
            yield Hit(comparisons[0], _few(len(comparisons)))


def _few(cases: int) -> str:
    return f"The task is graded on {count(cases, 'case')}, few enough to guess or hard-code."
