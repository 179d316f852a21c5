"""`ohx gate` is four commands behind one set of flags: save a baseline, run a shard, merge shards, and judge."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from msgspec import Struct
from msgspec.structs import replace

from ohx.cli import merge_views, options
from ohx.core.errors import Refusal, SetupError
from ohx.core.tree import Revision
from ohx.forge import actions, gate_calls
from ohx.forge.api import Api
from ohx.forge.artifacts import saved_baseline
from ohx.formats.escape import markdown
from ohx.gate.context import Context
from ohx.gate.github import event_request, with_reviews
from ohx.gate.merges import Judged, baseline_of, comes_from_change, judge_merge
from ohx.gate.options import Options
from ohx.gate.pulls import MergeRequest, local_request
from ohx.gate.queues import queued_request
from ohx.hooks.files import shipped_file
from ohx.output.progress import ProgressBar
from ohx.sandbox.processors import processors

_TEMPLATES = ("github", "github-review", "github-rerun", "github-baseline", "github-sharded", "gitlab")
_file = click.Path(dir_okay=False, path_type=Path)


class _Flags(Struct, frozen=True):
    """These say which change is judged, and where the result goes."""

    base: str | None
    base_commit: str | None
    head: str
    queued: str | None
    approval_files: tuple[Path, ...]
    hidden: Path | None
    baseline: Path | None
    github: bool
    token: str
    out: Path | None
    as_json: bool
    report_only: bool


def _print_template(ctx: click.Context, _parameter: click.Parameter, name: str | None) -> None:
    if name:
        click.echo(shipped_file("forge", "workflows", f"{name}.yml"), nl=False)
        ctx.exit()


@click.command("gate")
@click.option("--base", metavar="REV", help="What the change is to join. It gives the contract.")
@click.option(
    "--base-commit",
    metavar="ID",
    help="In GitHub Actions, the target branch's commit that all shards judge against. [default: its tip]",
)
@click.option("--head", metavar="REV", help="The change. [default: HEAD]")
@click.option(
    "--queued",
    metavar="REV",
    help="The commit that a merge train made of the base and the head. Its files are what is judged.",
)
@merge_views.out
@merge_views.approval_files
@merge_views.hidden
@options.as_json
@click.option("--report-only", is_flag=True, help="Give the true verdict, but enforce nothing: exit with 0.")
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
@click.option(
    "--mutation", is_flag=True, help="Also show small faults in the changed lines that no test notices."
)
@options.sandbox
def command(
    base: str | None,
    base_commit: str | None,
    head: str | None,
    queued: str | None,
    out: Path | None,
    approval_files: tuple[Path, ...],
    hidden: Path | None,
    as_json: bool,
    report_only: bool,
    github: bool,
    baseline: Path | None,
    save_baseline: Path | None,
    jobs: int | None,
    shard: str | None,
    parts: tuple[Path, ...],
    mutation: bool,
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
    if base and base_commit:
        raise SetupError("usage", "--base and --base-commit both name the base.", "Give one of them.")
    if mutation and (save_baseline or parts):
        raise SetupError(
            "usage", "--mutation needs a run of the change.", "Give it to the gate itself, or to one --shard."
        )
    flags = _Flags(
        base,
        base_commit,
        head or "HEAD",
        queued,
        approval_files,
        hidden,
        baseline,
        github,
        token,
        out,
        as_json,
        report_only,
    )
    split = shard is not None or (jobs or 1) > 1
    chosen = Options(
        sandbox=sandbox, jobs=jobs or processors(), decides_merge=True, split_asked=split, mutation=mutation
    )
    if base and save_baseline:
        if head or queued or out or as_json or baseline or approval_files or report_only:
            raise SetupError("usage", "--save-baseline judges nothing.", "Give it --base alone.")
        _save_baseline(base, save_baseline, sandbox)
    elif shard:
        if report_only:
            raise SetupError("usage", "A shard gives no verdict.", "Give --report-only to --merge.")
        if parts or out is None:
            cause = "--shard needs --out, and comes before --merge."
            raise SetupError("usage", cause, "Name a folder for its evidence.")
        _run_shard(flags, shard, out, chosen)
    elif parts:
        _merge_shards(flags, parts)
    else:
        _judge(flags, chosen)


def _save_baseline(base: str, file: Path, sandbox: str) -> None:
    with ProgressBar() as progress:
        merge_views.write(file, baseline_of(options.here(), base, sandbox, progress))
    click.echo("Saved the baseline. No change was judged.")


def _run_shard(flags: _Flags, shard: str, out: Path, chosen: Options) -> None:
    from ohx.cli import shards
    from ohx.gate import matrix

    number, of = shards.parse(shard)
    with _change(flags) as (context, request), ProgressBar() as progress:
        saved = _baseline(flags, context, request)
        part = matrix.run_shard(context, request.merge, number, of, chosen, progress, saved)
    shards.conclude(part, request.approval, out, flags.as_json)


def _merge_shards(flags: _Flags, parts: tuple[Path, ...]) -> None:
    from ohx.cli import shards
    from ohx.gate import matrix

    with _change(flags) as (context, request):
        judged = matrix.merge_shards(context, request.merge, request.approval, shards.read(parts))
    _conclude(flags, context, request, judged)


def _judge(flags: _Flags, chosen: Options) -> None:
    with _change(flags) as (context, request), ProgressBar() as progress:
        saved = _baseline(flags, context, request)
        judged = judge_merge(context, request.merge, request.approval, chosen, progress, saved=saved)
    _conclude(flags, context, request, judged)


@contextmanager
def _change(flags: _Flags) -> Iterator[tuple[Context, MergeRequest]]:
    """Find the change to judge. A refusal, here or in the block, is also shown on the job's page."""
    merge_views.clear(flags.out)
    try:
        context = options.here()
        context.hidden_tests = flags.hidden
        request = _request(flags, context)
        if flags.report_only and not _stops_enforcing(context, request):
            click.get_current_context().meta["report_only"] = True
            if flags.github:
                actions.write_report_only(os.environ)
        yield context, request
    except Refusal as refusal:
        if flags.github:
            _tell_refusal(refusal)
        raise


