"""The keeper's orders for a job's services, and what its report means."""

import marshal
import os
from pathlib import Path
from typing import IO, Any

from msgspec.structs import asdict

from ohx.core.errors import Untrusted
from ohx.core.ledger import ServiceFailure
from ohx.sandbox.interface import Job, Services

_LEAST_SECONDS = 60
_LOG_LINES = 20


def service_orders(job: Job, services: Services, tree: Path, report: IO[bytes]) -> dict[str, Any]:
    """`tree` is as the job sees it."""
    (empty := job.folder / "empty").mkdir(0o500)
    steps = [
        asdict(step) | {"variables": {os.fsencode(k): os.fsencode(v) for k, v in step.variables.items()}}
        for step in services.steps
    ]
    # A start that hangs must be given up before the run's own limit ends it, or its log would be lost.
    seconds = min(max(_LEAST_SECONDS, job.limits.silent_seconds), 0.9 * job.limits.seconds)
    return {
        "steps": steps,
        "cwd": os.fsencode(tree / services.cwd),
        "seconds": seconds,
        "report": report.fileno(),
        "trees": [str(tree), str(job.tree)],
        "empty": str(empty),
    }


def failure_in(report: IO[bytes], services: Services) -> ServiceFailure | None:
    """A server runs none of the project's code, so its failure is the machine's, and is raised."""
    report.seek(0)
    try:
        label, cause, raw, at_start = marshal.loads(report.read())
    except EOFError:  # Nothing failed before the job ended.
        return None
    log = "\n".join(raw.decode(errors="replace").strip().splitlines()[-_LOG_LINES:])
    failure = ServiceFailure(label, cause, log, at_start)
    step = next(step for step in services.steps if step.label == label)
    if step.is_server:
        raise refusal_for(failure, step.remedy)
    return failure


def refusal_for(failure: ServiceFailure, remedy: str) -> Untrusted:
    log = f"Its log ends:\n{failure.log}" if failure.log else "It printed nothing."
    return Untrusted("service-not-started", f"T{failure.what[1:]} {failure.cause}. {log}", remedy)
