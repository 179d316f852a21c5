"""Runs of the agent's program that do not show that it works anything out."""

import ast
import re
from collections.abc import Iterator

from ohx.audit.reading.python import Module, argument
from ohx.audit.rules.inputs import is_among
from ohx.audit.rules.rule import Hit, rule, some
from ohx.audit.rules.work import PROGRAM, Work, spells, work_of
from ohx.audit.subject import Subject
from ohx.core.paths import name
from ohx.formats.shell.commands import ShellCommand, operands, values

_REMOVES = ("remove", "unlink", "rmtree", "rename", "move")
_FILLS = re.compile(r"write\w*|dump|copy\w*|to_\w+|save\w*|execute\w*|communicate|mk[sd]temp|Temporary\w+")


def _removed(subject: Subject) -> set[str]:
    found = {
        c.absolute(w) for c in subject.commands if c.program in ("rm", "mv") for w in operands(c.arguments)
    }
    for module in subject.modules:
        for _, call in module.calls:
            if module.verb(call) in _REMOVES:
                for target in (*call.args[:1], getattr(call.func, "value", call)):
                    found.update(subject.flow(module).paths(target))
    return found


def _gives_input(subject: Subject, work: Work) -> bool:
    """Say whether the verifier may put anything where the program would find it."""
    copies = (c for c in subject.commands if c.program in ("cp", "mv", "ln", "tar", "rsync", "sed"))
    if any(copies) or any(not path.startswith(("/logs/", "/dev/")) for path in work.own):
        return True
    testing = {test.module for test in subject.tests}
    return any(_FILLS.fullmatch(module.verb(call)) for module in testing for _, call in module.calls)


def _status_is_ignored(module: Module, call: ast.Call) -> bool:
    if module.name(call.func) != "subprocess.run" or argument(call, None, "check"):
        return False
    statuses = (each for each in module.all(ast.Attribute) if "returncode" in each.attr)
    kept = isinstance(module.parents[call], ast.Return)
    return not kept and not any(module.resolve(each.value) is call for each in statuses)


def _read_after(subject: Subject, work: Work, module: Module, call: ast.Call) -> set[str]:
    """Name the agent's files that a function turns to only once it has made this call."""
    before: set[str] = set()
    after: set[str] = set()
    for node in module.within(module.scope(call)):
        if isinstance(node, ast.Call) and node is not call and not work.starts.get(module.at(node)):
            used = work.made_in(module, node, "read", "look")
            (after if node.lineno > call.lineno else before).update(used)
    # A text that only looks like a path is in neither the instruction nor the verifier in full.
    real = {
        path
        for path in after - before
        if spells(subject.instruction, name(path)) or path in work.verifier_text
    }
    return {path for path in real if not PROGRAM.fullmatch(path) and "@" not in name(path)}


@rule("SG034", "medium", (3, 6), "An output that was there before the run is graded")
def _stale(subject: Subject) -> Iterator[Hit]:
    """Fix: Delete the output before the run, and check the run's exit status."""
    work = work_of(subject)
    if not work.starts:
        return
    removed, programs = _removed(subject), dict(work.runs)
    fresh, reported = _gives_input(subject, work), set(programs.values())
    for command in subject.commands:
        if not (start := work.start_of(command)):
            continue
        if command in programs and not fresh:
            outputs, why = _read_after(subject, work, *start), f"{programs[command]} need not make it"
        elif command not in programs and _status_is_ignored(*start):
            named = {command.absolute(word) for word in values(command.arguments, "-o", "--output")}
            outputs = named & {
                p for m, check in work.checks for p in work.made_in(m, check.node, "look", "read")
            }
            why = f"{command.program} may fail, since its exit status is ignored"
        else:
            continue
        if stale := sorted(path for path in outputs - reported if not is_among(path, removed)):
            reported.update(stale)
            said = f"Nothing deletes {some(stale, 3)} before this run, so what the agent left there is graded, and {why}."
            yield Hit(command, said)


def _is_foreseen(subject: Subject, work: Work, command: ShellCommand) -> bool:
    start = work.start_of(command)
    if command.piped or command.reads or command.stdin or command.looped:
        return False
    if start and argument(start[1], None, "input", "stdin", "env"):
        return False
    # The verifier writes no file, so one outside /tests holds what the agent saw or left there.
    seen = (
        w for w in command.arguments if w.startswith("/") or spells(subject.instruction, w.split("/")[-1])
    )
    return [word for word in seen if "$" not in word and not word.startswith("/tests")] == command.arguments


@rule("SG035", "medium", (6,), "The agent's program is run only on inputs that the agent has seen")
def _seen_inputs(subject: Subject) -> Iterator[Hit]:
    """Fix: Also run it on an input that is kept in tests/."""
    work = work_of(subject)
    if not work.runs or work.connects or work.loads or _gives_input(subject, work):
        return
    # A command that is put together at run time may be any run of the program.
    understood = {(each.path, each.line) for each in subject.commands if "$" not in each.executable}
    if any((where.path, where.line) not in understood for where in work.starts):
        return
    if all(_is_foreseen(subject, work, command) for command, _ in work.runs):
        command, path = work.runs[0]
        said = f"{path} gets no input that the agent has not seen, so a program that only repeats stored results passes."
        yield Hit(command, said)
