from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

import click

from ohx.audit.model import Target, Trial
from ohx.cli import options, owner
from ohx.core.errors import Refusal, SetupError
from ohx.core.progress import Progress
from ohx.output.progress import ProgressBar

Check = Literal["mutation", "dynamic"]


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
    asked: dict[Check, bool] = {"mutation": mutation, "dynamic": dynamic}
    with ProgressBar() as progress:
        outcomes = audit(
            path, _attempts([check for check in asked if asked[check]], sandbox, progress), progress, quote
        )
    text = views.FORMATS[form](outcomes)
    if out is None:
        click.echo(text)
    else:
        owner.write(out, (click.unstyle(text) + "\n").encode(errors="backslashreplace"))
    if any(outcome.problems for outcome in outcomes):
        click.echo("Error: The audit is incomplete: some files could not be read or understood.", err=True)
        click.echo("Next: Mend those that the report lists as errors, or audit a narrower folder.", err=True)
        ctx.exit(2)
    failing = views.LEVELS[: views.LEVELS.index(fail_on) + 1] if fail_on in views.LEVELS else ()
    ctx.exit(10 if any(row.severity in failing for outcome in outcomes for row in views.rows(outcome)) else 0)


def _attempts(checks: list[Check], sandbox_name: str, progress: Progress) -> list[Callable[[Target], Trial]]:
    if not checks:
        return []
    from ohx.audit.running import try_dynamic, try_mutation  # type: ignore[import-untyped, unused-ignore]
    from ohx.sandbox.choose import choose_sandbox

    def not_run(check: Check, refusal: Refusal, _target: Target) -> Trial:
        return Trial(check, False, f"{refusal.cause} {refusal.remedy}")

    try:
        sandbox = choose_sandbox(sandbox_name)
    except Refusal as refusal:
        return [partial(not_run, check, refusal) for check in checks]

    def attempt(check: Check, target: Target) -> Trial:
        try:
            trial: Trial = (try_mutation if check == "mutation" else try_dynamic)(target, sandbox, progress)
        except Refusal as refusal:
            return not_run(check, refusal, target)
        return trial

    return [partial(attempt, check) for check in checks]
