"""Code and data that the verifier fetches while it runs."""

import ast
import re
from collections.abc import Iterator

from ohx.audit.reading.flow import DIGEST_PROGRAM
from ohx.audit.reading.python import argument
from ohx.audit.rules.rule import Hit, rule
from ohx.audit.rules.supply import code_sources
from ohx.audit.subject import Subject

# A host without a dot is a service of the task's own, and a commit in an address pins it.
_REMOTE = re.compile(
    r"(?:https?|ftp)://(?![\d.]+[:/]|[\w.-]*(?:\.local|\.test|example\.\w+)\b)([\w-]+\.[\w.-]+)|(hf|s3|gs)://"
)
_COMMIT = re.compile(r"\b[0-9a-f]{40}\b")
_FETCHES = re.compile(r"(requests|httpx)\.get|urllib\.request\.url(open|retrieve)|(pandas|polars)\.read_\w+")
_LOCKED = {"--offline", "--exclude-newer", "--constraints", "-c", "--with-requirements", "UV_OFFLINE"}
_FROM_A_HUB = ("from_pretrained", "load_dataset", "hf_hub_download", "snapshot_download")


def _is_moving(text: str) -> bool:
    return bool(_REMOTE.match(text)) and not _COMMIT.search(text)


def _by_commands(subject: Subject) -> Iterator[Hit]:
    commands = subject.commands
    piped = {source for each in commands for source in code_sources(each)}
    hashed = any(DIGEST_PROGRAM.fullmatch(each.program) for each in commands)
    pinned = any(
        each.program == "git" and any(re.fullmatch(r"[0-9a-f]{7,40}|\$.*", word) for word in each.arguments)
        for each in commands
    )
    for command in commands:
        if not any(map(_is_moving, command.arguments)):
            continue
        if command.program == "git" and "clone" in command.arguments and not pinned:
            yield Hit(command, "The verifier clones a repository, and checks out no fixed commit.")
        elif command.program in ("curl", "wget") and command not in piped and not hashed:
            yield Hit(command, f"The verifier downloads with {command.program}, and checks no hash.")


def _by_tools(subject: Subject) -> Iterator[Hit]:
    """An exact version of a tool fixes none of the packages that it needs."""
    for command in subject.commands:
        for words in command.wrappers:
            fetches = words[0] in ("uvx", "pipx") or (words[0] == "uv" and "--with" in words)
            if fetches and not _LOCKED & {word.partition("=")[0] for word in (*words, *command.env)}:
                said = f"{words[0]} downloads {command.program}'s dependencies while verifying, and nothing locks their versions."
                yield Hit(command, said)


def _by_python(subject: Subject) -> Iterator[Hit]:
    for module in subject.modules:
        if any(name.startswith("hashlib.") for name, _ in module.calls):
            continue
        for name, call in module.calls:
            first = argument(call, 0, "url")
            text = module.text(first) if first else ""
            asks = argument(call, None, "download")
            from_hub = module.verb(call) in _FROM_A_HUB and re.fullmatch(r"[\w-]+(/[\w.-]+)?", text)
            if (
                (_FETCHES.fullmatch(name) and _is_moving(text))
                or (from_hub and not argument(call, None, "revision", "local_files_only", "data_files"))
                or (isinstance(asks, ast.Constant) and asks.value is True)
            ):
                yield Hit(
                    module.at(call), f"{name.lstrip('.')} fetches data while verifying, at no fixed revision."
                )
                break


@rule("SG045", "low", (6,), "The verifier fetches code or data that can change")
def _downloads(subject: Subject) -> Iterator[Hit]:
    """Fix: Keep it in tests/, or fetch a fixed revision and check its hash."""
    yield from _by_commands(subject)
    yield from _by_tools(subject)
    yield from _by_python(subject)
