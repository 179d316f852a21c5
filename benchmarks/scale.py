"""How time and the verifier's memory grow: `uv run python benchmarks/scale.py`. Exits 1 on a missed target."""

import argparse
import itertools
import sys
import tempfile
from pathlib import Path

from edits import edit_function
from harness import Cost, Project, judged, machine, make_venv

from ohx.store.store import Store

SOURCE = {"pytest.ini": "[pytest]\n", "double.py": "def double(number):\n    return number * 2\n"}
PRINTS = "\n\ndef test_prints():\n    for _ in range(200):\n        print('x' * 1_000_000)\n"


def tests(count: int) -> dict[str, str]:
    files: dict[str, str] = {}
    for n in range(count):
        name = f"tests/test_{n // 100}.py"
        files.setdefault(name, "from double import double\n")
        files[name] += f"\n\ndef test_{n}():\n    assert double({n}) == {2 * n}\n"
    return files


def files(count: int) -> dict[str, str]:
    return tests(1) | {f"app/part_{n // 100}/module_{n}.py": f"VALUE = {n}\n" * 50 for n in range(count)}


def made(name: str, content: dict[str, str], scratch: Path) -> Project:
    project = Project(scratch / name.replace(" ", "-"), scratch / "venv")
    project.write(SOURCE | content)
    project.commit()
    return project


def lock_and_verify(project: Project) -> dict[str, Cost]:
    costs = {"init": project.ohx("init", "--lock-tests")}
    project.edit("double.py")
    return costs | {"verify": project.ohx("verify", "--fresh", "--jobs", "1")}


def with_records(count: int, scratch: Path) -> dict[str, Cost]:
    """One real record of evidence is signed again and again."""
    project = made(f"{count} records", tests(1), scratch)
    lock_and_verify(project)
    (chain,) = Store(project.store).projects()
    last = chain.records()[-1]
    for _ in range(count):
        chain.append(last.kind, last.subject, last.body, blobs=last.blobs, actor=last.actor)
    project.edit("double.py")
    return {command: project.ohx(command) for command in ("verify", "status", "log")}


def kilobytes_added(scratch: Path) -> float:
    """The most that one of three verifications adds. Each has a new tree and runs every test.

    The cache is left out: it has one entry for the environment, which the first of them may write.
    """
    project = made("store", tests(5000), scratch)
    project.ohx("init", "--lock-tests")
    sizes = []
    for number in range(4):
        kept = (path for path in project.store.rglob("*") if not path.is_relative_to(project.store / "cache"))
        sizes.append(sum(path.stat().st_size for path in kept if path.is_file()))
        edit_function(project, "double.py:double", number)
        project.ohx("verify")
    return max(after - before for before, after in itertools.pairwise(sizes)) / 1000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=2000, help="tests and files; records are a twentieth")
    size = parser.parse_args().size
    print(machine())
    met = []
    with tempfile.TemporaryDirectory(prefix="ohx-scale-") as folder:
        scratch = Path(folder)
        make_venv(scratch / "venv", "pytest")
        growing = {
            "tests": lambda n: lock_and_verify(made(f"{n} tests", tests(n), scratch)),
            "files": lambda n: lock_and_verify(made(f"{n} files", files(n), scratch)),
            "records": lambda n: with_records(n // 20, scratch),
        }
        for name, measure in growing.items():
            small, large = measure(size), measure(10 * size)
            for command, after in large.items():
                before, what = small[command], f"Ten times the {name}, {command}"
                met.append(judged(f"{what} ({after.wall:.1f} s), time ratio", after.wall / before.wall, 12))
                growth = after.megabytes / before.megabytes
                met.append(judged(f"{what} ({after.megabytes:.0f} MB), memory ratio", growth, 12))
        met.append(judged("KB that a verification of 5,000 tests adds", kilobytes_added(scratch), 100))
        # With `-s` the output reaches ohx; without, pytest holds it.
        for name, options in (("200 MB piped", "-s"), ("200 MB held", "")):
            content = {"test_prints.py": PRINTS, "pytest.ini": f"[pytest]\naddopts = {options}\n"}
            peak = max(cost.megabytes for cost in lock_and_verify(made(name, content, scratch)).values())
            met.append(judged(f"{name}, the verifier's MB", peak, 150))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
