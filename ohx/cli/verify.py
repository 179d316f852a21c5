import click

from ohx.cli import options
from ohx.gate.options import Options
from ohx.gate.verify import verify
from ohx.output.progress import ProgressBar
from ohx.sandbox.processors import processors


@click.command("verify")
@options.revision
@options.staged
@options.as_json
@click.option("--fresh", is_flag=True, help="Run the tests even if this tree has evidence.")
@click.option(
    "--jobs", type=click.IntRange(min=1), help="How many sandboxes may run at once. [default: the CPUs]"
)
@click.option(
    "--mutation", is_flag=True, help="Also show small faults in the changed lines that no test notices."
)
@options.sandbox
def command(
    revision: str | None,
    staged: bool,
    as_json: bool,
    fresh: bool,
    jobs: int | None,
    sandbox: str,
    mutation: bool,
) -> None:
    """Run the locked tests against a change, and record the verdict.

    Judges REV, the index, or by default the working tree as `git add -A` would stage it.
    """
    chosen = Options(sandbox=sandbox, fresh=fresh, mutation=mutation, jobs=jobs or processors())
    with ProgressBar() as progress:
        report = verify(options.here(), options.target(revision, staged), chosen, progress)
    options.conclude(report, as_json)
