"""The entry point, and the one place that turns errors into exits."""

import gc
import importlib
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import click

from ohx import __version__
from ohx.cli import process, trouble
from ohx.core.errors import Refusal, SetupError, Untrusted
from ohx.formats.escape import lines
from ohx.sandbox import signals

COMMANDS = (
    *("init", "verify", "status", "report", "accept", "contract"),
    *("gate", "pr", "history", "ci"),
    *("approve-tests", "evidence"),
    *("log", "store", "doctor", "explain", "demo"),
    "hook",
    *("run", "runs"),
    "audit",
    "trial",
)


class _Commands(click.Group):
    """Imports only the command that runs: hooks pay for start-up on every push."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module("ohx.cli." + cmd_name.replace("-", "_")).command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _errors_as_exits(ctx.meta):  # `--help` and `--version` print here.
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> None:
        with _errors_as_exits(ctx.meta):
            super().invoke(ctx)


@contextmanager
def _errors_as_exits(meta: dict[str, Any]) -> Iterator[None]:
    try:
        yield
    except click.exceptions.Exit:
        raise
    except (Exception, KeyboardInterrupt) as error:
        # An import or a prompt may have turned the interruption into another error.
        if signals.received() or isinstance(error, KeyboardInterrupt):
            _interrupted()
        if isinstance(error, click.UsageError) and "--json" in sys.argv:
            _refuse(SetupError("usage", error.format_message(), "See `ohx --help`."), as_json=True)
        if isinstance(error, click.ClickException):
            with suppress(OSError):
                error.show()
            sys.exit(error.exit_code)
        if isinstance(error, click.Abort) or (refusal := trouble.as_refusal(error)) is None:
            raise
        _refuse(refusal, as_json=bool(meta.get("json")), report_only=bool(meta.get("report_only")))


def _interrupted() -> NoReturn:
    number = signals.received() or signal.SIGINT
    _say("Interrupted." if number == signal.SIGINT else f"Interrupted: {signal.strsignal(number)}.")
    sys.exit(128 + number)


def _refuse(refusal: Refusal, *, as_json: bool, report_only: bool = False) -> NoReturn:
    untrusted = isinstance(refusal, Untrusted)
    label = click.style("INVALID" if untrusted else "Error", fg="red", bold=True)
    _say(f"{label}: " + "\n  ".join(lines(refusal.cause)) + f" [{refusal.code}]")
    _say(click.style("Next: ", bold=True) + "\n  ".join(lines(refusal.remedy)))
    if as_json:
        from ohx.output.json import dumps

        error = {"code": refusal.code, "cause": refusal.cause, "remedy": refusal.remedy}
        _say(dumps({"error": error} | ({"report_only": True} if report_only else {})), err=False)
    if report_only:
        from ohx.forge.gate_calls import REPORT_ONLY

        _say(REPORT_ONLY)
        raise click.exceptions.Exit(0)
    raise click.exceptions.Exit(12 if untrusted else 2)


def _say(text: str, *, err: bool = True) -> None:
    """If even the error cannot be shown, the exit status must still be right."""
    with suppress(OSError):
        click.echo(text, err=err)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="ohx")
def ohx() -> None:
    """A git pre-merge gate: did this change pass the tests that we agreed on, honestly?

    \b
    Exits: 0 READY, 10 BLOCKED, 11 STALE, 12 INVALID, 2 usage or set-up.
    """


def main() -> None:
    process.prepare()
    gc.set_threshold(50_000)  # Syntax trees and results are many small objects, and few of them garbage.
    try:
        signals.install()
        try:
            status = ohx(prog_name="ohx", standalone_mode=False)
        finally:
            signals.finish()
    except (KeyboardInterrupt, click.Abort):
        _interrupted()
    finally:
        gc.freeze()  # Spares the collections at exit.
    sys.exit(status)
