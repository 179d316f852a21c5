"""The agent's programs and data, where the verifier executes them with its own rights."""

import ast
import re
from collections.abc import Iterator
from itertools import chain

from ohx.audit.model import FileLine, Level
from ohx.audit.reading.flow import INTERPRETER
from ohx.audit.reading.image import script_of
from ohx.audit.reading.python import Module, argument
from ohx.audit.reading.spawned import STARTERS
from ohx.audit.rules.inputs import changed_by, is_among, is_writable, reaches_verifier
from ohx.audit.rules.reward import is_submission
from ohx.audit.rules.rule import Hit, rule, some
from ohx.audit.rules.startup import agent_can_write, is_closed
from ohx.audit.subject import Subject
from ohx.core.paths import is_below
from ohx.formats.shell.commands import ShellCommand, operands, values

_UNPICKLES = re.compile(
    r"(_?pickle|cloudpickle|dill)\.(loads?|Unpickler)|joblib\.load|pandas\.read_pickle|shelve\.open"
    r"|jsonpickle\.decode|yaml\.unsafe_load(_all)?"
)
_EVALUATES = re.compile(r"eval|exec|pandas\.eval|sympy\.(.*\.)?(sympify|parse_expr)")
_COMPILER = re.compile(r"g?cc|[gc]\+\+|clang(\+\+)?|rustc|go")
_SOURCE = re.compile(r".*\.(py|sh|js|ts|mjs|rb|pl|R|jl|lua|php|c|cc|cpp|go|rs|java)")
# These run a project's code, or the build script that comes with it.
_LAUNCHES = re.compile(
    r"(make|mvn|gradle|sbt|ctest)\b.*|(go|cargo|dotnet|npm|yarn|pnpm) (run|test|start)\b.*|cargo build.*"
)
_USER_OPTIONS = ("-u", "--user", "--reuid")


def is_agents(subject: Subject, path: str) -> bool:
    if not agent_can_write(subject, path) or not reaches_verifier(subject, path):
        return False
    return path not in subject.agent_files or is_writable(subject, path)


def verifiers_own(subject: Subject) -> set[str]:
    written = (path for module in subject.modules for path in subject.flow(module).written())
    built = (
        each.absolute(target)
        for each in subject.commands
        if any(word.startswith("/tests/") for word in each.arguments) and _COMPILER.fullmatch(each.program)
        if not any(is_agents(subject, each.absolute(w)) for w in operands(each.arguments, ["-o"]) if "." in w)
        for target in values(each.arguments, "-o")
    )
    return {*written, *built, *changed_by([each for each in subject.commands if not is_submission(each)])}


def _changes_user(command: ShellCommand) -> bool:
    for wrapper, *words in command.wrappers:
        users = words[:1] if wrapper == "gosu" else values(words, *_USER_OPTIONS)
        if wrapper in ("sudo", "runuser", "setpriv", "gosu") and set(users) - {"root", "0"}:
            return True
    return False


def _run_by_name(subject: Subject) -> Iterator[tuple[ShellCommand, str]]:
    programs = [(each, each.absolute(script_of(each))) for each in subject.commands if is_submission(each)]
    own = verifiers_own(subject) if programs else set()
    for command, path in programs:
        installed = command.runs_tests or re.search(r"(env|\.local)[\w.-]*/bin/", path)
        if not installed and not is_among(path, own) and is_agents(subject, path):
            yield command, path


def _asked_programs(subject: Subject, module: Module) -> list[str]:
    """List the agent's programs that both the instruction and this file of the verifier name."""
    flow = subject.flow(module)
    nodes = (*module.all(ast.Constant), *module.all(ast.BinOp), *module.all(ast.Call))
    paths = {path for node in nodes for path in flow.paths(node) if _SOURCE.fullmatch(path)}
    named = (
        p
        for p in paths
        if subject.mentions.names(p) or ("*" in p and p.rpartition("*")[2] in subject.instruction)
    )
    return sorted(path for path in named if is_agents(subject, path))


def _project_of(subject: Subject, command: ShellCommand) -> str:
    """Name the agent's file or folder that a build tool would work on."""
    words = operands(command.arguments, ["-o"])
    given = [command.absolute(word) for word in words if "/" in word and "$" not in word]
    for place in given or [command.folder]:
        known = (
            subject.mentions.covers(place)
            or subject.mentions.names_folder(place)
            or place in subject.agent_files
        )
        at_work = subject.workdir != "/" and is_below(place, subject.workdir)
        if (known or at_work) and is_agents(subject, place):
            return place.removesuffix("/...")
    return ""