def _stops_enforcing(context: Context, request: MergeRequest) -> bool:
    """The forge runs the change's copy of the workflow, so --report-only may be the change's own word."""

    def calls(side: Revision) -> list[gate_calls.GateCall]:
        paths = filter(gate_calls.CI_FILE.fullmatch, side.files)
        return [call for path in paths for call in gate_calls.in_file(path, context.read(side.files[path]))]

    return gate_calls.switches_off(calls(request.merge.base), calls(request.merge.result))


def _is_report_only() -> bool:
    """Whether the option was given, and holds for this change."""
    return bool(click.get_current_context().meta.get("report_only"))


def _request(flags: _Flags, context: Context) -> MergeRequest:
    if flags.base is None:
        job = actions.read_job(os.environ)
        api = Api(job.api, flags.token)
        return event_request(context, job, api, flags.token, flags.approval_files, flags.base_commit)
    if flags.queued:
        return queued_request(context, flags.base, flags.head, flags.queued, flags.approval_files)
    request = local_request(context, flags.base, flags.head, flags.approval_files)
    if flags.github:
        job = actions.read_job(os.environ)
        if isinstance(job.change, actions.PullRequest) and job.change.head.sha == request.merge.head.commit:
            return with_reviews(request, job, Api(job.api, flags.token), job.change.head.sha)
    return request


def _baseline(flags: _Flags, context: Context, request: MergeRequest) -> bytes | None:
    """Return a saved baseline. One that the change brought could leave any test unprotected, so it is ignored."""
    saved = _read(flags.baseline) if flags.baseline else None
    if flags.baseline and comes_from_change(context.repository, request.merge, flags.baseline):
        saved = None
    if saved is None and flags.github and flags.token:
        job = actions.read_job(os.environ)
        return saved_baseline(Api(job.api, flags.token), job.repository, request.merge.base.commit or "")
    return saved


def _conclude(flags: _Flags, context: Context, request: MergeRequest, judged: Judged) -> None:
    report_only = _is_report_only()
    if flags.report_only:
        said = gate_calls.REPORT_ONLY if report_only else gate_calls.STILL_ENFORCED
        judged = replace(judged, report=replace(judged.report, warnings=(said, *judged.report.warnings)))
    view = merge_views.View(request, judged, on_github=flags.github, report_only=report_only)
    view.save(context, flags.out)
    if flags.github:
        actions.write_summary(os.environ, view.markdown())
        actions.write_verdict(os.environ, judged.report.verdict)
        warnings = actions.unprotected_warnings(judged.report.unprotected)
        for annotation in (*actions.annotations(judged.report.findings, report_only), *warnings):
            click.echo(annotation, err=True)
    view.conclude(flags.as_json)


def _read(baseline: Path) -> bytes | None:
    try:
        return baseline.read_bytes()
    except FileNotFoundError:
        return None  # The first run, with nothing saved yet.
    except OSError as error:
        cause = f"{baseline} cannot be read: {error.strerror}."
        raise SetupError("file-unreadable", cause, "Check the path, or leave out --baseline.") from error


def _tell_refusal(refusal: Refusal) -> None:
    level = "warning" if _is_report_only() else "error"
    click.echo(
        actions.command(level, f"{refusal.cause}\n{refusal.remedy}", {"title": f"ohx {refusal.code}"}),
        err=True,
    )
    said = ("## ohx: no verdict", markdown(refusal.cause, 2000), f"**Next:** {markdown(refusal.remedy)}")
    actions.write_summary(os.environ, "\n\n".join([*said, *[gate_calls.REPORT_ONLY] * _is_report_only()]))
