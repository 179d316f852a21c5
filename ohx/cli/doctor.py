import os
from pathlib import Path

import click
from msgspec.structs import asdict

from ohx.cli import options
from ohx.doctor.machine import Machine, examine
from ohx.formats.escape import line
from ohx.output import json
from ohx.output.wording import count

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}


@click.command("doctor")
@options.sandbox
@options.as_json
@click.pass_context
def command(ctx: click.Context, sandbox: str, as_json: bool) -> None:
    """Try what ohx needs on this machine, and say how to mend the rest.

    Exits with 2 if something that is needed fails.
    """
    checks = []
    for name, result in examine(Machine(Path(os.curdir), sandbox)):
        checks.append({"check": name, **asdict(result)})
        if not as_json:
            state = click.style(f"{result.state:<4}", fg=_COLOURS.get(result.state))
            click.echo(f"{state}  {name:<11}  {line(result.message)}")
            if result.remedy:
                click.echo(" " * 19 + click.style("Next: ", bold=True) + line(result.remedy))
    failures = sum(check["state"] == "fail" for check in checks)
    if as_json:
        click.echo(json.dumps({"ok": not failures, "checks": checks}))
    else:
        click.echo(
            f"\n{count(failures, 'problem')} to mend." if failures else "\nNothing that is needed fails."
        )
    ctx.exit(2 if failures else 0)
