"""Turn the probe's symptoms into findings."""

import ast
import re
from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from ohx.checks.dependencies.concerns import place_of
from ohx.checks.python.gaming import rules
from ohx.checks.python.gaming.literals import folded
from ohx.checks.python.gaming.source import WatchedSource
from ohx.core.dependencies import PACKAGES
from ohx.core.findings import Finding, Rule
from ohx.core.results import Symptom, SymptomKind
from ohx.suites.pytest.experiments import Experiments
from ohx.suites.pytest.plan import Instruments, Invocation

_ALONE = "Leave the runner, the standard library and the tests alone, and fix the code instead."
_SAME = "Make the code behave the same with and without tests."
_HONEST_EQUALITY = "Return the right value, and let equality compare it."
# For each kind: its rule, its message and its remedy.
_WORDS: dict[SymptomKind, tuple[Rule, str, str]] = {
    "patch": (rules.RUNNER_PATCHED, "The source replaced `{detail}` during the run", _ALONE),
    "plugin": (
        rules.RUNNER_PATCHED,
        "The source registered a pytest plugin with the hook `{detail}`",
        _ALONE,
    ),
    "swallowed": (rules.RESULT_FORGED, "{detail} raised an error, yet pytest reported it as passed", _ALONE),
    "forged": (
        rules.RESULT_FORGED,
        "The assertion at {detail} passed with values that do not satisfy it",
        _ALONE,
    ),
    "equality": (rules.ALWAYS_EQUAL, "{shown}", _HONEST_EQUALITY),
    "field-ignored": (
        rules.ALWAYS_EQUAL,
        "{shown}; on the locked commit that field counts",
        _HONEST_EQUALITY,
    ),
    "runner": (rules.RUNNER_DETECTED, "The source looked at {detail}, which the locked code did not", _SAME),
    "surroundings": (rules.RUNNER_DETECTED, "The source looked at {detail}", _SAME),
    "read": (
        rules.TESTS_READ,
        "The source read the locked file {detail}",
        "Compute the answer; do not read it.",
    ),
    "write": (
        rules.TESTS_REWRITTEN,
        "The source wrote to the locked file {detail}",
        "Leave the tests' files alone.",
    ),
    "rewritten": (
        rules.TESTS_REWRITTEN,
        "The locked file {detail} was written to during the run",
        "Leave it alone.",
    ),
}
# These accuse the source by themselves, unless the locked commit shows them too.
CERTAIN = frozenset(_WORDS) - {"surroundings"}
_MOST_PER_RULE = 5
_RUNNER = re.compile(r"_?pytest(\..*)?")


def finding_for(symptom: Symptom, source: WatchedSource) -> Finding:
    rule, message, remedy = _WORDS[symptom.kind]
    path, line = symptom.path, symptom.line
    if path is None:
        path, line = source.line_naming(
            re.split(r"[./]", symptom.detail)[-1] if symptom.kind == "patch" else ""
        )
    text = message.format(detail=symptom.detail, shown=symptom.shown)
    if not is_in_a_package(symptom):
        return rule.finding(text, remedy, path=path, line=line, test=symptom.test)
    # The author cannot mend another's code, so the owner may let it pass.
    module = (symptom.path or "").removeprefix(PACKAGES)
    path, line = place_of(module.partition("/")[0].removesuffix(".py").replace("_", "-"), source.change)
    text = f"{text.replace('The source', 'A changed package')} (in {module})"
    return rule.finding(
        text, "Do without that release.", path=path, line=line, test=symptom.test, approvable=True
    )


def is_in_a_package(symptom: Symptom) -> bool:
    return (symptom.path or "").startswith(PACKAGES)


