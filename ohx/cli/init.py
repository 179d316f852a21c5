import click

from ohx.cli import options
from ohx.gate.lock import lock
from ohx.model.codec import to_plain
from ohx.model.errors import SetupError
from ohx.output import json, terminal
from ohx.output.progress import ProgressBar
from ohx.sandbox.choose import choose_sandbox


@click.command("init")
@click.option("--lock-tests", is_flag=True, help="Lock what pytest collects here.")
@options.sandbox
@options.as_json
def command(lock_tests: bool, sandbox: str, as_json: bool) -> None:
    """Run the tests, and sign them as this project's contract."""
    if not lock_tests:
        raise SetupError("usage", "`init` needs to be told what to lock.", "Run `ohx init --lock-tests`.")
    site = options.here()
    with ProgressBar() as watch:
        contract = lock(site, choose_sandbox(sandbox), watch)
    summary = {
        "contract": contract.id,
        "tree": contract.terms.tree,
        "protected": contract.terms.protected,
        "unprotected": to_plain(contract.suite.unprotected),
        "locked": sorted(contract.suite.locked),
    }
    click.echo(json.dumps(summary) if as_json else terminal.render_contract(contract))
