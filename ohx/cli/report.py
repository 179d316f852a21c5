from pathlib import Path

import click

from ohx.cli import options
from ohx.gate.status import status
from ohx.model.errors import SetupError
from ohx.model.evidence import EXIT_CODES
from ohx.output import json, markdown, terminal

_FORMATS = {
    "text": lambda report: terminal.render(report, brief=False),
    "markdown": markdown.render,
    "json": json.render,
}


@click.command("report")
@options.revision
@options.staged
@click.option("--format", "form", type=click.Choice(list(_FORMATS)), default="text", show_default=True)
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file.")
@click.pass_context
def command(ctx: click.Context, revision: str | None, staged: bool, form: str, out: Path | None) -> None:
    """Check the stored evidence and show all of it. Runs no tests."""
    ctx.meta["json"] = form == "json" and out is None
    report = status(options.here(), options.target(revision, staged))
    text = _FORMATS[form](report)
    if out is None:
        click.echo(text)
    else:
        try:
            out.write_text(click.unstyle(text) + "\n", encoding="utf-8")
        except OSError as error:
            cause = f"{out} cannot be written: {error.strerror}."
            raise SetupError("out-unwritable", cause, "Give --out a path in an existing folder.") from error
    ctx.exit(EXIT_CODES[report.verdict])
