"""Whether the servers that the settings name are installed.

`python -m ohx.doctor.services` prints the Debian packages of those that are not, for the action to install.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ohx.core.errors import Refusal
from ohx.core.settings import Settings
from ohx.doctor.machine import Diagnosis, Machine
from ohx.formats.settings import read_settings
from ohx.sandbox.services.arrange import require_own_network
from ohx.sandbox.services.programs import PRODUCTS, find_server, require_server


def check_services(machine: Machine) -> Iterator[Diagnosis]:
    """Those of the contract, and those that the next one would have."""
    top = machine.repository.top
    locked, present = {}, {}
    # Other checks report a contract or settings that cannot be read.
    with suppress(Refusal):
        locked = contract.terms.settings.services if (contract := machine.contract()) else {}
    with suppress(Refusal):
        present = _settings_in(top / machine.context.project_folder()).services
    if not locked and not present:
        return
    require_own_network(machine.sandbox)
    kinds = {(name, service.kind) for name, service in (*locked.items(), *present.items()) if service.kind}
    for name, kind in sorted(kinds):
        try:
            server = require_server(name, kind, top)
        except Refusal as refusal:
            yield Diagnosis("fail", refusal.cause, refusal.remedy, refusal.code)
        else:
            yield Diagnosis("ok", f"`{name}` has {PRODUCTS[kind].title}, at {server.program}")


def missing_packages(folder: Path) -> list[str]:
    """The names are ohx's own, so no text of the repository reaches the package manager."""
    kinds = {service.kind for service in _settings_in(folder).services.values() if service.kind}
    return sorted(PRODUCTS[kind].debian for kind in kinds if find_server(kind, folder) is None)


def _settings_in(folder: Path) -> Settings:
    def read(path: str) -> bytes | None:
        return (folder / path).read_bytes() if (folder / path).is_file() else None

    return read_settings(read, "")[1]


if __name__ == "__main__":
    with suppress(Refusal):  # The gate says what is wrong with the settings.
        print(*missing_packages(Path(os.getcwd())))
