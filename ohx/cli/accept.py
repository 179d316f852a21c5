import click
from msgspec.structs import replace

from ohx.cli import options, owner
from ohx.core.errors import SetupError
from ohx.gate.accept import Proposal, accept, propose
from ohx.gate.anchor import standing_of
from ohx.gate.git_key import adopt
from ohx.gate.owners import configured_signer, require_anchor, require_authority
from ohx.output import losses, terminal
from ohx.output.progress import ProgressBar
from ohx.output.wording import count
from ohx.sandbox.choose import choose_sandbox
from ohx.trust.owners import CONTRACT


@click.command("accept")
@options.revision
@click.option("--yes", is_flag=True, help="Do not ask.")
@owner.git_key
@options.sandbox
def command(revision: str | None, yes: bool, git_key: bool, sandbox: str) -> None:
    """Make a revision's tests and settings the contract. For the owner.

    Takes REV, or the working tree, with the environment as it is now. Shows first what protection is lost.
    """
    context = options.here()
    project = context.project()
    if git_key and revision:
        cause = "--git-key makes a commit, which the revision that you named would lack."
        raise SetupError("usage", cause, "Check that revision out, and leave out REV.")
    if git_key:
        owner.announce(adopt(context))
    signer = configured_signer(context, CONTRACT, owner.announce)
    records = project.records()
    # Signing checks both again; this saves a refused user the wait.
    require_authority(records, signer, CONTRACT)
    require_anchor(context, records, signer, context.resolve(options.target(revision)))
    with ProgressBar() as progress:
        proposal = propose(context, options.target(revision), choose_sandbox(sandbox), progress)
    click.echo("\n".join(_describe(proposal)))
    owner.confirm("Make this the contract?", "accept", yes)
    contract = accept(context, replace(proposal, draft=replace(proposal.draft, signer=signer)))
    standing = standing_of(context, project, project.records(), proposal.draft.revision.commit)
    remedy = standing.refusal.remedy if standing.refusal else ""
    click.echo("\n" + terminal.render_contract(contract, standing.warnings, remedy))


def _describe(proposal: Proposal) -> list[str]:
    said = ["This gives up protection:" if proposal.lost else "No protection is lost."]
    said += ["", losses.render(proposal.causes)] if proposal.causes else []
    said += terminal.by_file(proposal.lost_otherwise)
    if proposal.gained:
        said.append(f"Newly protected: {count(proposal.gained, 'test')}.")
    if proposal.environment:
        said += ["The environment changes:", *terminal.listed(proposal.environment, None)]
    return [*said, *terminal.warnings([*proposal.draft.terms.hints, *proposal.draft.terms.warnings])]
