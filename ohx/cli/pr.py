from pathlib import Path

import click

from ohx.cli import merge_views, options, out_file
from ohx.formats import escape
from ohx.gate.context import Context
from ohx.gate.merges import Judged, judge_merge
from ohx.gate.options import Options
from ohx.gate.pull_reports import remember
from ohx.gate.pulls import fetched_request
from ohx.gate.status import recorded
from ohx.output.progress import ProgressBar

PAGE = "report.html"


@click.command("pr")
@click.argument("name", metavar="NUMBER|BRANCH")
@click.option("--remote", metavar="NAME", default="origin", show_default=True, help="Where it is.")
@click.option("--base", metavar="BRANCH", help="The target branch on the remote. [default: found there]")
@merge_views.out
@merge_views.approval_files
@merge_views.hidden
@click.option(
    "--mutation", is_flag=True, help="Also show small faults in the changed lines that no test notices."
)
@options.as_json
@options.sandbox
def command(
    name: str,
    remote: str,
    base: str | None,
    out: Path | None,
    approval_files: tuple[Path, ...],
    hidden: Path | None,
    mutation: bool,
    as_json: bool,
    sandbox: str,
) -> None:
    """Fetch a pull request, and judge it against its target branch.

    Your working tree, index and branches stay as they are, and its code runs only in the sandbox.
    """
    context = options.here()
    merge_views.clear(out)
    if out:
        _remove(out / PAGE)
    context.hidden_tests = hidden
    request = fetched_request(context, name, remote, base, approval_files)  # Git may ask for a password.
    merge_views.take_tokens()
    with ProgressBar() as progress:
        chosen = Options(sandbox=sandbox, decides_merge=True, mutation=mutation)
        judged = judge_merge(context, request.merge, request.approval, chosen, progress)
    view = merge_views.View(request, judged)
    view.save(context, out)
    where = _keep(context, judged, out)
    try:
        view.conclude(as_json)
    finally:
        if where and not as_json:
            click.echo(where)


def _keep(context: Context, judged: Judged, out: Path | None) -> str | None:
    """Leave the full report, and return the line that says where."""
    report = judged.report
    if not (judged.project and report.record and report.commit):
        return None
    remember(context, report.commit, judged.project, report.record)
    if out is None:
        return f"Full report: `ohx report --record {report.record[:10]}` (it takes --format and --out)"
    from ohx.output import html

    page = html.render(report, recorded(context, report))
    merge_views.write(out / PAGE, f"{page}\n".encode(errors="backslashreplace"))
    return f"Full report: {escape.line(str(out / PAGE))}"


def _remove(page: Path) -> None:
    """A run that stops early must not leave an earlier page in its place."""
    try:
        page.unlink(missing_ok=True)
    except OSError as error:
        raise out_file.unwritable(page, error) from error
