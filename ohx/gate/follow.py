"""The `follow` setting: take the tests that the upstream branch has merged, unasked."""

import contextlib

from ohx.core.contract import Contract
from ohx.core.errors import Refusal
from ohx.core.paths import is_below
from ohx.core.progress import Progress
from ohx.core.tree import Revision
from ohx.gate.accept import accept, propose
from ohx.gate.context import Context, Target
from ohx.gate.contracts import confirm_environment
from ohx.git.remote import remote_tip
from ohx.sandbox.choose import choose_sandbox
from ohx.trust.owners import newest_contract


def follow_upstream(
    context: Context, contract: Contract, candidate: Revision, sandbox: str, progress: Progress
) -> None:
    """Whatever goes wrong leaves the contract as it is, and the verification then says what to do."""
    with contextlib.suppress(Refusal):
        signed = newest_contract(context.project().records())
        if signed is None or signed.ssh_key is not None:
            return  # Only the owner can sign the next one, so a baseline now would be wasted.
        commit = _confirmed_commit(context, contract, candidate)
        if commit is None:
            return
        # Following takes the upstream's word for its tests, not this machine's for the environment.
        confirm_environment(context, contract, candidate.files)
        proposal = propose(context, Target(commit), choose_sandbox(sandbox), progress)
        old, new = contract.terms, proposal.draft.terms
        same = new.environment.manifest == old.environment.manifest or new.environment.built_by_uv
        ignored_as_before = proposal.draft.generated.keys() <= contract.generated.keys()
        if same and ignored_as_before and new.follow_url in (old.follow_url, None):
            accept(context, proposal)


def _confirmed_commit(context: Context, contract: Contract, candidate: Revision) -> str | None:
    """The newest upstream commit that the candidate has, if the contract is older and differs from it."""
    repository, terms = context.repository, contract.terms
    if terms.settings.follow is None or terms.follow_url is None:
        return None
    head = candidate.commit or repository.resolve("HEAD")

    def newer_shared_commit(tip: str) -> str | None:
        shared = repository.merge_base(head, tip)
        if shared is None or shared == terms.commit or not repository.is_ancestor(terms.commit, shared):
            return None
        changed = contract.changes(repository.commit(shared, measured=False).files)
        return shared if any(is_below(path, terms.layout.folder) for path in changed) else None

    # The local ref only says whether asking is worthwhile: anyone can move it.
    if newer_shared_commit(repository.resolve(f"refs/remotes/{terms.settings.follow}")) is None:
        return None
    tip = remote_tip(terms.follow_url, terms.settings.follow.partition("/")[2])
    return newer_shared_commit(tip) if tip and repository.has_commit(tip) else None
