"""Check the `[services.NAME]` tables."""

import difflib
import re
from collections.abc import Iterator, Mapping

from ohx.core.errors import SetupError
from ohx.core.services import Service, ports_of, values_of
from ohx.core.settings import Settings

# Such a name needs no quoting in a path, an address or a hosts file.
NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,62}")
_LOCAL_PORT = re.compile(r"(?:localhost|127\.0\.0\.1):(\d+)")
_PLACEHOLDERS = ("url", "host", "port", "user", "password", "database", "data")
_Fault = tuple[str, str]  # what is wrong with a table, and what to do


def check_services(path: str, settings: Settings) -> None:
    for name, service in settings.services.items():
        for fault, remedy in (*_faults(name, service), *_clashes(name, settings.services)):
            raise SetupError("settings-bad-value", f"{path}: [services.{name}] {fault}.", remedy)


def _faults(name: str, service: Service) -> Iterator[_Fault]:
    plain = "Use at most 63 letters, digits, `_`, `.` and `-`."
    if not NAME.fullmatch(name):
        yield "has an impossible name", plain
    if bool(service.kind) == bool(service.run and service.run.strip()):
        remedy = 'Set `kind` to "postgresql", "redis" or "mysql", or set `run` to a command.'
        yield "needs either `kind` or `run`", remedy
    if service.port is not None and not 1024 <= service.port <= 65535:
        yield f"has the port {service.port}", "Choose one from 1024 to 65535, or leave `port` out."
    for key in ("user", "password", "database"):
        value = getattr(service, key)
        if value is not None and not service.kind:
            yield f"has `{key}`, which only a server with a `kind` takes", "Put the value in `env`."
        if value and key != "password" and not NAME.fullmatch(value):
            yield f"has an impossible `{key}`", plain
    if service.password and not service.password.isprintable():
        yield "has a control character in its `password`", "Remove it."
    if service.kind == "redis" and service.database not in (None, *map(str, range(16))):
        yield "names a database that Redis does not have", 'Use "0" to "15".'
    if any(not variable or "=" in variable for variable in service.env):
        yield "has an impossible variable in `env`", "Correct it."
    known = [*values_of(service, 0), *(["data"] if service.run else [])]
    for word in sorted(service.placeholders().difference(known)):
        # Other words in braces are the project's own, as in "/users/{user}".
        if word not in _PLACEHOLDERS and (near := difflib.get_close_matches(word, known, n=1, cutoff=0.75)):
            yield f"has the unknown placeholder {{{word}}}", f"The nearest is {{{near[0]}}}."


def _clashes(name: str, services: Mapping[str, Service]) -> Iterator[_Fault]:
    service, others = services[name], {key: each for key, each in services.items() if key != name}
    for other, theirs in others.items():
        if service.port and service.port == theirs.port:
            yield f"has the same port as [services.{other}]", "Give each its own."
        for variable in sorted(service.env.keys() & theirs.env.keys()):
            yield f"sets {variable}, as [services.{other}] does", "Set it once: every service gets it."
    if not service.listens:
        named = {int(port) for value in service.env.values() for port in _LOCAL_PORT.findall(value)}
        for port in sorted(named.difference(ports_of(services).values())):
            remedy = f"Add `port = {port}`, so that the tests wait until it answers."
            yield f"has an address with the port {port}, but no `port`", remedy
    if service.after and service.kind:
        yield "has `after`, but servers with a `kind` start first", "Remove it."
    for other in service.after:
        if other not in services:
            yield f"starts after `{other}`, which is no service", f"Name one of: {', '.join(services)}."
    earlier = list(service.after)
    for other in earlier:
        earlier += [each for each in services.get(other, Service()).after if each not in earlier]
    if name in earlier:
        yield "would have to start after itself", "Remove a name from `after`."
