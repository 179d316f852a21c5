"""What the ledger and the run-time checks cost on click: `uv run python benchmarks/watching.py`."""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from edits import edit_function
from harness import judged, machine
from msgspec.structs import replace
from projects import RELEASES, fetch

from ohx.checks.python.gaming import check as gaming
from ohx.core.change import Change
from ohx.core.commands import Command
from ohx.core.progress import no_progress
from ohx.core.runs import Purpose, Request, Selection
from ohx.gate.context import Context
from ohx.gate.examine import ExaminationPlan, examine
from ohx.gate.labs import lab_for
from ohx.sandbox.choose import choose_sandbox
from ohx.store.contracts import load_contract
from ohx.suites.pytest.change import python_change
from ohx.suites.pytest.suite import PytestSuite


class WithoutLedger(PytestSuite):
    def start(self, *arguments: object) -> Command:
        return replace(super().start(*arguments), watched=False)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the project for the next run")
    chosen = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory(prefix="ohx-watching-") as folder:
        project, release = fetch("click", (chosen.keep or Path(folder)).absolute()), RELEASES["click"]
        os.environ["OHX_HOME"] = f"{project.root}-store"
        project.reset()
        project.empty_store()
        project.ohx("init", "--lock-tests")
        edit_function(project, release.wide, 1)
        context = Context(project.root)
        contract = load_contract(context.store, context.project().records())
        change = Change(contract, context.repository.working(), context.read)
        sandbox, suite = choose_sandbox("auto"), PytestSuite(python_change(change))

        def seconds(kind: str) -> float:
            lab = lab_for(context, change, contract.terms.environment, sandbox, 1, no_progress)
            started, timed = time.monotonic(), suite if kind == "ledger" else WithoutLedger(suite.change)
            if kind == "checks":
                examine(change, [timed], lab, ExaminationPlan(checks=[gaming.CHECK]))
            else:
                lab.run([Request(timed, Purpose.EXPERIMENT, selection=Selection(to_the_end=True))])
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
