"""The settings that locking prints where tests lacked a server. They must be valid as printed."""

import textwrap

import pytest

from ohx.core.contract import Layout
from ohx.core.services import Service
from ohx.core.settings import Settings
from ohx.formats.settings import read_settings
from ohx.gate.service_advice import advice
from ohx.output.history.words import setting_lines
from ohx.suites.suite import Locking

REFUSED = 'psycopg.OperationalError: connection to server at "127.0.0.1" failed: Connection refused'
WORKFLOW = """
    jobs:
      test:
        env: {DATABASE_URL: "postgresql+psycopg://app:pw@localhost:5433/shop", DB_TOKEN: "${{ secrets.T }}"}
        services:
          pg:
            image: postgis/postgis:16-3.4
            env: {POSTGRES_USER: app, POSTGRES_PASSWORD: pw, POSTGRES_DB: shop}
            ports: ["5433:5432"]
          redis: {image: "redis:7", ports: [6379]}
        steps:
          - {run: pytest, env: {REDIS_PORT: "${{ job.services.redis.ports[6379] }}", REDIS_HOST: localhost}}
    """
COMPOSE = """
    services:
      web: {build: ., environment: ["DB_HOST=store", "DB_NAME=${NAME:-shop}", "DEBUG=1"]}
      store: {image: "mariadb:11", environment: {MARIADB_ROOT_PASSWORD: pw, MARIADB_DATABASE: shop}}
    """
GITLAB = """
    variables: {POSTGRES_USER: app, DATABASE_URL: "postgres://$POSTGRES_USER@postgres/shop"}
    test: {script: [pytest], services: ["postgres:16"]}
    """


def advised(files, text, refused=(), services=None):
    locking = Locking(
        tree={},
        tracked=files,
        read=lambda path: textwrap.dedent(files[path]).encode(),
        layout=Layout(folder="", pytest_config=None, import_roots=(), own_names=()),
        settings=Settings(services=services or {}),
        environment=None,
        guessed_roots=(),
        variables=(),
    )
    hints = advice([text], refused, locking)
    assert all("`ohx accept`" in hint.text for hint in hints)  # A second `ohx init` is refused.
    pasted = "\n".join(hint.text.partition("contract): ")[2] for hint in hints)
    assert pasted.splitlines() == setting_lines(hint.setting for hint in hints)
    return read_settings({"ohx.toml": pasted.encode()}.get, "")[1].services


def test_a_workflow_gives_the_account_the_port_and_the_variables():
    assert advised(
        {".github/workflows/ci.yml": WORKFLOW}, "KeyError: 'DATABASE_URL'", ["127.0.0.1:6379"]
    ) == {
        "pg": Service(
            kind="postgresql",
            env={"DATABASE_URL": "postgresql+psycopg://app:pw@{host}:{port}/shop"},
            port=5433,
            user="app",
            password="pw",
            database="shop",
        ),
        "redis": Service(kind="redis", env={"REDIS_PORT": "{port}", "REDIS_HOST": "{host}"}),
    }


def test_a_compose_file_is_found_by_the_host_that_does_not_resolve():
    assert advised({"compose.yaml": COMPOSE}, "could not resolve 'store'") == {
        "store": Service(
            kind="mysql", env={"DB_HOST": "{host}", "DB_NAME": "shop"}, password="pw", database="shop"
        )
    }


def test_gitlabs_variables_are_expanded():
    (service,) = advised({".gitlab-ci.yml": GITLAB}, REFUSED).values()
    assert (service.user, service.env["DATABASE_URL"]) == ("app", "postgres://app@{host}:{port}/shop")


def test_without_a_readable_file_the_usual_settings_are_given():
    assert advised({"compose.yml": "{"}, REFUSED) == {
        "db": Service(kind="postgresql", env={"DATABASE_URL": "{url}"})
    }
    assert advised({}, "Skipped: TEST_REDIS_URL is not set")["redis"].env == {"TEST_REDIS_URL": "{url}"}


@pytest.mark.parametrize("text", ["assert 1 == 2", "ModuleNotFoundError: No module named 'mysql.connector'"])
def test_other_failures_get_no_advice(text):
    assert advised({".github/workflows/ci.yml": WORKFLOW, "compose.yaml": COMPOSE}, text) == {}


def test_a_server_that_the_settings_have_is_not_advised_again():
    assert advised({}, REFUSED, services={"main": Service(kind="postgresql")}) == {}
