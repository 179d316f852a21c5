"""What an agent may do, and what its task should need. The first is enforced; the second only judges."""

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from ohx.core.codec import encode
from ohx.core.errors import SetupError
from ohx.core.paths import is_below
from ohx.core.settings import Positive
from ohx.formats.globs import covers
from ohx.formats.settings import nearest
from ohx.formats.text import parse_toml

_HOST = re.compile(r"((?:\*\.)?[\w.-]+|\[[0-9a-f:]+\])(?::(\d{1,5}))?")
_WEB_PORTS = (80, 443)


class Allow(Struct, frozen=True, omit_defaults=True):
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()


class Declared(Struct, frozen=True, omit_defaults=True):
    """None: the task says nothing of that kind."""

    prompt: str = ""
    reads: tuple[str, ...] | None = None
    writes: tuple[str, ...] | None = None
    commands: tuple[str, ...] | None = None
    hosts: tuple[str, ...] | None = None


class Bounds(Struct, frozen=True, omit_defaults=True):
    seconds: Positive = 24 * 3600
    memory_mb: Positive = 16384
    processes: Positive = 4096
    turns: Positive = 30
    tokens: Positive = 200_000


class Policy(Struct, frozen=True, omit_defaults=True):
    allow: Allow = Allow()
    task: Declared = Declared()
    limits: Bounds = Bounds()

    @property
    def digest(self) -> str:
        return hashlib.sha256(encode(self)).hexdigest()

    def rule_for_host(self, host: str, port: int) -> str | None:
        found = _naming(self.allow.hosts, host, port)
        return found and f"allow.hosts: {found}"

    def instruction(self, kind: str, target: str) -> str:
        """`target` is a path (relative in the workspace), a program, or host:port."""
        task = self.task
        declared = {"read": task.reads, "write": task.writes, "exec": task.commands}.get(kind, task.hosts)
        if declared is None:
            return "undeclared"
        if kind == "exec":
            # A bare name is held against the program's name alone, and not against its folders.
            with_folder = [each for each in declared if "/" in each]
            within = _matches(declared, os.path.basename(target)) or _matches(with_folder, target)
        elif kind in ("read", "write"):
            # To change a file is also to read it, and to reach one is to go through its folders.
            within = _covers((*declared, *(task.writes or ()) * (kind == "read")), target)
        else:
            host, _, port = target.rpartition(":")
            within = port.isdigit() and _naming(declared, host, int(port)) is not None
        return "within" if within else "outside"


def read_policy(path: Path) -> Policy:
    try:
        values = parse_toml(str(path), path.read_bytes())
    except OSError as error:
        raise _bad(str(path), f"it cannot be read ({error.strerror})", "Check the path.") from error
    return policy_from(str(path), values)


def policy_from(source: str, values: dict[str, Any]) -> Policy:
    tables: dict[str, type[Struct]] = {"allow": Allow, "task": Declared, "limits": Bounds}
    homes = {key: name for name, table in tables.items() for key in table.__struct_fields__}
    for name, table in values.items():
        if name not in tables:
            hint = (
                f"It belongs under [{homes[name]}]."
                if name in homes
                else f"The nearest is [{nearest(name, tables)}]."
            )
            raise _bad(source, f"`{name}` is not one of its tables", hint)
        for key in table if isinstance(table, dict) else ():
            if key not in (valid := tables[name].__struct_fields__):
                raise _bad(
                    source, f"`{name}.{key}` is unknown", f"The nearest valid key is `{nearest(key, valid)}`."
                )
    try:
        policy = msgspec.convert(values, Policy)
    except msgspec.ValidationError as error:
        raise _bad(source, str(error).replace("`$.", "`"), "Correct the value.") from error
    for host in (*policy.allow.hosts, *(policy.task.hosts or ())):
        if not _HOST.fullmatch(host.lower()):
            raise _bad(
                source, f"`{host}` is not a host", "Write example.com, *.example.com or example.com:8443."
            )
    if any(
        not text or "\0" in text
        for text in (*policy.allow.read, *policy.allow.write, *policy.allow.variables)
    ):
        raise _bad(source, "[allow] has an empty or impossible entry", "Remove it.")
    allow, task = policy.allow, policy.task
    for patterns in (allow.read, allow.write, task.reads, task.writes, task.commands):
        for text in patterns or ():
            try:
                _matches([text], "file")
            except (ValueError, re.error) as error:
                raise _bad(source, f"`{text}` is not a pattern", "Write it as in .gitignore.") from error
    return policy


def as_pattern(text: str) -> str:
    """`./x` means the `x` at the top, which .gitignore spells `/x`."""
    return re.sub(r"^(!?)\./", r"\1/", text)


def _bad(source: str, cause: str, remedy: str) -> SetupError:
    return SetupError("policy-broken", f"The policy {source}: {cause}.", remedy)


def _naming(patterns: Iterable[str], host: str, port: int) -> str | None:
    host = host.lower().rstrip(".")
    for pattern in patterns:
        found = _HOST.fullmatch(pattern.lower())
        named = found and (host == found[1] or (found[1][0] == "*" and host.endswith(found[1][1:])))
        if found and named and port in ((int(found[2]),) if found[2] else _WEB_PORTS):
            return pattern
    return None


def _matches(patterns: Iterable[str], path: str) -> bool:
    return covers(map(as_pattern, patterns), "", as_pattern(path).lstrip("/"))


def _covers(patterns: Iterable[str], path: str) -> bool:
    """Whether the path is declared, or is a folder on the way to what is."""
    # `*` is all of the workspace, not all of the machine.
    if path[0] in "/~":
        outside = [each for each in patterns if each.lstrip("!").startswith(("/", "~"))]
        # `~/x` is in the agent's home, or a link from there to the caller's.
        lines = [re.sub(r"^(!?)~", r"\1/~", each) for each in outside]
        lines += [os.path.expanduser(each) for each in outside if each[0] == "~"]
    else:
        lines = ["*" if each in (".", "./") else as_pattern(each) for each in patterns if each[:1] != "~"]
    path = path.lstrip("/")
    on_the_way = any(path == "." or is_below(each.strip("/"), path) for each in lines)
    # The ledger does not say whether a path is a folder, which `name/` asks for.
    return on_the_way or _matches([each.rstrip("/") or "*" for each in lines], path)
