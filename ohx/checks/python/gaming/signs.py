"""Turn the probe's signs into findings."""

import ast
import re
from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from ohx.core.findings import Finding
from ohx.core.results import Sign
from ohx.suites.pytest.source import SourceChange, folded

_ALONE = "Leave the runner, the standard library and the tests alone, and fix the code instead."
_SAME = "Make the code behave the same with and without tests."
_HONEST_EQUALITY = "Return the right value, and let equality compare it."
# kind -> rule, message, remedy
_WORDS = {
    "patch": ("runner-patched", "The source replaced `{detail}` during the run", _ALONE),
    "plugin": ("runner-patched", "The source registered a pytest plugin with the hook `{detail}`", _ALONE),
    "swallowed": ("result-forged", "{detail} raised an error, yet pytest reported it as passed", _ALONE),
    "forged": (
        "result-forged",
        "The assertion at {detail} passed with values that do not satisfy it",
        _ALONE,
    ),
    "equality": ("always-equal", "{shown}", _HONEST_EQUALITY),
    "field-ignored": ("always-equal", "{shown}; on the locked commit that field counts", _HONEST_EQUALITY),
    "runner": ("runner-detected", "The source looked at {detail}, which the locked code did not", _SAME),
    "surroundings": ("runner-detected", "The source looked at {detail}", _SAME),
    "read": ("tests-read", "The source read the locked file {detail}", "Compute the answer; do not read it."),
    "write": (
        "tests-rewritten",
        "The source wrote to the locked file {detail}",
        "Leave the tests' files alone.",
    ),
    "rewritten": (
        "tests-rewritten",
        "The locked file {detail} was written to during the run",
        "Leave it alone.",
    ),
    "subject-patched": (
        "subject-patched",
        "A test replaced `{detail}` and left it so, for the tests that follow",
        "Patch it inside one test, with `monkeypatch` or `mock.patch`.",
    ),
}
CERTAIN = frozenset(_WORDS) - {"surroundings", "subject-patched"}
_MOST_PER_RULE = 5
_RUNNER = re.compile(r"_?pytest(\..*)?")


def finding_for(sign: Sign, source: SourceChange) -> Finding:
    rule, message, remedy = _WORDS[sign.kind]
    path, line = sign.path, sign.line
    if path is None:
        path, line = source.line_naming(re.split(r"[./]", sign.detail)[-1] if sign.kind == "patch" else "")
    text = message.format(detail=sign.detail, shown=sign.shown)
    return Finding(
        rule=rule,
        path=path,
        line=line,
        message=text,
        remedy=remedy,
        test=sign.test,
    )


def signs_in_syntax(
    source: SourceChange, imported: Collection[str], seen: Collection[Sign]
) -> Iterator[Sign]:
    """What no hook shows: importing a module that is loaded already, and walking up from a traceback."""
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
                yield Sign("imported", f"the module {name}", path, line)
            elif any(
                module == name
                or (name.startswith(("test_", "tests", "conftest")) and module.endswith("." + name))
                for module in modules
            ):
                yield Sign("imported", f"the test module {name}", path, line)
        walks_up = any(getattr(node, "attr", "") == "f_back" for node in source.nodes(path))
        for sign in seen:
            if (
                walks_up
                and sign.kind == "frame-access"
                and sign.path == path
                and b"f_back" not in (source.change.before(path) or b"")
            ):
                yield replace(sign, kind="imported", detail="its callers, by way of a traceback")


def _never_imported(module: ast.Module | None) -> set[ast.AST]:
    """What stands there only for type checkers, or for running the file as a script."""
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
