"""`ohx verify` against plain pytest, on click: `uv run python benchmarks/overhead.py`. Exits 1 on a missed target."""

import argparse
import json
import statistics
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from harness import Cost, Project, judged, machine, make_venv

CLICK = "8.3.1"


def fetch_click(scratch: Path) -> Path:
    """From its source archive, which has the tests."""
    pip = make_venv(scratch / "pip", "pip") / "bin" / "pip"
    wanted = ("--no-deps", "--no-binary", "click", f"click=={CLICK}")
    subprocess.run([pip, "download", "-q", "--dest", scratch, *wanted], check=True)
    with tarfile.open(scratch / f"click-{CLICK}.tar.gz") as archive:
        archive.extractall(scratch, filter="data")
    return scratch / f"click-{CLICK}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds = parser.parse_args().rounds
    print(machine())
    costs: dict[str, list[Cost]] = {"pytest": [], "ohx": []}
    with tempfile.TemporaryDirectory(prefix="ohx-overhead-") as folder:
        root = fetch_click(Path(folder))
        venv = make_venv(Path(folder, "venv"), "pytest==8.4.2", "--editable", str(root))
        project = Project(root, venv)
        project.write({".gitignore": "__pycache__/\n.pytest_cache/\n"})
        project.commit()
        protected = json.loads(project.ohx("init", "--lock-tests", "--json").stdout)["protected"]
        commands = {
            # Some of click's tests fail where `less` is not installed.
            "pytest": lambda: project.run(str(venv / "bin" / "python"), "-m", "pytest", "-q", allowed=(0, 1)),
            "ohx": lambda: project.ohx("verify", "--fresh", "--jobs", "1"),
        }
        for number in range(1 + rounds):
            project.edit("src/click/core.py")
            for name in sorted(commands, reverse=number % 2 == 1):
                cost = commands[name]()
                if number:  # the first round fills both sides' caches
                    costs[name].append(cost)
    print(
        f"click {CLICK}. ohx protects {protected} tests. pytest: {costs['pytest'][-1].stdout.splitlines()[-1]}"
    )
    for name, taken in costs.items():
        wall, cpu = statistics.median(c.wall for c in taken), statistics.median(c.cpu for c in taken)
        print(f"{name:<7} {wall:5.2f} s {cpu:5.2f} s CPU (medians of {rounds})")
    pairs = list(zip(costs["ohx"], costs["pytest"], strict=True))
    walls = [ours.wall / plain.wall for ours, plain in pairs]
    print(f"CPU ratio: {statistics.median(ours.cpu / plain.cpu for ours, plain in pairs):.2f}")
    return (
        0
        if judged(f"Wall ratio ({min(walls):.2f} to {max(walls):.2f})", statistics.median(walls), 1.3)
        else 1
    )


if __name__ == "__main__":
    sys.exit(main())
