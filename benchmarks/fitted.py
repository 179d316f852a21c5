"""What the search for fitted answers adds to a change of one function: `uv run python benchmarks/fitted.py`."""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from harness import judged, machine
from projects import RELEASES, fetch
from speed import edit_function

from ohx.checks.check import CheckResult
from ohx.checks.python.fitted import search
from ohx.checks.python.gaming import check as gaming
from ohx.core.change import Change
from ohx.core.progress import no_progress
from ohx.gate.context import Context
from ohx.gate.examine import ExaminationPlan, examine
from ohx.gate.labs import lab_for
from ohx.sandbox.choose import choose_sandbox
from ohx.store.contracts import load_contract
from ohx.suites.pytest.change import python_change
from ohx.suites.pytest.suite import PytestSuite


def measure(name: str, scratch: Path, rounds: int) -> bool:
    project, release = fetch(name, scratch), RELEASES[name]
    os.environ["OHX_HOME"] = f"{project.root}-store"
    project.run("git", "checkout", "-q", ".")
    shutil.rmtree(os.environ["OHX_HOME"], ignore_errors=True)
    project.ohx("init", "--lock-tests")
    edit_function(project, release.source, release.function, 1)
    context = Context(project.root)
    contract = load_contract(context.store, context.project().records())
    change = Change(contract, context.repository.working(), context.read)
    plain = project.run(project.python, "-m", "pytest", "-q", allowed=(0, 1)).wall
    real, seconds = search.search, []

    def timed(*arguments: object) -> CheckResult:
        for _ in range(rounds):
            started = time.monotonic()
            result = real(*arguments)
            seconds.append(time.monotonic() - started)
        return result

    lab = lab_for(
        context, change, contract.terms.environment, choose_sandbox("auto"), os.cpu_count(), no_progress
    )
    with mock.patch.object(search, "search", timed):
        examine(change, [PytestSuite(python_change(change))], lab, ExaminationPlan(checks=[gaming.CHECK]))
    return judged(f"{name}, whose suite takes {plain:.1f} s", statistics.median(seconds) / plain, 0.15)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="*", default=["click", "more-itertools", "attrs"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the projects for the next run")
    chosen = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory(prefix="ohx-fitted-") as folder:
        met = [
            measure(name, (chosen.keep or Path(folder)).absolute(), chosen.rounds) for name in chosen.projects
        ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
