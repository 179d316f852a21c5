import sys
from contextlib import ExitStack

import click

from ohx.cli import options, owner
from ohx.core.codec import to_plain
from ohx.core.errors import SetupError
from ohx.formats.escape import line
from ohx.gate.anchor import Standing, standing_of
from ohx.gate.git_key import adopt, offered_key
from ohx.gate.lock import lock
from ohx.gate.owners import configured_signer
from ohx.output import json, terminal
from ohx.output.progress import ProgressBar
from ohx.sandbox.choose import choose_sandbox
from ohx.store.ssh_signer import SETTING
from ohx.trust import signers
from ohx.trust.owners import CONTRACT


@click.command("init")
@click.option("--lock-tests", is_flag=True, help="Lock the tests that are found here.")
@owner.git_key
@options.sandbox
@options.as_json
def command(lock_tests: bool, git_key: bool, sandbox: str, as_json: bool) -> None:
    """Run the tests, and sign them as this project's contract."""
    if not lock_tests:
        raise SetupError("usage", "`init` needs to be told what to lock.", "Run `ohx init --lock-tests`.")
    context = options.here()
    offer = None
    if context.project_at(context.project_folder()) is None or not context.project().records():
        offer = None if git_key else offered_key(context)
        if offer and sys.stdin.isatty() and sys.stderr.isatty() and not as_json:
            git_key, offer = _is_wanted(offer), None
        if git_key:
            owner.announce(adopt(context))
    with ExitStack() as bar:

        def announce(text: str) -> None:
            bar.close()  # It would draw over the question for the passphrase.
            owner.announce(text)

        signer = configured_signer(context, CONTRACT, announce)
        contract = lock(context, choose_sandbox(sandbox), bar.enter_context(ProgressBar()), signer)
    project = context.project_at(contract.terms.layout.folder)
    standing = standing_of(context, project, project.records(), None) if project else Standing((), None)
    if offer and not standing.warnings:
        click.echo(f"{_offer(offer)} To do that, run `ohx accept --git-key`.", err=True)
    warned = (*contract.terms.hints, *contract.terms.warnings, *standing.warnings)
    summary = {
        "contract": contract.id,
        "tree": contract.terms.tree,
        "protected": contract.terms.protected,
        "unprotected": to_plain(contract.unprotected),
        "locked": sorted(contract.locked),
        "warnings": warned,
    }
    remedy = standing.refusal.remedy if standing.refusal else ""
    click.echo(json.dumps(summary) if as_json else terminal.render_contract(contract, warned, remedy))


def _offer(key: str) -> str:
    return (
        "Anyone with a shell in this account, an agent too, can approve with the store's key. "
        f"Git's SSH signing key ({line(key, 100)}) can be the owner's instead: "
        f"ohx sets {SETTING}, and commits a line in {signers.PATH}."
    )


def _is_wanted(key: str) -> bool:
    click.echo(_offer(key), err=True)
    return click.confirm("Use that key?", err=True)
