"""How time and the verifier's memory grow: `uv run python benchmarks/scale.py`. Exits 1 on a missed target."""

import argparse
import sys
import tempfile
from pathlib import Path

from harness import Cost, Project, judged, machine, make_venv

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


def measure(name: str, content: dict[str, str], scratch: Path) -> dict[str, Cost]:
    project = Project(scratch / name.replace(" ", "-"), scratch / "venv")
    project.write(SOURCE | content)
    project.commit()
    costs = {"init": project.ohx("init", "--lock-tests")}
    project.edit("double.py")
    costs["verify"] = project.ohx("verify", "--fresh", "--jobs", "1")
    for command, cost in costs.items():
        print(
            f"{name:<14} {command:<7} {cost.wall:6.1f} s {cost.cpu:6.1f} s CPU {cost.megabytes:5.0f} MB",
            flush=True,
        )
    return costs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=2000, help="the smaller size; the larger is ten times it")
    size = parser.parse_args().size
    print(machine())
    met = []
    with tempfile.TemporaryDirectory(prefix="ohx-scale-") as folder:
        scratch = Path(folder)
        make_venv(scratch / "venv", "pytest")
        for make in (tests, files):
            small, large = (measure(f"{n} {make.__name__}", make(n), scratch) for n in (size, 10 * size))
            for command in small:
                before, after, what = (
                    small[command],
                    large[command],
                    f"Ten times the {make.__name__}, {command}",
                )
                met.append(judged(f"{what}, time ratio", after.wall / before.wall, 12))
                met.append(judged(f"{what}, memory ratio", after.megabytes / before.megabytes, 12))
        # With `-s` the output reaches ohx; without, pytest holds it.
        for name, options in (("200 MB piped", "-s"), ("200 MB held", "")):
            content = {"test_prints.py": PRINTS, "pytest.ini": f"[pytest]\naddopts = {options}\n"}
            peak = max(cost.megabytes for cost in measure(name, content, scratch).values())
            met.append(judged(f"{name}, the verifier's MB", peak, 300))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
