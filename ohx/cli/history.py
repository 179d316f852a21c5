from collections import Counter
from typing import Any

import click

from ohx.cli import options
from ohx.formats.escape import line
from ohx.gate.history import Replayed, replay
from ohx.gate.options import Options
from ohx.output import json, terminal
from ohx.output.progress import ProgressBar
from ohx.output.wording import count


@click.command("history")
@options.revision
@click.option("--last", type=click.IntRange(min=1), default=10, show_default=True, help="How many commits.")
@options.as_json
@options.sandbox
def command(revision: str | None, last: int, as_json: bool, sandbox: str) -> None:
    """Replay merged commits, and list those that have no READY evidence.

    Judges each first-parent commit of REV (by default HEAD) with its parent as the contract.
    This is a report, so it exits with 0 whatever the verdicts are.
    """
    chosen = Options(sandbox=sandbox, decides_merge=True)
    with ProgressBar() as progress:
        commits = list(replay(options.here(), revision or "HEAD", last, chosen, progress))
    unproven = [each.commit for each in commits if each.evidence is None]
    if as_json:
        click.echo(json.dumps({"commits": list(map(_plain, commits)), "without_evidence": unproven}))
        return
    if not commits:
        click.echo("No commit here has a parent to be judged against.")
        return
    for each in commits:
        verdict = click.style(f"{_verdict(each):<10}", fg=terminal.COLOURS.get(_verdict(each)))
        evidence = "evidence" if each.evidence else "no evidence"
        click.echo(f"{each.commit[:10]}  {verdict}  {evidence:<11}  {line(each.subject, 72)}")
        for reason in terminal.listed(_reasons(each), 3):
            click.echo(" " * 10 + reason)
    verdicts = ", ".join(f"{n:,} {verdict}" for verdict, n in Counter(map(_verdict, commits)).most_common())
    click.echo(f"\n{count(len(commits), 'commit')} replayed: {verdicts}.")
    if unproven:
        click.echo(
            f"{len(unproven):,} had no READY evidence in this store. A replay does not count as evidence."
        )


def _verdict(each: Replayed) -> str:
    return each.report.verdict if each.report else "not judged"


def _reasons(each: Replayed) -> list[str]:
    if each.report is None:
        return [each.refusal.cause, each.refusal.remedy] if each.refusal else []
    return [f"{f.rule}: {f.message}" for f in each.report.findings if f.severity != "note"]


def _plain(each: Replayed) -> dict[str, Any]:
    refusal = each.refusal
    return (json.verdict_object(each.report) if each.report else {"verdict": None, "findings": []}) | {
        "commit": each.commit,
        "parent": each.parent,
        "subject": each.subject,
        "evidence": each.evidence,
        "error": refusal and {"code": refusal.code, "cause": refusal.cause, "remedy": refusal.remedy},
    }
