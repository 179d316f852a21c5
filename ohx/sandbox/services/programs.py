"""Find the machine's own server programs."""

import glob
import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from ohx.core.errors import Untrusted
from ohx.core.services import Kind, Service
from ohx.sandbox.view import SYSTEM, homes, real


class Product(Struct, frozen=True):
    title: str
    programs: tuple[str, ...]  # the server's names
    clients: tuple[tuple[str, ...], ...]  # each by all its names, under any of which the tests find it
    debian: str
    fedora: str
    conda: str


PRODUCTS: dict[Kind, Product] = {
    "postgresql": Product(
        "PostgreSQL",
        ("postgres",),
        (("psql",), ("pg_dump",), ("pg_restore",), ("pg_isready",), ("createdb",), ("dropdb",)),
        debian="postgresql",
        fedora="postgresql-server",
        conda="postgresql",
    ),
    "redis": Product(
        "Redis",
        ("redis-server", "valkey-server"),
        (("redis-cli", "valkey-cli"),),
        debian="redis-server",
        fedora="valkey",
        conda="valkey-server",
    ),
    "mysql": Product(
        "MySQL or MariaDB",
        ("mariadbd", "mysqld"),
        (("mariadb", "mysql"), ("mariadb-dump", "mysqldump"), ("mariadb-admin", "mysqladmin")),
        debian="mariadb-server",
        fedora="mariadb-server",
        conda="mysql-server",
    ),
}
# Distributions keep servers off PATH, some in a folder for each version.
_OFF_PATH = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/usr/local/pgsql/bin",
    "/usr/local/mysql/bin",
    "/usr/local/bin",
    "/usr/bin",
    "/usr/sbin",
    "/usr/libexec",
)
_HEADER_BYTES = 4096


class Server(Struct, frozen=True):
    kind: Kind
    program: Path  # under its own name, by which some programs choose what to be

    @property
    def prefix(self) -> Path:
        return self.program.parent.parent

    def tool(self, *names: str) -> Path | None:
        """Another program of the same installation."""
        folders = (self.program.parent, self.prefix / "bin", self.prefix / "scripts")
        found = (folder / name for name in names for folder in folders)
        return next((path for path in found if os.access(path, os.X_OK)), None)

    def readable(self) -> list[Path]:
        """What the sandbox must show of an installation outside the system's folders."""
        prefix = self.prefix
        if any(self.program.is_relative_to(folder) for folder in SYSTEM):
            return []
        folders = [self.program.parent, *(prefix / name for name in ("bin", "scripts", "lib", "lib64"))]
        # In a home folder, `share` holds the data of every other program too.
        is_personal = prefix in homes() or prefix.name == ".local"
        shared = ("share/postgresql", "share/mysql", "share/mariadb") if is_personal else ("share",)
        return [*folders, *(prefix / name for name in shared)]

    def digest(self) -> str:
        """A program's header holds the id of its build, so this differs for each version."""
        with self.program.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            return hashlib.sha256(b"%d " % size + file.read(_HEADER_BYTES)).hexdigest()[:16]


def find_server(kind: Kind, repository: Path) -> Server | None:
    """PATH chooses among versions, and otherwise the newest wins. No change can supply a server."""
    for folder in _folders():
        for name in PRODUCTS[kind].programs:
            path = Path(folder, name)
            if not (os.access(path, os.X_OK | os.R_OK) and path.is_file()):
                continue
            if any(real(each).is_relative_to(real(repository)) for each in (path, path.parent)):
                continue
            beside = real(path).with_name(name)
            server = Server(kind, beside if beside.exists() else real(path))
            if kind != "postgresql" or server.tool("initdb"):
                return server
    return None


def require_server(name: str, kind: Kind, repository: Path) -> Server:
    if server := find_server(kind, repository):
        return server
    cause = f"The service `{name}` needs {PRODUCTS[kind].title}, which is not installed."
    raise Untrusted("service-missing", cause, how_to_install(kind))


def how_to_install(kind: Kind) -> str:
    product = PRODUCTS[kind]
    return (
        f"Install it with `sudo apt install {product.debian}` or `sudo dnf install {product.fedora}`, or put "
        f"conda-forge's `{product.conda}` on PATH, outside the repository. It need not be running."
    )


def servers_digest(services: Mapping[str, Service], repository: Path) -> str:
    """Evidence holds only for the versions that it was made with. Empty if there are no servers."""
    kinds = sorted({service.kind for service in services.values() if service.kind})
    found = ((kind, find_server(kind, repository)) for kind in kinds)
    return "".join(f" {kind}:{server.digest() if server else 'missing'}" for kind, server in found)


def _folders() -> Iterator[str]:
    yield from filter(os.path.isabs, os.get_exec_path())
    for pattern in _OFF_PATH:
        yield from sorted(glob.glob(pattern), key=_numbers, reverse=True)


def _numbers(path: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", path)]
