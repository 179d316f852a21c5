"""Whether the contract's suites can still have their toolchains, and which suites it does not run."""

from collections.abc import Iterator

from ohx.core.errors import Refusal
from ohx.doctor.machine import Diagnosis, Machine
from ohx.environments.providers import provider_of
from ohx.gate.environments import project_files
from ohx.gate.toolchains import host_of
from ohx.output.suites import toolchain_in_words


def check_suites(machine: Machine) -> Iterator[Diagnosis]:
    try:
        contract = machine.contract()
    except Refusal:  # Another check reports that.
        return
    if contract is None:
        return
    for idle in contract.inventory.idle_suites:
        yield Diagnosis("warn", idle.in_words, "Once it can run, `ohx accept` protects it.", "suite-not-run")
    files = project_files(machine.context, contract.files, contract.terms.tree, "")
    said = set[Diagnosis]()
    for locked in contract.terms.toolchains:
        try:
            provider_of(locked.need.toolchain).supply(
                locked, files, host_of(machine.context, machine.sandbox)
            )
            found = Diagnosis("ok", f"{toolchain_in_words(locked)}, is ready for the runs")
        except Refusal as refusal:
            found = Diagnosis("fail", refusal.cause, refusal.remedy, refusal.code)
        if found not in said:  # The members of a workspace share theirs.
            said.add(found)
            yield found
