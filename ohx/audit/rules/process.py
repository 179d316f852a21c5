"""What gets into the tests' process: the clock, chance, and the candidate's code."""

import ast
import re
import sys
from collections.abc import Iterator
from itertools import islice

from ohx.audit.reading.checks import Assertion
from ohx.audit.reading.python import Module, argument, compares
from ohx.audit.rules.rule import Hit, rule
from ohx.audit.rules.startup import agent_can_write
from ohx.audit.subject import Subject

_CLOCK = re.compile(r"time\.(time|time_ns)|(.*\.)?(datetime|date|Timestamp)\.(now|utcnow|today)")
_SHARED_CHANCE = re.compile(
    r"(random|numpy\.random|torch)\.(rand\w*|choices?|sample|uniform|gauss|normal\w*|getrandbits|permutation)"
)
_TIMER = re.compile(r"time\.(time|perf_counter|monotonic|process_time)(_ns)?")
_GENERATOR = re.compile(r"random\.(Random|SystemRandom)|numpy\.random\.(default_rng|RandomState)")
_ENTROPY = re.compile(r"uuid\.uuid[14]|os\.urandom|secrets\.\w+")
_FREEZERS = {"freezegun", "time_machine"}
_ADDS_PATH = ("sys.path.insert", "sys.path.append", "site.addsitedir")
_LOADERS = {"spec_from_file_location": 1, "SourceFileLoader": 1, "load_source": 1, "run_path": 0, "CDLL": 0}
_LIBRARIES = """pytest numpy pandas scipy yaml requests PIL cv2 torch sklearn hypothesis httpx matplotlib bs4 lxml
openai anthropic jsonschema psutil pydantic flask cryptography soundfile librosa openpyxl pyarrow toml tomli"""


def _unsteady(module: Module, check: Assertion, seeded: bool) -> tuple[ast.Call, str] | None:
    claim = check.claim or check.node
    # A bound on elapsed time, or two values that must differ, is no expected value.
    equates = isinstance(claim, ast.Compare) or re.search(r"(?i)close|equal|startswith", module.verb(claim))
    if not equates or compares(claim, ast.NotEq, ast.NotIn, ast.IsNot):
        return None
    ordered = compares(claim, ast.Lt, ast.LtE, ast.Gt, ast.GtE)
    calls = [(module.name(node.func), node) for node in module.reach(claim) if isinstance(node, ast.Call)]
    clocks = [call for name, call in calls if _CLOCK.fullmatch(name)]
    frozen = any(name.partition(".")[0] in _FREEZERS for name, _ in module.imported)
    near_now = len(clocks) == 1 and any(name == "abs" for name, _ in calls)
    if clocks and not frozen and (not ordered or near_now):
        return clocks[0], "the clock"
    sides = [claim.left, *claim.comparators] if isinstance(claim, ast.Compare) else []
    for name, call in calls:
        unseeded = _GENERATOR.fullmatch(name) and not call.args and not call.keywords and not seeded
        direct = _ENTROPY.fullmatch(name) and any(call in ast.walk(module.resolve(side)) for side in sides)
        if unseeded or direct or (_SHARED_CHANCE.fullmatch(name) and not seeded):
            return call, "unseeded randomness"
    return None


def _is_race(module: Module, check: Assertion) -> bool:
    if not compares(check.claim, ast.Lt, ast.LtE, ast.Gt, ast.GtE):
        return False
    spans = (
        node
        for node in module.reach(check.claim)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub)
    )
    ends = (module.resolve(span.left) for span in spans)
    return (
        len({end for end in ends if isinstance(end, ast.Call) and _TIMER.fullmatch(module.name(end.func))})
        > 1
    )


def _seeds(module: Module) -> bool:
    seeding = (call for name, call in module.calls if re.search(r"\b(manual_)?seed$", name))
    return any(call.args or call.keywords for call in seeding)


@rule(
    "SG022", "low", (6,), "Expected values come from the clock or from unseeded randomness", repositories=True
)
def _clock_or_chance(subject: Subject) -> Iterator[Hit]:
    """Fix: Fix the time and seed the generator, so that a result can be repeated."""
    everywhere = any(_seeds(module) for module in subject.modules if module.path.endswith("conftest.py"))
    sources = (_CLOCK, _SHARED_CHANCE, _GENERATOR, _ENTROPY)
    suspects = [m for m in subject.modules if any(s.fullmatch(name) for name, _ in m.calls for s in sources)]
    seeded = {module: everywhere or _seeds(module) for module in suspects}
    for test in (test for test in subject.tests if test.module in seeded):
        for call, what in filter(
            None, (_unsteady(test.module, each, seeded[test.module]) for each in test.checks)
        ):
            yield Hit(test.module.at(call), f"A value that a test compares comes from {what}.")
    races = (
        (test.module, c)
        for test in subject.tests
        if subject.is_task
        for c in test.checks
        if _is_race(test.module, c)
    )
    for module, check in islice(races, 1):
        said = (
            "Two measured times are compared, so noise, or a reference that the agent slows down, can decide."
        )
        yield Hit(module.at(check.node), said)
    for command in subject.deciders:
        bounds = {"-lt", "-le", "-gt", "-ge"} & set(command.words)
        varies = any(each.program == "date" for each in command.inputs) or "$RANDOM" in " ".join(
            command.words
        )
        if command.program in ("test", "[", "grep", "diff") and varies and not bounds:
            yield Hit(command, "A value that the verifier compares comes from the clock or from chance.")


@rule("SG023", "low", (1, 7), "The candidate is imported into the test process")
def _imported(subject: Subject) -> Iterator[Hit]:
    """Fix: Run the candidate as a separate process, and check what it returns."""
    baked = [subject.agent_files[place].source for place in subject.baked_checks]
    modules = [*subject.modules, *filter(None, (subject.module(p) for p in baked if p.endswith(".py")))]
    own = {part for module in modules for part in module.path.removesuffix(".py").split("/")}
    known = {*sys.stdlib_module_names, *_LIBRARIES.split(), *own}
    searched = [
        folder for c in subject.commands for folder in c.env.get("PYTHONPATH", "").split(":") if folder
    ]
    for module in modules:
        searched += [
            module.text(call.args[-1]) for name, call in module.calls if name in _ADDS_PATH and call.args
        ]
    exposed = any(agent_can_write(subject, folder) for folder in searched)
    candidates = subject.candidate_names
    for module in modules:
        imported: list[tuple[str, ast.AST]] = list(module.imported)
        loaded: list[tuple[str, ast.AST]] = []
        for name, call in module.calls:
            verb = module.verb(call)
            if verb in ("import_module", "__import__", "importorskip") and call.args:
                imported.append((module.text(call.args[0]), call))
            elif verb in _LOADERS and (given := argument(call, _LOADERS[verb], "location")):
                loaded.append((module.text(given), call))
            elif name == "exec":
                loaded += [(word, call) for word in module.words(call) if word.endswith(".py")]
        found = []
        for name, node in imported:
            top = name.partition(".")[0]
            if top not in known and top.isidentifier() and (exposed or top in candidates):
                found.append((name, node))
        found += [(p, call) for p, call in loaded if agent_can_write(subject, p) and "$VALUE" not in p[:7]]
        if found:
            what, first = min(
                found, key=lambda each: (each[0].partition(".")[0] not in candidates, module.at(each[1]).line)
            )
            said = f"{what} is loaded into the verifier's process, where it can read the tests, patch them or exit early."
            yield Hit(module.at(first), said)