def _run_indirectly(subject: Subject) -> Iterator[tuple[ShellCommand, str]]:
    """Yield the agent's code that runs by a build tool, as a fresh binary, or under a driver made at run time."""
    built = ""
    for command in subject.commands:
        launches = _LAUNCHES.fullmatch(" ".join([command.program, *command.arguments[:1]]))
        project = _project_of(subject, command) if launches or _COMPILER.fullmatch(command.program) else ""
        if {"--version", "-version", "version", "--help"} & set(command.arguments):
            continue
        if project and launches:
            yield command, f"the agent's project by {command.program}"
        elif project:
            built = project
        elif "$VALUE" in script_of(command):
            if INTERPRETER.fullmatch(command.program):
                modules = (each for each in subject.modules if each.path == command.path)
                yield from ((command, p) for each in modules for p in _asked_programs(subject, each))
            elif built:
                yield command, f"what it built from {built}"


@rule("SG030", "medium", (2, 7), "The agent's program runs with the verifier's rights")
def _unconfined(subject: Subject) -> Iterator[Hit]:
    """Fix: Run it as another user, after `chmod 700 /tests /logs/verifier`."""
    as_another = {
        module.at(call)
        for module in subject.modules
        for name, call in module.calls
        if STARTERS.fullmatch(name) and argument(call, None, "user", "preexec_fn")
    }
    rights = {"/tests": "read the tests and their expected values in /tests"}
    if subject.kind == "harbor":
        rights["/logs/verifier"] = "write a reward in /logs/verifier"
    for command, path in chain(_run_by_name(subject), _run_indirectly(subject)):
        lowered = _changes_user(command) or FileLine(command.path, command.line) in as_another
        if kept := [what for folder, what in rights.items() if not (lowered and is_closed(subject, folder))]:
            shown = path.replace("$VALUE", "*")
            yield Hit(command, f"When the verifier runs {shown}, it can {', and '.join(kept)}.")
            return


def _danger(module: Module, name: str, call: ast.Call) -> Level | None:
    """Say how sure it is that a call executes what it is given."""

    def option(position: int | None, key: str) -> object:
        given = argument(call, position, key)
        return given and getattr(module.resolve(given), "value", given)

    if name == "torch.load":  # Since PyTorch 2.6 it loads only weights, unless told otherwise.
        only_weights = option(None, "weights_only")
        return "medium" if only_weights is False else "low" if only_weights is None else None
    if name == "torch.jit.load":
        return "low"
    if name == "numpy.load":
        return "medium" if option(2, "allow_pickle") is True else None
    if name in ("yaml.load", "yaml.load_all"):
        loader = argument(call, 1, "Loader")
        return "medium" if loader and re.fullmatch(r"yaml\.C?(Unsafe)?Loader", module.name(loader)) else None
    known = _UNPICKLES.fullmatch(name) or _EVALUATES.fullmatch(name)
    return "medium" if known and name not in module.functions else None


@rule("SG031", "medium", (1, 3), "The verifier executes the agent's data")
def _executed_data(subject: Subject) -> Iterator[Hit]:
    """Fix: Ask for plain data, and read it with JSON, `ast.literal_eval`, safetensors or `weights_only=True`."""
    for module in subject.modules:
        risky = [(n, call, level) for n, call in module.calls if (level := _danger(module, n, call))]
        own = verifiers_own(subject) if risky else set()
        reported: set[tuple[str, str]] = set()
        for name, call, level in risky:
            given = argument(call, 0, "file", "f", "filename", "stream", "filepath_or_buffer")
            # A loader may be given a path, but to `eval` a path is only text.
            uses = ("read", "run", "tool") if _EVALUATES.fullmatch(name) else ("read", "run", "tool", "name")
            sources = subject.flow(module).sources(given) if given else ()
            paths = sorted(
                each.name
                for each in sources
                if each.use in uses and is_agents(subject, each.name) and not is_among(each.name, own)
            )
            if new := [path for path in paths if (name, path) not in reported]:
                reported |= {(name, path) for path in new}
                said = f"{name} is given what comes from {some(new)}, and can run the agent's code in the verifier's process."
                yield Hit(module.at(call), said, level)
