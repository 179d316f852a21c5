"""How each kind of server is prepared and started. None reads the machine's settings, or waits for the disk."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from ohx.core.services import HOST, USUAL_PORTS, Service
from ohx.sandbox.services.programs import Server


class Recipe(Struct, frozen=True, kw_only=True):
    argv: tuple[str, ...]  # starts in its data folder
    ready_text: str  # in its log; a port can be open before the server takes queries
    prepare: str = ""  # a script that makes an empty data folder in the current one
    files: Mapping[Path, str] = {}  # that `argv` names
    sockets: tuple[str, ...] = ()  # and their lock files, in the sandbox's own /tmp
    links: Mapping[str, str] = {}  # to its socket, from where distributions' clients look for one
    client_variables: Mapping[str, str] = {}  # with these, `init` needs no arguments to connect


def recipe(service: Service, server: Server, values: Mapping[str, str], data: Path) -> Recipe:
    write = {"postgresql": _postgresql, "redis": _redis, "mysql": _mysql}[server.kind]
    return write(service, server, values, data)


def _postgresql(service: Service, server: Server, values: Mapping[str, str], data: Path) -> Recipe:
    user, password, database, port = (values[key] for key in ("user", "password", "database", "port"))
    initdb = shlex.join(
        (
            *(str(server.tool("initdb")), "--pgdata=.", f"--username={user}", "--encoding=UTF8"),
            *("--pwfile=../password", "--auth-local=trust", "--no-sync", "--wal-segsize=1"),
            f"--auth-host={'md5' if service.password else 'trust'}",
        )
    )
    lines = [
        f"printf '%s\\n' {shlex.quote(password)} > ../password",
        # The first is that of the official image, and decides how text sorts.
        " || ".join(f"{initdb} --locale={locale}" for locale in ("en_US.UTF-8", "C.UTF-8", "C")),
    ]
    if database not in ("postgres", "template1"):
        single = shlex.join((str(server.program), "--single", "-D", ".", "-F", "-c", "exit_on_error=on"))
        lines.append(f"echo 'CREATE DATABASE \"{database}\"' | {single} postgres")
    options = {
        "listen_addresses": "*",  # The sandbox has only its own loopback.
        "port": port,
        "unix_socket_directories": "/tmp",
        "dynamic_shared_memory_type": "mmap",
        "fsync": "off",
        "synchronous_commit": "off",
        "full_page_writes": "off",
        "max_wal_size": "256MB",
        "lc_messages": "C",
        "timezone": "UTC",
    }
    return Recipe(
        argv=(str(server.program), "-D", str(data), *(f"--{key}={value}" for key, value in options.items())),
        ready_text="ready to accept connections",
        prepare="\n".join(lines),
        sockets=(f"/tmp/.s.PGSQL.{port}", f"/tmp/.s.PGSQL.{port}.lock"),
        links={"/run/postgresql": "/tmp", "/var/run/postgresql": "/tmp"},
        client_variables={
            "PGHOST": HOST,
            "PGPORT": port,
            "PGUSER": user,
            "PGPASSWORD": password,
            "PGDATABASE": database,
        },
    )


def _redis(service: Service, server: Server, values: Mapping[str, str], data: Path) -> Recipe:
    password, login = values["password"], list[str]()
    if service.user and service.user != "default":
        login = ["--user", service.user, "on", f">{password}" if password else "nopass", "~*", "&*", "+@all"]
    if password:
        login += ["--requirepass", password]
    return Recipe(
        argv=(str(server.program), "--port", values["port"], "--save", "", "--dir", str(data), *login),
        ready_text="ready to accept connections",
        client_variables={"REDISCLI_AUTH": password} if password else {},
    )


def _mysql(service: Service, server: Server, values: Mapping[str, str], data: Path) -> Recipe:
    user, password, database, port = (values[key] for key in ("user", "password", "database", "port"))
    # Every run copies these files, so they start small.
    small = ("--loose-innodb-log-file-size=8M", "--loose-innodb-redo-log-capacity=8M")
    if installer := server.tool("mariadb-install-db"):
        start = (str(installer), "--no-defaults", f"--basedir={server.prefix}", "--skip-name-resolve")
        prepare = shlex.join((*start, "--auth-root-authentication-method=normal", "--skip-test-db", *small))
    else:
        prepare = shlex.join((str(server.program), "--no-defaults", "--initialize-insecure", *small))

    secret = password.replace("\\", "\\\\").replace("'", "''")
    statements = ["DROP USER IF EXISTS 'root'@'127.0.0.1', 'root'@'::1'"]
    for account in (f"'{user}'@'%'", f"'{user}'@'localhost'"):
        statements += [
            f"CREATE USER IF NOT EXISTS {account}",
            f"ALTER USER {account} IDENTIFIED BY '{secret}'",
            f"GRANT ALL ON *.* TO {account} WITH GRANT OPTION",
        ]
    statements.append(f"CREATE DATABASE IF NOT EXISTS `{database}`")
    script = data.with_name("accounts.sql")
    is_usual = int(port) == USUAL_PORTS["mysql"]
    socket = "/tmp/mysql.sock" if is_usual else f"/tmp/mysql-{port}.sock"
    usual_sockets = ("/run/mysqld/mysqld.sock", "/var/run/mysqld/mysqld.sock", "/var/lib/mysql/mysql.sock")
    return Recipe(
        argv=(
            *(str(server.program), "--no-defaults", f"--datadir={data}", f"--port={port}", *small),
            *(f"--socket={socket}", f"--pid-file={data}/pid", f"--init-file={script}", "--skip-name-resolve"),
            *("--character-set-server=utf8mb4", "--skip-log-bin", "--loose-mysqlx=0"),
            *("--innodb-flush-log-at-trx-commit=0", "--innodb-use-native-aio=0", "--secure-file-priv=/tmp"),
        ),
        ready_text="ready for connections",
        prepare=f'{prepare} --datadir="$PWD"',
        files={script: "".join(f"{statement};\n" for statement in statements)},
        sockets=(socket, f"{socket}.lock"),
        links=dict.fromkeys(usual_sockets if is_usual else (), socket),
        client_variables={"MYSQL_HOST": HOST, "MYSQL_TCP_PORT": port, "MYSQL_PWD": password},
    )
