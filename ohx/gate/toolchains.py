"""Meet the needs of suites in other languages: at locking, and for each side of a verification."""

import hashlib
import threading
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ohx.checks.dependencies.concerns import finding_for
from ohx.core.change import Change
from ohx.core.codec import encode
from ohx.core.contract import Terms
from ohx.core.dependencies import ToolchainChange
from ohx.core.errors import SetupError, Untrusted
from ohx.core.evidence import Approval
from ohx.core.progress import Progress, no_progress
from ohx.core.runs import Side
from ohx.core.toolchains import Need, Toolchain
from ohx.core.tree import Revision
from ohx.environments.providers import Host, Supply, provider_of
from ohx.gate.context import Context
from ohx.gate.environments import machine_of, project_files
from ohx.sandbox.interface import Sandbox

_NO_CONSENT = "ohx fetches nothing from a new place until the owner has approved it."


def host_of(context: Context, sandbox: Sandbox, has_installed: bool = False) -> Host:
    return Host(machine_of(context, sandbox), context.repository.top, has_installed)


def toolchains_digest(context: Context, toolchains: Iterable[Toolchain]) -> str:
    from ohx.sandbox.choose import choose_sandbox

    host = host_of(context, choose_sandbox("none"))  # Taking an identity starts no job.
    found = [provider_of(each.need.toolchain).identity(each, host) for each in toolchains]
    return hashlib.sha256(encode(found)).hexdigest()


def unmoved(context: Context, change: Change) -> tuple[Toolchain, ...]:
    """The locked toolchains whose packages the change leaves as they are."""
    before = project_files(context, change.base_files, change.contract.terms.tree, "")
    after = project_files(context, change.candidate.files, change.candidate.content, "")
    return tuple(
        each
        for each in change.contract.terms.toolchains
        if not provider_of(each.need.toolchain).compare(each, before, after, change.paths).files
    )


class AtLocking:
    """Each need is met once, when a runner first has it."""

    def __init__(
        self,
        context: Context,
        revision: Revision,
        sandbox: Sandbox,
        is_owners: bool,
        known: Sequence[Toolchain] = (),
        progress: Progress = no_progress,
    ) -> None:
        """Installed packages count only in a working tree that `is_owners`. The `known` hold for this revision."""
        self._context, self._sandbox, self._progress = context, sandbox, progress
        self._has_installed = is_owners and not context.repository.bare
        self._files = project_files(context, revision.files, revision.tree, "")
        self._known = {each.need: each for each in known}
        self._supplies: dict[Need, Supply] = {}
        self.met: dict[Need, Toolchain] = {}
        self.unmet: dict[Need, SetupError] = {}

    def toolchain(self, need: Need) -> Toolchain:
        if need not in self.met and need not in self.unmet:
            self._progress(f"Installing the packages of {need.folder or 'the project'}")
            provider, host = provider_of(need.toolchain), self._host()
            try:
                found = self._known.get(need) or provider.lock(need.folder, self._files, host)
                self._supplies[need], self.met[need] = provider.supply(found, self._files, host), found
            except SetupError as error:
                self.unmet[need] = error
        if need in self.unmet:
            raise self.unmet[need]
        return self.met[need]

    def supply(self, side: Side, need: Need) -> Supply:
        self.toolchain(need)
        return self._supplies[need]

    def fits(self, terms: Terms) -> bool:
        """Whether locking again would meet the same needs in the same way."""
        for need in (*(each.need for each in terms.toolchains), *terms.unmet):
            try:
                self.toolchain(need)
            except SetupError:
                continue
        return tuple(self.met.values()) == terms.toolchains

    def _host(self) -> Host:
        return host_of(self._context, self._sandbox, self._has_installed)


class Supplies:
    """Where the change's packages cannot be installed, it runs with the base's, and a finding says so."""

    def __init__(
        self,
        context: Context,
        change: Change,
        sandbox: Sandbox,
        approval: Approval | None,
        progress: Progress,
    ) -> None:
        terms = change.contract.terms
        self._change, self._approval, self._progress = change, approval, progress
        self._host, self._locked = host_of(context, sandbox), {each.need: each for each in terms.toolchains}
        self._before = project_files(context, change.base_files, terms.tree, "")
        self._after = project_files(context, change.candidate.files, change.candidate.content, "")
        self._given: dict[tuple[Side, Need], Supply] = {}
        self._lock = threading.Lock()

    def install(self) -> None:
        """Installs the change's packages for the contract's suites, and tells the change about them."""
        for locked in self._locked.values() if self._change.paths else ():
            self._tell(self._install(locked))

    def admit(self, need: Need, admitted: list[Toolchain]) -> str:
        """The same for a suite that only the change has. Text says why that suite cannot have its packages."""
        if need in self._locked or (Side.CHANGE, need) in self._given:
            return ""
        provider = provider_of(need.toolchain)
        try:
            # Locking the change's files would fetch from whichever place they name.
            locked = provider.lock(need.folder, self._before, self._host)
            admitted.append(replace(locked, packages={}))
            found = self._install(locked)
            if not found.not_installed and not found.files:
                self._given[Side.CHANGE, need] = provider.supply(locked, self._after, self._host)
        except SetupError as error:
            return error.cause
        # It has no runner to keep, and no locked packages to fall back on.
        concerns = tuple(each for each in found.concerns if each.kind == "source")
        self._tell(ToolchainChange(concerns=concerns, awaits_consent=found.awaits_consent))
        return found.not_installed

    def _tell(self, found: ToolchainChange) -> None:
        so_far = self._change.dependencies
        self._change.dependencies = replace(
            so_far,
            # The members of a workspace share its files.
            toolchains=tuple(dict.fromkeys((*so_far.toolchains, found))),
            awaits_consent=so_far.awaits_consent or found.awaits_consent,
        )

    def supply(self, side: Side, need: Need) -> Supply:
        with self._lock:
            if (side, need) not in self._given and (Side.BASE, need) not in self._given:
                self._given[Side.BASE, need] = self._of_the_base(need)
            return self._given.get((side, need)) or self._given[Side.BASE, need]

    def _of_the_base(self, need: Need) -> Supply:
        provider = provider_of(need.toolchain)
        try:
            locked = self._locked.get(need) or provider.lock(need.folder, self._before, self._host)
            return provider.supply(locked, self._before, self._host)
        except SetupError as error:
            cause = f"The locked packages of {need.folder or 'the project'} cannot be had: {error.cause}"
            raise Untrusted("environment-changed", cause, error.remedy) from error

    def _install(self, locked: Toolchain) -> ToolchainChange:
        provider, found = provider_of(locked.need.toolchain), ToolchainChange()
        try:
            moved = provider.compare(locked, self._before, self._after, self._change.paths)
            found = ToolchainChange(files=moved.files, concerns=moved.concerns)
            asks = (finding_for(each, self._change) for each in moved.concerns if each.needs_consent)
            if not all(self._approval and self._approval.covers(finding) for finding in asks):
                return replace(found, not_installed=_NO_CONSENT, awaits_consent=True)
            if moved.files:
                self._progress("Installing the change's dependencies")
                self._given[Side.CHANGE, locked.need] = provider.supply(locked, self._after, self._host)
            return replace(found, packages=moved.packages)
        except SetupError as error:
            return replace(found, not_installed=error.cause)
