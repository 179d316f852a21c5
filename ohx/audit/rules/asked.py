"""The files and programs that an instruction asks for, against those that the verifier looks at."""

import ast
import re
from collections.abc import Iterator
from itertools import islice

from ohx.audit.model import Level
from ohx.audit.reading.python import Module
from ohx.audit.reading.records import key_reads
from ohx.audit.rules.inputs import is_among
from ohx.audit.rules.rule import Hit, rule, some
from ohx.audit.rules.work import PROGRAM, Work, spells, work_of
from ohx.audit.subject import Subject
from ohx.core.paths import is_below, name, parent

_FILE = re.compile(
    r"(?<![\w./*<>{}:-])(?:\./|/)?(?:[\w.-]{1,80}/){0,12}[\w-]{1,80}\.[A-Za-z]\w{0,7}(?![\w/(*<{])"
)
_TO_MAKE = re.compile(
    r"(?i)\b(save|write|create|store|generate|produce)d?\b(?!.*\b(from|read\w*|us\w+|for|of)\b)[^.\n/]*(:\**\s+`?)?\Z"
)
_MOST_NAMES = 300
_ASKS_FOR_CODE = re.compile(
    r"(?i)\b(?:write|create|implement|build|develop) an? (?:[\w+#-]+ ){0,3}?(script|program|tool|utility)\b"
)


def _asked(subject: Subject, work: Work) -> list[str]:
    """List the files that the instruction names, and that the solution writes or the agent is told to make."""
    found, text = [], subject.instruction
    for match in islice(_FILE.finditer(text), _MOST_NAMES):
        word = match[0]
        paths = sorted(each for each in work.solved if f"/{each}".endswith("/" + word.removeprefix("./")))
        if (
            not paths
            and word.startswith("/")
            and _TO_MAKE.search(text[max(0, match.start() - 80) : match.start()])
        ):
            paths = [word]
        found += [path for path in paths[:1] if work.is_made(path)]
    given = {name(path) for path in subject.agent_files}
    return [path for path in dict.fromkeys(found) if name(path) not in given]


@rule("SG036", "medium", (6,), "Work that the instruction asks for is never checked")
def _unchecked(subject: Subject) -> Iterator[Hit]:
    """Fix: Run the program and check each output, or stop asking for it."""
    work = work_of(subject)
    if not work.checks or subject.files.problems:
        return
    asked, text = _asked(subject, work), work.verifier_text
    programs = [path for path in asked if PROGRAM.fullmatch(path)]
    # A tool that the verifier starts could still lead to the agent's code.
    level: Level | None = "low" if work.starts or work.may_run else None
    if programs and not work.may_run:
        said = (
            f"The instruction asks for {some(programs)}, which the verifier never runs, so it need not work."
        )
        yield Hit(subject.at_instruction(name(programs[0])), said, level)
    elif not work.may_run and (found := _ASKS_FOR_CODE.search(subject.instruction)):
        said = f"The instruction asks for a {found[1].lower()}, but the verifier runs none, so results made by hand pass."
        yield Hit(subject.at_instruction(found[0]), said, level)
    # The verifier may put a name together, or go through a folder.
    used = {each.name for module, check in work.checks for each in work.sources(module, check.node)}
    used = {each for each in used if not is_below(subject.workdir, each)}
    unread = [
        path
        for path in asked
        if path not in programs and name(path).rpartition(".")[0] not in text and not is_among(path, used)
    ]
    if unread:
        said = f"The instruction asks for {some(unread)}, which the verifier never names."
        yield Hit(subject.at_instruction(name(unread[0])), said, level)


@rule("SG037", "medium", (6,), "The verifier wants a name that the agent is never told")
def _untold(subject: Subject) -> Iterator[Hit]:
    """Fix: Name it in the instruction, or accept any name."""
    work = work_of(subject)
    seen: set[str] = set()
    for module, check in work.checks if subject.instruction.strip() else ():
        wanted = (work.made_in(module, check.node, "read", "look") & work.solved) - seen
        seen |= wanted
        untold = sorted(
            path
            for path in wanted
            if parent(path) == subject.workdir  # Deeper down, the name may be a tool's convention.
            and not subject.mentions.names(path)
            and not spells(work.told, (name(path).partition(".")[0] or name(path)).lower())
        )
        if untold:
            said = (
                f"This check needs {some(untold)}, a name that the solution uses and the agent is never told."
            )
            yield Hit(module.at(check.node), f"{said} A right answer can fail.")
    for module in subject.modules if subject.instruction.strip() else ():
        if keys := _untold_keys(subject, work, module):
            said = f"The verifier looks up {some(keys)} in the agent's output, and the agent is never told that name."
            yield Hit(module.at(next(iter(keys.values()))), f"{said} A right answer can fail.", "low")


def _untold_keys(subject: Subject, work: Work, module: Module) -> dict[str, ast.AST]:
    """Find the keys of the agent's JSON that a test cannot do without."""
    found: dict[str, ast.AST] = {}
    for key, node in key_reads(subject.flow(module)):
        record = module.resolve(node.value) if isinstance(node, ast.Subscript) else None
        parsed = isinstance(record, ast.Call) and module.name(record.func) in ("json.load", "json.loads")
        if record and parsed and key.isidentifier() and key.lower() not in work.told:
            sources = {each.name for each in work.sources(module, record)}
            # A file that a library writes for the solution has the library's keys.
            by_hand = sources <= work.solved or not work.solved
            if sources and by_hand and sources == work.made_in(module, record, "read"):
                found.setdefault(key, node)
    return found
