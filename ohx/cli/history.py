import errno
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from ohx.cli import options, out_file, trouble
from ohx.core.errors import SetupError
from ohx.core.replay import Replayed, Summary, summarise
from ohx.gate.history import Replay
from ohx.gate.options import Options
from ohx.output.history import data, text
from ohx.output.progress import ProgressBar

_BY_SUFFIX = {".html": "html", ".htm": "html", ".json": "json"}
_FILE_WIDTH = 120


@click.command("history")
@options.revision
@click.option("--last", type=click.IntRange(min=1), default=10, show_default=True, help="How many commits.")
@click.option(
    "--format",
    "form",
    type=click.Choice(("text", "json", "html")),
    help="By default text, or what the name of --out ends in.",
)
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Also write to this file.")
@options.as_json
@options.sandbox
@click.pass_context
def command(
    ctx: click.Context,
    revision: str | None,
    last: int,
    form: str | None,
    out: Path | None,
    as_json: bool,
    sandbox: str,
) -> None:
    """Say what the gate would have done to merged commits. Needs no `init`.

    Judges each first-parent commit of REV (by default HEAD) with its parent as the contract.
    Where the repository uses ohx, it also marks the commits that had no READY evidence.
    This is a report, so it exits with 0 whatever the verdicts are.
    """
    if as_json and form not in (None, "json"):
        raise SetupError("usage", f"--json and --format {form} name two formats.", "Give one of them.")
    form = "json" if as_json else form or _BY_SUFFIX.get(out.suffix.lower() if out else "", "text")
    ctx.meta["json"] = form == "json" and out is None
    if out and not out.parent.is_dir():  # The replay can take minutes, so this is said first.
        raise out_file.unwritable(out, OSError(errno.ENOENT, os.strerror(errno.ENOENT)))
    context, chosen = options.here(), Options(sandbox=sandbox, decides_merge=True)
    replay = Replay(context, revision or "HEAD", last, chosen, trouble.as_refusal)
    shows_text = form == "text" or out is not None
    width = max(shutil.get_terminal_size((_FILE_WIDTH, 0)).columns, 60)
    commits: list[Replayed] = []
    try:
        for each in _judged(replay):
            commits.append(each)
            if shows_text:
                click.echo(text.row(each, replay.uses_ohx, width))
    finally:  # What was judged before an interruption is still worth reading.
        summary = summarise(commits, len(replay.commits), replay.uses_ohx)
        if shows_text:
            click.echo("\n" * bool(commits) + text.summary(summary, commits, width))
        if out:
            whole = _render(form, summary, commits, context.repository.top.name)
            out_file.write(out, (click.unstyle(whole) + "\n").encode(errors="backslashreplace"))
            click.echo(f"Wrote {click.format_filename(out)}.", err=True)
        elif not shows_text:
            click.echo(_render(form, summary, commits, context.repository.top.name))


def _judged(replay: Replay) -> Iterator[Replayed]:
    for number, commit in enumerate(replay.commits):
        # Each commit has a bar of its own, which is gone before its row is printed.
        with ProgressBar() as bar:

            def show(stage: str, done: int = 0, total: int = 0, at: int = number, name: str = commit) -> None:
                bar(f"{name[:10]}  {stage}", at, len(replay.commits))

            show("Starting")
            replayed = replay.judge(commit, show)
        yield replayed


def _render(form: str, summary: Summary, commits: Sequence[Replayed], name: str) -> str:
    if form == "html":
        from ohx.output.history import page

        return page.render(summary, commits, name)
    if form == "json":
        return data.render(summary, commits)
    rows = [text.row(each, summary.uses_ohx, _FILE_WIDTH) for each in commits]
    return "\n".join([*rows, "", text.summary(summary, commits, _FILE_WIDTH)])
