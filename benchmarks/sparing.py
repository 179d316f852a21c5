"""Quick runs against exact ones, on seeded faults: `uv run python benchmarks/sparing.py`.

Exits 1 if a quick run says READY where an exact one does not. Only then is the exact run needed.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path, PurePath

import edits
from harness import Project, machine
from projects import RELEASES, fetch

PROJECTS = ("more-itertools", "click", "attrs", "boltons", "tomlkit")
VERDICTS = (0, 10)


def exact_verdict(project: Project) -> dict[str, object]:
    project.run("git", "checkout", "-qB", "change")
    project.commit()
    return json.loads(project.ohx("gate", "--base", "main", "--json", allowed=VERDICTS).stdout)


def compare(name: str, scratch: Path, count: int, seed: int) -> int:
    """Returns how many faults only the exact run refused."""
    project = fetch(name, scratch)
    project.reset()
    project.empty_store()
    project.ohx("init", "--lock-tests")
    plain = project.run(project.python, "-m", "pytest", "-q", allowed=(0, 1)).wall
    package = PurePath(RELEASES[name].narrow.partition(":")[0]).parent
    paths = project.run("git", "ls-files", f"{package}/*.py").stdout.split()
    faults, ready, spared, wrong, seconds = edits.seeded_faults(project, paths, count, seed), 0, 0, 0, []
    for fault in faults:
        edits.plant(project, fault)
        seconds.append(project.ohx("hook", "run", "claude").wall)
        quick = json.loads(project.ohx("status", "--json", allowed=VERDICTS).stdout)
        spared += quick["verdict"] == "READY" and bool(quick["spared"]["tests"])
        ready += quick["verdict"] == "READY"
        if quick["verdict"] == "READY" and (exact := exact_verdict(project))["verdict"] != "READY":
            wrong += 1
            print(
                f"WRONG {name} {fault.path}:{fault.line}: {fault.describe()}\n{exact['findings']}", flush=True
            )
        project.reset()
    print(
        f"{name}: {len(faults)} faults, {ready} READY ({spared} with tests spared), {wrong} wrongly. "
        f"The hook's median time is {statistics.median(seconds) / plain:.2f} of plain pytest's {plain:.1f} s.",
        flush=True,
    )
    return wrong


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="*", default=PROJECTS, metavar="PROJECT")
    parser.add_argument("--faults", type=int, default=100, help="in each project")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the projects for the next run")
    chosen = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory(prefix="ohx-sparing-") as folder:
        (scratch := (chosen.keep or Path(folder)).absolute()).mkdir(exist_ok=True)
        wrong = sum(compare(name, scratch, chosen.faults, chosen.seed) for name in chosen.projects)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
