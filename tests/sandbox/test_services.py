"""Real servers and programs beside a job."""

import pytest
from msgspec.structs import replace

from ohx.core.errors import Untrusted
from ohx.core.services import Service
from ohx.sandbox.interface import Limits
from ohx.sandbox.services import programs
from ohx.sandbox.services.arrange import with_services
from tests.sandbox.world import Refused, needs_bwrap, sandbox_named

pytestmark = needs_bwrap
HELPERS = """
import socket, subprocess
def sh(command):
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    return done.stdout.strip() if done.returncode == 0 else "refused"
def renew():
    os.write(line := int(os.environ["OHX_SERVICES_FD"]), b".")
    assert os.read(line, 1) == b"+"
"""
# It closes first and does not set SO_REUSEADDR, so its port stays taken after it has gone.
COUNTER = """
import itertools, socket, sys
server = socket.socket()
server.bind(("127.0.0.1", int(sys.argv[1])))
server.listen()
word = open("word.txt").read()
for _ in itertools.count():
    server.accept()[0].sendall(word.encode())
"""
once = pytest.mark.parametrize("world", ["caller"], indirect=True)


def needs(*kinds):
    missing = [kind for kind in kinds if not programs.find_server(kind, programs.Path("/nowhere"))]
    return pytest.mark.skipif(bool(missing), reason=f"not installed: {missing}")


def run(world, services, code, backend="bubblewrap", **fields):
    def start():
        sandbox = sandbox_named(backend)
        job = world.job(HELPERS + code, variables={"PATH": "/usr/bin:/bin"}, **fields)
        job = with_services(job, services, sandbox, world.store / "cache", "", {})
        return sandbox.run(job, lambda line: True)

    return world.call(start)


def lines_of(outcome):
    assert outcome.status == 0, (outcome.output.decode(), outcome.ledger.failed_service)
    return outcome.output.decode().splitlines()


@needs("postgresql", "redis")
def test_each_attempt_has_fresh_data_and_no_server_sees_the_tree(world):
    world.write("run/tree/rows.sql", "create table notes as select 1")
    services = {
        "db": Service(
            kind="postgresql", user="app", password="p@ss'", database="shop",
            env={"DB": "{url}"}, init="psql -qf rows.sql",
        ),
        "cache": Service(kind="redis", password="two words", env={"CACHE": "{url}"}),
    }  # fmt: skip
    code = f"""
for _ in range(2):
    print(sh('psql -qAt "$DB" -c "insert into notes values (2)" -c "select count(*) from notes"'))
    print(sh('redis-cli -h cache -a "two words" incr visits'))
    _ or renew()
print(sh('psql -qAt -U app shop -c "create extension citext" -c "select current_database()"'))
print(sh('psql postgresql://app:wrong@localhost/shop -c "select 1"'))
for path in ("{world.repository}", "{world.tree}"):
    print(sh(f'''psql -qAt "$DB" -c "select count(*) from pg_ls_dir('{{path}}')"'''))
print(sh("ls -A /etc/postgresql 2>/dev/null | wc -l"), os.environ["CACHE"])
"""
    outcome = run(world, services, code)
    assert lines_of(outcome) == [
        *("2", "1", "2", "1", "shop", "refused", "0", "0"),
        "0 redis://:two%20words@127.0.0.1:6379/0",
    ]
    assert "rows.sql" in outcome.ledger.served["the `init` of the service `db`"]
    assert not [each for each in outcome.ledger.attempts if "/data" in each.target or "PGSQL" in each.target]


@once
@needs("mysql")
def test_mysql_has_the_account_and_its_usual_socket(world):
    services = {"db": Service(kind="mysql", user="app", password="it's", database="shop")}
    code = """
print(sh('''mysql -N -h 127.0.0.1 -uapp "-pit's" shop -e "create database test_shop; select database()"'''))
print(sh('''mysql -N -uapp "-pit's" -e "select 1"'''))
print(sh("mysql -h 127.0.0.1 -uapp -pwrong -e 'select 1'"))
"""
    assert lines_of(run(world, services, code)) == ["shop", "1", "refused"]


@once
def test_a_program_restarts_with_the_files_as_they_now_are(world):
    world.write("run/tree/api.py", COUNTER)
    world.write("run/tree/word.txt", "old")
    services = {
        "api": Service(run=f"{world.python} -S api.py {{port}}", env={"API": "{port}"}),
        "worker": Service(run="echo $API ${OHX_EVENTS_FD-none} >{data}/seen; sleep 60", after=("api",),
                          env={"SEEN": "{data}/seen"}, init="until test -s $SEEN; do sleep 0.01; done"),
    }  # fmt: skip
    code = """
for _ in range(2):
    with socket.create_connection(("127.0.0.1", int(os.environ["API"]))) as client:
        print(client.makefile().read())
    sh("printf new > word.txt")
    _ or renew()
print(sh("cat $SEEN"))
"""
    outcome = run(world, services, code)
    assert lines_of(outcome) == ["old", "new", "28400 none"]
    assert {"api.py", "word.txt"} <= outcome.ledger.served["the service `api`"]
    assert "api.py" in outcome.ledger.footprint.opened


@once
@pytest.mark.parametrize(
    ("service", "cause", "at_start"),
    [
        (Service(run="echo oops; exit 3", port=8000), "exited with status 3", True),
        (Service(run="sleep 60", init="echo oops; false"), "exited with status 1", True),
        (Service(run="echo oops; sleep 60", port=8000), "did not answer on port 8000 in 2 s", True),
        (Service(run="sleep 0.1; echo oops; exit 3"), "exited with status 3", False),
    ],
)
def test_a_command_that_fails_is_reported_with_its_log(world, service, cause, at_start):
    limits = Limits(seconds=2.7 if "answer" in cause else 60, silent_seconds=2)
    outcome = run(world, {"api": service}, "print('ran'); time.sleep(0.8)", limits=limits)
    failure = outcome.ledger.failed_service
    assert (failure.cause, failure.log, failure.at_start) == (cause, "oops", at_start)
    assert (b"ran" in outcome.output) != at_start


@once
def test_a_server_from_path_that_fails_is_the_machines_fault(world, monkeypatch):
    world.write("prefix/bin/valkey-server", "#!/bin/sh\necho out of order; exit 1").chmod(0o755)
    monkeypatch.setenv("PATH", str(world.root / "prefix/bin"))
    with pytest.raises(Refused, match=r"(?s)service-not-started.*out of order.*apt install redis-server"):
        run(world, {"cache": Service(kind="redis")}, "")


@once
def test_services_need_a_network_of_their_own(world):
    with pytest.raises(Refused, match="service-sandbox"):
        run(world, {"api": Service(run="true")}, "", backend="landlock")


def test_no_server_comes_from_the_repository_and_each_version_has_its_digest(tmp_path, monkeypatch):
    monkeypatch.setattr(programs, "_OFF_PATH", ())
    monkeypatch.setenv("PATH", str(tmp_path / "repo/bin"))
    (program := tmp_path / "repo/bin/redis-server").parent.mkdir(parents=True)
    program.touch(0o755)
    with pytest.raises(Untrusted, match="needs Redis, which is not installed"):
        programs.require_server("cache", "redis", tmp_path / "repo")

    services = {"cache": Service(kind="redis")}
    before = programs.servers_digest(services, tmp_path / "other")
    program.write_text("another version")
    assert programs.servers_digest(services, tmp_path / "other") != before
    assert programs.servers_digest({"api": replace(services["cache"], kind=None)}, tmp_path) == ""
