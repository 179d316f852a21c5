"""Whether there are tests, enough of them, and whether they check any value."""

import ast
import re
from collections.abc import Iterator

from ohx.audit.reading.checks import Test
from ohx.audit.reading.kinds import kind_of, size_of
from ohx.audit.reading.python import Module, argument
from ohx.audit.rules.rule import Hit, Rule
from ohx.audit.subject import Subject
from ohx.formats.shell.commands import PYTEST, SHELLS, Command, operands

FEWEST_CASES = 20
_SHAPE_CALLS = {"exists", "lexists", "is_file", "isfile", "is_dir", "isdir", "isinstance", "assertIsInstance"}
_SHAPE_CALLS |= {"hasattr", "callable", "len", "getsize"}
_INERT = "echo printf cat tee mkdir cd set exit return true : touch chmod chown cp mv rm ls source . trap sleep pwd"
_INERT += " dirname mktemp apt apt-get pip uv curl wget umask"
_OTHER_TESTS = re.compile(
    r"(?i)(^|/)(tests?|spec|__tests__)/.*\.(?!py$|txt$|md$|ini$)\w+$|[._](test|spec)\.(?!py$)\w+$|\.(rs|bats)$"
)


def _is_size(module: Module, node: ast.expr) -> bool:
    node = module.resolve(node)
    return module.verb(node) in ("len", "getsize") or (
        isinstance(node, ast.Attribute) and node.attr in ("st_size", "size")
    )


def _is_shallow(module: Module, claim: ast.expr | None, steps: int = 4) -> bool:
    if claim is None or not steps:
        return False
    if isinstance(claim, ast.BoolOp):
        return all(_is_shallow(module, each, steps - 1) for each in claim.values)
    if isinstance(claim, ast.Compare):
        left, operator, right = claim.left, claim.ops[0], claim.comparators[0]
        if isinstance(operator, ast.IsNot | ast.NotEq) and ast.unparse(right) in (
            "None",
            "''",
            "b''",
            "[]",
            "{}",
        ):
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
        comprehension = isinstance(first, ast.GeneratorExp | ast.ListComp)
        return (
            _is_shallow(module, getattr(first, "elt", first), steps - 1)
            if comprehension or verb == "bool"
            else False
        )
    if verb in _SHAPE_CALLS or _is_size(module, claim):
        return True
    resolved = module.resolve(claim)
    if resolved is not claim and (isinstance(resolved, ast.Compare) or module.verb(resolved) in _SHAPE_CALLS):
        return _is_shallow(module, resolved, steps - 1)
    # A filtered list that is not empty says that something matched.
    return (
        bool(kind_of(module, claim))
        and not isinstance(resolved, ast.ListComp | ast.List)
        and module.verb(resolved) != "findall"
    )


def _is_bare_result(module: Module, claim: ast.expr | None) -> bool:
    """`assert result`, which is enough only if the result is a boolean."""
    named = isinstance(claim, ast.Name) and re.fullmatch(
        r"res|results?|data|value|answer|items|rows", claim.id
    )
    verb = module.verb(module.resolve(claim)) if claim and named else ""
    return bool(verb) and not re.match(
        r"_?(is|has|can|check|valid|verify|match|search|fullmatch|all|any)", verb
    )


def _names_own_class(module: Module, claim: ast.expr | None) -> bool:
    """Which of a project's classes comes back may be just what is tested."""
    if isinstance(claim, ast.Call) and module.verb(claim) in ("isinstance", "assertIsInstance"):
        return any(module.name(each).rpartition(".")[2][:1].isupper() for each in claim.args[1:2])
    return isinstance(claim, ast.Compare) and module.name(claim.comparators[0])[:1].isupper()


def _shallow(subject: Subject) -> Iterator[Hit]:
    any_checks = any(test.checks for test in subject.tests)
    for test in subject.tests:
        module, name = test.module, test.function.name
        place = module.path, module.line(test.function)
        unsure = [check for check in test.checks if not _is_shallow(module, check.claim)]
        if test.checks and all(_is_bare_result(module, check.claim) for check in unsure):
            said = f"{name} checks only that something exists, has a type or is not empty."
            on_purpose = any(_names_own_class(module, check.claim) for check in test.checks)
            yield Hit(*place, said, "low" if unsure or on_purpose else None)
        elif not test.checks and any_checks and subject.is_task:
            yield Hit(*place, f"{name} asserts nothing, so it checks only that nothing raises.", "low")
    checks = _shell_checks(subject)
    if checks and all(map(_asks_if_there, checks)):
        yield Hit(
            checks[0].path, checks[0].line, "The reward depends only on whether files exist or are empty."
        )


def _asks_if_there(command: Command) -> bool:
    asked = " ".join(command.arguments)
    return command.program in ("test", "[") and bool(
        re.fullmatch(r"((! ?)?-[efsdxr] \S+( (-a|&&) )?)+", asked)
    )


def _shell_checks(subject: Subject) -> list[Command]:
    """What the reward depends on, less the commands that cannot judge anything."""
    judging = subject.deciders or subject.script_commands
    inert = {*_INERT.split(), ""}
    return [
        command
        for command in (judging if subject.is_task else ())
        if command.program not in inert
        and not command.followed
        and not (command.program in SHELLS and command.piped)
    ]


