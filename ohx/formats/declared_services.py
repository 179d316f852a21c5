"""The servers that a project's CI workflows and compose files start, as ohx's settings would name them."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

from msgspec import Struct
from msgspec.structs import replace

from ohx.core.paths import is_below, name, parent
from ohx.core.services import USUAL_PORTS, Kind, Service
from ohx.formats.service_settings import NAME
from ohx.formats.text import Unreadable
from ohx.formats.yaml_text import parse_yaml

_IMAGES: dict[Kind, str] = {
    "postgresql": r"postgres(ql)?|postgis|pgvector|timescaledb.*",
    "redis": r"redis(-stack.*)?|valkey",
    "mysql": r"mysql(-server)?|mariadb|percona.*",
}
_SCHEMES: dict[str, Kind] = {
    **dict.fromkeys(("postgres", "postgresql", "postgis", "psql", "pgsql"), "postgresql"),
    **dict.fromkeys(("redis", "valkey"), "redis"),
    **dict.fromkeys(("mysql", "mariadb"), "mysql"),
}
# The variables by which the official images are set up, and the prefixes of those by which projects find them.
_OF_THE_IMAGE: dict[Kind, tuple[str, ...]] = {
    "postgresql": ("POSTGRES_", "POSTGRESQL_"),
    "redis": ("REDIS_", "VALKEY_"),
    "mysql": ("MYSQL_", "MARIADB_"),
}
_OF_THE_PROJECT: dict[Kind, str] = {
    "postgresql": r"^PG[A-Z]+$|(^|_)(POSTGRES(QL)?|PG|DB|DATABASE|SQL)_",
    "redis": r"(^|_)(REDIS|VALKEY)_",
    "mysql": r"(^|_)(MYSQL|MARIADB|DB|DATABASE|SQL)_",
}
_COMPOSE = re.compile(r"(docker-)?compose([.-].+)?\.ya?ml")
_WITH_A_DEFAULT = re.compile(r"\$\{\w+:?-([^}]*)\}")
_GIVEN_PORT = re.compile(r"\$\{\{\s*job\.services\.[^}]*ports[^}]*\}\}")
_LOCAL = ("localhost", "127.0.0.1", "0.0.0.0", "::1")
_Variables = dict[str, str]


class Declared(Struct, frozen=True):
    name: str
    service: Service
    path: str


class _Container(Struct, frozen=True):
    name: str
    image: str
    own: _Variables  # that set it up
    ports: list[Any]
    around: _Variables  # that the project gets


def declared_services(read: Callable[[str], bytes], files: Collection[str], folder: str) -> list[Declared]:
    """CI's come first, since they are those of the tests. Files that cannot be read are passed over."""
    workflows = sorted(p for p in files if parent(p) == ".github/workflows" and p.endswith((".yml", ".yaml")))
    composed = [path for path in files if _COMPOSE.fullmatch(name(path))]
    composed.sort(key=lambda path: (not is_below(path, folder), "test" not in path, len(path), path))
    sources = [
        *((path, _github) for path in sorted(workflows, key=lambda path: "test" not in path)),
        *((path, _gitlab) for path in files if path == ".gitlab-ci.yml"),
        *((path, _compose) for path in composed),
    ]
    found = []
    for path, containers in sources:
        try:
            document = parse_yaml(path, read(path))
        except Unreadable:
            continue
        for container in containers(document):
            if service := _service(container):
                found.append(
                    Declared(container.name if NAME.fullmatch(container.name) else "db", service, path)
                )
    return found


def address_of(text: str) -> Service | None:
    """The server that a URL such as `postgresql+asyncpg://app:secret@db:5433/shop` asks for."""
    try:
        url = urlsplit(text)
        kind, port = _SCHEMES.get(url.scheme.partition("+")[0]), url.port
    except ValueError:
        return None
    if kind is None:
        return None
    database = url.path.strip("/") if kind != "redis" else ""
    return _plain(kind, port, unquote(url.username or ""), unquote(url.password or ""), database)


def _plain(kind: Kind, port: int | None, user: str, password: str, database: str) -> Service:
    """Without what ohx's settings would refuse, or assume anyway."""
    return Service(
        kind=kind,
        port=port if port and 1024 <= port <= 65535 and port != USUAL_PORTS[kind] else None,
        user=user if NAME.fullmatch(user) else None,
        password=password if password and password.isprintable() else None,
        database=database if NAME.fullmatch(database) else None,
    )


