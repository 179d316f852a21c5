import sys

import click

from ohx.cli import options
from ohx.gate.accept import Proposal, accept, propose
from ohx.model.errors import SetupError
from ohx.output import terminal
from ohx.output.progress import ProgressBar
from ohx.output.wording import count
from ohx.sandbox.choose import choose_sandbox


@click.command("accept")
@options.revision
@click.option("--yes", is_flag=True, help="Do not ask.")
@options.sandbox
def command(revision: str | None, yes: bool, sandbox: str) -> None:
    """Make a revision's tests and settings the contract. For the owner.

    Takes REV, or the working tree, with the environment as it is now. Shows first what protection is lost.
    """
    site = options.here()
    with ProgressBar() as watch:
        proposal = propose(site, options.target(revision), choose_sandbox(sandbox), watch)
    click.echo("\n".join(_describe(proposal)))
    if not yes and not sys.stdin.isatty():
        raise SetupError(
            "not-confirmed",
            "There is no terminal to ask on, so nothing changed.",
            "Add --yes to accept this.",
        )
    if not yes and not _agreed():
        raise SetupError("not-confirmed", "Nothing changed.", "Run `ohx accept` again when you are ready.")
    click.echo("\n" + terminal.render_contract(accept(site, proposal)))


def _agreed() -> bool:
    try:
        return click.confirm("Make this the contract?")
    except click.Abort:
        return False


def _describe(proposal: Proposal) -> list[str]:
    lost = proposal.draft.terms.lost
    said = ["This gives up protection:", *terminal.listed(lost, None)] if lost else ["No protection is lost."]
    if proposal.gained:
        said.append(f"Newly protected: {count(proposal.gained, 'test')}.")
    if proposal.environment:
        said += ["The environment changes:", *terminal.listed(proposal.environment, 20)]
    return said
