import json
import os
import sys
from contextlib import suppress
from pathlib import Path

import click

from ohx.cli import options, trouble
from ohx.core.errors import SetupError
from ohx.core.evidence import EXIT_CODES
from ohx.formats.escape import line, lines
from ohx.gate.context import Target
from ohx.gate.options import Options
from ohx.git.hook_places import AGENT_SETTINGS, GIT_HOOKS
from ohx.hooks import agent_install, agent_run, agent_words, chain, files, git_install, git_run
from ohx.output import terminal
from ohx.output.progress import ProgressBar

_branches = click.option(
    "--branch",
    "branches",
    multiple=True,
    metavar="GLOB",
    help="Let pre-push judge only what is pushed to these branches, and tags. [default: every branch]",
)


@click.group("hook")
def command() -> None:
    """Run the gate from git's hooks, and when a coding agent stops."""


@command.command()
@click.option("--git", "git_hooks", multiple=True, type=click.Choice(GIT_HOOKS), help="A git hook to write.")
@click.option(
    "--agent", "agents", multiple=True, type=click.Choice(tuple(AGENT_SETTINGS)), help="An agent to check."
)
@_branches
def install(git_hooks: tuple[str, ...], agents: tuple[str, ...], branches: tuple[str, ...]) -> None:
    """Write hooks, keeping those that are there. With no option: pre-push."""
    context = options.here()
    git = context.repository
    files.require_ohx_outside(git.top)
    names = git_hooks if git_hooks or agents else ("pre-push",)
    globs = _limit(branches, names)
    scripts = git_install.plan(context, names, globs)
    stops = [hook for name in dict.fromkeys(agents) for hook in agent_install.plan(context, name)]
    for said in (*map(git_install.GitHook.write, scripts), *map(agent_install.AgentHook.write, stops)):
        click.echo("\n".join(lines(said)))
    if globs:
        click.echo(line(f"pre-push judges only pushes to {', '.join(globs)}, and tags."))
        for glob in git_install.unmatched(git, globs):
            click.echo(line(f"Warning: no branch that is known here matches {glob}."))
    folders = (script.path.parent.resolve() for script in scripts)
    if any(
        folder.is_relative_to(git.top) and not folder.is_relative_to(git.common_dir) for folder in folders
    ):
        click.echo("Warning: core.hooksPath lies in the working tree, where a change can edit the hooks.")
    if not context.projects():
        # An empty server cannot tell yet which contract is its own.
        where = " in a clone with this store, unless you have" if git.bare else ""
        click.echo(f"Next: run `ohx init --lock-tests`{where}. With no contract, nothing passes these hooks.")


def _limit(branches: tuple[str, ...], hooks: tuple[str, ...]) -> tuple[str, ...]:
    if branches and "pre-push" not in hooks:
        raise SetupError(
            "usage", "--branch limits only the pre-push hook.", "Leave it out, or name that hook."
        )
    return git_run.branch_globs(branches)


@command.command()
def uninstall() -> None:
    """Remove every hook that `install` wrote here, and put back what was there."""
    git, nothing = options.here().repository, True
    for remove in (git_install.uninstall, agent_install.uninstall):
        for said in remove(git):
            click.echo(line(said))
            nothing = False
    if nothing:
        click.echo("No hook of ohx is installed here.")


@command.command()
@click.argument("name", type=click.Choice((*GIT_HOOKS, *AGENT_SETTINGS)), metavar="NAME")
@click.argument("arguments", nargs=-1)
@click.option("--store", metavar="FOLDER", help="The store, in place of $OHX_HOME.")
@click.option("--script", type=click.Path(path_type=Path), hidden=True)  # the installed hook that calls
@_branches
@options.sandbox
def run(
    name: str,
    arguments: tuple[str, ...],
    store: str | None,
    script: Path | None,
    branches: tuple[str, ...],
    sandbox: str,
) -> None:
    """What a hook calls. NAME is a git hook or an agent, and standard input is the hook's."""
    globs = _limit(branches, (name,))
    has_input = (name in AGENT_SETTINGS or git_run.reads_input(name)) and sys.stdin and not sys.stdin.isatty()
    stdin = sys.stdin.buffer.read() if has_input else b""
    # First, since it may format and stage files: the tree that is judged must be the one that is committed.
    if script and not chain.run_earlier(script, name, arguments, stdin):
        click.echo(f"Your earlier {name} hook refused, so ohx did not run.", err=True)
        raise click.exceptions.Exit(2)
    if store:
        os.environ["OHX_HOME"] = store
    on_server = name == "pre-receive"
    chosen = Options(sandbox=sandbox, verdict_only=not on_server, decides_merge=on_server)
    if name in AGENT_SETTINGS:
        _answer_agent(name, stdin, chosen)
    else:
        raise click.exceptions.Exit(
            _answer_git(name, arguments, stdin, chosen, globs, through_manager=script is None)
        )


def _answer_git(
    name: str,
    arguments: tuple[str, ...],
    stdin: bytes,
    chosen: Options,
    globs: tuple[str, ...],
    *,
    through_manager: bool,
) -> int:
    context, worst = options.here(), 0
    targets: dict[Target, list[str]] = {}
    for target, refs in git_run.targets(context, name, stdin, through_manager=through_manager).items():
        for ref in (outside := [ref for ref in refs if git_run.is_outside(ref, globs)]):
            said = f"ohx {name}: {ref}: not judged, since the hook is limited to {', '.join(globs)}."
            click.echo(line(said), err=True)
        if not outside or outside != refs:
            targets[target] = [ref for ref in refs if ref not in outside]
    free = git_run.only_tagged(context, name, arguments, targets)
    for target, refs in targets.items():
        if target in free:
            click.echo(
                f"ohx {name}: {line(', '.join(refs), 200)}: not judged, since the remote already has the commit.",
                err=True,
            )
            continue
        with ProgressBar() as progress:
            reports = list(git_run.judge(context, target, chosen, progress))
        for folder, report in reports:
            heading = f"ohx {name}: {', '.join(refs) or 'the index'}" + (f", in {folder}/" if folder else "")
            click.echo(f"{line(heading, 200)}\n{terminal.render(report, brief=True)}", err=True)
            worst = max(worst, EXIT_CODES[report.verdict])
    return worst


def _answer_agent(name: str, stdin: bytes, chosen: Options) -> None:
    """Always exits with 0: to an agent, 2 means "go back" with no limit, and 1 is often silent."""
    try:
        answer = agent_run.stop(name, stdin, chosen)
    except Exception as error:
        refusal = trouble.as_refusal(error)
        answer = agent_run.Answer(
            agent_words.no_verdict(refusal.cause if refusal else f"ohx failed: {error!r}.")
        )
    if name == "cursor":
        with suppress(OSError):
            click.echo(answer.person, err=True)  # Its reply has no field for the person.
    try:
        click.echo(json.dumps(agent_run.reply(name, answer)))
    except OSError as error:
        with suppress(OSError):
            click.echo(agent_words.no_verdict(f"The reply could not be written: {error.strerror}."), err=True)
