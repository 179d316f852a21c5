"""The commands of a script as steps of a job: when each runs, and whether its failure fails the script."""

import hashlib
import re
import shlex
from collections.abc import Iterator, Mapping

from msgspec import Struct
from tree_sitter import Node

from ohx.core.paths import join
from ohx.formats.shell.commands import ShellCommand
from ohx.formats.shell.words import source
from ohx.formats.text import Unreadable

_FAILURE = re.compile(r"(exit|return)\b(?! 0\b)|(false|die|fail)\b|\w+=(\$\?|1\b)")
_TEST = re.compile(r"\[|(test|false)\b")
_BRANCHES = ("if_statement", "elif_clause", "while_statement")
_ALTERNATIVES = ("elif_clause", "else_clause", "case_item")


class Step(Struct, frozen=True):
    """A command. One without words stands for what a job or a caller imposes on the commands within it."""

    words: tuple[str, ...] = ()
    path: str = ""  # the file in which it is written
    env: dict[str, str] = {}
    folder: str = ""
    ignored: str = ""  # why its failure would go unnoticed
    conditions: tuple[str, ...] = ()

    def within(self, outer: "Step") -> "Step":
        return Step(
            self.words,
            self.path or outer.path,
            outer.env | self.env,
            join(outer.folder, self.folder),
            outer.ignored or self.ignored,
            outer.conditions + self.conditions,
        )


def simple_commands(script: str, path: str = "The command") -> list[list[str]]:
    """The words of each simple command, without assignments or redirections. An unknown `$NAME` stays."""
    return [command.words for command in _follow(script, path, {})[0] if command.words]


def read_steps(script: str, path: str, options: str = "", env: Mapping[str, str] | None = None) -> list[Step]:
    """`options` are those that the shell starts with, as in `bash -eo pipefail`."""
    commands, is_parsed = _follow(f"set {shlex.join(options.split())}\n{script}", path, env or {})
    steps: list[Step] = []
    earlier: tuple[str, ...] = ()  # the conditions under which the script may have ended with success
    ended = ""
    if not is_parsed:
        # Any word may be a command, and any edit may change when it runs, so the text itself is a condition.
        earlier = (
            f"a script that ohx cannot parse ({hashlib.sha256(ascii(script).encode()).hexdigest()[:12]})",
        )
        steps = [Step((word,), path, conditions=earlier) for word in re.findall(r"\w[\w.-]*", script)]
    for command in commands:
        conditions = earlier + tuple(_conditions(command))
        if command.words in (["exit"], ["exit", "0"]) and conditions:
            earlier = tuple(dict.fromkeys(conditions))
        elif command.words in (["exit"], ["exit", "0"]):
            ended = "the script exits before it"
        elif command.program == "trap" and re.search(r"\bexit 0\b", " ".join(command.words)):
            ended = "a trap exits with 0"
        elif command.words and not command.followed:
            ignored = ended or _why_ignored(command)
            steps.append(Step(tuple(command.words), path, command.env, command.folder, ignored, conditions))
    return steps


def _follow(script: str, path: str, env: Mapping[str, str]) -> tuple[list[ShellCommand], bool]:
    """Return the commands, and whether the whole script could be parsed."""
    from ohx.formats.shell.script import (
        Shell,
        TooLong,
    )  # Most changes touch no script, and hooks pay for imports.

    shell = Shell(env, ".", nested=False)
    try:
        shell.follow(script, path, known_as=path)
    except (TooLong, RecursionError) as error:
        raise Unreadable(path, "a script is too long, or nested too deeply") from error
    return shell.commands, not shell.unclear


def _ancestry(command: ShellCommand) -> Iterator[tuple[Node, Node]]:
    """Each node around the command with its parent, going on from a function's body to its call."""
    for node in command.nodes:
        while node.parent and node.parent.type != "function_definition":
            yield node, node.parent
            node = node.parent


