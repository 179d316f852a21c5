import os
from collections.abc import Mapping
from pathlib import Path

import click

from ohx.cli import merge_views, options
from ohx.core.errors import Refusal, SetupError
from ohx.forge import actions
from ohx.forge.api import Api
from ohx.forge.artifacts import saved_baseline
from ohx.formats.escape import markdown
from ohx.gate.github import event_request, with_reviews
from ohx.gate.merges import baseline_of, comes_from_change, judge_merge
from ohx.gate.options import Options
from ohx.gate.pulls import local_request
from ohx.gate.queues import queued_request
from ohx.output.progress import ProgressBar
from ohx.sandbox.processors import processors

_TEMPLATES = ("github", "github-baseline", "github-sharded", "gitlab")
_file = click.Path(dir_okay=False, path_type=Path)


def _print_template(ctx: click.Context, _parameter: click.Parameter, name: str | None) -> None:
    if name:
        package = Path(__file__).parents[1]
        shipped = package / "forge" / "templates"
        click.echo(
            ((shipped if shipped.is_dir() else package.parent / "workflows") / f"{name}.yml").read_text(),
            nl=False,
        )
        ctx.exit()


@click.command("gate")
@click.option("--base", metavar="REV", help="What the change is to join. It gives the contract.")
@click.option("--head", metavar="REV", help="The change. [default: HEAD]")
@click.option(
    "--queued",
    metavar="REV",
    help="The commit that a merge train made of the base and the head. Its files are what is judged.",
)
@merge_views.out
@merge_views.approval_files
@options.as_json
@click.option(
    "--github/--no-github",
    envvar="GITHUB_ACTIONS",
    help="Use the job's event, reviews and summary. [default: in GitHub Actions]",
)
@click.option("--baseline", type=_file, help="Reuse this baseline if it fits. It is trusted like the base.")
@click.option("--save-baseline", type=_file, help="Only run the base's tests, and save their baseline.")
@click.option(
    "--jobs",
    type=click.IntRange(min=1),
    help="Split the suite over this many sandboxes. [default: run it whole]",
)
@click.option(
    "--shard", metavar="I/N", help="Run one part of the tests, and write partial evidence to --out."
)
@click.option(
    "--merge",
    "parts",
    type=click.Path(path_type=Path),
    multiple=True,
    help="Judge by the shards' evidence in this folder or file.",
)
@click.option(
    "--template",
    type=click.Choice(_TEMPLATES),
    callback=_print_template,
    expose_value=False,
    is_eager=True,
    help="Print a CI template, and stop.",
)
@options.sandbox
def command(
    base: str | None,
    head: str | None,
    queued: str | None,
    out: Path | None,
    approval_files: tuple[Path, ...],
    as_json: bool,
    github: bool,
    baseline: Path | None,
    save_baseline: Path | None,
    jobs: int | None,
    shard: str | None,
    parts: tuple[Path, ...],
    sandbox: str,
) -> None:
    """In CI: judge the result of merging, with the base commit as the contract.

    Needs no `init`. In GitHub Actions, the event names the base and the head.
    """
    token = merge_views.take_tokens()
    if base is None and (head or queued or save_baseline or not github):
        raise SetupError(
            "usage", "--base is missing.", "Name the target, as in `ohx gate --base origin/main`."
        )
    if base and save_baseline:
        if head or queued or out or as_json or baseline or approval_files:
            raise SetupError("usage", "--save-baseline judges nothing.", "Give it --base alone.")
        with ProgressBar() as progress:
            merge_views.write(save_baseline, baseline_of(options.here(), base, sandbox, progress))
        click.echo("Saved the baseline. No change was judged.")
        return
    if shard and (parts or out is None):
        raise SetupError(
            "usage", "--shard needs --out, and comes before --merge.", "Name a folder for its evidence."
        )
    if shard or parts:
        from ohx.cli import shards
        from ohx.gate import matrix

        place = shards.parse(shard) if shard else (0, 0)
    merge_views.clear(out)
    try:
        context, saved = options.here(), _read(baseline)
        job = actions.read_job(os.environ) if github else None
        api = Api(job.api if job else "", token)
        with ProgressBar() as progress:
            if base is None:
                assert job
                request = event_request(context, job, api, token, approval_files)
            elif queued:
                request = queued_request(context, base, head or "HEAD", queued, approval_files)
            else:
                request = local_request(context, base, head or "HEAD", approval_files)
                if (
                    job
                    and isinstance(job.change, actions.PullRequest)
                    and job.change.head.sha == request.merge.head.commit
                ):
                    request = with_reviews(request, job, api, job.change.head.sha)
            if baseline and comes_from_change(context.repository, request.merge, baseline):
                saved = None  # It could leave any test unprotected, so the base's tests run again.
            if job and token and saved is None and not parts:
                saved = saved_baseline(api, job.repository, request.merge.base.commit or "")
            split = shard is not None or (jobs or 1) > 1
            chosen = Options(
                sandbox=sandbox, jobs=jobs or processors(), decides_merge=True, split_asked=split
            )
            if shard:
                part = matrix.run_shard(context, request.merge, *place, chosen, progress, saved)
            elif parts:
                judged = matrix.merge_shards(context, request.merge, request.approval, shards.read(parts))
            else:
                judged = judge_merge(context, request.merge, request.approval, chosen, progress, saved=saved)
    except Refusal as refusal:
        if github:
            _tell_refusal(os.environ, refusal)
        raise
    if shard and out:
        return shards.conclude(part, request.approval, out, as_json)
    view = merge_views.View(request, judged, on_github=github)
    view.save(context, out)
    if github:
        actions.write_summary(os.environ, view.markdown())
        actions.write_verdict(os.environ, judged.report.verdict)
        warnings = actions.unprotected_warnings(judged.report.unprotected)
        for annotation in (*actions.annotations(judged.report.findings), *warnings):
            click.echo(annotation, err=True)
    view.conclude(as_json)


def _read(baseline: Path | None) -> bytes | None:
    try:
        return baseline.read_bytes() if baseline else None
    except FileNotFoundError:
        return None  # The first run, with nothing saved yet.
    except OSError as error:
        cause = f"{baseline} cannot be read: {error.strerror}."
        raise SetupError("file-unreadable", cause, "Check the path, or leave out --baseline.") from error


def _tell_refusal(variables: Mapping[str, str], refusal: Refusal) -> None:
    click.echo(
        actions.command("error", f"{refusal.cause}\n{refusal.remedy}", {"title": f"ohx {refusal.code}"}),
        err=True,
    )
    said = ("## ohx: no verdict", markdown(refusal.cause, 2000), f"**Next:** {markdown(refusal.remedy)}")
    actions.write_summary(variables, "\n\n".join(said))
