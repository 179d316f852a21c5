import pytest

from ohx.core.contract import Layout
from ohx.core.services import Service, command_label
from ohx.core.settings import Settings
from ohx.suites.service_files import Role, Roles, ServiceFiles

LAYOUT = Layout(folder="", pytest_config=None, import_roots=("", "src"), own_names=())


@pytest.mark.parametrize(
    ("key", "command", "roles"),
    [
        (
            "run",
            "python ./tools/fake_api.py {port}",
            {
                "tools/fake_api.py": Role.FAKE,
                "tools/data/rates.json": Role.FAKE,
                "src/shop/taxes.py": Role.SOURCE,
                "tools/named.py": Role.SOURCE,
                "rates.json": Role.UNKNOWN,
            },
        ),
        ("run", "python tools/upstream.py", {"tools/upstream.py": Role.UNKNOWN, "tools/a.py": Role.UNKNOWN}),
        ("run", "uvicorn app:app", {"app.py": Role.UNKNOWN, "stockmocker.py": Role.UNKNOWN}),
        ("run", "uvicorn shop.upstream:app", {"src/shop/upstream.py": Role.UNKNOWN}),
        ("run", "uvicorn shop.prices:app", {"src/shop/prices.py": Role.SOURCE, "src/shop/a.py": Role.SOURCE}),
        ("run", "celery -A shop worker", {"src/shop/tasks.py": Role.SOURCE, "schema.json": Role.UNKNOWN}),
        (
            "run",
            "python -m shop.upstream",
            {"src/shop/upstream.py": Role.UNKNOWN, "src/shop/prices.py": Role.SOURCE},
        ),
        (
            "init",
            "make database",
            {
                "db/schema.sql": Role.SOURCE,
                "db/migrations/0002_seed_roles.sql": Role.SOURCE,
                "db/seed.sql": Role.FAKE,
                "db/migrations/seed.sql": Role.FAKE,
                "db/seeds/schema.sql": Role.FAKE,
                "src/shop/fixtures/users.json": Role.FAKE,
                "db/rows.sql": Role.UNKNOWN,
            },
        ),
    ],
)
def test_the_role_of_each_file_that_a_command_reads(key, command, roles):
    settings = Settings(services={"it": Service(**{key: command})}, source=("tools/named.py",))
    label = command_label("it", key)
    known = ServiceFiles(served={label: frozenset(roles)}, tested=frozenset({"src/shop/prices.py"}))
    found = Roles(settings, [LAYOUT], known, ())
    assert {path: found.of(path, [label]) for path in roles} == roles
