import shlex
import textwrap
from pathlib import Path

import click

from ohx.cli import options, owner
from ohx.formats.escape import line
from ohx.gate.approvals import NOTES
from ohx.gate.approve import ApprovalRequest, approve, attach, request
from ohx.gate.options import Options
from ohx.gate.owners import configured_signer
from ohx.output import losses, terminal
from ohx.output.progress import ProgressBar
from ohx.trust import signers
from ohx.trust.owners import APPROVAL


@click.command("approve-tests")
@options.revision
@click.option(
    "--base", metavar="REV", help="Approve what `ohx gate --base REV` finds. [default: the contract]"
)
@click.option("--yes", is_flag=True, help="Do not ask.")
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="Write a file in place of the git note."
)
@options.sandbox
def command(revision: str | None, base: str | None, yes: bool, out: Path | None, sandbox: str) -> None:
    """Sign that a commit's test changes are intended. For the owner.

    Takes REV, or HEAD if nothing is uncommitted. Shows first what is given up, and lifts only that.
    It survives a rebase or a squash. A further edit of what those tests run voids it.
    """
    context = options.here()
    signer = configured_signer(context, APPROVAL, owner.announce)
    if out is not None:
        owner.require_writable(out)
    with ProgressBar() as progress:
        chosen = Options(sandbox=sandbox)
        asked = request(context, options.target(revision), base, signer, chosen, progress)
    click.echo("\n\n".join(_describe(asked)) + "\n")
    short = asked.commit[:10]
    owner.confirm(f"Approve commit {short}?", "approve-tests", yes)
    signed = approve(context, asked, signer)
    if out is None:
        attach(context, asked.commit, signed.portable)
        travel = f"To take it to CI or to others: git push origin {NOTES}"
    else:
        owner.write(out, signed.portable.encode())
        travel = f"Its portable copy is in {line(shlex.quote(str(out)))}."
    click.echo(f"{click.style('APPROVED', fg='green', bold=True)}  commit {asked.commit}\n  {travel}")
    if signed.signers_line:
        click.echo(f"  That copy counts once the base branch has this line in {signers.PATH}:")
        click.echo(line(signed.signers_line))
    check = f"gate --base {line(shlex.quote(base))} --head {short}" if base else f"verify {short}"
    step = "fix what an approval does not lift, and approve the new commit." if asked.remaining else None
    click.echo(click.style("Next: ", bold=True) + (step or f"run `ohx {check}`."))


def _holds(asked: ApprovalRequest) -> str:
    if asked.binding is None:
        return "It holds for this commit only, which builds on no locked or verified one."
    if asked.binding.whole:
        return "ohx cannot see what these tests read, so any edit but of prose voids it."
    files = [path for path, file in asked.binding.files.items() if file.version]
    named = (
        line(" or ".join(files)) if 0 < len(files) <= 3 else f"one of the {len(files):,} files behind this"
    )
    return textwrap.fill(f"It survives a rebase or a squash. A further edit of {named} voids it.", 80)


def _describe(asked: ApprovalRequest) -> list[str]:
    if not asked.given_up:
        return [
            f"Commit {asked.commit[:10]} gives up nothing here, so this approval lifts nothing. To approve what "
            "it gives up of another branch's tests, as CI finds, name that branch with --base."
        ]
    said = [f"Approving commit {asked.commit[:10]} gives up:", losses.render(asked.causes), _holds(asked)]
    if asked.remaining:
        said += ["An approval does not lift these, so it stays BLOCKED:"]
        said += terminal.every_finding(asked.remaining)
    return said
