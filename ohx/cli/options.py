"""Options and steps that several commands share."""

from pathlib import Path

import click

from ohx.core.errors import SetupError
from ohx.core.evidence import EXIT_CODES
from ohx.core.report import Report
from ohx.gate.context import Context, Target
from ohx.sandbox.interface import SANDBOX_NAMES


def _remember_json(ctx: click.Context, _parameter: click.Parameter, value: bool) -> bool:
    ctx.meta["json"] = value
    return value


as_json = click.option(
    "--json", "as_json", is_flag=True, callback=_remember_json, help="Print one JSON object."
)
revision = click.argument("revision", metavar="[REV]", required=False)
staged = click.option("--staged", is_flag=True, help="Take the index instead of the working tree.")
sandbox = click.option(
    "--sandbox",
    type=click.Choice(SANDBOX_NAMES),
    default="auto",
    envvar="OHX_SANDBOX",
    help="The backend. `none` is for controls, and is never READY.",
)


def here() -> Context:
    try:
        return Context(Path.cwd())
    except FileNotFoundError:
        raise SetupError(
            "no-folder", "The current folder no longer exists.", "Change into the repository."
        ) from None


def target(revision: str | None, staged: bool = False) -> Target:
    if revision is not None and staged:
        raise SetupError("usage", "A revision and --staged name two different trees.", "Give one of them.")
    return Target(revision, staged)


def conclude(report: Report, as_json: bool) -> None:
    """Show a verdict, and exit with it."""
    from ohx.output import json, terminal

    click.echo(json.render(report) if as_json else terminal.render(report, brief=True))
    raise click.exceptions.Exit(EXIT_CODES[report.verdict])
