from pathlib import Path

import click

from ohx.agent import display, recovery, summary
from ohx.agent.supervise import load_run, stored_runs
from ohx.agent.timeline import timeline
from ohx.cli import options, out_file
from ohx.core.codec import to_plain
from ohx.formats.escape import line
from ohx.gate.context import Context
from ohx.output import json


@click.group("runs")
def command() -> None:
    """Show and compare what `ohx run` recorded, or recover a killed run."""


@command.command("list")
@options.as_json
def list_runs(as_json: bool) -> None:
    """List the supervised runs, newest first."""
    context = _here()
    runs = (load_run(context, record.id) for record in reversed(stored_runs(context)))
    rows = [summary.brief_object(stored) | {"time": stored.record.time} for stored in runs]
    said = [line("{record:.10}  {time}  {verdict!s:<7}  {agent}  {outcome}".format(**row)) for row in rows]
    click.echo(
        json.dumps({"runs": rows}) if as_json else "\n".join(said) or "There is no run. `ohx run` makes one."
    )


@command.command("show")
@click.argument("run", metavar="[ID]", required=False)
@options.as_json
@click.option(
    "--html",
    "page",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write its timeline to this page, and print only the summary.",
)
def show(run: str | None, as_json: bool, page: Path | None) -> None:
    """Show every action of a run, by default the newest."""
    stored = load_run(_here(), run)
    if page:
        from ohx.output import html

        text = html.page("run.html", timeline=timeline(stored))
        out_file.write(page, text.encode(errors="backslashreplace"))
    click.echo(
        json.dumps(summary.run_object(stored)) if as_json else display.render(stored, brief=bool(page))
    )


@command.command("compare")
@click.argument("one", metavar="[ID", required=False)
@click.argument("other", metavar="ID]", required=False)
@options.as_json
def compare(one: str | None, other: str | None, as_json: bool) -> None:
    """Set two runs side by side, by default the two newest."""
    context = _here()
    comparison = summary.compared(load_run(context, one, back=2), load_run(context, other))
    click.echo(json.dumps(to_plain(comparison)) if as_json else display.render_comparison(comparison))


@command.command("recover")
@options.as_json
def recover(as_json: bool) -> None:
    """Bring back the files and commits of a run that was killed."""
    said = recovery.recover(options.here().repository)
    text = "\n".join(line(each, 1000) for each in said) or "No killed run has work to recover."
    click.echo(json.dumps({"messages": [each.strip() for each in said]}) if as_json else text)


def _here() -> Context:
    context = options.here()
    if recovery.waiting(context.repository):
        click.echo("A killed `ohx run` left work. `ohx runs recover` brings it back.", err=True)
    return context
