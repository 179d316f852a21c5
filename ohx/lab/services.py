"""Start a job together with the services of its command."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from ohx.core.commands import Command, Place
from ohx.sandbox.interface import Job, Listener, Outcome
from ohx.sandbox.services.arrange import with_services
from ohx.sandbox.services.orders import refusal_for

if TYPE_CHECKING:
    from ohx.lab.jobs import Launcher

_REMEDY = (
    "Correct that command in ohx.toml, or install what it lacks. It runs in the project's folder, "
    "with the tests' environment and no network. `test_timeout` gives it more time."
)


def run_with_services(
    launcher: Launcher, job: Job, command: Command, place: Place, listen: Listener
) -> Outcome:
    """After locking, a command that fails may be the change's fault, so that is left to the verification."""
    variables = {"PYTHONUNBUFFERED": "1"}  # A service is killed in the end, and its log must be whole.
    if path := python_path(job.variables, command, place.top):
        variables["PYTHONPATH"] = path
    if shared := job.variables.get("PYTHONPYCACHEPREFIX"):
        variables["PYTHONPYCACHEPREFIX"] = str(_own_bytecode(Path(shared), launcher))
    cache = launcher.hidden[0] / "cache" / "services"
    job = with_services(job, command.services, launcher.sandbox, cache, launcher.folder, variables)
    outcome = launcher.sandbox.run(job, listen)
    if launcher.locked is None and (failure := outcome.ledger.failed_service):
        raise refusal_for(failure, _REMEDY)
    return outcome


def python_path(variables: Mapping[str, str], command: Command, top: str) -> str:
    """What the settings give comes before the project's own folders."""
    given = [variables, *(service.env for service in command.services.values())]
    paths = [each["PYTHONPATH"] for each in given if each.get("PYTHONPATH")][-1:]
    roots = (os.path.normpath(os.path.join(top, root)) for root in command.import_roots)
    return os.pathsep.join([*paths, *roots])


def _own_bytecode(shared: Path, launcher: Launcher) -> Path:
    """The probe instruments the project's files, so services share only the libraries' bytecode with it."""
    own = shared / ".services"
    for folder in sorted(filter(os.path.isdir, launcher.environment.parts.values())):
        link, target = own / folder.lstrip("/"), shared / folder.lstrip("/")
        if not link.exists() and not any(parent.is_symlink() for parent in link.parents):
            target.mkdir(parents=True, exist_ok=True)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(target)
    return own
