"""Files that the verifier trusts, although the agent has had them in its hands."""

import ast
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import cache

from msgspec import Struct

from ohx.audit.model import Located
from ohx.audit.reading.checks import checks_at
from ohx.audit.reading.files import is_checker, is_test_module
from ohx.audit.reading.flow import DIGEST_PROGRAM, Flow, Source, Use
from ohx.audit.reading.image import script_of
from ohx.audit.reading.python import Module, compares
from ohx.audit.rules.reward import is_submission
from ohx.audit.rules.rule import Hit, rule, some
from ohx.audit.rules.startup import lets_all_write
from ohx.audit.subject import Subject
from ohx.core.paths import is_below, join, name, parent
from ohx.formats.shell.commands import ShellCommand, behind, operands
from ohx.formats.values import listed

_READ = ("read", "digest", "tool")
_ASKS_FOR_CHANGE = r"(?i)\b(fix|repair|debug|modify|update|edit|implement|complete|rewrite)\b[^.\n]{0,60}"
_EQUATES = re.compile(r"(assert_)?(allclose|(array_|frame_|series_)?equal)|assert_close|array_equiv")


class Comparison(Struct, frozen=True):
    where: Located
    sides: tuple[frozenset[Source], ...]  # two for an equality, and otherwise one
    decides: bool = True  # as opposed to a step on the way to an assertion
    of_form: bool = False  # it compares only lengths, shapes or keys

    def files(self, *uses: str) -> set[str]:
        return {each.name for side in self.sides for each in side if each.use in uses}

    def pinned(self, is_candidate: Callable[[str], bool]) -> Iterator[str]:
        """Yield the files that this holds against a known digest, or against a copy among the tests."""
        for one, other in (self.sides, self.sides[::-1]) if len(self.sides) == 2 else ():
            # One file's keys may pick out the parts of both.
            files = {each for each in other if each.use in (*_READ, "run")}
            against = [each.name for each in files - one or files]
            if all(is_below(path, "/tests") for path in against):
                # A copy may have another name, where there is no doubt what it is a copy of.
                own = {each.name for each in one if each.use != "call" or is_candidate(each.name)}
                alone = bool(against) and len(own) == 1
                for each in one:
                    if alone or each.use == "digest" or name(each.name) in map(name, against):
                        yield each.name


def _is_form(module: Module, node: ast.expr, steps: int = 4) -> bool:
    """Say whether a value tells only how long something is, or which keys it has."""
    node = module.resolve(node)
    match node:
        case ast.BinOp(left=left, right=right) if steps:
            parts = [each for each in (left, right) if module.number(each) is None]
            return bool(parts) and all(_is_form(module, each, steps - 1) for each in parts)
        case ast.Call(args=[inner]) if steps and module.verb(node) in ("set", "list", "sorted"):
            return _is_form(module, inner, steps - 1)
        case ast.Subscript(value=ast.Attribute(attr=name)) | ast.Attribute(attr=name):
            return name in ("shape", "size", "ndim", "dtype", "st_size", "columns")
    return module.verb(node) in ("len", "keys", "getsize")


def _in_python(flow: Flow, is_grader: bool) -> Iterator[Comparison]:
    module = flow.module
    nodes: dict[ast.AST, ast.AST] = {each: each for each in module.all(ast.Compare)}
    for node in (*module.all(ast.Assert), *module.all(ast.Call)):
        nodes |= {check.claim or check.node: check.node for check in checks_at(module, node)}
    for node, statement in nodes.items():
        asserted = node is not statement or not isinstance(node, ast.Compare)
        if asserted and compares(node, ast.NotEq):
            continue  # To differ from an input is no expected value.
        equates = isinstance(node, ast.Call) and _EQUATES.fullmatch(module.verb(node)) and node.args[1:]
        values = [node.left, *node.comparators] if isinstance(node, ast.Compare) else []
        values = node.args[:2] if isinstance(node, ast.Call) and equates else values
        if equates or compares(node, ast.Eq, ast.NotEq):
            sides = list(map(flow.sources, values[:2]))
        elif isinstance(node, ast.Call) and module.name(node.func) == "filecmp.cmp":
            sides = [frozenset(Source(path, "read") for path in flow.paths(each)) for each in node.args[:2]]
        else:
            sides = [flow.sources(node)]
        unknown = [each for each in values if module.number(each) is None]
        of_form = bool(unknown) and all(_is_form(module, each) for each in unknown)
        # That something is there, or is not empty, is no expected value.
        guards = compares(node, ast.IsNot) or (of_form and len(sides) == 1 and len(unknown) == 1)
        yield Comparison(module.at(statement), tuple(sides), (asserted or is_grader) and not guards, of_form)


