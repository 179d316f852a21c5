"""What a fresh server adds to each run: `uv run python benchmarks/services.py`."""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

from harness import judged, machine

from ohx.core.services import USUAL_PORTS, Service
from ohx.sandbox.choose import choose_sandbox
from ohx.sandbox.folder import run_folder
from ohx.sandbox.interface import Job, Sandbox
from ohx.sandbox.services.arrange import with_services
from ohx.sandbox.services.programs import find_server

TARGET_SECONDS = 0.5  # for PostgreSQL


def seconds_of_a_run(sandbox: Sandbox, services: dict[str, Service], scratch: Path) -> float:
    """From making the run's folder to removing it, for a job that does nothing."""
    started = time.monotonic()
    with run_folder() as folder:
        (folder / "tree").mkdir()
        job = Job(("/bin/sh", "-c", ":"), folder, folder / "tree", scratch / "repository")
        if services:
            job = with_services(job, services, sandbox, scratch / "cache", "", {})
        if sandbox.run(job, lambda line: True).status != 0:
            sys.exit("The job failed.")
    return time.monotonic() - started


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds = parser.parse_args().rounds
    print(machine())
    sandbox, costs = choose_sandbox("bubblewrap"), {}
    with tempfile.TemporaryDirectory(prefix="ohx-services-") as folder:
        scratch = Path(folder)
        for kind in USUAL_PORTS:
            if (server := find_server(kind, scratch)) is None:
                print(f"{kind}: not installed")
                continue
            services = {"it": Service(kind=kind, database=None if kind == "redis" else "shop")}
            first = seconds_of_a_run(sandbox, services, scratch)
            costs[kind] = statistics.median(
                seconds_of_a_run(sandbox, services, scratch) - seconds_of_a_run(sandbox, {}, scratch)
                for _ in range(rounds)
            )
            print(f"{kind} ({server.program}): {costs[kind]:.2f} s a run; the first took {first:.2f} s")
    is_met = "postgresql" in costs and judged("A fresh PostgreSQL, s", costs["postgresql"], TARGET_SECONDS)
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
