from pathlib import Path

import click

from ohx.cli import merge_views, options
from ohx.gate.merges import judge_merge
from ohx.gate.options import Options
from ohx.gate.pulls import fetched_request
from ohx.output.progress import ProgressBar


@click.command("pr")
@click.argument("name", metavar="NUMBER|BRANCH")
@click.option("--remote", metavar="NAME", default="origin", show_default=True, help="Where it is.")
@click.option("--base", metavar="BRANCH", help="The target branch on the remote. [default: found there]")
@merge_views.out
@merge_views.approval_files
@merge_views.hidden
@options.as_json
@options.sandbox
def command(
    name: str,
    remote: str,
    base: str | None,
    out: Path | None,
    approval_files: tuple[Path, ...],
    hidden: Path | None,
    as_json: bool,
    sandbox: str,
) -> None:
    """Fetch a pull request, and judge it against its target branch.

    Your working tree, index and branches stay as they are, and its code runs only in the sandbox.
    """
    context = options.here()
    merge_views.clear(out)
    context.hidden_tests = hidden
    request = fetched_request(context, name, remote, base, approval_files)  # Git may ask for a password.
    merge_views.take_tokens()
    with ProgressBar() as progress:
        chosen = Options(sandbox=sandbox, decides_merge=True)
        judged = judge_merge(context, request.merge, request.approval, chosen, progress)
    view = merge_views.View(request, judged)
    view.save(context, out)
    view.conclude(as_json)
