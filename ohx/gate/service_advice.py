"""Say which servers the failing tests lacked, and write the settings that would start them."""

import json
import re
from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import asdict, replace

from ohx.core.hints import Hint, Setting
from ohx.core.paths import join
from ohx.core.services import USUAL_PORTS, Kind, Service, ports_of
from ohx.formats.declared_services import Declared, address_of, declared_services
from ohx.sandbox.services.programs import PRODUCTS
from ohx.suites.suite import Locking

# How a server, or its clients, are named in an error or in a socket's path.
_NAMES: dict[Kind, str] = {
    "postgresql": r"postgres|psycopg|asyncpg|pg8000|pgsql|\b5432\b",
    "redis": r"redis(?!t)|valkey|\b6379\b",
    "mysql": r"mysql|mariadb|\b3306\b",
}
_UNREACHABLE = re.compile(
    r"connect|refused|resol(ve|ution)|host name|service not known|reachable|available|running|not set|unset"
    r"|requires?\b|needs?\b|\bno \w+ server",
    re.IGNORECASE,
)
_NOT_INSTALLED = re.compile(r"ModuleNotFoundError|No module named|could not import")
_VARIABLE = re.compile(r"\b[A-Z][A-Z0-9]*_[A-Z0-9_]+\b")
_ADDRESS_VARIABLE = re.compile(r"(^|_)(URL|URI|DSN)$")
_USUAL: dict[Kind, tuple[str, str]] = {
    "postgresql": ("db", "DATABASE_URL"),
    "mysql": ("db", "DATABASE_URL"),
    "redis": ("redis", "REDIS_URL"),
}


def advice(texts: Sequence[str], refused: Collection[str], locking: Locking) -> list[Hint]:
    """`texts` say why tests failed or were skipped. `refused` are the addresses at which they found nothing."""
    texts = [text for text in dict.fromkeys(texts) if not _NOT_INSTALLED.search(text)]
    services = dict(locking.settings.services)
    declared = declared_services(locking.read, locking.tracked, locking.layout.folder) if texts else []
    hints = []
    for kind in USUAL_PORTS:
        if not texts or any(service.kind == kind for service in services.values()):
            continue
        found = _declared_and_lacking(kind, declared, texts, refused) or _guessed(kind, texts, refused)
        if found is None:
            continue
        name = found.name if found.name not in services else f"{found.name}-{kind}"
        taken = {variable for service in services.values() for variable in service.env}
        services[name] = service = replace(
            found.service,
            env={key: value for key, value in found.service.env.items() if key not in taken},
            port=None if found.service.port in ports_of(services).values() else found.service.port,
        )
        origin = f", which {found.path} starts" if found.path else ""
        setting = Setting(f"services.{_key(name)}", value=_toml(asdict(service)))
        text = (
            f"Some tests seem to need {PRODUCTS[kind].title}{origin}. To start it in the sandbox, put this "
            f"{_place(locking)} and lock again (with `ohx accept` once there is a contract): "
            f"{setting.key} = {setting.value}"
        )
        hints.append(Hint(text, setting))
    return hints


def _declared_and_lacking(
    kind: Kind, declared: Sequence[Declared], texts: Sequence[str], refused: Collection[str]
) -> Declared | None:
    for each in (each for each in declared if each.service.kind == kind):
        service = each.service
        variables = {found for text in texts for found in _VARIABLE.findall(text)}
        host = re.compile(rf"""["' @/]{re.escape(each.name)}["':]""")
        if (
            _is_named(kind, texts, refused)
            or not variables.isdisjoint(service.env)
            or any(target.endswith(f":{service.port}") for target in refused)
            or any(host.search(text) and _UNREACHABLE.search(text) for text in texts)
        ):
            return each if service.env else replace(each, service=_with_a_variable(service, kind, texts))
    return None


def _guessed(kind: Kind, texts: Sequence[str], refused: Collection[str]) -> Declared | None:
    if not _is_named(kind, texts, refused):
        return None
    service = Service(kind=kind)
    if address := next((found for text in texts for found in _addresses_in(text, kind)), None):
        service = address
    return Declared(_USUAL[kind][0], _with_a_variable(service, kind, texts), "")


def _addresses_in(text: str, kind: Kind) -> Iterator[Service]:
    """An error may quote the address that the project uses. Its password may be a secret, and is left out."""
    for word in re.findall(r"[\w+]+://[^\s'\"]+", text):
        if (service := address_of(word)) and service.kind == kind:
            yield replace(service, password=None)


def _is_named(kind: Kind, texts: Sequence[str], refused: Collection[str]) -> bool:
    names = re.compile(_NAMES[kind], re.IGNORECASE)
    if any(map(names.search, refused)):
        return True
    return any(names.search(text) and (_UNREACHABLE.search(text) or "KeyError" in text) for text in texts)


def _with_a_variable(service: Service, kind: Kind, texts: Sequence[str]) -> Service:
    """That which the tests asked for, or else the usual one."""
    named = (found for text in texts for found in _VARIABLE.findall(text) if _ADDRESS_VARIABLE.search(found))
    fitting = (found for found in named if re.search(_NAMES[kind], found, re.IGNORECASE))
    return replace(service, env={next(fitting, _USUAL[kind][1]): "{url}"})


def _place(locking: Locking) -> str:
    shared = join(locking.layout.folder, "pyproject.toml")
    if shared in locking.tracked and b"[tool.ohx" in locking.read(shared):
        return "under [tool.ohx] in pyproject.toml"
    return "at the top of ohx.toml"


def _toml(value: object) -> str:
    """On one line, as every warning is."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(key)} = {_toml(each)}" for key, each in value.items() if each) + " }"
    return json.dumps(value, ensure_ascii=False)


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else json.dumps(key, ensure_ascii=False)
