"""`ohx ci install` writes the files, and says what only the user can do."""

from collections.abc import Iterator

import click

from ohx.cli import options
from ohx.formats.escape import line
from ohx.hooks.ci import plan
from ohx.hooks.ci.setup import Setup, find_setup, reader
from ohx.output.wrapping import terminal_width, wrapped


@click.group("ci")
def command() -> None:
    """Set up the gate on GitHub or GitLab."""


@command.command()
@click.option("--report-only", is_flag=True, help="Show the verdict on each pull request, but block none.")
@click.option(
    "--owner",
    "owners",
    multiple=True,
    metavar="@NAME",
    help="Who must review the CI files. [default: the remote's owner]",
)
@click.option(
    "--source",
    metavar="OWNER/ohx@COMMIT",
    help="Where CI gets ohx. A URL may stand before the @. [default: where this ohx came from, or else the pin that is there]",
)
@click.option("--forge", type=click.Choice(("github", "gitlab")), help="[default: by the remote]")
def install(report_only: bool, owners: tuple[str, ...], source: str | None, forge: str | None) -> None:
    """Write the workflows and the code owners' lines for the project in this folder.

    Run it again to switch the mode or to move the pin. It overwrites nothing that you wrote.
    """
    context = options.here()
    setup, read, top = (
        find_setup(context, forge, source, report_only),
        reader(context),
        context.repository.top,
    )
    edits = [*plan.workflows(setup, read), plan.code_owners(setup, read, owners)]
    plan.require_plain(top, edits)
    for edit in edits:
        click.echo(edit.write(top))
    click.echo()
    for fact in (*_facts(setup), *(edit.remark for edit in edits if edit.remark)):
        _say(fact)
    click.secho("\nLeft to do:", bold=True)
    for number, step in enumerate(_steps(setup), 1):
        _say(step, f"  {number}. ")


def _facts(setup: Setup) -> Iterator[str]:
    address = setup.source.address
    project = f"the project in {setup.folder}/" if setup.folder else "this repository"
    yield f"CI judges {project} with {address.host}/{address.path} at {setup.source.commit[:10]}."
    if setup.report_only:
        yield "It only reports: the check enforces nothing."
    if not setup.is_python_pinned:
        yield f"To fix the Python of the tests in CI, commit a .python-version{f' with {setup.python}' if setup.python else ''}."
    elif setup.python:
        yield f"The tests run on Python {setup.python}, as .python-version asks."
    if setup.servers:
        yield f"The job installs these servers: {', '.join(setup.servers)}."
    if setup.forge == "github" and not address.path.endswith("/ohx"):
        yield "Warning: ohx knows its action only in a repository named ohx, so it will not notice edits to this one's use."


def _steps(setup: Setup) -> Iterator[str]:
    yield f"Commit these files, and merge them into {setup.branch}."
    if setup.report_only:
        yield "Read the job's report on the next changes. To enforce it, run `ohx ci install` without --report-only."
    elif setup.forge == "github":
        yield (
            f"In Settings > Branches, protect {setup.branch}: require a pull request, "
            'and the status check "ohx" (not "ohx gate").'
        )
        yield 'There, turn on "Require review from Code Owners" and "Dismiss stale pull request approvals".'
    else:
        yield (
            'In Settings > Merge requests, turn on "Pipelines must succeed", '
            'and leave "Skipped pipelines are considered successful" off.'
        )
        yield f"In Settings > Repository, protect {setup.branch}, and require approval from code owners."
    if setup.forge == "gitlab":
        yield "Check that the runner's container allows a sandbox. `ohx doctor` there tells."


def _say(text: str, start: str = "") -> None:
    click.echo(wrapped(start + line(text, 1000), terminal_width()))
