import json
from pathlib import Path

from msgspec.structs import replace

from ohx.core.codec import from_plain, to_plain
from ohx.core.contract import Terms
from ohx.environments.cache import entry_of
from ohx.gate.cleanup import clean
from ohx.store.store import Store
from tests.support.project import HARMLESS


def entries(project, cache):
    return {path.name for path in (project.home / "cache" / cache).iterdir()}


def plant(project, *names):
    for name in names:
        (project.home / "cache" / name).mkdir(parents=True)
        (project.home / "cache" / name / "file").write_bytes(bytes(1024))


def test_it_says_what_it_freed_and_the_evidence_stands(shop):
    shop.replace(*HARMLESS).verify()
    kept = entries(shop, "bytecode"), entries(shop, "warm")
    assert all(kept)
    assert shop.ohx("store", "gc").returncode == 0
    assert "Nothing to free" in shop.ohx("store", "gc").stdout
    plant(shop, "bytecode/old", "warm/old")
    assert "Freed 2.0 KiB in 2 files" in shop.ohx("store", "gc").stdout
    plant(shop, "environments/old")
    assert json.loads(shop.ohx("store", "gc", "--json").stdout) == {"files": 1, "bytes": 1024}
    assert (entries(shop, "bytecode"), entries(shop, "warm")) == kept
    assert shop.status().verdict == "READY"


def test_the_newest_contract_of_each_project_keeps_its_caches(shop):
    store = Store(shop.home)
    (first,) = store.projects()
    (record,) = first.records()
    terms = from_plain(record.body, Terms)
    store.create_project("", ["2" * 40], "never locked")
    for project, name in ((first, "a"), (first, "ab"), (store.create_project("", ["1" * 40], "other"), "c")):
        plant(shop, f"bytecode/{name}", entry_of(Path("warm"), name), f"environments/{name}")
        root = shop.home / "cache/environments" / name / "venv"
        body = replace(
            terms, bytecode=name, environment=replace(terms.environment, manifest=name, root=str(root))
        )
        project.append("contract", record.subject, to_plain(body), actor="test")
    clean(store)
    assert [entries(shop, cache) for cache in ("bytecode", "environments")] == [{"ab", "c"}] * 2
    assert entries(shop, "warm") == {entry_of(Path(), name).name for name in ("ab", "c")}


def test_a_damaged_store_loses_nothing(shop):
    plant(shop, "bytecode/old")
    next(shop.home.glob("projects/*/chain/00000001.json")).write_text("{}")
    before = set(shop.home.rglob("*"))
    assert shop.ohx("store", "gc").returncode == 12
    assert set(shop.home.rglob("*")) == before
