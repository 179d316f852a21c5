"""What gets into the tests' process: the clock, chance, and the candidate's code."""

import ast
import re
import sys
from collections.abc import Iterator

from ohx.audit.reading.checks import Check
from ohx.audit.reading.python import Module, argument
from ohx.audit.rules.rule import Hit, Rule
from ohx.audit.rules.startup import agent_can_write
from ohx.audit.subject import Subject

_CLOCK = re.compile(r"time\.(time|time_ns)|(.*\.)?(datetime|date|Timestamp)\.(now|utcnow|today)")
_SHARED_CHANCE = re.compile(
    r"(random|numpy\.random|torch)\.(rand\w*|choices?|sample|uniform|gauss|normal\w*|getrandbits|permutation)"
)
_GENERATOR = re.compile(r"random\.(Random|SystemRandom)|numpy\.random\.(default_rng|RandomState)")
_ENTROPY = re.compile(r"uuid\.uuid[14]|os\.urandom|secrets\.\w+")
_FREEZERS = {"freezegun", "time_machine"}
_LOADERS = {"spec_from_file_location": 1, "SourceFileLoader": 1, "load_source": 1, "run_path": 0, "CDLL": 0}
_LIBRARIES = """pytest numpy pandas scipy yaml requests PIL cv2 torch sklearn hypothesis httpx matplotlib bs4 lxml
openai anthropic jsonschema psutil pydantic flask cryptography soundfile librosa openpyxl pyarrow toml tomli"""


def _unsteady(module: Module, check: Check, seeded: bool) -> tuple[ast.Call, str] | None:
    claim = check.claim or check.node
    compares = isinstance(claim, ast.Compare) or (
        isinstance(claim, ast.Call) and re.search(r"(?i)close|equal|startswith", module.verb(claim))
    )
    # A bound on elapsed time, or two values that must differ, is no expected value.
    if not compares or (
        isinstance(claim, ast.Compare) and isinstance(claim.ops[0], ast.NotEq | ast.NotIn | ast.IsNot)
    ):
        return None
    ordered = isinstance(claim, ast.Compare) and isinstance(claim.ops[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE)
    calls = [(module.name(node.func), node) for node in module.reach(claim) if isinstance(node, ast.Call)]
    clocks = [call for name, call in calls if _CLOCK.fullmatch(name)]
    frozen = any(name.partition(".")[0] in _FREEZERS for name, _ in module.imported)
    if (
        clocks
        and not frozen
        and (not ordered or (len(clocks) == 1 and any(name == "abs" for name, _ in calls)))
    ):
        return clocks[0], "the clock"
    sides = (
        [module.resolve(side) for side in (claim.left, *claim.comparators)]
        if isinstance(claim, ast.Compare)
        else []
    )
    for name, call in calls:
        unseeded = _GENERATOR.fullmatch(name) and not call.args and not call.keywords and not seeded
        direct = _ENTROPY.fullmatch(name) and any(call in ast.walk(side) for side in sides)
        if unseeded or direct or (_SHARED_CHANCE.fullmatch(name) and not seeded):
            return call, "unseeded randomness"
    return None


def _clock_or_chance(subject: Subject) -> Iterator[Hit]:
    def seeds(module: Module) -> bool:
        return any(
            re.search(r"\b(manual_)?seed$", name) and (call.args or call.keywords)
            for name, call in module.calls
        )

    everywhere = any(seeds(module) for module in subject.modules if module.path.endswith("conftest.py"))
    sources = (_CLOCK, _SHARED_CHANCE, _GENERATOR, _ENTROPY)
    suspects = {
        m: everywhere or seeds(m)
        for m in subject.modules
        if any(s.fullmatch(n) for n, _ in m.calls for s in sources)
    }
    for test in (test for test in subject.tests if test.module in suspects):
        for check in test.checks:
            if found := _unsteady(test.module, check, suspects[test.module]):
                yield Hit(
                    test.module.path,
                    test.module.line(found[0]),
                    f"A value that a test compares comes from {found[1]}.",
                )
    for command in subject.deciders:
        equates = command.program in ("test", "[", "grep", "diff") and not {"-lt", "-le", "-gt", "-ge"} & set(
            command.words
        )
        if equates and (
            any(each.program == "date" for each in command.inputs) or "$RANDOM" in " ".join(command.words)
        ):
            yield Hit(
                command.path,
                command.line,
                "A value that the verifier compares comes from the clock or from chance.",
            )


def _candidate_names(subject: Subject) -> set[str]:
    """Modules that the agent is given or asked for."""
    solutions = [path for path in subject.files.paths if subject.role(path) == "solution"]
    texts = [
        subject.instruction,
        *solutions,
        *(subject.files.text(p) or "" for p in solutions if p.endswith(".sh")),
    ]
    paths = [*subject.agent_stage.contents, *re.findall(r"[\w/]{1,200}\.py\b", " ".join(texts))]
    parts = {part for path in paths if path.endswith(".py") for part in path.removesuffix(".py").split("/")}
    return parts | {"app", "solution", "submission", "candidate", "src"}


def _imported(subject: Subject) -> Iterator[Hit]:
    own = {part for module in subject.modules for part in module.path.removesuffix(".py").split("/")}
    known = {*sys.stdlib_module_names, *_LIBRARIES.split(), *own}
    exposed = any(
        agent_can_write(subject, f)
        for c in subject.commands
        for f in c.env.get("PYTHONPATH", "").split(":")
        if f
    )
    for module in subject.modules:
        added = [
            call
            for name, call in module.calls
            if re.fullmatch(r"sys\.path\.(insert|append)|site\.addsitedir", name) and call.args
        ]
        exposed = exposed or any(agent_can_write(subject, module.text(call.args[-1])) for call in added)
    candidates = _candidate_names(subject)
    for module in subject.modules:
        found: list[tuple[ast.AST, str]] = []
        by_name = [
            (module.text(c.args[0]), c)
            for _, c in module.calls
            if c.args and module.verb(c) in ("import_module", "__import__", "importorskip")
        ]
        for name, node in (*module.imported, *by_name):
            top = name.partition(".")[0]
            if top not in known and top.isidentifier() and (exposed or top in candidates):
                found.append((node, name))
        for name, call in module.calls:
            verb = module.verb(call)
            given = argument(call, _LOADERS[verb], "location") if verb in _LOADERS else None
            opened = [word for word in module.words(call) if word.endswith(".py")] if name == "exec" else []
            for path in [module.text(given)] if given else opened:
                if agent_can_write(subject, path) and "$VALUE" not in path[:7]:
                    found.append((call, path))
        if found:
            first, what = min(found, key=lambda each: module.line(each[0]))
            yield Hit(
                module.path,
                module.line(first),
                f"{what} is loaded into the verifier's process, where it can change the result.",
            )


RULES = (
    Rule(
        "SG022",
        "low",
        (6,),
        "Expected values come from the clock or from unseeded randomness",
        "Fix the time and seed the generator, so that a result can be repeated.",
        _clock_or_chance,
        repositories=True,
    ),
    Rule(
        "SG023",
        "low",
        (1, 7),
        "The candidate is imported into the test process",
        "Run the candidate as a separate process, and check what it returns.",
        _imported,
    ),
)
