import pytest

from ohx.core.errors import SetupError
from ohx.core.services import Service, filled, ports_of, values_of
from ohx.formats.settings import read_settings


def services_in(text):
    return read_settings({"ohx.toml": text.encode()}.get, "")[1].services


@pytest.mark.parametrize(
    ("tables", "said"),
    [
        ("a = {}", "either `kind` or `run`"),
        ('a = { kind = "redis", run = "x" }', "either `kind` or `run`"),
        ('"../a" = { kind = "redis" }', "impossible name"),
        ('a = { run = "x", port = 80 }', "has the port 80"),
        ('a = { run = "x", user = "u" }', "only a server"),
        ('a = { kind = "mysql", database = "a`b" }', "impossible `database`"),
        ('a = { kind = "mysql", password = "a\\nb" }', "control character"),
        ('a = { kind = "redis", database = "shop" }', "Redis does not have"),
        ('a = { kind = "redis", env = { "A=" = "" } }', "impossible variable"),
        ('a = { run = "x {prot}" }', "unknown placeholder {prot}"),
        ('a = { run = "x", port = 8000 }, b = { run = "y", port = 8000 }', "same port"),
        ('a = { run = "x", env = { A = "" } }, b = { run = "y", env = { A = "" } }', "sets A"),
        ('a = { run = "x", env = { A = "http://localhost:8000" } }', "but no `port`"),
        ('a = { kind = "redis", after = ["b"] }, b = { run = "x" }', "start first"),
        ('a = { run = "x", after = ["b"] }', "no service"),
        ('a = { run = "x", after = ["b"] }, b = { run = "y", after = ["a"] }', "after itself"),
    ],
)
def test_a_table_that_cannot_work_is_refused(tables, said):
    with pytest.raises(SetupError) as refusal:
        services_in(f"services = {{ {tables} }}")
    assert said in refusal.value.cause


def test_servers_have_their_usual_ports_and_a_worker_has_none():
    services = services_in("""
        services.a = { kind = "postgresql" }
        services.b = { kind = "postgresql" }
        services.c = { kind = "redis" }
        services.api = { run = "serve ${prot}", env = { API = "{url}/users/{id}" } }
        services.worker = { run = "work", env = { BROKER = "redis://localhost:6379" }, after = ["api"] }
        """)
    assert ports_of(services) == {"a": 5432, "b": 5433, "c": 6379, "api": 28400}


@pytest.mark.parametrize(
    ("service", "url"),
    [
        (Service(kind="postgresql"), "postgresql://postgres:postgres@127.0.0.1:1/postgres"),
        (Service(kind="mysql"), "mysql://root@127.0.0.1:1/test"),
        (Service(kind="redis"), "redis://127.0.0.1:1/0"),
        (Service(kind="redis", user="u", password="a/b"), "redis://u:a%2Fb@127.0.0.1:1/0"),
    ],
)
def test_only_known_placeholders_are_filled(service, url):
    assert filled("{url} ${port} {id}", values_of(service, 1)) == url + " ${port} {id}"
