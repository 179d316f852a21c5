from pathlib import Path

import click

from ohx.audit.model import LEVELS, AuditTarget, RunningCheck, RunningResult
from ohx.cli import options, owner
from ohx.core.errors import SetupError
from ohx.output.progress import ProgressBar


@click.command("audit")
@click.argument("path", type=click.Path(path_type=Path, readable=False), default=".")
@click.option(
    "--format", "form", type=click.Choice(("table", "json", "sarif", "html")), help="[default: table]"
)
@options.as_json
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file.")
@click.option(
    "--fail-on",
    type=click.Choice(("high", "medium", "low", "none")),
    default="high",
    show_default=True,
    help="Exit with 10 if there is a finding of this level or above.",
)
@click.option(
    "--mutation", is_flag=True, help="Also try small faults in the reference solution, in the sandbox."
)
@click.option("--dynamic", is_flag=True, help="Also try submissions that solve nothing, in the sandbox.")
@click.option("--quote", is_flag=True, help="Also show what a failed run printed. That may hold secrets.")
@options.sandbox
@click.pass_context
def command(
    ctx: click.Context,
    path: Path,
    form: str | None,
    as_json: bool,
    out: Path | None,
    fail_on: str,
    mutation: bool,
    dynamic: bool,
    quote: bool,
    sandbox: str,
) -> None:
    """Show how these tests, or this evaluation task, could be gamed.

    PATH is a repository, a Harbor or Terminal-Bench task, or a folder of tasks. Without --mutation or --dynamic,
    none of its code runs.
    """
    from ohx.audit import views
    from ohx.audit.examine import audit

    if as_json and form not in (None, "json"):
        raise SetupError("usage", f"--json and --format {form} ask for two formats.", "Give one of them.")
    form = "json" if as_json else form or "table"
    ctx.meta["json"] = form == "json" and out is None
    if out:
        owner.require_writable(out)
    asked: dict[RunningCheck, bool] = {"mutation": mutation, "dynamic": dynamic}

    def run_checks(target: AuditTarget) -> list[RunningResult]:
        if not any(asked.values()):
            return []
        from ohx.audit.running import run_check

        return [run_check(check, target, sandbox, progress) for check in asked if asked[check]]

    with ProgressBar() as progress:
        reports = audit(path, run_checks, progress, quote)
    text = views.FORMATS[form](reports)
    if out is None:
        click.echo(text)
    else:
        owner.write(out, (click.unstyle(text) + "\n").encode(errors="backslashreplace"))
        click.echo(f"Wrote {click.format_filename(out)}. {views.summary(reports)}", err=True)
    if any(report.problems for report in reports):
        click.echo("Error: The audit is incomplete: some files could not be read or understood.", err=True)
        click.echo("Next: Mend those that the report lists as errors, or audit a narrower folder.", err=True)
        ctx.exit(2)
    failing = LEVELS[: LEVELS.index(fail_on) + 1] if fail_on in LEVELS else ()
    ctx.exit(10 if any(flaw.severity in failing for flaw in views.all_flaws(reports)) else 0)
