"""Judge a tree that is nobody's branch. It reads no earlier evidence and signs none, so no tree affects another."""

from ohx.core.change import Change
from ohx.core.contract import Contract
from ohx.core.evidence import Evidence
from ohx.core.progress import no_progress
from ohx.core.tree import Revision
from ohx.gate.context import Context, Target
from ohx.gate.contracts import confirm_environment, key_for, require_unchanged
from ohx.gate.guard import guard_for
from ohx.gate.labs import lab_for
from ohx.gate.options import Options
from ohx.sandbox.interface import Sandbox


def contract_at(context: Context, revision: str) -> Contract:
    """The contract that holds for a commit, with the tasks that are open for it."""
    commit = context.repository.commit(revision)
    return guard_for(context, context.project().records(), commit, Target(revision)).contract


def judge_apart(context: Context, contract: Contract, tree: Revision, sandbox: Sandbox) -> Evidence:
    """As for a merge, no test is spared. No approval applies."""
    # These load every check, which most users of this module's neighbours never need.
    from ohx.gate.claims import with_claims
    from ohx.gate.evidence import gather_evidence

    options = Options(sandbox.name, fresh=True, decides_merge=True)
    environment = confirm_environment(context, contract, tree.files)
    change = Change(contract, tree, context.read)
    change, claims = with_claims(context, change, environment, sandbox, options, no_progress)
    lab = lab_for(context, change, environment, sandbox, options.jobs, no_progress)
    key = key_for(context, contract, tree)
    evidence = gather_evidence(change, lab, context.store, key, options, claims=claims)
    require_unchanged(context, contract, tree.files, environment)
    return evidence
