"""What an agent may do, and what its task should need. The first is enforced; the second only judges."""

import hashlib
import os
import re
from collections.abc import Iterable
from urllib.parse import SplitResult

import msgspec
from msgspec import Struct

from ohx.agent.redaction import SHORTEST_SECRET
from ohx.core.codec import encode
from ohx.core.errors import SetupError
from ohx.core.paths import is_below
from ohx.core.settings import Positive
from ohx.formats.globs import covers
from ohx.formats.settings import nearest
from ohx.formats.text import parse_toml

_HOST = re.compile(r"((?:\*\.)?[\w.-]+|\[[0-9a-f:]+\])(?::(\d{1,5}))?")
_WEB_PORTS = {"http": 80, "https": 443}


class Allow(Struct, frozen=True, omit_defaults=True):
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()


class Declared(Struct, frozen=True, omit_defaults=True):
    """A field is None where the task says nothing about that kind of action."""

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

    def secrets(self) -> list[str]:
        """Returns the values of the allowed variables, which no record may hold."""
        values = (os.environ.get(name, "") for name in self.allow.variables)
        return [value for value in values if len(value) >= SHORTEST_SECRET]

    def rule_for_host(self, target: str) -> str | None:
        found = _pattern_for_host(self.allow.hosts, target)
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
        elif kind == "read":  # To change a file is also to read it.
            within = _covers((*declared, *(task.writes or ())), target)
        elif kind == "write":
            within = _covers(declared, target)
        else:
            within = _pattern_for_host(declared, target) is not None
        return "within" if within else "outside"


def host_and_port(url: SplitResult) -> str:
    """Spells the server of an http or https URL as the ledger does. Raises ValueError for a bad port."""
    host = url.hostname or ""
    port = url.port or _WEB_PORTS[url.scheme or "http"]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def read_policy(source: str, content: bytes) -> Policy:
    values = parse_toml(source, content)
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
        if isinstance(table, dict):
            for key in table:
                if key not in (valid := tables[name].__struct_fields__):
                    raise _bad(
                        source,
                        f"`{name}.{key}` is unknown",
                        f"The nearest valid key is `{nearest(key, valid)}`.",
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


def _pattern_for_host(patterns: Iterable[str], target: str) -> str | None:
    host, _, port = target.lower().rpartition(":")
    host = host.rstrip(".")
    for pattern in patterns:
        if found := _HOST.fullmatch(pattern.lower()):
            named = host == found[1] or (found[1][0] == "*" and host.endswith(found[1][1:]))
            ports = [int(found[2])] if found[2] else _WEB_PORTS.values()
            if named and port in map(str, ports):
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
