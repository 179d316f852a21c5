"""ohx against Vitest, Jest, node:test and go test: `uv run python benchmarks/runners.py`. Exits 1 on a missed target.

Each round makes a new harmless edit, and runs the plain runner and `ohx verify` in an order that turns.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from generated import KINDS, edit, generate
from harness import judged, machine

TARGET = 1.3


def measure(name: str, scratch: Path, rounds: int) -> bool:
    kind, project = KINDS[name], generate(name, scratch)
    project.run(*kind.plain)  # This fills the runner's caches.
    init = project.ohx("init", "--lock-tests")
    plain, ratios = [], []
    for number in range(rounds):
        edit(project, kind, number + 1)
        if number % 2:
            verify, usual = project.ohx("verify"), project.run(*kind.plain)
        else:
            usual, verify = project.run(*kind.plain), project.ohx("verify")
        plain.append(usual.wall)
        ratios.append(verify.wall / usual.wall)
    seconds = statistics.median(plain)
    print(f"{name}: the runner takes {seconds:.1f} s, and locking {init.wall / seconds:.1f} times that")
    spread = f"rounds from {min(ratios):.2f} to {max(ratios):.2f}"
    return judged(f"{name}: verify ({spread})", statistics.median(ratios), TARGET)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runners", nargs="*", metavar="RUNNER", help=f"default: {' '.join(KINDS)}")
    parser.add_argument("--rounds", type=int, default=5)
    chosen = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory(prefix="ohx-runners-") as folder:
        met = [measure(name, Path(folder), chosen.rounds) for name in chosen.runners or KINDS]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