def _github(document: dict[str, Any]) -> Iterator[_Container]:
    for job in map(_mapping, _mapping(document.get("jobs")).values()):
        around = _variables(document.get("env")) | _variables(job.get("env"))
        for step in _sequence(job.get("steps")):
            around |= _variables(_mapping(step).get("env"))
        for key, each in _mapping(job.get("services")).items():
            spec = _mapping(each) or {"image": each}
            own, ports = _variables(spec.get("env")), _sequence(spec.get("ports"))
            yield _Container(key, str(spec.get("image")), own, ports, around)


def _gitlab(document: dict[str, Any]) -> Iterator[_Container]:
    shared = _sequence(document.get("services")) + _sequence(
        _mapping(document.get("default")).get("services")
    )
    jobs = [job for job in map(_mapping, document.values()) if "script" in job or "services" in job]
    for job in sorted(jobs, key=lambda job: "variables" not in job):
        around = _variables(document.get("variables")) | _variables(job.get("variables"))
        for each in _sequence(job.get("services")) or shared:
            spec = _mapping(each) or {"name": each}
            image = str(spec.get("name"))
            alias = str(spec.get("alias") or image.partition(":")[0].replace("/", "-")).partition(",")[0]
            yield _Container(alias, image, around | _variables(spec.get("variables")), [], around)


def _compose(document: dict[str, Any]) -> Iterator[_Container]:
    specs = {key: _mapping(each) for key, each in _mapping(document.get("services")).items()}
    around: _Variables = {}
    for spec in specs.values():
        if not _kind_of(str(spec.get("image"))):
            around = _variables(spec.get("environment")) | around
    for key, spec in specs.items():
        own, ports = _variables(spec.get("environment")), _sequence(spec.get("ports"))
        yield _Container(key, str(spec.get("image")), own, ports, around)


def _kind_of(image: str) -> Kind | None:
    stem = re.split(r"[:@]", _WITH_A_DEFAULT.sub(r"\1", image).rpartition("/")[2])[0]
    return next((kind for kind, names in _IMAGES.items() if re.fullmatch(names, stem)), None)


def _service(container: _Container) -> Service | None:
    if (kind := _kind_of(container.image)) is None:
        return None

    def setting(*keys: str) -> str:
        values = (container.own.get(prefix + key) for key in keys for prefix in _OF_THE_IMAGE[kind])
        return next(filter(None, values), "")

    user = setting("USER", "USERNAME")
    password = setting("ROOT_PASSWORD") if kind == "mysql" and not user else setting("PASSWORD")
    database = setting("DB", "DATABASE") if kind != "redis" else ""
    service = _plain(kind, _published(container.ports), user, password, database)
    env = {}
    for variable, value in container.around.items():
        if (wanted := address_of(value.replace("{port}", "1"))) and wanted.kind == kind:
            env[variable] = re.sub(r"(//(?:[^/]*@)?)[^/?]*", r"\1{host}:{port}", value, count=1)
            # The project's address says which account its tests use, where the image has two.
            service = replace(
                service,
                user=wanted.user or service.user,
                password=wanted.password if wanted.user or wanted.password else service.password,
                database=wanted.database or service.database,
            )
        elif "://" not in value and (value == container.name or re.search(_OF_THE_PROJECT[kind], variable)):
            is_host = value in _LOCAL or (value == container.name and re.search("HOST|SERVER|ADDR", variable))
            env[variable] = "{host}" if is_host else "{port}" if variable.endswith("PORT") else value
    return replace(service, env=env)


def _published(ports: list[Any]) -> int | None:
    """The machine's side of a mapping such as `127.0.0.1:5433:5432`."""
    for each in ports:
        parts = _WITH_A_DEFAULT.sub(r"\1", str(each)).split(":")
        text = str(each.get("published")) if isinstance(each, dict) else "".join(parts[-2:-1])
        if text.isdecimal() and len(text) <= 5:
            return int(text)
    return None


def _variables(value: object) -> _Variables:
    """Values that only CI or the shell knows, such as secrets, are left out."""
    pairs = dict(str(each).partition("=")[::2] for each in _sequence(value)) | dict(_mapping(value))
    texts = {key: text for key, text in pairs.items() if isinstance(text, str)}
    known = {key: _GIVEN_PORT.sub("{port}", _WITH_A_DEFAULT.sub(r"\1", text)) for key, text in texts.items()}
    expanded = {
        key: re.sub(r"\$\{?(\w+)\}?", lambda match: known.get(match[1], match[0]), text)
        for key, text in known.items()
    }
    return {key: text for key, text in expanded.items() if key and text and "$" not in text}


def _mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def _sequence(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