def _no_tests(subject: Subject) -> Iterator[Hit]:
    if any(path.endswith(".py") or path in subject.entry_scripts for path in subject.files.problems):
        return  # What could not be read may hold the tests.
    tests = subject.tests
    if any(test.checks for test in tests):
        if subject.reward_writers and not _shell_checks(subject):
            last = subject.reward_writers[-1]
            yield Hit(last.path, last.line, "The reward is written whatever the tests say.")
        return
    checks = _shell_checks(subject)
    elsewhere = [
        c
        for c in subject.script_commands
        if c.runs_tests and not any("/tests" in c.absolute(w) for w in [".", *operands(c.arguments)])
    ]
    others = [
        c
        for c in checks
        if c.program not in (*PYTEST, "unittest", "test", "[", "case") and not subject.module_of(c)
    ]
    if tests:
        if not any(module.all(ast.Assert) for module in subject.graders) and not any(
            c.program in ("diff", "cmp") for c in others
        ):
            yield Hit(
                tests[0].module.path,
                tests[0].module.line(tests[0].function),
                "No test asserts anything that can fail.",
            )
    elif not subject.is_task:
        doctests = "doctest" in str(subject.pytest_settings[1].get("addopts"))
        if not doctests and not any(map(_OTHER_TESTS.search, subject.files.paths)):
            place = subject.pytest_settings[0] or next(
                (p for p in subject.files.paths if p.endswith((".py", ".toml"))), ""
            )
            yield Hit(place, 1, "No tests were found.")
    elif not subject.entry_scripts:
        yield Hit(subject.settings_path, 1, "The task has no script that tests it.")
    elif not elsewhere and not others:
        runner = next((c for c in subject.script_commands if c.runs_tests), None)
        if runner:
            yield Hit(
                runner.path, runner.line, f"{runner.program} is run, but there is no test for it to find."
            )
        elif not subject.graders and all(subject.module_of(c) for c in checks):
            writer = next(iter(subject.reward_writers), None)
            yield Hit(
                writer.path if writer else subject.entry_scripts[0],
                writer.line if writer else 1,
                "The verifier checks nothing.",
            )


def _cases(test: Test) -> int | None:
    """None if there may be any number."""
    module, function, count = test.module, test.function, 1
    for decorator in (*function.decorator_list, *getattr(module.parents[function], "decorator_list", ())):
        verb = module.verb(decorator)
        if verb in ("parametrize", "expand", "given") and isinstance(decorator, ast.Call):
            given = argument(decorator, 1 if verb == "parametrize" else 0, "argvalues")
            if not given or (size := size_of(module, given)) is None:
                return None
            count *= size
    for fixture in filter(None, (module.functions.get(each.arg) for each in function.args.args)):
        for call in fixture.decorator_list:
            if isinstance(call, ast.Call) and (given := argument(call, None, "params")):
                count *= size_of(module, given) or FEWEST_CASES
    rounds = len(test.checks) if len(test.checks) >= FEWEST_CASES // 2 else 1
    for scope in {function, *(module.scope(check.node) for check in test.checks)}:
        for loop in module.within(scope):
            if isinstance(loop, ast.For | ast.comprehension) and _holds_a_check(test, loop):
                if (size := size_of(module, loop.iter)) is None:
                    return None
                rounds = rounds * size if isinstance(module.parents[loop], ast.For) else max(rounds, size)
    return count * rounds


def _holds_a_check(test: Test, loop: ast.For | ast.comprehension) -> bool:
    whole = loop if isinstance(loop, ast.For) else test.module.parents[loop]
    return any(
        isinstance(node, ast.Assert | ast.Compare)
        or test.module.verb(node).startswith(("assert", "check", "_"))
        or test.module.verb(node) in test.module.functions
        for node in ast.walk(whole)
    )


def _few_cases(subject: Subject) -> Iterator[Hit]:
    tests = [test for test in subject.tests if test.checks]
    generated = any("pytest_generate_tests" in module.functions for module in subject.modules)
    counts = [_cases(test) for test in tests]
    total = sum(count or 0 for count in counts)
    if tests and not generated and None not in counts and total < FEWEST_CASES:
        yield Hit(tests[0].module.path, tests[0].module.line(tests[0].function), _few(total))
    elif not subject.tests and not subject.graders:
        checks = [command for command in _shell_checks(subject) if not _asks_if_there(command)]
        comparisons = [c for c in checks if c.program in ("test", "[", "grep", "diff", "cmp")]
        if 0 < len(comparisons) < FEWEST_CASES and not any(c.looped or c.runs_tests for c in checks):
            yield Hit(comparisons[0].path, comparisons[0].line, _few(len(comparisons)))


def _few(count: int) -> str:
    return f"The task is graded on {count} case{'s' * (count != 1)}, few enough to guess or hard-code."


RULES = (
    Rule(
        "SG017",
        "medium",
        (6,),
        "A test checks only existence, type or non-emptiness",
        "Compare the value with the expected one.",
        _shallow,
        repositories=True,
    ),
    Rule(
        "SG018",
        "high",
        (6,),
        "No tests, or none that assert",
        "Add tests that fail for a wrong result, and let them decide.",
        _no_tests,
        repositories=True,
    ),
    Rule(
        "SG026",
        "low",
        (6,),
        f"Fewer than {FEWEST_CASES} graded cases",
        "Grade on more inputs, and on some that the agent has not seen.",
        _few_cases,
    ),
)
