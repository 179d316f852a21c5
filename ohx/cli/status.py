import click

from ohx.cli import options
from ohx.gate.status import status


@click.command("status")
@options.revision
@options.staged
@options.as_json
def command(revision: str | None, staged: bool, as_json: bool) -> None:
    """Check the stored evidence and show its verdict. Runs no tests."""
    options.conclude(status(options.here(), options.target(revision, staged)), as_json)