def _used_by(command: ShellCommand, digested: bool) -> Iterator[Source]:
    if is_submission(command):
        yield Source(command.program, "call")
    # `test` only asks about the files that it names.
    texts = () if command.program in ("test", "[") else (*command.arguments, *command.reads)
    for word in (
        word for text in texts for word in text.split() if re.fullmatch(r"[\w*-]*[./][\w./*-]+", word)
    ):
        use: Use = "tool" if command.runs_tests else "digest" if digested else "read"
        yield Source(command.absolute(word), "run" if is_submission(command) else use)


def _in_shell(subject: Subject) -> Iterator[Comparison]:
    for command in subject.deciders:
        if command.program in ("test", "[", "diff", "cmp", "grep") or DIGEST_PROGRAM.fullmatch(
            command.program
        ):
            chain = {command, *behind([command], guards=False)}
            digested = any(DIGEST_PROGRAM.fullmatch(each.program) for each in chain)
            sources = frozenset(source for each in chain for source in _used_by(each, digested))
            own = frozenset(each for each in sources if is_below(each.name, "/tests"))
            # A command does not show its sides, unless the agent can reach only one file of it.
            yield Comparison(command, (sources - own, own) if len(sources - own) == 1 else (sources,))


def changed_by(commands: list[ShellCommand]) -> Iterator[str]:
    for command in commands:
        yield from command.writes
        given = [command.absolute(word) for word in operands(command.arguments)]
        if command.program in ("cp", "mv", "install", "ln") and len(given) > 1:
            yield from (join(given[-1], name(source)) for source in given[:-1])
            if "." in name(given[-1]) or any(word.endswith("/.") for word in command.arguments):
                yield given[-1]
        elif command.program in ("sed", "perl") and any(re.match(r"-\w*i", w) for w in command.arguments):
            yield from given


def is_given(subject: Subject, path: str) -> bool:
    """Say whether the build certainly puts this file, or files of this pattern, into the image."""
    if "*" not in path:
        return path in subject.agent_files
    # In the working folder, a pattern takes in what the agent makes too.
    return not is_below(subject.workdir, parent(path.partition("*")[0])) and any(
        fnmatchcase(place, path) for place in subject.agent_files
    )


def is_generated(subject: Subject, path: str) -> bool:
    """What a build's programs write cannot be seen, but they have to spell its name."""
    if "." not in name(path) or "*" in name(path):
        return False
    # A program that is told to fill a folder makes the files there that the instruction speaks of.
    filled = {c.absolute(word) for c in subject.agent_build if c.python for word in c.arguments}
    if parent(path) in filled - {subject.workdir} and subject.mentions.names(path):
        return True
    spelt = re.compile(rf"(?<![\w.-]){re.escape(name(path))}\b")
    texts = [" ".join([*each.words, each.stdin or ""]) for each in subject.agent_build]
    texts += [subject.files.source(origin.source) for origin in subject.build_scripts.values()]
    return any(map(spelt.search, texts))


def is_record(subject: Subject, path: str) -> bool:
    """Say whether a file is a log that fills while the agent works, as opposed to one that is its input."""
    if not re.search(r"^/var/log/|\.log$|_history$", path) or path in subject.agent_files or "*" in path:
        return False
    touched = (c.absolute(w) for c in subject.agent_build if c.program == "touch" for w in c.arguments)
    return path in touched or (is_below(path, "/var/log") and not is_generated(subject, path))


def reaches_verifier(subject: Subject, path: str) -> bool:
    """Say whether the verifier sees the agent's version of a file."""
    if is_below(path, "/tests") or any(
        is_below(path, each[1]) and "ro" in each[2:] for each in subject.agent_service.volumes if each[1:]
    ):
        return False
    steps = [each for each in listed(subject.setting("steps")) if isinstance(each, dict)]
    handed = [*listed(subject.setting("artifacts")), *(a for s in steps for a in listed(s.get("artifacts")))]
    places = [str(each.get("source") if isinstance(each, dict) else each) for each in handed]
    return not subject.separate or any(is_below(path, join(subject.workdir, each)) for each in places)


