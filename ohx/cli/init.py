from contextlib import ExitStack

import click

from ohx.cli import options, owner
from ohx.core.codec import to_plain
from ohx.core.errors import SetupError
from ohx.formats.escape import line
from ohx.gate.anchor import warnings
from ohx.gate.lock import lock
from ohx.gate.owners import configured_signer, key_offer
from ohx.output import json, terminal
from ohx.output.progress import ProgressBar
from ohx.sandbox.choose import choose_sandbox
from ohx.trust.owners import CONTRACT


@click.command("init")
@click.option("--lock-tests", is_flag=True, help="Lock what pytest collects here.")
@options.sandbox
@options.as_json
def command(lock_tests: bool, sandbox: str, as_json: bool) -> None:
    """Run the tests, and sign them as this project's contract."""
    if not lock_tests:
        raise SetupError("usage", "`init` needs to be told what to lock.", "Run `ohx init --lock-tests`.")
    context = options.here()
    with ExitStack() as bar:

        def announce(text: str) -> None:
            bar.close()  # It would draw over the question for the passphrase.
            owner.announce(text)

        signer = configured_signer(context, CONTRACT, announce)
        contract = lock(context, choose_sandbox(sandbox), bar.enter_context(ProgressBar()), signer)
    project = context.project_at(contract.terms.layout.folder)
    warned = warnings(context, project, project.records(), None) if project else ()
    if not warned and (offer := key_offer(context)):
        click.echo(line(offer), err=True)
    warned = (*contract.terms.hints, *contract.terms.warnings, *warned)
    summary = {
        "contract": contract.id,
        "tree": contract.terms.tree,
        "protected": contract.terms.protected,
        "unprotected": to_plain(contract.unprotected),
        "locked": sorted(contract.locked),
        "warnings": warned,
    }
    click.echo(json.dumps(summary) if as_json else terminal.render_contract(contract, warned))
