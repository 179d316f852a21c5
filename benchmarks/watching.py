"""What the ledger and the run-time checks cost on click: `uv run python benchmarks/watching.py`."""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from harness import judged, machine
from msgspec.structs import replace
from projects import RELEASES, fetch
from speed import edit_function

from ohx.checks.python.gaming.check import WatchedRun
from ohx.core.change import Change
from ohx.core.request import Selection
from ohx.gate.context import Context
from ohx.store.contracts import load_contract
from ohx.gate.runs import Runs
from ohx.sandbox.choose import choose_sandbox


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the project for the next run")
    chosen = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory(prefix="ohx-watching-") as folder:
        project, release = fetch("click", (chosen.keep or Path(folder)).absolute()), RELEASES["click"]
        os.environ["OHX_HOME"] = f"{project.root}-store"
        project.run("git", "checkout", "-q", ".")
        shutil.rmtree(os.environ["OHX_HOME"], ignore_errors=True)
        project.ohx("init", "--lock-tests")
        edit_function(project, release.source, release.function, 1)
        context = Context(project.root)
        contract = load_contract(context.store, context.project().records())
        change = Change(contract, context.repository.working(), context.read)
        runs = Runs(context, change, contract.terms.environment, choose_sandbox("auto"))

        def seconds(kind: str) -> float:
            runs.bench, started = replace(runs.bench, ledger=kind == "ledger"), time.monotonic()
            if kind == "checks":
                watched = WatchedRun(change, runs)
                watched.findings(watched.run(None), {test.family for test in contract.protected()})
            else:
                runs.locked([Selection()])
            return time.monotonic() - started

        kinds = ["neither", "ledger", "checks"]
        rounds = [
            {kind: seconds(kind) for kind in kinds[n % 3 :] + kinds[: n % 3]} for n in range(chosen.rounds)
        ]
    met = []
    for kind, target in (("ledger", 1.05), ("checks", 1.10)):
        ratios = [each[kind] / each["neither"] for each in rounds]
        met.append(
            judged(
                f"With the {kind} ({min(ratios):.2f} to {max(ratios):.2f})", statistics.median(ratios), target
            )
        )
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
