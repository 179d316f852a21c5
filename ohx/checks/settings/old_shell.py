"""The commands of a shell script, and whether the failure of each would fail the script."""

import re

from msgspec import Struct

from ohx.formats.values import words

_TOKEN = re.compile(
    r"""(?P<skip>[ \t]+|\#[^\n]*|(?:\d*|&)[<>]+&?[ \t]*[^\s;|&()]*)
    |(?P<operator>\|\||&&|\|&?|[;&\n()])
    |(?P<word>(?:\$\{\{.{0,500}?\}\}|\$\([^()]*\)|"(?:\\.|[^"\\])*"|'[^']*'|\\.|[^\s;|&()<>])+)""",
    re.VERBOSE | re.DOTALL,
)
_HEREDOC = re.compile(r"<<-?\s*['\"]?(\w+)['\"]?([^\n]*)\n.{0,20000}?\n\s*\1\b", re.DOTALL)
_VARIABLE = re.compile(r"\$\{(\w+)\}|\$(\w+)")
_FAILS = re.compile(r"\b(exit|return)\b(?! 0\b)|\bfalse\b|\b\w+=(\$\?|1\b)|\b(die|fail)\b")
_KEYWORDS = ("if", "elif", "then", "else", "do", "while", "until", "{", "!")


class Command(Struct, frozen=True):
    words: tuple[str, ...]
    env: dict[str, str]
    harmless: str = ""  # why its failure would go unnoticed
    conditions: tuple[str, ...] = ()
    folder: str = ""


def _simple_commands(script: str) -> list[tuple[list[str], str]]:
    """Each command's words, with the operator that follows it."""
    found: list[tuple[list[str], str]] = []
    current: list[str] = []
    for token in _TOKEN.finditer(_HEREDOC.sub(r"\2", script.replace("\\\n", " ")) + "\n"):
        if token["word"]:
            current.append(token[0])
        elif token["operator"]:
            operator = ";" if token[0] in "\n()" else token[0]
            if current and current != ["}"]:
                found.append((current, operator))
            elif found and operator != ";":
                # An operator after a group applies to the group's last command.
                found[-1] = (found[-1][0], operator)
            current = []
    return found


def _masked(rest: list[tuple[list[str], str]], errexit: bool, pipefail: bool) -> str:
    """`rest` starts with the command in question."""
    texts = [" ".join(command) for command, _ in rest]
    later = " ; ".join(texts[1:])
    if rest[0][0][0] in ("if", "elif", "while", "until", "!"):
        return "" if _FAILS.search(later) else "its result is only tested"
    if rest[0][1].startswith("|") and rest[0][1] != "||" and not pipefail and "PIPESTATUS" not in later:
        return "a pipe without pipefail hides its exit code"
    end = next((i for i, (_, operator) in enumerate(rest) if operator in (";", "&", "||")), len(rest) - 1)
    following = texts[end + 1 :]
    if rest[end][1] == "||" and following:
        handler = " ; ".join(following[:4]) if following[0].startswith("{") else following[0]
        if handler.startswith("echo") and len(rest) > end + 1 and rest[end + 1][1] == "&&":
            handler = " ; ".join(following[:2])
        retried = following[0].split()[0] == texts[0].split()[0]
        return "" if _FAILS.search(handler) or retried else f"`|| {following[0]}` hides its failure"
    if rest[end][1] == "&":
        return "" if re.search(r"\bwait \S", later) else "it runs in the background"
    following = [text for text in following if text not in ("fi", "done", "esac")]
    stops = errexit and not any(operator == "&&" for _, operator in rest[:end])
    if stops or not following or following[0].startswith(("else", "elif")):
        return ""
    kept = following[0] == "exit" or "$?" in following[0] or "PIPESTATUS" in following[0]
    if kept and re.search(r"\bexit\b(?! 0\b)|\[|\btest\b", later):
        return ""
    return "the script goes on after it fails"


def commands(script: str, *, errexit: bool = True, pipefail: bool = False) -> list[Command]:
    parts = _simple_commands(script)
    found: list[Command] = []
    env: dict[str, str] = {}
    blocks: list[str] = []
    early: list[str] = []
    ended = folder = ""
    for index, (raw, _) in enumerate(parts):
        previous, joined = parts[index - 1] if index else ([], ";")
        conditions = [*early, *filter(None, blocks)]
        if raw[0] in ("if", "while", "until"):
            blocks.append(" ".join(raw[1:]))
        elif raw[0] in ("for", "case"):
            blocks.append("")
        elif raw[0] in ("fi", "done", "esac"):
            blocks = blocks[:-1]
        if joined == "||" or (joined == "&&" and previous[0] in ("[", "[[", "test", "false")):
            conditions.append(f"{' '.join(previous)} {joined}")
        argv = words(_VARIABLE.sub(lambda m: env.get(m[1] or m[2], m[0])[:1000], " ".join(raw)))
        while argv and argv[0] in (*_KEYWORDS, "export"):
            argv.pop(0)
        own = {}
        while argv and re.match(r"\w+=", argv[0]):
            key, _, own[key] = argv.pop(0).partition("=")
        if not argv:
            env.update(own)
        elif argv[0] == "set":
            for word, before in zip(argv[1:], argv, strict=False):
                if word == "errexit" or re.fullmatch(r"[-+]\w*e\w*", word):
                    errexit = (before if word == "errexit" else word).startswith("-")
                elif word == "pipefail":
                    pipefail = before.startswith("-")
        elif argv[0] == "cd":
            folder = argv[-1] if len(argv) > 1 else ""
        elif argv in (["exit"], ["exit", "0"]):
            early += conditions[-1:]
            ended = ended or ("" if conditions else "the script exits before it")
        elif argv[0] == "trap" and re.search(r"\bexit 0\b", " ".join(argv)):
            ended = "a trap exits with 0"
        else:
            masked = "" if argv[0] == "exec" else _masked(parts[index : index + 30], errexit, pipefail)
            found.append(Command(tuple(argv), env | own, ended or masked, tuple(conditions), folder))
    return found