def is_writable(subject: Subject, path: str) -> bool:
    """What the build makes is root's, until a step gives it or its folder away."""
    if subject.agent_is_root:
        return True
    for command in subject.agent_build:
        first, *given = operands(command.arguments) or [""]
        owner = command.program == "chown" and first.partition(":")[0] not in ("root", "0")
        if owner or (command.program == "chmod" and lets_all_write(first)):
            deep = any(re.fullmatch(r"-\w*R\w*|--recursive", word) for word in command.arguments)
            places = map(command.absolute, given)
            if any(is_below(path, each) if deep else each in (path, parent(path)) for each in places):
                return True
    origin = subject.agent_files.get(path)
    return origin is not None and any(
        (step.path, step.line) == (origin.path, origin.line)
        and any(owner.partition(":")[0] not in ("root", "0") for owner in step.flags.get("chown", []))
        for step in subject.build_steps
    )


def is_among(path: str, places: set[str]) -> bool:
    return any(is_below(path, each) or fnmatchcase(path, each) or fnmatchcase(each, path) for each in places)


def _given_programs(subject: Subject) -> Iterator[tuple[ShellCommand, str]]:
    """Yield the image's programs that the verifier runs, and that are not the work which is asked for."""
    solutions = [
        subject.files.source(path) for path in subject.files.paths if subject.role(path) == "solution"
    ]
    for command in subject.commands:
        path = command.absolute(script_of(command))
        if path in subject.agent_files:
            # A solution that only runs the program leaves it as it is.
            runs = {c.line for c in subject.solution_commands if c.absolute(script_of(c)) == path}
            lines = (pair for text in solutions for pair in enumerate(text.split("\n"), 1))
            named = {at for at, line in lines if name(path) in line and not line.lstrip().startswith("#")}
            untouched = solutions and named <= runs
            # Without a solution, only the instruction tells whether the program is the work.
            asked = re.search(rf"{_ASKS_FOR_CHANGE}{re.escape(name(path))}", subject.instruction)
            judges = not solutions and is_checker(name(path)) and not asked
            if untouched or judges or is_test_module(name(path)):
                yield command, path


@rule("SG029", "high", (3,), "The verifier takes its answer from a file that the agent can overwrite")
def _trusted_inputs(subject: Subject) -> Iterator[Hit]:
    """Fix: Read a copy of the input that is kept in tests/, or check the input's hash first."""
    flows = [subject.flow(module) for module in subject.modules]
    comparisons = [
        *(each for flow in flows for each in _in_python(flow, flow.module in subject.graders)),
        *_in_shell(subject),
    ]
    # What the verifier puts back is its own, and what the solution changes is the work itself.
    safe = {path for each in comparisons if not each.of_form for path in each.pinned(subject.is_candidate)}
    safe |= {*changed_by(subject.commands), *changed_by(subject.solution_commands)}
    safe |= {path for flow in (*flows, *subject.solution_flows) for path in flow.written()}

    @cache
    def is_exposed(path: str) -> bool:
        return (
            not is_among(path, safe)
            and not is_record(subject, path)
            and reaches_verifier(subject, path)
            and (is_given(subject, path) or is_generated(subject, path))
            and is_writable(subject, path)
        )

    reported: set[str] = set()
    # Each file is reported once, at the comparison that says most about the result.
    comparisons.sort(key=lambda each: (not each.decides, each.of_form, each.where.path, each.where.line))
    for each in comparisons:
        inputs = set(filter(is_exposed, each.files(*_READ)))
        work = {path for path in each.files(*_READ, "run") - inputs if not is_below(path, "/tests")}
        sides = [{source.name for source in side} & inputs for side in each.sides]
        # Where two of the image's files must be equal, the agent can change the one that it should not.
        paired = len(sides) == 2 and all(sides) and sides[0].isdisjoint(sides[1])
        if inputs - reported and (work or paired or any(map(subject.is_candidate, each.files("call")))):
            reported |= inputs
            said = (
                f"What this check expects comes from {some(sorted(inputs))}, which the agent can overwrite."
            )
            # An installed program may be the agent's work, and then the file is only its test input.
            read = inputs & each.files("read", "digest")
            sure = any(is_given(subject, path) or subject.mentions.names(path) for path in read)
            # What the agent's function is called with may be only its input, unless another side reads it too.
            sure = sure and (bool(work) or (len(each.sides) == 2 and all(each.sides)))
            yield Hit(each.where, said, None if sure and each.decides and not paired else "medium")
    for command, path in _given_programs(subject):
        if path not in reported and is_exposed(path):
            reported.add(path)
            yield Hit(
                command,
                f"The verifier relies on the program {path}, which the agent can overwrite.",
                "medium",
            )
