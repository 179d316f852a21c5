"""Where a command's input comes from, and where its output goes."""

import re
from collections.abc import Callable, Iterator

from msgspec import Struct
from tree_sitter import Node

from ohx.formats.shell.commands import SHELLS, ShellCommand, values
from ohx.formats.shell.words import Value, source

# Finds a script by its path in the container: its path in the target, and its text.
Loader = Callable[[str], tuple[str, str] | None]


class ScriptLine(Struct, frozen=True):
    path: str
    line: int


def redirect(command: ShellCommand, node: Node, expand: Callable[[Node], Value], top: int) -> Iterator[Node]:
    """Note what the command reads and writes. Yields the commands that follow a here-document's marker."""
    parts = [child for child in node.named_children if child.type != "file_descriptor"]
    if node.type == "heredoc_redirect":
        for part in parts:
            if part.type == "heredoc_body":
                body = expand(part) if part.named_children else Value((source(part),))
                command.stdin, command.stdin_line = body.text, top + part.start_point[0]
                command.inputs |= body.sources
            elif part.type.endswith("_redirect"):
                yield from redirect(command, part, expand, top)
            elif part in node.children_by_field_name("argument"):
                command.words += expand(part).words
            elif not part.type.startswith("heredoc_"):
                yield part
        return
    targets = [expand(part) for part in parts]
    command.inputs |= {each for target in targets for each in target.sources}
    command.words += [word for target in targets[1:] for word in target.words]
    operator = next((child.type for child in node.children if not child.is_named), "")
    if targets and operator == "<<<":
        command.stdin, command.stdin_line = targets[0].text, command.line
    elif targets and not operator.endswith("&"):
        (command.writes if ">" in operator else command.reads).append(command.absolute(targets[0].text))


def child_script(command: ShellCommand, given: list[str], load: Loader) -> tuple[str, ScriptLine] | None:
    """The script that the command has another shell run."""
    wraps = command.program in ("su", "runuser") or any(w[0] == "runuser" for w in command.wrappers)
    if command.program in SHELLS or wraps:
        flags = [word for word in command.words if re.fullmatch(r"-[a-z]*c", word)]
        if flags:
            return values(command.words, flags[0])[0], ScriptLine(command.path, command.line)
        if command.stdin is not None and not given:
            return command.stdin, ScriptLine(command.path, command.stdin_line)
    file = "".join(given[:1]) if command.program in SHELLS else command.executable
    found = load(command.absolute(file)) if file.endswith((".sh", ".bash")) else None
    return (found[1], ScriptLine(found[0], 1)) if found else None