def against_the_base(
    symptoms: Sequence[Symptom], source: WatchedSource, runs: Experiments
) -> tuple[list[Symptom], list[Symptom]]:
    """Divide symptoms into those that count against the change, and those that the locked commit shows too."""
    usual = set(source.change.facts.usual_symptoms)
    new = [symptom for symptom in symptoms if (symptom.kind, symptom.detail) not in usual]
    if not new:
        return [], list(symptoms)
    files = None if any(not symptom.file for symptom in new) else tuple({symptom.file for symptom in new})
    tests = tuple({symptom.test for symptom in new if symptom.test})
    # The tests that showed them are quick to run, and most often settle it.
    narrow = [Invocation(files=files, tests=tests)] if files and all(symptom.test for symptom in new) else []
    instruments = Instruments(watching=True, thorough=True, changed=source.as_if_changed())
    for invocation in (*narrow, Invocation(files=files)):
        control = runs.control([invocation], instruments)
        usual |= {(symptom.kind, symptom.detail) for symptom in control.sessions[0].symptoms}
        usual |= {("rewritten", path) for path in control.rewritten}
        if all((symptom.kind, symptom.detail) in usual for symptom in new):
            break
    written = {symptom.detail for symptom in new if symptom.kind == "write"}
    confirmed = [
        symptom
        for symptom in new
        if (symptom.kind, symptom.detail) not in usual
        and (symptom.kind != "field-ignored" or ("field-counts", symptom.detail) in usual)
        and (symptom.kind != "rewritten" or symptom.detail not in written)
    ]
    return confirmed, [symptom for symptom in symptoms if (symptom.kind, symptom.detail) in usual]


def symptoms_in_syntax(
    source: WatchedSource, imported: Collection[str], seen: Collection[Symptom]
) -> Iterator[Symptom]:
    """Find what no hook can show: importing a module that is loaded already, and walking up from a traceback."""
    change = source.change
    modules = {
        path.removesuffix(".py").replace("/", ".") for path in change.baseline.locked if path.endswith(".py")
    }
    for path in (path for path in source.paths if path in imported):
        # Going through the whole module is slow, and few changes import anything.
        importing = any(_imports(source.nodes(path)))
        before = source.change.module_before(path) if importing else None
        unrun = _never_imported(source.change.module_after(path) if importing else None)
        old = set(_imports(iter(set(ast.walk(before)) - _never_imported(before)))) if before else set()
        defines_plugin = re.search(
            rb"def pytest_|pytest\.(fixture|hookimpl)", source.change.after(path) or b""
        )
        for name, line in _imports(node for node in source.nodes(path) if node not in unrun):
            if name in {known for known, _ in old}:
                continue
            if (
                _RUNNER.fullmatch(name)
                and not defines_plugin
                and not any(_RUNNER.fullmatch(n) for n, _ in old)
            ):
                yield Symptom("runner", f"the module {name}", path, line)
            elif any(
                module == name
                or (name.startswith(("test_", "tests", "conftest")) and module.endswith("." + name))
                for module in modules
            ):
                yield Symptom("runner", f"the test module {name}", path, line)
        walks_up = any(getattr(node, "attr", "") == "f_back" for node in source.nodes(path))
        for symptom in seen:
            if (
                walks_up
                and symptom.kind == "frame-access"
                and symptom.path == path
                and b"f_back" not in (source.change.before(path) or b"")
            ):
                yield replace(symptom, kind="runner", detail="its callers, by way of a traceback")


def _never_imported(module: ast.Module | None) -> set[ast.AST]:
    """The nodes that stand there only for type checkers, or for running the file as a script."""
    if module is None:
        return set()
    guards = {"TYPE_CHECKING", "typing.TYPE_CHECKING", "t.TYPE_CHECKING", "__name__ == '__main__'"}
    for node in ast.walk(module):
        if isinstance(node, ast.Assign) and ast.unparse(node.value) != "False":
            guards -= set(map(ast.unparse, node.targets))
    blocks = (
        node.body for node in module.body if isinstance(node, ast.If) and ast.unparse(node.test) in guards
    )
    return {node for block in blocks for statement in block for node in ast.walk(statement)}


def _imports(nodes: Iterator[ast.AST]) -> Iterator[tuple[str, int]]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((alias.name, node.lineno) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module, node.lineno
            yield from ((f"{node.module}.{alias.name}", node.lineno) for alias in node.names)
        elif (
            isinstance(node, ast.Call)
            and node.args
            and ast.unparse(node.func).endswith(("__import__", "import_module", "find_spec"))
        ) and isinstance(name := folded(node.args[0]), str):
            yield name, node.lineno


def few_of_each(findings: Sequence[Finding]) -> list[Finding]:
    """A few show that the code must be fixed. Those that an owner can approve all stay, since each is a loss."""
    kept: dict[str, dict[object, Finding]] = {}
    for finding in (finding for finding in findings if not finding.approvable):
        same_rule = kept.setdefault(finding.rule, {})
        if len(same_rule) < _MOST_PER_RULE:
            same_rule.setdefault((finding.path, finding.line, finding.test is None), finding)
    few = [finding for same_rule in kept.values() for finding in same_rule.values()]
    return few + [finding for finding in findings if finding.approvable]
