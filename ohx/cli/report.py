import importlib
from pathlib import Path

import click

from ohx.cli import options, out_file
from ohx.core.errors import SetupError
from ohx.core.evidence import EXIT_CODES
from ohx.core.report import Report
from ohx.gate.context import Context
from ohx.gate.pull_reports import present_report, report_of_record
from ohx.gate.status import recorded
from ohx.output import terminal

FORMATS = ("text", "markdown", "json", "junit", "sarif", "html")


@click.command("report")
@options.revision
@options.staged
@click.option("--format", "form", type=click.Choice(FORMATS), default="text", show_default=True)
@click.option(
    "--run", metavar="NAME", help="Show the results and output of one recorded run, such as `locked`."
)
@click.option(
    "--record", metavar="ID", help="Show this record of evidence as it was made. `ohx log` has the ids."
)
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file.")
@click.pass_context
def command(
    ctx: click.Context,
    revision: str | None,
    staged: bool,
    form: str,
    run: str | None,
    record: str | None,
    out: Path | None,
) -> None:
    """Check the stored evidence and show all of it. Runs no tests."""
    ctx.meta["json"] = form == "json" and out is None
    if run is not None and form != "text":
        raise SetupError("usage", "--run is shown as text.", "Leave out --format.")
    if record is not None and (revision or staged):
        raise SetupError("usage", "A record names its own tree.", "Leave out REV and --staged.")
    context = options.here()
    report = (
        present_report(context, options.target(revision, staged))
        if record is None
        else report_of_record(context, record)
    )
    text = _one_run(context, report, run) if run and report.evidence else _render(context, report, form)
    if out is None:
        click.echo(text)
    else:
        out_file.write(out, (click.unstyle(text) + "\n").encode(errors="backslashreplace"))
    ctx.exit(EXIT_CODES[report.verdict])


def _render(context: Context, report: Report, form: str) -> str:
    if form == "text":
        return terminal.render(report, brief=False)
    if form == "html":
        return _page(context, report)
    details = (recorded(context, report),) if form == "junit" else ()
    text: str = importlib.import_module(f"ohx.output.{form}").render(report, *details)
    return text


def _page(context: Context, report: Report) -> str:
    from ohx.agent.supervise import run_behind
    from ohx.agent.timeline import timeline
    from ohx.output import html

    stored = run_behind(context, report)
    return html.render(report, recorded(context, report), timeline(stored) if stored else None)


def _one_run(context: Context, report: Report, name: str) -> str:
    runs = recorded(context, report).runs
    if name not in runs:
        raise SetupError(
            "no-run", f"This evidence has no run called {name}.", f"It has: {', '.join(runs) or 'none'}."
        )
    return terminal.render_run(*runs[name])
