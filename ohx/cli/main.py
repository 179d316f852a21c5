"""The entry point, and the one place that turns errors into exits."""

import errno
import gc
import importlib
import io
import os
import re
import sys

import click

from ohx import __version__
from ohx.model.errors import Refusal, SetupError, Untrusted
from ohx.output.escape import line, lines

COMMANDS = (
    *("init", "verify", "status", "report", "accept", "contract"),
    *("gate", "pr", "history"),
    *("approve-tests", "evidence"),
    *("log", "store", "doctor", "demo"),
    "hook",
    *("run", "runs"),
    "audit",
    "trial",
)
_MACHINE_TROUBLE = {
    errno.ENOSPC: "Free some disk space, and try again.",
    errno.EDQUOT: "Free some disk space, and try again.",
    errno.EACCES: "Check its permissions. $OHX_HOME moves the store, and $TMPDIR the runs.",
    errno.EPERM: "Check its permissions. $OHX_HOME moves the store, and $TMPDIR the runs.",
    errno.EROFS: "$OHX_HOME moves the store, and $TMPDIR the runs.",
}


class _Commands(click.Group):
    """Imports only the command that runs: hooks pay for start-up on every push."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module("ohx.cli." + cmd_name.replace("-", "_")).command
        return command

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
        except Refusal as refusal:
            _refuse(ctx, refusal)
        except click.UsageError as misuse:
            if "--json" not in sys.argv:
                raise
            ctx.meta["json"] = True
            _refuse(ctx, SetupError("usage", misuse.format_message(), "See `ohx --help`."))
        except OSError as raised:
            error = _with_number(raised)
            if error.errno not in _MACHINE_TROUBLE:
                raise
            cause = (
                f"{error.strerror}: {os.fsdecode(error.filename)}" if error.filename else str(error.strerror)
            )
            _refuse(ctx, SetupError("machine", cause, _MACHINE_TROUBLE[error.errno]))
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(130)


def _with_number(error: OSError) -> OSError:
    """`shutil.copytree` keeps only the text of its errors."""
    if error.errno is None and (found := re.search(r"\[Errno (\d+)\]", str(error))):
        return OSError(int(found[1]), os.strerror(int(found[1])))
    return error


def _refuse(ctx: click.Context, refusal: Refusal) -> None:
    untrusted = isinstance(refusal, Untrusted)
    label = click.style("INVALID" if untrusted else "Error", fg="red", bold=True)
    click.echo(f"{label}: " + "\n  ".join(lines(refusal.cause)), err=True)
    click.echo(click.style("Next: ", bold=True) + line(refusal.remedy), err=True)
    if ctx.meta.get("json"):
        from ohx.output.json import dumps

        click.echo(dumps({"error": {"code": refusal.code, "cause": refusal.cause, "remedy": refusal.remedy}}))
    ctx.exit(12 if untrusted else 2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="ohx")
def ohx() -> None:
    """A git pre-merge gate: did this change pass the tests that we agreed on, honestly?

    \b
    Exits: 0 READY, 10 BLOCKED, 11 STALE, 12 INVALID, 2 usage or set-up.
    """


def main() -> None:
    gc.set_threshold(50_000)  # Syntax trees and results are many small objects, and few of them garbage.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        ohx(prog_name="ohx")
    finally:
        gc.freeze()  # Spares the collections at exit.
