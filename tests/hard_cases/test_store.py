"""The store under damage, kills, full disks and contention."""

import json
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ohx.store import keyring
from ohx.store.store import Store
from ohx.trust.chain import Head, next_place, seal_head
from ohx.trust.record import SIGNED_BY, parse_unverified, seal_record
from tests.support.project import BUG, HARMLESS, Project
from tests.support.samples import SHARES

FAULTS = Path(__file__).with_name("faults.py")
# Each run leaves a process for ohx to end.
LINGERING = {
    "pytest.ini": "[pytest]\n",
    "double.py": """
        import os
        import subprocess

        subprocess.Popen(["sleep", "300"], start_new_session=True)


        def double(number):
            return number * 2
        """,
    "test_double.py": """
        import pytest
        from double import double


        @pytest.mark.parametrize("number", [1, 2, 3])
        def test_double(number):
            assert double(number) == number + number
        """,
}


@pytest.fixture(scope="module")
def history(locked_shop, tmp_path_factory):
    """A contract, a READY record, then a BLOCKED one for the working tree."""
    project = locked_shop.copy(tmp_path_factory.mktemp("history"))
    assert project.verify().verdict == "READY"
    assert project.replace(*BUG).verify().verdict == "BLOCKED"
    return project


def record(project, number):
    return next(project.home.glob("projects/*/chain")) / f"{number:08}.json"


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def flip_a_locked_test(project):
    flip(next(path for path in project.home.glob("blobs/*/*") if b"def test_one" in path.read_bytes()))


def reorder(project):
    second, third = record(project, 2).read_bytes(), record(project, 3).read_bytes()
    record(project, 2).write_bytes(third)
    record(project, 3).write_bytes(second)


def sign_anew(project):
    """A whole, consistent chain that ends in READY, under another store's keys."""
    (found,) = Store(project.home).projects()
    other, forged = Store(project.scratch / "other").layout, []
    for old in found.records():
        body = {**old.body, "verdict": "READY"} if old.kind == "evidence" else old.body
        fields = {
            "blobs": old.blobs,
            "actor": old.actor,
            "time": old.time,
            "place": next_place(found.id, forged),
        }
        raw = seal_record(
            old.kind, old.subject, body, **fields, signer=keyring.signer(other, SIGNED_BY[old.kind])
        )
        forged.append(parse_unverified(raw)[0])
        record(project, old.sequence).write_bytes(raw)
    head = seal_head(Head(found.id, len(forged), forged[-1].id), keyring.signer(other, "verifier"))
    record(project, 1).with_name("head.json").write_bytes(head)


DAMAGE = {
    "flipped byte in a record": lambda project: flip(record(project, 2)),
    "flipped byte in a locked test": flip_a_locked_test,
    "missing record": lambda project: record(project, 2).unlink(),
    "reordered records": reorder,
    "cut tail": lambda project: record(project, 3).unlink(),
    "another key": sign_anew,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_invalid_and_nothing_is_signed_on_top(history, tmp_path, damage):
    project = history.copy(tmp_path)
    DAMAGE[damage](project)

    def chain():
        return {path: path.read_bytes() for path in project.home.glob("projects/*/chain/*")}

    before = chain()
    for command in ("verify", "status", "report"):
        done = project.ohx(command)
        assert done.returncode == 12, done.stdout + done.stderr
        assert "project's chain" in done.stdout or "was changed" in done.stdout
        assert "ohx store reset" in done.stdout
    assert project.ohx("accept", "--yes").returncode == 12
    assert chain() == before


def test_an_undamaged_copy_is_trusted_and_the_remedy_for_a_damaged_one_works(history, tmp_path):
    project = history.copy(tmp_path)
    assert project.status().verdict == "BLOCKED"
    record(project, 3).unlink()
    assert project.ohx("store", "reset", "--yes").returncode == 0
    project.git("checkout", ".")
    project.lock()
    assert project.replace(*HARMLESS).verify().verdict == "READY"


def test_eight_commands_at_once(shop):
    commits = [
        shop.replace(*HARMLESS).commit(),
        shop.commit("Again"),
        shop.append("shop/prices.py", "(").commit(),
    ]
    commands = [("verify", commit, "--fresh") for commit in (*commits, commits[0])]
    commands += [("status", commits[2]), ("store", "gc"), ("store", "check"), ("log",)]
    with ThreadPoolExecutor(8) as pool:
        done = list(pool.map(lambda argv: shop.ohx(*argv), commands))
    for each, allowed in zip(done, [{0}, {0}, {10}, {0}, {10, 11}, {0, 2}, {0}, {0}], strict=True):
        assert each.returncode in allowed, each.stdout + each.stderr
    assert json.loads(shop.ohx("store", "check", "--json").stdout)["records"] == 5
    assert [shop.status(commit).verdict for commit in commits] == ["READY", "READY", "BLOCKED"]


@pytest.fixture(scope="module")
def locked_lingering(tmp_path_factory, venv, locked_shop):
    project = Project.create(tmp_path_factory.mktemp("lingering"), LINGERING, venv)
    shutil.copytree(locked_shop.home, project.home, ignore=shutil.ignore_patterns("projects", "bytecode"))
    project.lock()
    return project


@pytest.fixture
def suffer(locked_lingering, tmp_path):
    def run(*argv, blocked, sandbox="auto", wrapper=()):
        project = locked_lingering.copy(tmp_path)
        # Only the last test is at fault, and in a way that needs no repeats.
        fault = " if number < 3 else os._exit(0)" if blocked else ""
        project.replace("double.py", "number * 2", "2 * number" + fault)
        with tempfile.TemporaryDirectory() as temp:
            project.variables |= {"TMPDIR": temp, "OHX_SANDBOX": sandbox}
            done = project.run(*wrapper, sys.executable, "-P", FAULTS, *argv)
        assert done.returncode == 0, done.stderr[-3000:]
        return json.loads(done.stdout)

    return run


KILLS = [
    ("init", 20, "auto"),
    ("blocked", 40, "auto"),
    ("blocked", 40, "landlock"),
    ("reused", 88, "auto"),
    ("ready", 12, "landlock"),
]


@pytest.mark.parametrize(("seed", "batch"), list(enumerate(KILLS)), ids=str)
def test_killed_at_seeded_moments(suffer, seed, batch):
    kind, count, sandbox = batch
    count = max(4, count // SHARES)
    tally = suffer("kill", kind, count, seed, blocked=kind in ("blocked", "reused"), sandbox=sandbox)
    assert tally["killed"] == count
    assert tally["littered"], "no kill came while there was a copy to leave behind"


@pytest.mark.parametrize("kind", ["init", "blocked", "ready"])
@pytest.mark.parametrize("what", ["store", "temp"])
def test_a_full_disk(suffer, tmp_path, what, kind):
    (disk := tmp_path / "disk").mkdir()
    mount = 'mount -t tmpfs -o size=64m tmpfs "$0" && exec "$@"'
    wrapper = ("unshare", "--map-root-user", "--mount", "sh", "-c", mount, disk)
    assert suffer("fill", what, disk, kind, blocked=kind == "blocked", wrapper=wrapper)["refused"] > 1
