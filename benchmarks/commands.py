"""Each command that users call, on small and large projects: `uv run python benchmarks/commands.py`.

Start it under Debian's `pg_virtualenv -i --auth=trust`, which gives plain pytest a PostgreSQL server that, like ohx's,
checks no password. `audit.py` and `trial.py` time those tools at scale.
"""

import argparse
import itertools
import os
import shutil
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import generated
from edits import edit_function
from harness import Cost, Project, machine, make_venv
from projects import PYTEST, RELEASES, fetch

ONE_TEST = {
    "double.py": "def double(number):\n    return number * 2\n",
    "test_double.py": "from double import double\n\n\ndef test_double():\n    assert double(2) == 4\n",
}
_ORDERS = """
def place(db, amounts):
    for amount in amounts:
        db.run("insert into orders (amount) values (:amount)", amount=amount)


def total(db):
    return db.run("select sum(amount) from orders")[0][0]
"""
_CONFTEST = """
import os

import pg8000.native
import pytest


@pytest.fixture
def db():
    user, host, port, database = (os.environ[f"PG{name}"] for name in ("USER", "HOST", "PORT", "DATABASE"))
    with pg8000.native.Connection(user, host, database, int(port), os.environ.get("PGPASSWORD")) as db:
        db.run("create temporary table orders (id serial primary key, amount integer)")
        yield db
"""
_TEST = """

def test_{count}_orders(db):
    orders.place(db, range({count}))
    assert orders.total(db) == {total}
"""
_SETTINGS = """
[services.db]
kind = "postgresql"
env = { PGUSER = "{user}", PGHOST = "{host}", PGPORT = "{port}", PGDATABASE = "{database}" }
"""
WITH_A_DATABASE = {
    "ohx.toml": _SETTINGS,
    "orders.py": _ORDERS,
    "conftest.py": _CONFTEST,
    "test_orders.py": "import orders\n"
    + "".join(_TEST.format(count=n, total=sum(range(n))) for n in range(1, 200)),
}


class Subject(NamedTuple):
    project: Project
    plain: tuple[str, ...]
    edit: Callable[[int], None]


def _python(project: Project, place: str) -> Subject:
    plain = (project.python, "-m", "pytest", "-q")
    return Subject(project, plain, lambda number: edit_function(project, place, number))


def _written(root: Path, files: Mapping[str, str], place: str, *needs: str) -> Subject:
    for folder in (root, f"{root}-venv"):
        shutil.rmtree(folder, ignore_errors=True)
    project = Project(root, make_venv(Path(f"{root}-venv"), PYTEST, *needs))
    project.write({"pytest.ini": "[pytest]\n", ".gitignore": "__pycache__/\n.pytest_cache/\n", **files})
    project.commit()
    return _python(project, place)


def _vitest(scratch: Path) -> Subject:
    project, kind = generated.generate("vitest", scratch), generated.KINDS["vitest"]
    return Subject(project, kind.plain, lambda number: generated.edit(project, kind, number))


SUBJECTS: dict[str, Callable[[Path], Subject]] = {
    "one-test": lambda scratch: _written(scratch / "one-test", ONE_TEST, "double.py:double"),
    "pygments": lambda scratch: _python(fetch("pygments", scratch), RELEASES["pygments"].narrow),
    "postgresql": lambda scratch: _written(
        scratch / "orders", WITH_A_DATABASE, "orders.py:total", "pg8000==1.31.8"
    ),
    "vitest": _vitest,
}


def one_round(subject: Subject, numbers: "itertools.count[int]") -> dict[str, Cost]:
    """Each verdict is on a tree that is new. `gate` takes the baseline, and `pr` then finds it."""
    project = subject.project

    def after_an_edit(*argv: str, commit: bool = False) -> Cost:
        subject.edit(next(numbers))
        if commit:
            project.commit()
        else:
            project.run("git", "add", "-A")
        return project.ohx(*argv)

    project.reset()
    project.empty_store()
    costs = {
        "plain": project.run(*subject.plain, allowed=(0, 1)),
        "init": project.ohx("init", "--lock-tests"),
    }
    costs["run"] = project.ohx("run", "--", "/bin/true")
    costs["audit"] = project.ohx("audit", "--fail-on", "none", allowed=(0, 2))  # It reads no JavaScript.
    costs["verify"] = after_an_edit("verify")
    costs["stop hook"] = after_an_edit("hook", "run", "claude")
    costs["pre-commit"] = after_an_edit("hook", "run", "pre-commit")
    costs["status"] = project.ohx("status")
    costs["report"] = project.ohx("report", "--format", "html")
    costs["log"] = project.ohx("log")
    project.run("git", "checkout", "-qB", "change")
    costs["gate"] = after_an_edit("gate", "--base", "main", commit=True)
    costs["pr"] = after_an_edit("pr", "change", "--base", "main", commit=True)
    costs["history"] = project.ohx("history", "--last", "1")
    project.reset()
    return costs


def measure(name: str, scratch: Path, rounds: int) -> None:
    subject, numbers = SUBJECTS[name](scratch), itertools.count(1)
    subject.project.run("git", "config", "remote.origin.url", str(subject.project.root))
    subject.project.run(*subject.plain, allowed=(0, 1))  # This fills the runner's caches.
    costs = defaultdict(list)
    for _ in range(rounds):
        for command, cost in one_round(subject, numbers).items():
            costs[command].append(cost)
    plain = [cost.wall for cost in costs.pop("plain")]
    print(f"\n{name}: the runner takes {statistics.median(plain):.2f} s")
    for command, taken in costs.items():
        ratio = statistics.median(cost.wall / usual for cost, usual in zip(taken, plain, strict=True))
        seconds, megabytes = statistics.median(c.wall for c in taken), max(c.megabytes for c in taken)
        print(f"  {command:<11} {ratio:6.2f} {seconds:6.2f} s {megabytes:4.0f} MB", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subjects", nargs="*", default=list(SUBJECTS), help=f"default: {' '.join(SUBJECTS)}")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the projects for the next run")
    chosen = parser.parse_args()
    if "postgresql" in chosen.subjects and "PGPORT" not in os.environ:
        parser.error("plain pytest needs a PostgreSQL server: start this under pg_virtualenv")
    print(machine())
    with tempfile.TemporaryDirectory(prefix="ohx-commands-") as folder:
        (scratch := (chosen.keep or Path(folder)).absolute()).mkdir(exist_ok=True)
        for name in chosen.subjects:
            measure(name, scratch, chosen.rounds)
    return 0


if __name__ == "__main__":
    sys.exit(main())
