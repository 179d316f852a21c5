import os
import sys
from contextlib import suppress
from pathlib import Path

import click

from ohx.cli import options, owner
from ohx.core.codec import decode, to_plain
from ohx.core.tasks import Cases, Task, TaskFile, TaskTests
from ohx.formats.escape import line, lines
from ohx.formats.task_file import checked, read_task_file, render_task_file
from ohx.gate import tasks
from ohx.gate.context import Context
from ohx.gate.owners import configured_signer, require_authority
from ohx.gate.replacements import id_of
from ohx.gate.task_files import inside, pinned, read_file
from ohx.gate.task_parts import NOUNS
from ohx.output import json, terminal
from ohx.output.progress import ProgressBar
from ohx.output.wording import count
from ohx.sandbox.choose import choose_sandbox
from ohx.store.ssh_signer import SshSigner
from ohx.trust.owners import CONTRACT

_yes = click.option("--yes", is_flag=True, help="Do not ask.")
_id = click.argument("task_id", metavar="[ID]", required=False)


@click.group("contract")
def command() -> None:
    """Say what "done" means for a task: acceptance tests, hidden tests, black-box cases."""


@command.command("new")
@click.option("--title", required=True)
@click.option("--summary", default="", help="What is asked, for the reviewer.")
@click.option(
    "--acceptance", metavar="PATH", multiple=True, help="Tests that must pass, though they fail today."
)
@click.option("--hidden", metavar="DIR", multiple=True, help="Tests that only the store keeps.")
@click.option("--cases", metavar="FILE", multiple=True, help="Black-box cases, as JSON Lines or TOML.")
@click.option("--hold-back", metavar="N", type=int, default=0, help="Keep N of those cases from the author.")
@click.option("--replaces", metavar="PATH", multiple=True, help="Locked tests that the task makes wrong.")
@click.option("--allow-special-cases", is_flag=True, help="The work may single out the tested inputs.")
@click.option("--branch", metavar="NAME", help="Hold only for the descendants of this branch's commit.")
@click.option("--accept", is_flag=True, help="Sign it now. Otherwise it is saved as a file to edit.")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Where to save that file.")
@options.sandbox
@options.as_json
def new(
    title: str,
    summary: str,
    acceptance: tuple[str, ...],
    hidden: tuple[str, ...],
    cases: tuple[str, ...],
    hold_back: int,
    replaces: tuple[str, ...],
    allow_special_cases: bool,
    branch: str | None,
    accept: bool,
    out: Path | None,
    sandbox: str,
    as_json: bool,
) -> None:
    """Add a task to the contract. For the owner."""
    context = options.here()
    folder = context.repository.top / context.project().prefix

    def spelt(paths: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(path and (inside(Path(path), folder) or os.path.abspath(path)) for path in paths)

    wanted = checked(
        TaskFile(
            title=title,
            summary=summary,
            acceptance=spelt(acceptance),
            hidden=spelt(hidden),
            cases=spelt(cases),
            hold_back=hold_back,
            replaces=spelt(replaces),
            special_cases=allow_special_cases,
            branch=branch or "",
        )
    )
    if hold_back:
        tasks.require_secret_cases(context, wanted)
    wanted = pinned(wanted, context.repository.top, context.project().prefix)
    text = render_task_file(wanted).encode(errors="replace")
    if out is None and not accept:
        out = context.store.cache("drafts") / f"task-{os.urandom(4).hex()}.toml"
    is_for_gates = out is not None and inside(out.parent, folder) == ".ohx/tasks"
    if out is not None:
        if is_for_gates:
            with suppress(OSError):  # Writing the file says what is wrong.
                out.parent.mkdir(parents=True, exist_ok=True)
        owner.write(out, text)
    if accept:
        proposed, signer = _propose(context, wanted, sandbox)
        # The owner may not know that the acceptance tests overwrite locked ones.
        _conclude(context, proposed, signer, not (proposed.given_up and sys.stdin.isatty()), as_json)
    elif as_json:
        click.echo(json.dumps({"draft": str(out)}))
    else:
        click.echo("\n".join(lines(text.decode())))
        click.echo(
            "Next: commit it, with its acceptance tests. The change that removes it must then do the task."
            if is_for_gates
            else f"Nothing is signed yet.\nNext: edit {line(str(out))} if you wish, then run `ohx contract accept` on it."
        )


@command.command("accept")
@click.argument("file", type=click.Path(path_type=Path))
@_yes
@options.sandbox
@options.as_json
def accept_file(file: Path, yes: bool, sandbox: str, as_json: bool) -> None:
    """Sign a task file. With an open task's id in it, this revises that task."""
    context = options.here()
    proposed, signer = _propose(context, read_task_file(str(file), read_file(file)), sandbox)
    _conclude(context, proposed, signer, yes, as_json)


@command.command("close")
@_id
@_yes
@options.as_json
def close(task_id: str | None, yes: bool, as_json: bool) -> None:
    """End a task. Closing one that is not done shows in every later report."""
    context = options.here()
    signer = _signer(context)
    proposed = tasks.propose_closing(context, task_id)
    _conclude(context, proposed, signer, yes or not proposed.lost, as_json)


@command.command("list")
@options.as_json
def list_tasks(as_json: bool) -> None:
    """Show the tasks, open and closed."""
    found = tasks.all_tasks(options.here().project().records())
    if as_json:
        click.echo(json.dumps({"tasks": [_object(task) | {"open": is_open} for task, is_open in found]}))
        return
    for task, is_open in found:
        click.echo(
            f"{'open  ' if is_open else 'closed'}  {line(task.id)}  {line(task.title, 100)} ({_counts(task)})"
        )
    if not found:
        click.echo("There is no task. `ohx contract new` adds one.")


@command.command("show")
@_id
@click.option("--toml", "as_toml", is_flag=True, help="As a file to edit and accept again.")
@click.option(
    "--hidden", is_flag=True, help="What the hidden tests did in the last verification. For the owner."
)
@click.option("--rev", metavar="REV", help="With --hidden: of this commit, not the working tree.")
@options.as_json
def show(task_id: str | None, as_toml: bool, hidden: bool, rev: str | None, as_json: bool) -> None:
    """Show one task."""
    context = options.here()
    task = tasks.find_task(context.project().records(), task_id, only_open=False)
    if hidden:
        _signer(context)
        run = tasks.hidden_run(context, task, options.target(rev))
        said = [f"{result.outcome:<8} {line(result.id, 200)}" for result in run.results]
        click.echo(
            json.dumps(to_plain(run))
            if as_json
            else "\n".join([*said, "", *map(terminal.described, run.findings)])
        )
    elif as_toml:
        click.echo(render_task_file(tasks.as_file(context, task)), nl=False)
    elif as_json:
        click.echo(json.dumps(_object(task)))
    else:
        said = [f"{click.style(line(task.title), bold=True)} ({line(task.id)})", *lines(task.summary), ""]
        said.append(f"Done means: the locked tests pass, and so do {_counts(task)}.")
        if task.acceptance:
            said += terminal.listed(
                list(decode(context.store.get(task.acceptance.blob), TaskTests).functions), 50
            )
        if task.cases:
            cases = decode(context.store.get(task.cases.blob), Cases).cases
            said += terminal.listed([case.name for case in cases], 50)
        if task.replaces:
            said += [
                "It replaces these locked tests:",
                *terminal.listed(list(map(id_of, task.replaces)), None),
            ]
        said += ["The work may single out the tested inputs."] * task.special_cases
        click.echo("\n".join(said))


def _signer(context: Context) -> SshSigner | None:
    signer = configured_signer(context, CONTRACT, owner.announce)
    require_authority(context.project().records(), signer, CONTRACT)
    return signer


def _propose(context: Context, wanted: TaskFile, sandbox: str) -> tuple[tasks.Proposed, SshSigner | None]:
    signer = _signer(context)
    with ProgressBar() as progress:
        return tasks.propose_task(context, wanted, choose_sandbox(sandbox), progress), signer


def _conclude(
    context: Context, proposed: tasks.Proposed, signer: SshSigner | None, yes: bool, as_json: bool
) -> None:
    said = [f"{text}{' (this gives up protection)' * (text in proposed.lost)}" for text in proposed.changes]
    said = terminal.listed(said, None)
    for heading, diff in proposed.given_up:
        said += [click.style(f"{line(heading)}:", bold=True), *(f"    {text}" for text in lines(diff))]
    click.echo(
        "\n".join(["This revision:", *said, *terminal.warnings(proposed.warnings)]),
        err=as_json,
    )
    owner.confirm("Sign this?", "contract", yes, "sign")
    contract = tasks.sign_task(context, proposed, signer)
    if as_json:
        more = {"changes": proposed.changes, "lost": proposed.lost, "warnings": proposed.warnings}
        click.echo(json.dumps({"contract": contract.id, "task": _object(proposed.task), **more}))
        return
    step = (
        "`ohx accept` locks the tests that came with it."
        if proposed.closing
        else "do the task, then run `ohx verify`."
    )
    click.echo(f"{click.style('SIGNED', fg='green', bold=True)}  contract {contract.id[:10]}\nNext: {step}")


def _counts(task: Task) -> str:
    return ", ".join(count(part.count, NOUNS[kind]) for kind, part in task.parts().items())


def _object(task: Task) -> dict[str, object]:
    counts = dict.fromkeys(NOUNS, 0) | {kind: part.count for kind, part in task.parts().items()}
    terms = {
        "replaces": list(map(id_of, task.replaces)),
        "special_cases": task.special_cases,
        "branch": task.branch or None,
    }
    return {"id": task.id, "title": task.title, "summary": task.summary, **counts, **terms}
