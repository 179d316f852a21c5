"""ohx against plain pytest: `uv run python benchmarks/speed.py`. Exits 1 on a missed target.

All commands of a round run one after the other, in an order that turns, and each figure is a median of ratios.
"""

import argparse
import ast
import json
import os
import random
import shutil
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from harness import Cost, Project, judged, machine, make_venv
from projects import RELEASES, fetch

from ohx.checks.python.faults.choose import choose_faults

LONG_SECONDS = 5
ONE_TEST = {
    "pytest.ini": "[pytest]\n",
    ".gitignore": "__pycache__/\n.pytest_cache/\n",
    "double.py": "def double(number):\n    return number * 2\n",
    "test_double.py": "from double import double\n\n\ndef test_double():\n    assert double(2) == 4\n",
}


def edit_function(project: Project, path: str, function: str, number: int) -> None:
    """A new statement that changes no result."""
    lines = project.run("git", "show", f"HEAD:{path}").stdout.split("\n")
    node = next(n for n in reversed(ast.parse("\n".join(lines)).body) if getattr(n, "name", "") == function)
    last = node.body[-1]  # type: ignore[attr-defined]
    lines.insert(last.lineno - 1, " " * last.col_offset + f"_round = {number}")
    project.write({path: "\n".join(lines)})


def hook(project: Project) -> tuple[Cost, bool]:
    cost = project.ohx("hook", "run", "claude")
    return cost, "BLOCKED" in cost.stdout


def planted_bugs(project: Project, path: str, wanted: int) -> list[float]:
    """Seconds until the hook answers, for seeded small faults that a test notices."""
    original = project.run("git", "show", f"HEAD:{path}").stdout.encode()
    functions = (node for node in ast.walk(ast.parse(original)) if isinstance(node, ast.FunctionDef))
    lines = {line: 0 for node in functions for line in range(node.body[0].lineno, (node.end_lineno or 0) + 1)}
    faults, seconds = choose_faults(lambda _: original, {path: lines}, 400, 1), []
    for fault in random.Random(1).sample(faults, 3 * wanted):
        (project.root / path).write_bytes(fault.applied_to(original))
        cost, blocked = hook(project)
        seconds += [cost.wall] * blocked
        if len(seconds) == wanted:
            break
    (project.root / path).write_bytes(original)
    return seconds


def measure(name: str, scratch: Path, rounds: int, bugs: int, rival: str | None) -> dict[str, float]:
    release, project = RELEASES[name], fetch(name, scratch)
    project.run("git", "checkout", "-q", ".")
    shutil.rmtree(f"{project.root}-store", ignore_errors=True)

    def pytest(*more: str) -> Callable[[], Cost]:
        # A few tests fail where a program such as `less` is not installed.
        return lambda: project.run(project.python, "-m", "pytest", "-q", *more, allowed=(0, 1))

    if not (project.root / ".pytest_cache").exists():
        pytest()()  # fills its caches
    init = project.ohx("init", "--lock-tests")
    commands = {
        "pytest": pytest("-p", "no:xdist"),
        "pytest -n auto": pytest("-n", "auto"),
        "ohx": lambda: project.ohx("verify", "--fresh"),
        "--jobs 1": lambda: project.ohx("verify", "--fresh", "--jobs", "1"),
    }
    if rival:
        project.run(rival, "init", "--lock-tests")
        commands["OpenHarnX"] = lambda: project.run(rival, "verify", allowed=tuple(range(20)))
    costs: dict[str, list[Cost]] = defaultdict(list)
    for number in range(rounds):
        edit_function(project, release.source, release.function, number)
        order = list(commands)
        for command in order[number % len(order) :] + order[: number % len(order)]:
            costs[command].append(commands[command]())
        costs["verified"].append(project.ohx("verify"))
        costs["status"].append(project.ohx("status"))
        project.edit(release.unread)
        costs["unread"].append(project.ohx("verify"))
    project.run("git", "checkout", "-q", ".")

    plain = [cost.wall for cost in costs["pytest"]]
    found = {
        command: statistics.median(cost.wall / usual for cost, usual in zip(taken, plain, strict=True))
        for command, taken in costs.items()
    }
    found["pytest"] = statistics.median(plain)
    found["init"] = init.wall / found["pytest"]
    if bugs:
        found["hook"] = statistics.median(planted_bugs(project, release.source, bugs)) / found["pytest"]
    found["MB"] = max(cost.megabytes for cost in (init, *costs["ohx"]))
    return found


def one_test(scratch: Path, rounds: int) -> float:
    """The seconds that ohx takes beyond pytest."""
    root = Path(tempfile.mkdtemp(dir=scratch))
    project = Project(root, make_venv(Path(f"{root}-venv"), "pytest==8.4.2"))
    project.write(ONE_TEST)
    project.commit()
    project.ohx("init", "--lock-tests")
    more = []
    for number in range(rounds):
        edit_function(project, "double.py", "double", number)
        more.append(project.ohx("verify").wall - project.run(project.python, "-m", "pytest", "-q").wall)
    return statistics.median(more)


def verdicts(table: dict[str, dict[str, float]], extra_seconds: float) -> list[bool]:
    long = [row for row in table.values() if row["pytest"] >= LONG_SECONDS] or list(table.values())
    rows = table.values()
    hooks = [row["hook"] for row in long if "hook" in row]
    return [
        judged(
            "A source change, geometric mean", statistics.geometric_mean(row["ohx"] for row in long), 0.75
        ),
        judged("A source change, the worst", max(row["ohx"] for row in long), 1.0),
        judged(
            "With --jobs 1, geometric mean", statistics.geometric_mean(row["--jobs 1"] for row in long), 1.15
        ),
        judged(
            "Already verified, of 10 s",
            max(max(r["verified"], r["status"]) * r["pytest"] for r in rows) / 10,
            0.1,
        ),
        judged("An unread file, the worst", max(row["unread"] for row in long), 0.15),
        *([judged("Until the hook answers BLOCKED, median", statistics.median(hooks), 0.4)] if hooks else []),
        judged("One test, seconds more", extra_seconds, 0.5),
        judged("First init, the worst", max(row["init"] for row in long), 2.0),
        judged("The verifier's MB", max(row["MB"] for row in rows), 150),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="*", metavar="PROJECT", help=f"default: {' '.join(RELEASES)}")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--bugs", type=int, default=5, help="planted in each project")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the projects for the next run")
    parser.add_argument(
        "--rival", default=os.environ.get("OPENHARNX"), help="OpenHarnX's program, to time it too"
    )
    chosen = parser.parse_args()
    print(machine())
    table = {}
    with tempfile.TemporaryDirectory(prefix="ohx-speed-") as folder:
        (scratch := (chosen.keep or Path(folder)).absolute()).mkdir(exist_ok=True)
        for name in chosen.projects or RELEASES:
            table[name] = measure(name, scratch, chosen.rounds, chosen.bugs, chosen.rival)
            print(
                f"{name:<15}",
                json.dumps({key: round(value, 2) for key, value in table[name].items()}),
                flush=True,
            )
        extra = one_test(Path(folder), 3 * chosen.rounds)
    print(
        f"`pytest` is in seconds, and the rest are ratios to it. Targets count suites of {LONG_SECONDS} s or more."
    )
    return 0 if all(verdicts(table, extra)) else 1


if __name__ == "__main__":
    sys.exit(main())
