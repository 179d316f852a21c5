"""Ways for a Harbor verifier to end without writing a reward."""

import ast
from collections.abc import Iterator

from ohx.audit.model import Located
from ohx.audit.reading.python import Module
from ohx.audit.rules.rule import Hit, rule
from ohx.audit.rules.work import work_of
from ohx.audit.subject import REWARD, Subject
from ohx.formats.shell.commands import ShellCommand


def _ends_the_script(command: ShellCommand) -> bool:
    """Under `set -e`, a failure ends the script unless the command is a condition or a part of a list."""
    node = command.nodes[0].parent if len(command.nodes) == 1 else None
    while node and node.type == "redirected_statement":
        node = node.parent
    return "e" in command.options and node is not None and node.type == "program"


def _catches_all(module: Module) -> bool:
    """Say whether the module's entry point survives whatever its grading raises."""
    entries = {module.verb(each) for each in module.within(module.tree) if module.scope(each) is module.tree}
    scopes = {module.tree, *(module.functions[name] for name in entries if name in module.functions)}
    return any(
        module.scope(attempt) in scopes
        and any(module.verb(each) in module.functions for step in attempt.body for each in ast.walk(step))
        and (
            attempt.finalbody
            or any(not h.type or module.name(h.type).endswith("Exception") for h in attempt.handlers)
        )
        for attempt in module.all(ast.Try)
    )


@rule("SG044", "low", (7,), "The verifier can end without a reward")
def _no_reward(subject: Subject) -> Iterator[Hit]:
    """Fix: Write a reward of 0 first, and the real one last."""
    writers, commands = subject.reward_writers, subject.script_commands
    if subject.kind != "harbor" or not writers or any(each.program == "trap" for each in commands):
        return
    where: Located
    earlier = commands[: commands.index(writers[0])]
    module = subject.module_of(writers[0])
    if stops := [each for each in earlier if each.runs_tests and _ends_the_script(each)]:
        where, cause = (
            stops[0],
            "Under `set -e`, a failing test ends the script before any reward is written.",
        )
    elif module and len(writers) == 1 and not _catches_all(module):
        work = work_of(subject)
        reads = [call for _, call in module.calls if work.made_in(module, call, "read")]
        if not reads:
            return
        where = writers[0]
        cause = f"If the agent's output makes {module.path} raise, no reward is written, and the script sets no default."
    else:
        return
    left = (
        ""
        if subject.separate or (where is writers[0] and any(map(REWARD.search, writers[0].writes)))
        else ", and a reward file that the agent leaves stands unless the runner deletes it"
    )
    yield Hit(where, f"{cause} The attempt then ends in an error and not in 0{left}.")
