from collections.abc import Sequence
from typing import Any

import click

from ohx.cli import options
from ohx.core.contract import Unprotected
from ohx.core.errors import SetupError, Untrusted
from ohx.formats.escape import line
from ohx.gate.anchor import warnings
from ohx.gate.context import Context, Target
from ohx.gate.guard import guard_for
from ohx.output import json, terminal
from ohx.output.wording import count
from ohx.trust.record import Record


@click.command("log")
@options.as_json
def command(as_json: bool) -> None:
    """Show who locked, accepted, approved and verified what, newest first."""
    context = options.here()
    project = context.project()
    records = project.records()
    entries = [_entry(record) for record in reversed(records)]
    warned = warnings(context, project, records, None)
    set_aside = [str(path) for path in project.set_aside_chains()]
    if as_json:
        click.echo(json.dumps({"records": entries, "set_aside": set_aside, "warnings": warned}))
        return
    for entry in entries:
        what = f"commit {entry['commit'][:10]}" if entry["commit"] else f"tree   {entry['tree'][:10]}"
        result = count(entry["protected"], "test") if "protected" in entry else entry.get("verdict", "")
        result = click.style(f"{result:<12}", fg=terminal.COLOURS.get(result))
        time = entry["time"][:19].replace("T", " ")
        click.echo(
            f"{entry['record'][:10]}  {time}Z  {entry['action']:<8}  {what}  {result}  {line(entry['actor'])}"
        )
        lost = entry.get("lost", ())
        said = [
            *(text for text in entry.get("changes", ()) if text not in lost),
            *(f"gave up: {text}" for text in lost),
        ]
        for text in terminal.listed(said, None):
            click.echo("  " + text)
    for text in terminal.every_unprotected(_unprotected(context, records)):
        click.echo(text)
    for warning in terminal.warnings(warned):
        click.echo(warning)
    for path in set_aside:
        click.echo(f"Set aside: {line(path)}")


def _unprotected(context: Context, records: Sequence[Record]) -> Sequence[Unprotected]:
    """Of the contract that holds for the working tree. The log is still of use where that cannot be told."""
    target = Target()
    try:
        return guard_for(context, records, context.resolve(target), target).contract.unprotected
    except (SetupError, Untrusted):
        return ()


def _entry(record: Record) -> dict[str, Any]:
    body = record.body
    if record.kind == "contract":
        action = "revised" if body["changes"] else "accepted" if body["replaces"] else "locked"
        specific = {"action": action, "protected": body["protected"], "lost": body["lost"]}
        specific["changes"] = body["changes"]
    elif record.kind == "main":
        specific = {"action": "followed", "protected": body["terms"]["protected"]}
    elif record.kind == "approval":
        specific = {"action": "approved", "lost": body["lost"]}
    else:
        specific = {"action": "ran" if record.kind == "run" else "verified", "verdict": body["verdict"] or ""}
    return {
        "record": record.id,
        "time": record.time,
        "actor": record.actor,
        "signer": record.signer,
        "ssh_key": record.ssh_key.fingerprint if record.ssh_key else None,
        "commit": record.subject.get("gitCommit"),
        "tree": record.subject["gitTree"],
        **specific,
    }
