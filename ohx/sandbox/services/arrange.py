"""Turn the settings' services into the steps that start them beside a job."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from ohx.core.errors import Untrusted
from ohx.core.services import HOST, Service, command_label, filled, ports_of, values_of
from ohx.sandbox.interface import Job, Mount, Sandbox, Services, Step
from ohx.sandbox.services.prepared import prepared_data
from ohx.sandbox.services.programs import PRODUCTS, Server, how_to_install, require_server
from ohx.sandbox.services.recipes import Recipe, recipe
from ohx.sandbox.view import real

# Clients would take an address or a password from these.
_MACHINES_SETTINGS = tuple(
    Path("/etc", name)
    for name in ("postgresql", "postgresql-common", "mysql", "my.cnf", "my.cnf.d", "redis", "valkey")
)


def require_own_network(sandbox: Sandbox) -> None:
    if sandbox.name != "bubblewrap":
        raise Untrusted(
            "service-sandbox",
            f"Services need the bubblewrap sandbox, and this run has `{sandbox.name}`. "
            "There the tests would share their ports with the machine's real servers.",
            "On Linux, install bubblewrap and leave out `--sandbox`; `ohx doctor` says if it starts.",
        )


def with_services(
    job: Job,
    services: Mapping[str, Service],
    sandbox: Sandbox,
    cache: Path,
    cwd: str,
    variables: Mapping[str, str],
) -> Job:
    """The services' commands start in `cwd`, with `variables` on top of the job's."""
    require_own_network(sandbox)
    arrangement = _Arrangement(job, services, sandbox, cache)
    for name, service in sorted(services.items()):
        arrangement.add(name, service, variables)
    return arrangement.job(cwd)


class _Arrangement:
    def __init__(self, job: Job, services: Mapping[str, Service], sandbox: Sandbox, cache: Path) -> None:
        self._job, self._services, self._sandbox, self._cache = job, services, sandbox, cache
        self._ports = ports_of(services)
        self._folder = job.folder / "services"
        self._clients = self._folder / ".bin"
        self._clients.mkdir(parents=True)
        self._steps: list[Step] = []
        self._variables: dict[str, str] = {}
        self._links: dict[str, str] = {}
        self._readable: list[Path] = []

    def add(self, name: str, service: Service, variables: Mapping[str, str]) -> None:
        """Servers start first, then their `init` commands, then the programs, then theirs."""
        label, port, data = command_label(name, "run"), self._ports.get(name), self._folder / name / "data"
        data.parent.mkdir()
        values = values_of(service, port) | ({"data": str(data)} if service.run else {})
        self._variables |= {variable: filled(text, values) for variable, text in service.env.items()}
        servers = [other for other, each in self._services.items() if each.kind]

        def shell(command: str) -> tuple[str, ...]:
            return ("/bin/sh", "-c", filled(command, values, shlex.quote))

        if service.kind:
            server = require_server(name, service.kind, self._job.repository)
            how = recipe(service, server, values, data)
            self._add_server(Step(label=label, argv=how.argv, port=port, data=str(data)), server, how)
            variables = {**variables, **how.client_variables}
            before_init = tuple(command_label(other, "run") for other in servers)
        else:
            earlier = tuple(self._last_step(n) for n in (*servers, *service.after) if n in self._services)
            argv = shell(service.run or "")
            self._steps.append(
                Step(label=label, argv=argv, port=port, data=str(data), variables=variables, after=earlier)
            )
            before_init = (label,)
        if service.init:
            label, argv = command_label(name, "init"), shell(service.init)
            self._steps.append(
                Step(label=label, argv=argv, finishes=True, variables=variables, after=before_init)
            )

    def job(self, cwd: str) -> Job:
        job = self._job
        variables = {**job.variables, **self._variables}
        variables["PATH"] = f"{self._clients}:{variables.get('PATH', os.defpath)}"
        return replace(
            job,
            services=Services(tuple(self._steps), cwd, self._links),
            variables=variables,
            readable=(*job.readable, *self._readable),
            quiet=(*job.quiet, *self._readable, self._clients),
            hidden=(*job.hidden, *_MACHINES_SETTINGS),
            mounts=(*job.mounts, *self._host_names()),
        )

    def _last_step(self, name: str) -> str:
        return command_label(name, "init" if self._services[name].init else "run")

    def _add_server(self, step: Step, server: Server, how: Recipe) -> None:
        self._readable += server.readable()
        self._links |= how.links
        for path, text in how.files.items():
            path.write_text(text, encoding="utf-8")
        for names in PRODUCTS[server.kind].clients:
            for name in names:
                if (client := server.tool(*names)) and not (self._clients / name).exists():
                    (self._clients / name).symlink_to(client)
        if how.prepare:
            prepared = prepared_data(self._sandbox, step.label, server, how.prepare, self._cache)
            self._readable.append(prepared)
            step = replace(step, prepared=str(prepared))
        remedy = f"Mend what the log names in {server.program}, or use another. {how_to_install(server.kind)}"
        self._steps.append(
            replace(step, is_server=True, ready_text=how.ready_text, sockets=how.sockets, remedy=remedy)
        )

    def _host_names(self) -> list[Mount]:
        """As in a compose file, a service's name is also its host's."""
        hosts, own = Path("/etc/hosts"), self._folder / ".hosts"
        if not os.access(hosts, os.R_OK):
            return []
        own.write_bytes(f"{HOST} localhost {' '.join(self._services)}\n".encode() + hosts.read_bytes())
        return [Mount(own, real(hosts))]