def _condition(branch: Node) -> list[Node]:
    """The commands between `if`, `elif` or `while` and the body."""
    body = next((child for child in branch.children if child.type in ("then", "do_group")), branch)
    return [child for child in branch.named_children if child.start_byte < body.start_byte]


def _conditions(command: ShellCommand) -> Iterator[str]:
    for node, parent in _ancestry(command):
        first = parent.children[0]
        if parent.type in _BRANCHES and node not in _condition(parent):
            yield _text(_condition(parent))
        elif parent.type == "case_item":
            yield f"case {_text(parent.children_by_field_name('value'))}"
        elif parent.type == "list" and node != first:
            operator = parent.children[1].type
            last = first.children[-1] if first.type == "list" else first
            if operator == "||" or _TEST.match(source(last)):
                yield f"{_text([last])} {operator}"


def _text(nodes: list[Node]) -> str:
    return " ".join(word for node in nodes if node.type != "comment" for word in source(node).split())


def _after(node: Node) -> list[Node]:
    """All that follows the node in the script."""
    found: list[Node] = []
    while node.parent:
        found += [each for each in node.parent.named_children if each.start_byte >= node.end_byte]
        node = node.parent
    return found


def _may_fail(nodes: list[Node]) -> bool:
    """Whether this code can end the script with a failure, or notes one for later."""
    while nodes:
        if any(n.type in ("command", "variable_assignment") and _FAILURE.match(source(n)) for n in nodes):
            return True
        nodes = [child for node in nodes for child in node.named_children]
    return False


def _why_ignored(command: ShellCommand) -> str:
    """Follow the command's failure outwards, until something swallows it or it ends the script."""
    stops = errexit = "e" in command.options
    ends = command.words[0] == "exec"
    for node, parent in _ancestry(command):
        kind, is_last = parent.type, node == parent.children[-1]
        if kind.endswith("_substitution"):
            return "only its output is used"
        if kind == "negated_command" or (kind in _BRANCHES and node in _condition(parent)):
            return "" if _may_fail(_after(node)) else "its result is only tested"
        if kind == "pipeline":
            if not is_last and "pipefail" not in command.options and "PIPESTATUS" not in _text(_after(node)):
                return "a pipe without pipefail hides its exit code"
        elif kind == "redirected_statement":
            # The grammar puts the rest of a line that starts a here-document inside the redirection.
            rest = (
                part for each in parent.children if each.type == "heredoc_redirect" for part in each.children
            )
            if any(part.type in ("||", "pipeline") for part in rest):
                return "what follows its here-document hides its failure"
        elif kind == "list" and not is_last and parent.children[1].type == "||":
            handler, outer = parent.children[-1], parent.parent
            chain = (
                [outer.children[-1]]
                if outer and outer.type == "list" and outer.children[1].type == "&&"
                else []
            )
            if _may_fail([handler, *chain]):
                return ""
            if source(handler).split()[:1] != source(command.nodes[0]).split()[:1]:  # A retry can still fail.
                return f"`|| {_text([handler])}` hides its failure"
        elif kind == "list":
            stops = stops and is_last  # `set -e` passes over a failure on the left of `&&`.
        elif node.next_sibling and node.next_sibling.type == "&":
            return "" if re.search(r"\bwait \S", _text(_after(node))) else "it runs in the background"
        elif not (stops or ends) and (following := _next_statement(node)):
            kept = re.match(r"exit$|.*(\$\?|PIPESTATUS)", source(following))
            acted_on = re.search(r"\bexit\b(?! 0\b)|\[|\btest\b", _text(_after(node)))
            return "" if kept and acted_on else "the script goes on after it fails"
        if kind == "subshell" or (parent.parent and parent.parent.type == "function_definition"):
            stops = errexit
    return ""


def _next_statement(node: Node) -> Node | None:
    following = node.next_named_sibling
    while following and following.type == "comment":
        following = following.next_named_sibling
    return None if following is None or following.type in _ALTERNATIVES else following
