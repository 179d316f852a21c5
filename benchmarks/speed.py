"""ohx against plain pytest: `uv run python benchmarks/speed.py`. Exits 1 on a missed target.

All commands of a round run one after the other, in an order that turns, and each figure is a median of ratios.
"""

import argparse
import itertools
import math
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import edits
from harness import Cost, Project, judged, machine
from projects import RELEASES, fetch, with_plugins

LONG_SECONDS, SHORT_SECONDS = 10, 2
# For each row, its target on a long suite and on a short one.
TARGETS = {
    "narrow": (0.1, 1.0),
    "wide": (0.6, 1.0),
    "bug": (0.2, 0.2),
    "cold gate": (1.5, 1.5),
    "saved gate": (1.3, 1.3),
    "refactor": (2.0, 2.0),
    "fixture": (2.0, 2.0),
    "init": (1.5, 1.5),
}
_FAULTS_TRIED = 200


class Rows:
    """Each method sets a case up on a clean checkout, and times it."""

    def __init__(self, name: str, scratch: Path) -> None:
        self.release, self.project = RELEASES[name], fetch(name, scratch)
        self.plugins, self._numbers = with_plugins(name, self.project), itertools.count()
        self.project.reset()
        places = (self.release.narrow, self.release.wide)
        paths = sorted({place.partition(":")[0] for place in places})
        self._faults = iter(edits.seeded_faults(self.project, paths, _FAULTS_TRIED, 1))
        # These have stores of their own, so that the one with the contract stays as it is.
        self.new = Project(self.project.root, Path(self.project.python).parents[1], "new")
        self.saved = Path(f"{self.project.root}-baseline")

    def all(self) -> dict[str, Callable[[], Cost]]:
        narrow, wide = self.release.narrow, self.release.wide
        return {
            "pytest": lambda: _pytest(self.project),
            "-n auto": lambda: _pytest(self.plugins, "-n", "auto"),
            "testmon narrow": lambda: self.testmon(narrow),
            "testmon wide": lambda: self.testmon(wide),
            "narrow": lambda: self.verify(edits.edit_function, narrow),
            "wide": lambda: self.verify(edits.edit_function, wide),
            "bug": self.bug,
            "verified": lambda: self.again("verify"),
            "status": lambda: self.again("status"),
            "cold gate": self.gate,
            "saved gate": lambda: self.gate("--baseline", str(self.saved)),
            "refactor": lambda: self.verify(edits.refactor_tests, self.release.tests),
            "fixture": lambda: self.verify(edits.add_fixture, self.release.tests),
            "init": self.init,
        }

    def prepare(self, rows: list[str]) -> None:
        self.project.empty_store()
        self.project.ohx("init", "--lock-tests")
        if not (self.project.root / ".pytest_cache").exists():
            _pytest(self.project)  # This fills its caches.
        if "saved gate" in rows:
            self.project.ohx("gate", "--base", "main", "--save-baseline", str(self.saved))

    def verify(self, edit: Callable[[Project, str, int], None], place: str) -> Cost:
        edit(self.project, place, next(self._numbers))
        # A test that compares the whole environment does check another value under the new fixture.
        return self.project.ohx("verify", allowed=(0, 10) if edit is edits.add_fixture else (0,))

    def testmon(self, place: str) -> Cost:
        """Its record is that of the clean checkout, as ohx's is."""
        data, clean = self.project.root / ".testmondata", Path(f"{self.project.root}-testmondata")
        if not clean.exists():
            _pytest(self.plugins, "--testmon")
            clean.write_bytes(data.read_bytes())
        data.write_bytes(clean.read_bytes())
        edits.edit_function(self.project, place, next(self._numbers))
        return _pytest(self.plugins, "--testmon")

    def bug(self) -> Cost:
        """The next seeded fault that a test notices."""
        for fault in self._faults:
            self.project.reset()
            edits.plant(self.project, fault)
            if "test-failed" in (cost := self.project.ohx("hook", "run", "claude")).stdout:
                return cost
        sys.exit("No test notices any of the faults.")

    def again(self, command: str) -> Cost:
        self.project.ohx("verify")
        return self.project.ohx(command)

    def gate(self, *options: str) -> Cost:
        """On a new store, as on a new machine."""
        self.project.run("git", "checkout", "-qB", "change")
        edits.edit_function(self.project, self.release.wide, next(self._numbers))
        self.project.commit()
        self.new.empty_store()
        return self.new.ohx("gate", "--base", "main", *options)

    def init(self) -> Cost:
        self.new.empty_store()
        return self.new.ohx("init", "--lock-tests")


def _pytest(project: Project, *options: str) -> Cost:
    # A few tests fail where a program such as `less` is not installed.
    return project.run(project.python, "-m", "pytest", "-q", *options, allowed=(0, 1))


def measure(name: str, scratch: Path, rounds: int, wanted: list[str] | None) -> list[bool]:
    rows = Rows(name, scratch)
    timed = {row: case for row, case in rows.all().items() if not wanted or row in ("pytest", *wanted)}
    rows.prepare(order := list(timed))
    costs: dict[str, list[Cost]] = defaultdict(list)
    for _ in range(rounds):
        for row in order:
            costs[row].append(timed[row]())
            rows.project.reset()
        order = order[3:] + order[:3]

    plain = [cost.wall for cost in costs.pop("pytest")]
    seconds = statistics.median(plain)
    print(f"\n{name}: plain pytest takes {seconds:.1f} s")
    met = []
    for row, taken in costs.items():
        ratios = [cost.wall / usual for cost, usual in zip(taken, plain, strict=True)]
        what = f"  {row} (rounds from {min(ratios):.2f} to {max(ratios):.2f})"
        if row in ("verified", "status"):
            met.append(judged(f"  {row}, of 10 s", statistics.median(cost.wall for cost in taken) / 10, 0.03))
        elif row in TARGETS and seconds >= SHORT_SECONDS:
            met.append(judged(what, statistics.median(ratios), TARGETS[row][seconds < LONG_SECONDS]))
        else:
            print(f"{what}: {statistics.median(ratios):.2f}")
    peaks = (cost.megabytes for row in TARGETS.keys() & costs.keys() for cost in costs[row])
    return [*met, judged("  the verifier's MB", math.ceil(max(peaks, default=0)), 150)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="*", metavar="PROJECT", help=f"default: {' '.join(RELEASES)}")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--row", action="append", help="time only this row; may be repeated")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the projects for the next run")
    chosen = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory(prefix="ohx-speed-") as folder:
        (scratch := (chosen.keep or Path(folder)).absolute()).mkdir(exist_ok=True)
        met = [measure(name, scratch, chosen.rounds, chosen.row) for name in chosen.projects or RELEASES]
    return 0 if all(map(all, met)) else 1


if __name__ == "__main__":
    sys.exit(main())
