"""A server that runs beside the tests, as a `[services.NAME]` table describes it."""

import re
from collections.abc import Callable, Mapping
from typing import Literal

from msgspec import Struct

Kind = Literal["postgresql", "redis", "mysql"]
HOST = "127.0.0.1"
USUAL_PORTS: dict[Kind, int] = {"postgresql": 5432, "redis": 6379, "mysql": 3306}
# Below the ports that the kernel gives to clients, and above those that tests tend to choose.
_FIRST_FREE_PORT = 28400
# `${name}` belongs to the shell.
PLACEHOLDER = re.compile(r"(?<!\$)\{([a-z]+)\}")


class Service(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    kind: Kind | None = None
    run: str | None = None  # for the shell; any program
    env: dict[str, str] = {}  # for the tests, and for every service
    port: int | None = None
    user: str | None = None
    password: str | None = None
    database: str | None = None
    init: str | None = None  # for the shell, once the server answers
    after: tuple[str, ...] = ()  # other programs that must be up before this one starts

    def placeholders(self) -> set[str]:
        texts = (self.run or "", self.init or "", *self.env.values())
        return {found for text in texts for found in PLACEHOLDER.findall(text)}

    @property
    def listens(self) -> bool:
        """A worker does not."""
        return bool(self.kind or self.port or self.placeholders() & {"port", "url"})


def command_label(name: str, key: Literal["run", "init"]) -> str:
    """Names one command of one service, in messages and in what the contract keeps."""
    return f"the service `{name}`" if key == "run" else f"the `init` of the service `{name}`"


def ports_of(services: Mapping[str, Service]) -> dict[str, int]:
    """The first server of a kind has the usual port, so that an address in the project's own files works."""
    ports = {name: service.port for name, service in services.items() if service.port}
    for name, service in sorted(services.items()):
        if service.listens and name not in ports:
            port = USUAL_PORTS[service.kind] if service.kind else _FIRST_FREE_PORT
            while port in ports.values():
                port += 1
            ports[name] = port
    return ports


def values_of(service: Service, port: int | None) -> dict[str, str]:
    """What its placeholders stand for."""
    address = {"host": HOST, "port": str(port)}
    if service.kind is None:
        return address | {"url": f"http://{HOST}:{port}"}
    from urllib.parse import quote

    user = service.user or {"postgresql": "postgres", "mysql": "root", "redis": "default"}[service.kind]
    database = service.database or {"postgresql": user, "mysql": "test", "redis": "0"}[service.kind]
    # Without the setting PostgreSQL takes any password, and many projects insist on having one.
    password = service.password or ("postgres" if service.kind == "postgresql" else "")
    login = f"{user}:{quote(password, safe='')}@" if password else f"{user}@"
    if service.kind == "redis" and not service.user:
        login = login.removeprefix(user) if password else ""
    url = f"{service.kind}://{login}{HOST}:{port}/{database}"
    return address | {"user": user, "password": password, "database": database, "url": url}


def filled(text: str, values: Mapping[str, str], quote: Callable[[str], str] = str) -> str:
    """Other words in braces stay, since a command or an address may have its own."""
    return PLACEHOLDER.sub(lambda match: quote(values[match[1]]) if match[1] in values else match[0], text)
