import click
from msgspec.structs import replace

from ohx.cli import options, owner
from ohx.gate.accept import Proposal, accept, propose
from ohx.gate.anchor import warnings
from ohx.gate.owners import configured_signer, require_anchor, require_authority
from ohx.output import terminal
from ohx.output.progress import ProgressBar
from ohx.output.wording import count
from ohx.sandbox.choose import choose_sandbox
from ohx.trust.owners import CONTRACT


@click.command("accept")
@options.revision
@click.option("--yes", is_flag=True, help="Do not ask.")
@options.sandbox
def command(revision: str | None, yes: bool, sandbox: str) -> None:
    """Make a revision's tests and settings the contract. For the owner.

    Takes REV, or the working tree, with the environment as it is now. Shows first what protection is lost.
    """
    context = options.here()
    project, signer = context.project(), configured_signer(context, CONTRACT, owner.announce)
    records = project.records()
    # Signing checks both again; this saves a refused user the wait.
    require_authority(records, signer, CONTRACT)
    require_anchor(context, records, signer, context.resolve(options.target(revision)))
    with ProgressBar() as progress:
        proposal = propose(context, options.target(revision), choose_sandbox(sandbox), progress)
    click.echo("\n".join(_describe(proposal)))
    owner.confirm("Make this the contract?", "accept", yes)
    contract = accept(context, replace(proposal, draft=replace(proposal.draft, signer=signer)))
    warned = warnings(context, project, project.records(), proposal.draft.revision.commit)
    click.echo("\n" + terminal.render_contract(contract, warned))


def _describe(proposal: Proposal) -> list[str]:
    lost = proposal.lost
    said = ["This gives up protection:", *terminal.by_file(lost)] if lost else ["No protection is lost."]
    if proposal.gained:
        said.append(f"Newly protected: {count(proposal.gained, 'test')}.")
    if proposal.environment:
        said += ["The environment changes:", *terminal.listed(proposal.environment, None)]
    return [*said, *terminal.warnings([*proposal.draft.terms.hints, *proposal.draft.terms.warnings])]
