import click

from ohx.cli import options
from ohx.core.errors import SetupError, Untrusted
from ohx.formats.escape import line
from ohx.output import json
from ohx.output.wording import count
from ohx.store.check import check_store
from ohx.store.store import Store


@click.group("store")
def command() -> None:
    """Check, clean or recover the store."""


@command.command()
@options.as_json
@click.pass_context
def check(ctx: click.Context, as_json: bool) -> None:
    """Check every signature, chain and stored file."""
    store = Store.open()
    found = check_store(store)
    if as_json:
        problems = [{"code": p.code, "cause": p.cause, "remedy": p.remedy} for p in found.problems]
        sizes = {"projects": found.projects, "records": found.records, "files": found.blobs}
        click.echo(json.dumps({"ok": not problems, **sizes, "problems": problems}))
    else:
        sizes_said = f"{count(found.projects, 'project')}, {count(found.records, 'record')}, {count(found.blobs, 'file')}"
        click.echo(f"{'INVALID' if found.problems else 'OK'}  {line(str(store.home))}: {sizes_said}")
        for problem in found.problems:
            click.echo(f"  {line(problem.cause)}\n    {line(problem.remedy)}")
    ctx.exit(12 if found.problems else 0)


@command.command()
@options.as_json
def gc(as_json: bool) -> None:
    """Free what no contract or evidence needs. Never removes a record."""
    from ohx.gate.cleanup import clean

    store = Store.open()
    freed = clean(store)
    if as_json:
        click.echo(json.dumps({"files": freed.files, "bytes": freed.bytes}))
    elif freed.files:
        click.echo(
            f"Freed {_size(freed.bytes)} in {count(freed.files, 'file')} from {line(str(store.home))}."
        )
    else:
        click.echo(f"Nothing to free in {line(str(store.home))}.")


def _size(size: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size >> shift:
            return f"{size / (1 << shift):.1f} {unit}"
    return count(size, "byte")


@command.command()
@click.option("--yes", is_flag=True, help="Do not ask.")
def reset(yes: bool) -> None:
    """Set this project's damaged records aside, so that it can be locked anew. Deletes nothing."""
    from ohx.store.contracts import load_contract

    context = options.here()
    project = context.project()
    try:
        load_contract(context.store, project.records())
    except Untrusted as damage:
        click.echo(line(damage.cause))
    else:
        raise SetupError(
            "not-damaged", "This project's records are sound.", "`ohx accept` replaces a contract."
        )
    if not yes:
        raise SetupError("not-confirmed", "Nothing changed.", "Add --yes to set these records aside.")
    click.echo(f"Moved to {line(str(project.set_aside()))}.\nNext: run `ohx init --lock-tests`.")
